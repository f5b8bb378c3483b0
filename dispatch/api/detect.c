/* tkd_watermark_detect. Without the key, each scored token adds an independent Exp(1). */
#include "../runtime/platform.h"
#include "math/watermark.h"
#include "steps/lists.h"

#include <stdlib.h>

typedef struct {
    tkd_ids tokens;
    uint64_t key;
    uint32_t width;
    uint64_t *seen; /* an open-addressed set of contexts, by 63 bits of their noise; 0 is empty */
    size_t slots;   /* a power of two, and at least twice the tokens */
    tkd_detection found;
} detector;

static bool is_new_context(const detector *text, tkd_watermark watermark) {
    uint64_t hash = (uint64_t)watermark.noise.upper[0] << 32 | watermark.noise.upper[1] | 1;
    size_t slot = watermark.noise.upper[0] & (text->slots - 1);
    while (text->seen[slot] && text->seen[slot] != hash)
        slot = (slot + 1) & (text->slots - 1);
    bool is_new = !text->seen[slot];
    text->seen[slot] = hash;
    return is_new;
}

/* The chance that `count` values of Exp(1) sum to `score` or more, which is that of fewer than
 * `count` events in a Poisson process. The terms are added relative to the largest so far. */
static double chance_of(double score, uint64_t count) {
    if (!count)
        return 1;
    double log_term = -score, log_largest = log_term, sum = 1;
    for (uint64_t events = 1; events < count; events++) {
        log_term += tkd_plain_log(score / (double)events);
        double ratio = tkd_exp(-fabs(log_term - log_largest));
        sum = log_term > log_largest ? sum * ratio + 1 : sum + ratio;
        log_largest = fmax(log_largest, log_term);
    }
    return fmin(tkd_exp(log_largest + tkd_plain_log(sum)), 1);
}

static void detect(void *argument) {
    detector *text = argument;
    int32_t context[TKD_MAX_WATERMARK_WIDTH];
    memset(context, 0xff, sizeof context); /* -1 stands before the text, as in vLLM's detector */
    for (size_t i = 0; i < text->tokens.count; i++) {
        int32_t token = text->tokens.ids[i];
        tkd_watermark watermark = tkd_watermark_of(text->key, context, text->width);
        if (is_new_context(text, watermark)) {
            uint32_t word = tkd_watermark_word(watermark, (uint32_t)token);
            text->found.score += tkd_exponential(tkd_watermark_uniform(word));
            text->found.scored_tokens++;
        }
        memmove(context, context + 1, (text->width - 1) * sizeof *context);
        context[text->width - 1] = token;
    }
    text->found.p_value = chance_of(text->found.score, text->found.scored_tokens);
}

tkd_status tkd_watermark_detect(const int32_t *tokens, size_t count, uint64_t key, int32_t width,
                                tkd_detection *detection) {
    if (!detection)
        return TKD_ERR_NULL;
    if (width < 1 || width > TKD_MAX_WATERMARK_WIDTH || key == TKD_NO_WATERMARK ||
        key == TKD_KEY_NOT_SAVED)
        return TKD_ERR_WATERMARK;
    detector text = {.tokens = {tokens, count}, .key = key, .width = (uint32_t)width, .slots = 1};
    if (!tkd_valid_ids(text.tokens, TKD_MAX_VOCAB))
        return TKD_ERR_OUTPUT;
    while (text.slots < 2 * count)
        text.slots *= 2;
    text.seen = calloc(text.slots, sizeof *text.seen);
    if (!text.seen)
        return TKD_ERR_MEMORY;
    tkd_in_float_mode(detect, &text);
    free(text.seen);
    *detection = text.found;
    return TKD_OK;
}
