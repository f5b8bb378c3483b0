/* The loops that touch many tokens. Each file in backends/ compiles them for its own vectors. */
#ifndef TKD_PASSES_H
#define TKD_PASSES_H

#include "base/sizes.h"
#include "math/gradient.h"
#include "math/numerics.h"
#include "math/watermark.h"
#include "passes/error_bound.h"
#include "passes/rough.h"

/* An address to prefetch, which may lie outside the row: a prefetch never faults. */
static inline const void *tkd_past(const void *from, size_t bytes) {
    return (const void *)((uintptr_t)from + bytes); /* NOLINT(performance-no-int-to-ptr) */
}

/* A row as the caller holds it, with its masks and edits applied as it is read. Nothing is copied
 * but the last, partial block. */
typedef struct {
    const void *logits;
    uint32_t dtype;
    size_t blocks, whole_blocks;
    const uint64_t *visible; /* tokens read from `logits`; NULL for all */
    const uint64_t *edited;  /* tokens read from `edits`; NULL for none. The rest are -inf. */
    const float *edits;      /* by id */
    /* A lower logit is a finite mask. Only widen, gather and hide_low look for those. */
    float mask_limit;
    float *block_max; /* padded with -inf to a multiple of 64 */
    union {
        float f32[TKD_BLOCK];
        uint16_t half[TKD_BLOCK];
    } tail; /* padded with -inf */
} tkd_blocks;

/* What a scan can add up beside the maxima: the rough values of each segment. */
typedef struct {
    tkd_rough_line line;
    double *sums; /* blocks / 8 + 1 of them */
} tkd_rough;

/* Of the tokens that are not masked, and their offsets from some centre. */
typedef struct {
    size_t count;
    double sum, squares;
    float lowest; /* at most 0 */
} tkd_moments;

/* Tokens in vocabulary order. These arrays, and all others that a pass reads or writes, have room
 * for a vector past their count. */
typedef struct {
    float *logit;
    int32_t *id;
    float *weight;
    size_t count;
} tkd_list;

/* An order: the larger key first, then the earlier position. */
typedef struct {
    const float *values;
    const float *weights; /* NULL: each weighs 1 */
    size_t count;
    bool uneven_ties; /* equal keys can differ in weight */
    bool by_distance; /* the key is -|value - origin - offset|, not the value */
    float origin, offset;
} tkd_order;

/* How many keys, and their total weight. */
typedef struct {
    size_t count;
    uint64_t weight;
} tkd_amount;

/* The amounts of an order that exceed a key, and that reach it. */
typedef struct {
    tkd_amount above, at_least;
} tkd_tally;

/* A cut is a prefix of an order: every larger key, and the first `ties` with this key. */
typedef struct {
    float key;
    size_t ties;
} tkd_cut;

#define TKD_ALL_TIES SIZE_MAX

