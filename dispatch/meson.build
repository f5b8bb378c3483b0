dispatch_sources = files(
  'backends.c', 'beam_step.c', 'call.c', 'chain.c', 'context.c', 'forecast.c', 'fork.c', 'history.c',
  'messages.c', 'options.c', 'outputs.c', 'presets.c', 'quota.c', 'sample.c', 'structs.c', 'thread_count.c',
  'threads.c', 'validate.c', 'verify.c',
)
