python = import('python').find_installation()
python_headers = python.dependency(required: false)
if not cc.has_header('Python.h', dependencies: python_headers)
  error('The Python package needs Python.h. Install python3-dev (Debian, Ubuntu) or python3-devel (Fedora).')
endif
platform_packages = python.get_install_dir(pure: false)
python.extension_module('_native', 'arrays.c', 'calls.c', 'fields.c', 'history.c', 'logits.c', 'module.c',
                        'params.c', 'sampler.c',
                        dependencies: [tokendraw_dep, python_headers],
                        limited_api: '3.10', subdir: 'tokendraw', install: true)
install_subdir('tokendraw', install_dir: platform_packages, exclude_directories: ['__pycache__'])
