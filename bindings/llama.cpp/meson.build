llama_prefix = get_option('llama')
llama_headers = declare_dependency(compile_args: '-isystem' + (llama_prefix / 'include'))
# Newer releases deprecate llama_decode, for a function that b9222 lacks.
llama = declare_dependency(
  compile_args: '-Wno-deprecated-declarations',
  dependencies: [llama_headers, cc.find_library('llama', dirs: [llama_prefix / 'lib', llama_prefix / 'lib64'])])
signature_flags = []
foreach flag, call : {'PENALTIES_TAKE_VOCAB': 'penalties(1, 1, 1, 0, 0)',
                      'DRY_TAKES_CONTEXT': 'dry(0, 1, 1, 2, 1, 1, 0, 0)'}
  takes = cc.compiles('#include <llama.h>\nvoid *f(void) { return llama_sampler_init_@0@; }'.format(call),
                      dependencies: llama_headers, name: 'llama.h: ' + flag)
  signature_flags += '-DTKD_LLAMA_@0@=@1@'.format(flag, takes.to_int())
endforeach

adapter_sources = files('tokendraw_llama.c', 'tokendraw_llama_request.c')
tokendraw_llama = declare_dependency(sources: adapter_sources, include_directories: include_directories('.'),
                                     dependencies: [llama, tokendraw_dep])
executable('llama_generate', '../../examples/llama_generate.c', dependencies: tokendraw_llama)
executable('llama_clone_time', '../../bench/engines/llama_clone_time.c', dependencies: tokendraw_llama)
shared_module('adapter_for_ctypes', dependencies: tokendraw_llama)
executable('test_llama_adapter', 'tests/adapter.c', 'tests/model.c', c_args: signature_flags,
           dependencies: [tokendraw_llama, libm, dependency('threads'),
                          dependency('check', required: false, disabler: true)])

if host_machine.system() != 'linux' or not cc.has_header_symbol('features.h', '__GLIBC__')
  subdir_done()
endif
if add_languages('cpp', required: false, native: false)
  shared_module('llama_timer', '../../bench/engines/llama_timer.cc', override_options: ['cpp_std=c++17'],
                dependencies: [llama_headers, cc.find_library('dl')])
endif
preload_flags = signature_flags + ['-D_GNU_SOURCE', '-DTKD_LLAMA_PREFIX="@0@"'.format(llama_prefix)]
# The preloaded library holds its own tokendraw, without OpenMP: a preloaded runtime would displace
# the program's. Its calls to libllama are bound late, since Python loads libllama later. The dlsym
# of preload/stock.c needs a tail call.
shared_module('tokendraw-llama', adapter_sources, dispatch_sources,
              'fused/fused.c', 'preload/chain.c', 'preload/members.c', 'preload/notes.c',
              'preload/placeholder.c', 'preload/stock.c',
              c_args: preload_flags + ['-O3', '-foptimize-sibling-calls', '-fplt'],
              include_directories: private_include,
              objects: libtokendraw.extract_objects(kernel_sources),
              link_args: ['-Wl,-z,lazy',
                          '-Wl,--version-script=' + (meson.current_source_dir() / 'preload/exports.map')],
              dependencies: [llama_headers, sleef, libm, dependency('threads'), cc.find_library('dl')],
              install: true)
