#include "watch.h"

#include "runtime/context.h"

#define TOP 3

pass_counts seen;
static const tkd_backend *real;

static float scan(const tkd_blocks *view, const tkd_rough *rough) {
    seen.scans++;
    seen.masked_scans += view->visible != NULL;
    seen.rough_scans += rough != NULL;
    return real->passes->scan(view, rough);
}

static void gather(const tkd_blocks *view, float floor, size_t enough, int32_t *blocks,
                   tkd_list *list) {
    real->passes->gather(view, floor, enough, blocks, list);
    seen.gathers++;
    seen.longest_list = tkd_max_size(seen.longest_list, list->count);
}

static void estimate(const tkd_blocks *view, tkd_scale scale, float ceiling, const void *next,
                     uint64_t *running) {
    seen.estimates++;
    real->passes->estimate(view, scale, ceiling, next, running);
}

typedef struct {
    tkd_status status;
    int32_t token, rank, top_ids[TOP];
    float logprob, top_logprobs[TOP];
} result;

static result sample(tkd_context *context, const tkd_batch *batch, bool with_logprobs) {
    result got = {0};
    tkd_outputs outputs = tkd_outputs_of(&got.token, &got.status);
    if (with_logprobs) {
        outputs.logprobs = &got.logprob;
        outputs.ranks = &got.rank;
        outputs.top_n = TOP;
        outputs.top_ids = got.top_ids;
        outputs.top_logprobs = got.top_logprobs;
    }
    tkd_sample(context, batch, &outputs);
    return got;
}

tkd_context *start_watching(size_t index) {
    static tkd_backend watched;
    static tkd_passes passes;
    tkd_context *context = backend(index);
    real = context->backend;
    passes = *real->passes;
    passes.scan = scan;
    passes.gather = gather;
    passes.estimate = estimate;
    watched = *real;
    watched.passes = &passes;
    context->backend = &watched;
    seen = (pass_counts){0};
    return context;
}

void stop_watching(tkd_context *context) { context->backend = real; }

void compare_watched(size_t index, const tkd_params *params, const float *logits, size_t vocab,
                     bool with_logprobs) {
    tkd_batch batch = tkd_batch_of(logits, 1, vocab, params);
    tkd_context *context = start_watching(index);
    result got = sample(context, &batch, with_logprobs);
    stop_watching(context);
    result expected = sample(reference(), &batch, with_logprobs);
    ck_assert_mem_eq(&got, &expected, sizeof got);
}
