dispatch_sources = files(
  'backends.c', 'beam_step.c', 'call.c', 'chain.c', 'context.c', 'envelope.c', 'fingerprint.c',
  'forecast.c', 'fork.c', 'history.c', 'messages.c', 'options.c', 'outputs.c', 'presets.c', 'quota.c',
  'sample.c', 'split.c', 'split_messages.c', 'structs.c', 'thread_count.c', 'threads.c', 'validate.c',
  'verify.c',
)
