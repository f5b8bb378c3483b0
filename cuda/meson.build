cuda_include = [private_include, include_directories('.')]
# The checks and tables on the host are the CPU library's. The linker takes what those need.
cuda_host = declare_dependency(
  sources: files('entry.c'),
  include_directories: cuda_include,
  link_with: static_library('tokendraw_host', objects: libtokendraw.extract_all_objects(recursive: true),
                            link_language: 'c', build_by_default: false),
  dependencies: [sleef, libm, openmp, dependency('threads')])
only_the_interface = {
  'link_args': '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map',
  'link_depends': files('exports.map'),
}
# For each way to run the kernels, what the library is made of and what its tests need.
cuda_runners = {}

nvcc = find_program('nvcc', '/usr/local/cuda/bin/nvcc', required: get_option('cuda'))
if nvcc.found()
  toolkit = run_command(find_program('python3', 'python'), '-c',
                        'import pathlib, sys; print(pathlib.Path(sys.argv[1]).resolve().parents[1])',
                        nvcc.full_path(), check: true).stdout().strip()
  cuda_runtime = [cc.find_library('cudart_static', dirs: [toolkit / 'lib64', toolkit / 'lib']),
                  cc.find_library('dl'), cc.find_library('rt')]
  # Each float operation rounds once, as on a CPU.
  nvcc_command = [nvcc, '-std=c++17', '-O3', '--fmad=false', '--ftz=false', '--prec-div=true',
                  '--compiler-options=-fPIC,-fno-exceptions,-fno-threadsafe-statics',
                  get_option('werror') ? ['--Werror=all-warnings'] : [],
                  '-MD', '-MF', '@DEPFILE@', '@INPUT@', '-o', '@OUTPUT@']
  foreach folder : ['include', 'kernels', 'dispatch', 'cuda']
    nvcc_command += '-I' + meson.project_source_root() / folder
  endforeach
  architectures = get_option('gpu_architectures')
  if architectures.length() == 0
    # Code serves the later GPUs of its generation too, except the Jetsons: 87 and 110.
    known = run_command(nvcc, '--list-gpu-code', check: true).stdout().split()
    foreach architecture : ['75', '80', '87', '90', '100', '110', '120']
      architectures += known.contains('sm_' + architecture) ? [architecture] : []
    endforeach
  endif
  # The driver compiles the last architecture's PTX for any later GPU.
  code = ['--threads=0', '-gencode=arch=compute_@0@,code=compute_@0@'.format(architectures[-1])]
  foreach architecture : architectures
    code += '-gencode=arch=compute_@0@,code=sm_@0@'.format(architecture)
  endforeach
  cuda_kernels = custom_target('cuda_kernels', input: 'kernels.cu', output: 'kernels.o', depfile: 'kernels.d',
                               command: nvcc_command + code + ['-c'])
  custom_target('cuda_ptx', input: 'kernels.cu', output: 'kernels.ptx', depfile: 'kernels.ptx.d',
                command: nvcc_command + ['-ptx', '-arch=compute_' + architectures[-1]])

  libtokendraw_cuda = shared_library(
    'tokendraw-cuda', cuda_kernels, dependencies: [cuda_host, cuda_runtime], install: true,
    kwargs: only_the_interface + (for_python ? {'install_dir': platform_packages / 'tokendraw'}
                                             : {'version': meson.project_version()}))
  if not for_python
    install_headers('tokendraw_cuda.h')
    import('pkgconfig').generate(libraries: ['-L${libdir}', '-ltokendraw-cuda'], name: 'tokendraw-cuda',
                                 requires: 'tokendraw', description: 'tokendraw for logits on an NVIDIA GPU')
  endif
  tokendraw_cuda_dep = declare_dependency(link_with: libtokendraw_cuda, dependencies: tokendraw_dep,
                                          include_directories: '.')
  meson.override_dependency('tokendraw-cuda', tokendraw_cuda_dep)
  cuda_runners += {'gpu': declare_dependency(link_with: libtokendraw_cuda, dependencies: cuda_runtime,
                                             compile_args: ['-isystem', toolkit / 'include'])}
endif

if get_option('gpu_emulation')
  add_languages('cpp', native: false)
  as_cpp = ['cpp_std=gnu++17']
  emulated_blocks = static_library('emulated_blocks', 'emulation/blocks.cc', override_options: as_cpp,
                                   cpp_args: '-fno-sanitize=all')
  emulation = declare_dependency(
    include_directories: 'emulation',
    link_with: static_library('emulated_kernels', 'emulation/kernels.cc', 'emulation/runtime.cc',
                              link_with: emulated_blocks, override_options: as_cpp,
                              include_directories: [cuda_include, include_directories('emulation')],
                              cpp_args: ['-O2', '-ffp-contract=off', '-fno-strict-aliasing', '-Wshadow', '-Wconversion']),
    dependencies: cuda_host)
  # For the tests of the Python package.
  shared_library('tokendraw-cuda-emulated', dependencies: emulation, kwargs: only_the_interface,
                 build_by_default: get_option('b_sanitize') == 'none')
  cuda_runners += {'emulated': emulation}
endif

if get_option('tests')
  subdir('tests')
endif
