/* Times the C call alone, from inside C, for comparison with a call from Python. */
#include <time.h>
#include <tokendraw.h>

enum { MOST_ROWS = 64 };

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static int make_samplers(tkd_sampler **samplers, tkd_params params, size_t vocab) {
    static size_t old_vocab;
    tkd_params old = tkd_sampler_params(samplers[0]);
    if (vocab == old_vocab && old.rules == params.rules && old.temperature == params.temperature &&
        old.top_k == params.top_k && old.top_p == params.top_p && old.draw == params.draw)
        return 1;
    old_vocab = vocab;
    for (size_t row = 0; row < MOST_ROWS; row++) {
        tkd_sampler_destroy(samplers[row]);
        params.seed = row;
        if (tkd_sampler_create(&params, &samplers[row]) != TKD_OK)
            return 0;
    }
    return 1;
}

/* Draws the next token of each float32 row, under the row's mask if `bitmasks` is not NULL. The
 * samplers are made at the first call, and again when the settings change. Returns the seconds
 * taken, or -1 on failure. */
TKD_API double bare_call(const float *logits, size_t rows, size_t vocab, size_t stride,
                         const char *preset, float temperature, int32_t top_k, double top_p,
                         int draw, int is_stateless, const uint32_t *bitmasks) {
    static tkd_context *context;
    static tkd_sampler *samplers[MOST_ROWS];
    static tkd_params steps[MOST_ROWS];
    tkd_params params = tkd_default_params();
    for (size_t row = 0; bitmasks && row < rows && row < MOST_ROWS; row++) {
        steps[row] = params;
        steps[row].bitmask_words = (vocab + 31) / 32;
        steps[row].bitmask = bitmasks + row * steps[row].bitmask_words;
    }
    params.temperature = temperature;
    params.top_k = top_k;
    params.top_p = top_p;
    params.draw = (uint64_t)draw;
    if (rows > MOST_ROWS || tkd_preset_rules(preset, &params.rules) != TKD_OK ||
        (!context && tkd_context_create(NULL, &context) != TKD_OK) ||
        !make_samplers(samplers, params, vocab))
        return -1;
    int32_t tokens[MOST_ROWS];
    tkd_batch batch = tkd_batch_of(logits, rows, vocab, bitmasks ? steps : NULL);
    batch.stride = stride;
    batch.params_count = rows;
    tkd_outputs outputs = tkd_outputs_of(tokens, NULL);
    if (is_stateless) {
        params.seed = 1;
        batch.params = &params;
        batch.params_count = 1;
    }
    double start = now();
    tkd_status status = is_stateless ? tkd_sample(context, &batch, &outputs)
                                     : tkd_sample_next(context, &batch, samplers, &outputs);
    return status == TKD_OK ? now() - start : -1;
}
