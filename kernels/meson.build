kernel_sources = files(
  'row/bracket.c', 'row/cuts.c', 'row/layers.c', 'row/ranking.c', 'row/row.c', 'row/scan.c', 'row/scratch.c',
  'row/select.c', 'row/sort.c', 'row/suffixes.c', 'row/view.c', 'row/winner.c',
  'steps/adaptive_p.c', 'steps/bad_words.c', 'steps/banned.c', 'steps/bias.c', 'steps/breakers.c',
  'steps/dry.c', 'steps/epsilon.c', 'steps/eta.c', 'steps/lists.c', 'steps/min_p.c',
  'steps/mirostat.c', 'steps/ngram.c', 'steps/nucleus.c', 'steps/nucleus_winner.c',
  'steps/penalties.c', 'steps/table.c',
  'steps/temperature.c', 'steps/top_h.c', 'steps/top_k.c', 'steps/top_n_sigma.c', 'steps/top_p.c',
  'steps/typical.c', 'steps/xtc.c',
  'driver/beam.c', 'driver/draw.c', 'driver/edit.c', 'driver/pipeline.c', 'driver/plan.c',
  'driver/report.c', 'driver/run.c', 'driver/speculative.c',
  'slices/answer.c', 'slices/buffer.c', 'slices/draw_questions.c', 'slices/ledger.c',
  'slices/list_questions.c', 'slices/logprobs.c', 'slices/parts.c', 'slices/route.c',
  'slices/survivors.c', 'slices/top_p.c', 'slices/weight_questions.c',
  'reference/edits.c', 'reference/filters.c', 'reference/reference.c', 'reference/steering.c',
)

# dispatch/cpu.h must check every extension that these flags allow.
instruction_sets = {'scalar': []}
backend_flags = []
if not get_option('portable')
  instruction_sets += {'generic': []}
  backend_flags += '-DTKD_HAVE_GENERIC'
  if host_machine.cpu_family() == 'x86_64'
    avx2_flags = ['-mavx2', '-mfma', '-mf16c', '-mpopcnt']
    instruction_sets += {
      'avx2': avx2_flags,
      'avx512': avx2_flags + ['-mavx512f', '-mavx512dq', '-mavx512bw', '-mavx512vl'],
    }
    backend_flags += '-DTKD_HAVE_X86'
  elif host_machine.cpu_family() == 'aarch64' and host_machine.endian() == 'little'
    instruction_sets += {'neon': []}
    backend_flags += '-DTKD_HAVE_NEON'
  endif
endif

# The passes count on -O3 to unroll their loops over a block, so a packager's -O2 is raised.
pass_options = get_option('optimization') in ['2', 'plain'] ? ['optimization=3'] : []
pass_libraries = []
# Without this, GCC undoes the interleaving in exp.h and estimate.h.
schedule_flags = cc.get_id() == 'gcc' ? ['-fno-tree-ter'] : []
if cc.get_id() == 'gcc' and host_machine.cpu_family() == 'aarch64'
  # Scheduling before it has given out the registers makes it spill.
  schedule_flags += '-fno-schedule-insns'
endif
# Otherwise a short loop's speed shifts by a fifth with whatever is linked before it.
schedule_flags += cc.get_supported_arguments('-falign-functions=64', '-falign-loops=32')
foreach name, flags : instruction_sets
  pass_libraries += static_library('passes_' + name, 'passes/backend.c',
                                   c_args: flags + schedule_flags + ['-DTKD_PRIMITIVES="vector/@0@.h"'.format(name)],
                                   include_directories: private_include,
                                   dependencies: sleef.partial_dependency(compile_args: true, includes: true),
                                   override_options: pass_options,
                                   gnu_symbol_visibility: 'hidden',
                                   pic: true)
endforeach
