add_languages('cpp', native: false)
with_llama = get_option('llama') != ''
executable('tokendraw-bench', 'main.c', 'library.c', 'pool.c', 'read.c', 'shim.cc', 'timing.c', 'workload.c',
           with_llama ? ['llama_peer.c'] : [],
           c_args: with_llama ? ['-DHAVE_LLAMA'] : [],
           dependencies: [tool_support, dependency('benchmark'), cc.find_library('dl', required: false),
                          with_llama ? llama : []])
shared_module('bare-call', 'bare_call.c', dependencies: tokendraw_dep)
