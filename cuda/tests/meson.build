foreach name, runner : cuda_runners
  program = executable('run_' + name, 'main.c', 'mirror.c', 'test_same_bits.c', 'test_calls.c',
                       'test_samplers.c', 'test_reads.c',
                       support_sources, scenario_sources,
                       c_args: '-DROOT="@0@"'.format(meson.project_source_root()),
                       link_args: ['-Wl,--wrap=tkd_sample,--wrap=tkd_probs,--wrap=tkd_score',
                                   '-Wl,--wrap=tkd_edit_logits,--wrap=tkd_verify,--wrap=tkd_beam_step',
                                   '-Wl,--wrap=tkd_sample_next,--wrap=tkd_draw_next,--wrap=tkd_replay'],
                       objects: internals['objects'], link_with: tool_support_library,
                       include_directories: [cuda_include, include_directories('../../tools', '../../tests')],
                       dependencies: [runner, internal_dependencies, dependency('check')])
  test(name, program, timeout: 900, verbose: true, priority: 1)
endforeach

if 'emulated' in cuda_runners
  executable('example_emulated', '../../examples/on_gpu.c', dependencies: cuda_runners['emulated'])
endif
