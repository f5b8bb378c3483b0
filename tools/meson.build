tool_support_library = static_library('tool_support', 'command.c', 'flags.c', 'npy.c', 'npy_advice.c',
                                      'npy_header.c', 'options.c', 'ranges.c', 'shapes.c',
                                      'suggest.c',
                                      include_directories: public_include, build_by_default: false)
tool_support = declare_dependency(
  link_with: tool_support_library,
  include_directories: include_directories('.'),
  dependencies: [tokendraw_dep, libm])

if get_option('tools')
  tokendraw_command = executable('tokendraw', 'main.c', 'check.c', 'sample.c',
                                 dependencies: tool_support,
                                 install_rpath: get_option('prefix') / get_option('libdir'),
                                 install: not meson.is_subproject())
endif
