llama_prefix = get_option('llama')
llama = declare_dependency(
  compile_args: '-isystem' + (llama_prefix / 'include'),
  dependencies: cc.find_library('llama', dirs: llama_prefix / 'lib'))
tokendraw_llama = declare_dependency(sources: files('tokendraw_llama.c'), include_directories: include_directories('.'),
                                     dependencies: [llama, tokendraw_dep])
executable('llama_generate', '../../examples/llama_generate.c', dependencies: tokendraw_llama)
executable('test_llama_adapter', 'test_adapter.c', dependencies: [tokendraw_llama, libm, dependency('check', required: false, disabler: true)])
