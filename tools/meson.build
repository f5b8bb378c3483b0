tool_sources = []
foreach source : fs.read('sources.txt').split()
  if source != 'tools/command/main.c'
    tool_sources += files('..' / source)
  endif
endforeach
configure_file(input: 'vectors/vectors.txt', output: 'frozen_vectors.inc', capture: true,
               command: [find_program('python3', 'python'), '-c',
                         'import sys; print(*open(sys.argv[1], "rb").read(), sep=",")', '@INPUT@'])
tool_support_library = static_library('tool_support', tool_sources,
                                      include_directories: public_include, build_by_default: false)
tool_support = declare_dependency(
  link_with: tool_support_library,
  include_directories: include_directories('.'),
  dependencies: [tokendraw_dep, libm])

if get_option('tools')
  tokendraw_command = executable('tokendraw', 'command/main.c',
                                 dependencies: tool_support,
                                 install_rpath: for_python ? '' : get_option('prefix') / get_option('libdir'),
                                 install: not meson.is_subproject())
endif

vector_writer = files('vectors/writer.c')
executable('fill-vectors', 'vectors/fill.c', vector_writer, dependencies: tool_support,
           build_by_default: false)