typedef struct tkd_passes {
    /* ---- Over a view ---- */

    /* Fills block_max from the visible tokens and returns their maximum, or NaN if one is NaN.
     * `rough` may be NULL. */
    float (*scan)(const tkd_blocks *view, const tkd_rough *rough);
    /* Writes the view's `visible`, less the NaNs. */
    void (*hide_nan)(const tkd_blocks *view, uint64_t *visible);
    /* Writes the view's `visible`, less the logits below its mask limit. */
    void (*hide_low)(const tkd_blocks *view, uint64_t *visible);
    /* Copies blocks out, with TKD_NAN_BITS for any NaN. */
    void (*widen)(const tkd_blocks *view, size_t first_block, size_t blocks, float *logits);
    /* Lists the tokens >= floor. Once it has `enough`, it leaves out those that only tie with the
     * floor, from the next block on. `blocks` is scratch. */
    void (*gather)(const tkd_blocks *view, float floor, size_t enough, int32_t *blocks,
                   tkd_list *list);
    /* Copies one block out, and returns a bit for each token >= floor. */
    uint64_t (*open_block)(const tkd_blocks *view, size_t block, float floor, float *logits);
    /* Fills a running sum of weights per segment. Below `floor`, a logit must weigh 0. `surprisal`
     * may be NULL. */
    void (*weigh_view)(const tkd_blocks *view, tkd_scale scale, float floor, uint64_t *running,
                       uint64_t *surprisal);
    /* As weigh_view, but from the fine estimate, for the tokens < ceiling. Meanwhile it prefetches
     * the row at `next`. The temperature must be in [2^-20, 2^20]. */
    void (*estimate)(const tkd_blocks *view, tkd_scale scale, float ceiling, const void *next,
                     uint64_t *running);
    /* As `estimate`, but of what each weight has above factor * probs[id]. A token past `count` has
     * probability 0. */
    void (*estimate_excess)(const tkd_blocks *view, tkd_scale scale, const float *probs,
                            size_t count, float factor, uint64_t *running);
    /* Sums in floats, within TKD_MOMENTS_ERROR. */
    tkd_moments (*moments)(const tkd_blocks *view, float centre);

    /* ---- Over arrays ---- */

    /* Whether a logit is >= floor. It stops at the first such block, and reads nothing past
     * `count`. */
    bool (*any_reaches)(const void *logits, uint32_t dtype, size_t count, float floor);
    /* maxima[i] is the largest of values[i], values[i + groups], ... `count` and `groups` are
     * multiples of TKD_MAX_LANES. */
    void (*fold)(const float *values, size_t count, size_t groups, float *maxima);
    void (*extremes)(const float *values, size_t count, float *min, float *max);
    void (*weigh)(const float *logits, size_t count, tkd_scale scale, float *weights);
    /* What `estimate` adds for each logit, so that its bound can be tested. `count` is a multiple
     * of TKD_BLOCK. */
    void (*estimate_each)(const float *logits, size_t count, tkd_scale scale, float *estimates);
    /* What `scan` adds for each logit, to the bit. `values` may be `logits`. */
    void (*rough_each)(const float *logits, size_t count, tkd_rough_line line, float *values);
    /* Fills a running sum per chunk and returns the total. */
    uint64_t (*sum)(const float *weights, size_t count, uint64_t *running);
    uint64_t (*surprisal)(const tkd_list *list, tkd_scale scale);
    /* The sum of trunc(2^40 * gap), or, given the gaps' mean, of trunc(2^40 * (gap - mean)^2). */
    uint64_t (*gap_sum)(const tkd_list *list, tkd_span span, const float *mean);
    /* values[i] = (values[i] - origin) / divisor - offset + 0, in place. */
    void (*rescale)(float *values, size_t count, float origin, float divisor, float offset);
    /* Replaces each draft probability q by trunc(2^40 * max(p - q, 0)). False if a token of some
     * weight has q outside [0, 1]. */
    bool (*residual)(const float *weights, size_t count, uint64_t total, float *draft);
    /* Adds each trunc(2^40 * q) to *mass. False if a q is outside [0, 1]. `count` is a multiple of
     * TKD_MAX_LANES. */
    bool (*add_mass)(const float *probs, size_t count, uint64_t *mass);
    /* Writes the positions of the values >= floor, in rising order, and returns how many. It is
     * fastest where few do. The values are padded with -inf to a multiple of 64. */
    size_t (*choose)(const float *values, size_t count, float floor, int32_t *positions);

    /* ---- For tkd_reported_probability. No pass here touches anything past `count`. ---- */

    /* Writes the fractional weights of at most a segment, and returns the sum of the weights. */
    uint64_t (*weigh_with_tail)(const float *logits, size_t count, tkd_scale scale, float *weights);
    /* Turns fractional weights into probabilities, in place. */
    void (*normalise)(float *weights, size_t count, uint64_t total);
    /* Writes tkd_gradient_at for each probability, in a dtype. */
    void (*gradient)(const float *probs, size_t count, tkd_slope slope, uint32_t dtype, void *to);

    /* ---- The Gumbel draw ---- */

    /* For each group of 16 calls of Philox: their first words, their second words and so on. It may
     * write one group more. */
    void (*noise_words)(tkd_noise noise, uint32_t kind, size_t first_group, size_t groups,
                        uint32_t *made);
    /* Writes leading[block] for each of `blocks`, from the largest of its tokens' words. */
    void (*lead_watermark)(tkd_watermark watermark, const int32_t *blocks, size_t count,
                           uint32_t *leading);
    /* For each block, at least (key - max) / T of any of its tokens, padded as block_max is. It
     * returns the largest. */
    float (*bound_keys)(const float *block_max, size_t blocks, tkd_scale scale,
                        const uint32_t *leading, bool straddles, float *bounds);

    /* ---- Selection ---- */

    tkd_tally (*tally)(const tkd_order *order, float key);
    /* The key at which the order's weight, summed in float, reaches `target`. Only a guess. */
    float (*guess)(const tkd_order *order, float target);
    /* Copies the keys in [low, high] and their weights, which may be done in place. */
    void (*narrow)(const tkd_order *order, float low, float high, float *keys, float *weights);
    /* Keeps the tokens inside the cut, or those outside it. `order` is over the list, whose weights
     * may be NULL. */
    void (*keep)(tkd_list *list, const tkd_order *order, tkd_cut cut, bool outside);
    /* Writes the positions inside the cut, in rising order, and returns how many. */
    size_t (*find)(const tkd_order *order, tkd_cut cut, int32_t *positions);
} tkd_passes;

extern const tkd_passes tkd_passes_scalar, tkd_passes_generic, tkd_passes_avx2, tkd_passes_avx512,
    tkd_passes_neon;

#endif
