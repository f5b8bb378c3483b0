/* Inputs that another thread rewrites during a call. The call must return, with ids in range. */
#include "passes/passes.h"
#include "runtime/context.h"
#include "support/scenario.h"
#include "support/support.h"

/* A real writer would strike at random. Here the passes that read the row are wrapped, and the row
 * is rewritten just before one of them, so every run is the same. */
static struct {
    const tkd_passes *passes;
    scenario *made;
    size_t passes_to_go;
    uint64_t random;
} writer;

static void rewrite_in_turn(void) {
    static const float odd[] = {NAN, INFINITY, -INFINITY, 0, 3e38f, -3e38f, 25, 60, -50};
    if (writer.passes_to_go--)
        return;
    writer.passes_to_go = random_below(&writer.random, 6);
    const tkd_batch *batch = &writer.made->batch;
    size_t size = tkd_dtype_size(batch->dtype), count = batch->vocab;
    size_t spacing = random_below(&writer.random, 2) ? 1 : 1 + random_below(&writer.random, count);
    float value = odd[random_below(&writer.random, COUNT(odd))];
    for (size_t id = random_below(&writer.random, spacing); id < count; id += spacing)
        store_as(batch->dtype, &value, 1, (char *)batch->logits + id * size);
}

static float scan(const tkd_blocks *view, const tkd_rough *rough) {
    rewrite_in_turn();
    return writer.passes->scan(view, rough);
}

static void widen(const tkd_blocks *view, size_t first_block, size_t blocks, float *logits) {
    rewrite_in_turn();
    writer.passes->widen(view, first_block, blocks, logits);
}

static void gather(const tkd_blocks *view, float floor, size_t enough, int32_t *blocks,
                   tkd_list *list) {
    rewrite_in_turn();
    writer.passes->gather(view, floor, enough, blocks, list);
}

static uint64_t open_block(const tkd_blocks *view, size_t block, float floor, float *logits) {
    rewrite_in_turn();
    return writer.passes->open_block(view, block, floor, logits);
}

static void weigh_view(const tkd_blocks *view, tkd_scale scale, float floor, uint64_t *running,
                       uint64_t *surprisal) {
    rewrite_in_turn();
    writer.passes->weigh_view(view, scale, floor, running, surprisal);
}

static uint64_t weigh_with_tail(const float *logits, size_t count, tkd_scale scale,
                                float *weights) {
    rewrite_in_turn();
    return writer.passes->weigh_with_tail(logits, count, scale, weights);
}

static void estimate(const tkd_blocks *view, tkd_scale scale, float ceiling, const void *next,
                     uint64_t *running) {
    rewrite_in_turn();
    writer.passes->estimate(view, scale, ceiling, next, running);
}

static void assert_ids(const int32_t *ids, size_t count, int32_t least, size_t vocab) {
    for (size_t i = 0; i < count; i++)
        if (ids[i] < least || ids[i] >= (int32_t)vocab)
            ck_abort_msg("%d is not a token of %zu", ids[i], vocab);
}

START_TEST(logits_that_change_between_passes) {
    tkd_context *context = new_context((size_t)_i, 1);
    tkd_backend wrapped = *context->backend;
    tkd_passes passes = *(writer.passes = wrapped.passes);
    passes.scan = scan;
    passes.widen = widen;
    passes.gather = gather;
    passes.open_block = open_block;
    passes.weigh_view = weigh_view;
    passes.weigh_with_tail = weigh_with_tail;
    passes.estimate = estimate;
    wrapped.passes = &passes;
    context->backend = &wrapped;

    size_t noticed = 0;
    for (uint64_t seed = 0; seed < by_effort(1000, 3000, 12000); seed++) {
        scenario made;
        size_t vocab = 65 + (size_t)(seed * 7919 % 3000);
        make_scenario(&made, &(chooser){.state = seed}, CALL_ANY, 1, vocab);
        writer.made = &made;
        writer.random = seed;
        writer.passes_to_go = 1 + random_below(&writer.random, 3);
        slicing cut = random_slices(vocab, &writer.random);
        made.slices = seed % 3 ? NULL : &cut;
        run_scenario(&made, context);
        const tkd_outputs *got = &made.outputs;
        if (made.call == CALL_SAMPLE) {
            assert_ids(got->tokens, got->draws, *got->status ? -1 : 0, *got->status ? 0 : vocab);
            assert_ids(got->top_ids, got->top_wanted ? *got->top_wanted : got->top_n, -1, vocab);
            assert_ids(got->kept_ids, got->kept_width, -1, vocab);
            noticed += *got->status == TKD_ERR_CHANGED;
        } else if (made.call == CALL_BEAMS) {
            assert_ids(made.beams.next_tokens, made.beams.width, -1, vocab);
        }
        free_scenario(&made);
    }
    ck_assert_uint_gt(noticed, 50);
    tkd_context_destroy(context);
}
END_TEST

void add_changing_inputs_tests(TCase *tests) {
    tcase_add_loop_test(tests, logits_that_change_between_passes, 0, (int)backend_count() - 1);
}
