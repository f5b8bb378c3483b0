scenario_sources = files('scenario.c', 'scenario_masks.c', 'scenario_params.c', 'slicing.c')
support_sources = files('support.c')
oracle_sources = files('oracle/decoding.c', 'oracle/draw.c', 'oracle/edits.c', 'oracle/filters.c',
                       'oracle/adaptive_p.c', 'oracle/row.c', 'oracle/settings.c')
# The library's own objects, so that tests reach its internals and the linker can watch its malloc.
internals = {
  'objects': libtokendraw.extract_all_objects(recursive: true),
  'link_with': tool_support_library,
  'include_directories': [private_include, include_directories('../tools')],
}
internal_dependencies = [sleef, libm, openmp, dependency('threads')]

if get_option('tests')
  suites = ['definitions', 'faults', 'serving', 'outputs', 'arguments', 'history', 'samplers',
            'decoding', 'oracle', 'differential', 'golden', 'bounds', 'host', 'memory', 'interface',
            'changes', 'quota', 'passes', 'vectors', 'steps', 'shortcuts', 'forecast', 'gumbel',
            'slices', 'ranks', 'messages', 'own_math', 'pool', 'unseeded', 'finite_masks', 'softmax_tail',
            'sampler_calls', 'sampler_traffic', 'saved_sampler', 'grammars']
  suite_sources = []
  foreach suite : suites
    suite_sources += 'test_@0@.c'.format(suite)
  endforeach
  runner = executable('run_tests', 'main.c', support_sources, scenario_sources, suite_sources,
                      oracle_sources,
                      c_args: '-DROOT="@0@"'.format(meson.project_source_root()),
                      link_args: '-Wl,--wrap=malloc,--wrap=calloc,--wrap=free,--wrap=fopen64',
                      dependencies: internal_dependencies + [dependency('check')],
                      kwargs: internals)
  # Those that run alone, and then the longest.
  priorities = {'host': 2, 'memory': 2, 'bounds': 1, 'differential': 1, 'gumbel': 1}
  foreach suite : suites
    test(suite, runner, env: {'CK_RUN_SUITE': suite}, timeout: 900, verbose: true,
         priority: priorities.get(suite, 0),
         is_parallel: suite not in ['host', 'memory'])
  endforeach
  if get_option('default_library') != 'static' and not meson.is_cross_build() and cc.sizeof('void *') == 8
    test('abi', find_program('../scripts/checks/abi.sh'), args: [libtokendraw, cc.cmd_array()])
  endif
endif

if get_option('fuzzers')
  foreach name, sources : {'fuzz_differential': scenario_sources, 'fuzz_npy': [],
                           'fuzz_saved_sampler': scenario_sources}
    executable(name, name + '.c', sources, link_args: '-fsanitize=fuzzer',
               dependencies: internal_dependencies, kwargs: internals)
  endforeach
endif
