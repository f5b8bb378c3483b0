llama_prefix = get_option('llama')
llama = declare_dependency(
  include_directories: include_directories(llama_prefix / 'include', is_system: true),
  dependencies: cc.find_library('llama', dirs: llama_prefix / 'lib'))
