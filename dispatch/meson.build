dispatch_sources = files(
  'backends.c', 'beam_step.c', 'call.c', 'chain.c', 'context.c', 'history.c', 'messages.c', 'outputs.c',
  'presets.c', 'quota.c', 'sample.c', 'structs.c', 'threads.c', 'validate.c', 'verify.c',
)
