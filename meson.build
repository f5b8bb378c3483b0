project('tokendraw', 'c',
        version: '0.2.0',
        license: 'MIT',
        meson_version: '>=0.61',
        default_options: ['c_std=c11', 'buildtype=release', 'warning_level=2', 'default_library=both'])

cc = meson.get_compiler('c')
fs = import('fs')
# These come after the user's flags. Clang needs the first two under a user's -ffast-math.
add_project_arguments('-fno-fast-math', '-ffp-contract=off', '-D_DEFAULT_SOURCE',
                      '-Wshadow', '-Wconversion', '-Wstrict-prototypes', '-Wvla', language: 'c')
assert(fs.read('include/tokendraw.h').contains('TKD_VERSION "@0@"'.format(meson.project_version())),
       'tokendraw.h has another version')

if host_machine.cpu_family() == 's390x' and cc.get_id() == 'gcc'
  # In ISO mode GCC would compute floats as doubles there.
  add_project_arguments('-fexcess-precision=fast', language: 'c')
endif

# SLEEF 4 drops the functions that give the same bits everywhere.
sleef = dependency(get_option('sleef').disabled() ? '' : 'sleef', version: ['>=3.5', '<4'],
                   method: 'pkg-config', include_type: 'system', required: false)
if sleef.found()
  add_project_arguments('-DTKD_WITH_SLEEF', language: 'c')
elif get_option('sleef').enabled()
  error('tokendraw needs SLEEF 3.5 or a later 3.x, and pkg-config to find it. Install libsleef-dev',
        'and pkg-config (Debian, Ubuntu), sleef-devel (Fedora) or sleef (conda-forge, Homebrew).',
        'Or build without it, with -Dsleef=disabled.')
endif
if get_option('portable')
  add_project_arguments('-DTKD_PORTABLE', language: 'c')
endif
libm = cc.find_library('m', required: false)
openmp = dependency('openmp', required: get_option('openmp'))

public_include = include_directories('include')
private_include = include_directories('include', 'kernels', 'dispatch')
for_python = get_option('python')

kernel_sources = []
dispatch_sources = []
foreach source : fs.read('sources.txt').split()
  if source.startswith('kernels/')
    kernel_sources += files(source)
  else
    dispatch_sources += files(source)
  endif
endforeach
is_dll = host_machine.system() == 'windows' and get_option('default_library') != 'static' and not for_python
libtokendraw = build_target('tokendraw', kernel_sources, dispatch_sources,
                            target_type: for_python ? 'static_library' : 'library',
                            c_args: is_dll ? ['-DTKD_BUILDS_DLL'] : [],
                            include_directories: private_include,
                            dependencies: [sleef, libm, openmp],
                            gnu_symbol_visibility: 'hidden',
                            kwargs: for_python ? {} : {'version': meson.project_version(), 'install': true})
tokendraw_dep = declare_dependency(link_with: libtokendraw, include_directories: public_include)
meson.override_dependency('tokendraw', tokendraw_dep)

has_cuda = not get_option('cuda').disabled() or get_option('gpu_emulation')
if for_python
  subdir('bindings/python')
  if cc.get_argument_syntax() != 'msvc' # the command needs POSIX
    subdir('tools')
  endif
  if has_cuda
    subdir('cuda')
  endif
  subdir_done()
endif

install_headers('include/tokendraw.h')
import('pkgconfig').generate(libtokendraw, description: 'Fused, exact token sampling for LLM serving')
subdir('cmake')

subdir('tools')
if get_option('llama') != ''
  subdir('bindings/llama.cpp')
endif
if get_option('tests') or get_option('fuzzers')
  subdir('tests')
endif
if has_cuda
  subdir('cuda')
endif
if get_option('benchmarks')
  subdir('bench')
endif
