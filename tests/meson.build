# A suite is FOLDER/test_NAME.c, which defines add_NAME_tests.
suites = {
  'steps': ['adaptive_p', 'dry', 'epsilon_and_eta', 'finite_masks', 'forced', 'gumbel',
    'inverse_cdf', 'masks', 'min_keep', 'min_p', 'mirostat', 'order', 'penalties', 'stops',
    'temperature', 'top_h', 'top_k', 'top_n_sigma', 'top_p', 'typical', 'watermark', 'xtc'],
  'calls': ['arguments', 'bad_params', 'beams', 'changing_inputs', 'drafts', 'gradient', 'grammars',
    'logits', 'no_token', 'outputs', 'softmax_tail', 'structs', 'unseeded'],
  'state': ['history', 'replay', 'sampler_calls', 'sampler_traffic', 'saved_sampler'],
  'shards': ['messages', 'ranks', 'slices'],
  'runtime': ['cpu_quota', 'host_pool', 'host_process', 'memory', 'thread_forecast'],
  'exactness': ['differential', 'error_bounds', 'oracle_probs', 'oracle_steps',
    'own_math', 'passes', 'pinned_bits', 'shortcuts', 'unlisted_rows', 'vectors'],
}

scenario_sources = files('support/scenario.c', 'support/scenario_masks.c', 'support/scenario_params.c',
                         'support/slicing.c')
support_sources = files('support/support.c')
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
  suite_sources = []
  suite_macro = '-DSUITES='
  foreach folder, names : suites
    foreach name : names
      suite_sources += folder / 'test_@0@.c'.format(name)
      suite_macro += 'SUITE(@0@)'.format(name)
    endforeach
  endforeach
  runner_main = static_library('runner_main', 'support/main.c', c_args: suite_macro,
                               include_directories: internals['include_directories'],
                               dependencies: dependency('check'))
  runner = executable('run_tests', support_sources, scenario_sources, suite_sources, oracle_sources,
                      vector_writer, 'support/watch.c',
                      link_whole: runner_main,
                      override_options: ['optimization=1'], # which compiles in a third of the time
                      c_args: '-DROOT="@0@"'.format(meson.project_source_root()),
                      link_args: '-Wl,--wrap=malloc,--wrap=calloc,--wrap=free,--wrap=fopen64',
                      dependencies: internal_dependencies + [dependency('check')],
                      kwargs: internals)
  # Those that run alone, and then the longest.
  alone = ['host_process', 'memory']
  foreach folder, names : suites
    foreach name : names
      test(name, runner, suite: folder, env: {'CK_RUN_SUITE': name}, timeout: 900,
           priority: (name in alone ? 2 : 0) + (folder == 'exactness' ? 1 : 0), is_parallel: name not in alone)
    endforeach
  endforeach
  if get_option('default_library') != 'static' and not meson.is_cross_build() and cc.sizeof('void *') == 8
    test('abi', find_program('../scripts/checks/abi.sh'), args: [libtokendraw, cc.cmd_array()])
  endif
endif

if get_option('fuzzers')
  foreach name, sources : {'fuzz_differential': scenario_sources, 'fuzz_npy': [],
                           'fuzz_saved_sampler': scenario_sources}
    executable(name, 'fuzz' / name + '.c', sources, link_args: '-fsanitize=fuzzer',
               dependencies: internal_dependencies, kwargs: internals)
  endforeach
endif
