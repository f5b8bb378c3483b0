/* The reductions over a row's slices. Each has a `write` and a `merge`, which stand next to each
 * other in their file: together they are the format of its partial result. */
#ifndef TKD_REDUCTION_H
#define TKD_REDUCTION_H

#include "shard_state.h"

/* A slice that holds some of the distribution's weight, as its own rank sees it. */
typedef struct {
    const tkd_shard_state *state;
    const tkd_distribution *distribution;
    const tkd_view *view;
    tkd_writer *to;
} tkd_own_slice;

/* The same slice as every rank sees it. The distribution's maximum does not yet include `max`. */
typedef struct {
    tkd_shard_state *state;
    tkd_distribution *distribution;
    const tkd_request *whole; /* it has no logits */
    size_t first_id, count;
    float max;
    tkd_reader *from;
} tkd_merged_slice;

struct tkd_reduction {
    void (*write)(const tkd_own_slice *slice);
    void (*merge)(const tkd_merged_slice *slice);
};

/* Every reduction sends the slice's maximum, and this one sends nothing else. */
extern const tkd_reduction tkd_reduce_max;

/* list_reductions.c */
extern const tkd_reduction tkd_reduce_list;
extern const tkd_reduction tkd_reduce_list_and_rest; /* and bounds on the weight of the unlisted */

/* weight_reductions.c. Each needs the row's maximum. */
extern const tkd_reduction tkd_reduce_weight; /* of each slice */
extern const tkd_reduction tkd_reduce_bins;   /* the total, and the bins down to bin_floor */
extern const tkd_reduction tkd_reduce_band; /* one bin's tokens, and each slice's weight above it */

#define TKD_MOST_REMOTE_DRAWS 64 /* each takes a search or a count in every slice */

/* draw_reductions.c. Each draws from the survivors of the state's cut. */
extern const tkd_reduction tkd_reduce_winners; /* each slice's Gumbel winners */
extern const tkd_reduction tkd_reduce_points;  /* the tokens at the inverse CDF's points */

/* ---- Bins: ranges of weight, the heaviest first. Weights never rise along the ranks, so the first
 * bins hold a prefix. ---- */

#define TKD_BIN_SHIFT 20 /* without these low bits, a float's bits count eighths of an octave */
#define TKD_BINS (8 * TKD_WEIGHT_BITS + 1)

/* For a weight from 1 to TKD_BEST_WEIGHT. */
static inline uint32_t tkd_bin_of(float weight) {
    return (tkd_bits_of_float(TKD_BEST_WEIGHT) - tkd_bits_of_float(weight)) >> TKD_BIN_SHIFT;
}

/* A logit below which no token is in this bin or an earlier one. */
static inline float tkd_floor_of_bin(tkd_scale scale, uint32_t bin) {
    uint32_t bits = tkd_bits_of_float(TKD_BEST_WEIGHT) - ((bin + 1) << TKD_BIN_SHIFT);
    return tkd_floor_of_weight(scale, tkd_float_of_bits(bits));
}

#endif
