/* The rough weight, which the scan adds up as it goes: one multiply-add and one shift.
 *
 * y = slope * logit + intercept is a float in [2^23, 2^24), so its low 23 bits are a number of
 * octaves n + f in fixed point. Moved up by 8 and read as a float they are 2^(n - 127) (1 + f),
 * which is between 1 and 1.0615 times 2^(n + f - 127). The scan cannot know the row's maximum, so
 * the octaves are counted from an anchor: any logit of the row that is not too far below it.
 *
 * Relative to a weight, the straight line errs by 0.0299, once tkd_rough_factor has put the truth
 * in the middle of its range. Rounding y and, where it is not fused, a product of at most 2^28
 * costs 17 / 2^15 octaves, or 0.0004. The slope's own rounding and the weight's come to under 1e-5.
 * A logit that is clamped lies 56 octaves below the anchor, and adds 2^-16.
 *
 * A sum is taken in floats, with at most 40 additions on any path, so it also errs by 40 * 2^-24 of
 * itself. That matters where tokens are taken out of it again. tests/exactness/test_error_bounds.c
 * checks every float exponent. */
#ifndef TKD_ROUGH_H
#define TKD_ROUGH_H

#include "math/numerics.h"

#define TKD_ROUGH_ERROR 0.031
#define TKD_ROUGH_SUM_ERROR 4e-6

#define TKD_OCTAVE 0x1p15                               /* one octave, in y */
#define TKD_LOWEST_ROUGH ((float)(0x1p23 + TKD_OCTAVE)) /* the least normal float, once moved */
#define TKD_ANCHOR_OCTAVE 57
#define TKD_HIGHEST_OCTAVE 237 /* a segment of values this high has a finite sum */

/* The line from a logit to y. */
typedef struct {
    float slope, intercept;
} tkd_rough_line;

static inline tkd_rough_line tkd_rough_line_of(float anchor, float temperature) {
    float slope = (float)(TKD_OCTAVE / (TKD_LN2 * temperature));
    double intercept = 0x1p23 + TKD_ANCHOR_OCTAVE * TKD_OCTAVE - (double)slope * anchor;
    return (tkd_rough_line){slope, (float)intercept};
}

/* Whether the proof covers a row with this maximum. False for any NaN or infinity. */
static inline bool tkd_rough_line_serves(tkd_rough_line line, float max) {
    double product = (double)line.slope * max;
    double octave = (product + line.intercept - 0x1p23) / TKD_OCTAVE;
    return fabs(product) <= 0x1p28 - 0x1p23 && octave >= TKD_ANCHOR_OCTAVE - 0.01 &&
           octave <= TKD_HIGHEST_OCTAVE;
}

/* What turns rough values into weights. */
static inline double tkd_rough_factor(tkd_rough_line line, float max) {
    double octave = ((double)line.slope * max + line.intercept - 0x1p23) / TKD_OCTAVE;
    return (1 + 1 / 1.0615) / 2 * exp2(TKD_WEIGHT_BITS + 127 - octave);
}

#endif
