/* The watermark's noise, which is that of vLLM's Gumbel scheme with Philox. docs/requests.md has
 * the definition, which is frozen. */
#ifndef TKD_WATERMARK_H
#define TKD_WATERMARK_H

#include "gumbel.h"

#define TKD_WATERMARK_CONTEXT_DOMAIN 0x574d4358u
#define TKD_WATERMARK_TOKEN_DOMAIN 0x574d544bu

/* The noise of one context: tkd_noise_words gives four tokens' words for each call. */
typedef struct {
    tkd_noise noise;
    uint32_t kind;
} tkd_watermark;

TKD_HOST_DEVICE tkd_watermark tkd_watermark_of(uint64_t key, const int32_t *context,
                                               uint32_t width) {
    uint32_t state[4] = {TKD_WATERMARK_CONTEXT_DOMAIN, width, 0, 0};
    for (uint32_t first = 0; first < width; first += 4) {
        for (uint32_t i = 0; i < 4; i++)
            state[i] ^= first + i < width ? (uint32_t)context[first + i] : UINT32_MAX - i;
        tkd_philox(state, key ^ first);
    }
    key ^= (uint64_t)TKD_WATERMARK_TOKEN_DOMAIN << 32 | state[3];
    return (tkd_watermark){{key, {state[1], state[2]}}, state[0]};
}

TKD_HOST_DEVICE uint32_t tkd_watermark_word(tkd_watermark watermark, uint32_t id) {
    uint32_t words[4];
    tkd_noise_words(watermark.noise, watermark.kind, id / 4, words);
    return words[id % 4];
}

/* In (0, 1). It is rounded to a float, as vLLM's is. */
TKD_HOST_DEVICE double tkd_watermark_uniform(uint32_t word) {
    return (float)((double)((word >> 8) + 1) / (0x1p24 + 1));
}

TKD_HOST_DEVICE double tkd_watermark_gumbel(uint32_t word) {
    return -tkd_plain_log(-tkd_plain_log(tkd_watermark_uniform(word)));
}

/* ---- Cheap bounds, which change no result ----
 *
 * The noise is -ln E, with E = -ln u >= 1 - u. The uniform u is at most ((word >> 8) + 1) / 2^24,
 * so E >= (~word >> 8) / 2^24. And u is at most 1 - 2^-24, so the noise is below 24 ln 2. */

#define TKD_MOST_WATERMARK_NOISE 16.64f

TKD_HOST_DEVICE float tkd_bound_of_watermark(uint32_t word) {
    return tkd_bound_of_minus_log((float)(int32_t)(~word >> 8), 24);
}

/* A leading word for which tkd_bound_of_block bounds a block whose largest word is this. */
TKD_HOST_DEVICE uint32_t tkd_leading_of_watermark(uint32_t largest) {
    uint32_t least = ~largest >> 8; /* times 2^8, and times 64 for the block */
    return least >> 18 ? UINT32_MAX : least << 14;
}

#endif
