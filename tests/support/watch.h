/* Counts the calls of a backend's passes, so that a test can show which way a row took. */
#ifndef WATCH_H
#define WATCH_H

#include "passes/passes.h"
#include "support.h"

typedef struct {
    size_t scans, masked_scans, rough_scans, gathers, longest_list, estimates;
} pass_counts;

extern pass_counts seen;

/* Clears `seen`, and counts there what this backend does until stop_watching. */
tkd_context *start_watching(size_t index);
void stop_watching(tkd_context *context);

/* Samples one row under watch, and compares the result with the reference's. */
void compare_watched(size_t index, const tkd_params *params, const float *logits, size_t vocab,
                     bool with_logprobs);

#endif
