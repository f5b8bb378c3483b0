to_prefix = '../..'
foreach _ : get_option('libdir').split('/')
  to_prefix = to_prefix / '..'
endforeach
libraries = []
if get_option('default_library') == 'static'
  library = 'libtokendraw.a'
  if sleef.found()
    libraries += ['-L' + sleef.get_variable('libdir'), '-lsleef']
  endif
  libraries += (openmp.found() ? ['-fopenmp'] : []) + (libm.found() ? ['-lm'] : [])
else
  suffixes = {'windows': 'dll.a', 'darwin': 'dylib'}
  library = 'libtokendraw.' + suffixes.get(host_machine.system(), 'so')
endif
foreach name : ['tokendraw-config.cmake', 'tokendraw-config-version.cmake']
  configure_file(input: name + '.in', output: name, format: 'cmake@',
                 install_dir: get_option('libdir') / 'cmake/tokendraw',
                 configuration: {
                   'version': meson.project_version(),
                   'to_prefix': fs.is_absolute(get_option('libdir')) ? get_option('prefix') : to_prefix,
                   'includedir': get_option('includedir'),
                   'library': library,
                   'libraries': ';'.join(libraries),
                 })
endforeach
