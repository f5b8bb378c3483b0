/* How far estimate.h's weight can be from the real one.
 *
 * Both start from the same d = fl(logit - max). Let t = d / T in the reals, W = 2^40 e^t, and
 * r = 2^-24, the largest relative error of one rounding.
 *
 * The weight: rounding d / T moves it by |t| r of W, SLEEF's 1 ULP by 2 r, and truncation by 1.
 *
 * The estimate: rounding log2(e) / T, and its product with d where that is not fused, moves it by
 * 2 |t| r. The polynomial, with its roundings, is within 7 r of 2^f. Summing takes it through 6
 * additions for its block, those across lanes included, and 7 in its segment: 13 r. A segment's sum
 * is truncated: under 1/32 per token.
 *
 * So they differ by at most (3 |t| + 22) r W + 1.04. For |t| <= 12 the factor on W is below
 * 3.46e-6. Past that, the excess 3 (|t| - 12) r W peaks at 0.45. Below t = -30 the weight is 0 and
 * the clamped estimate 0.11. That gives tkd_error_bound, with room to apply the relative error to
 * the estimate in place of W. tests/exactness/test_error_bounds.c checks every float exponent. */
#ifndef TKD_ERROR_BOUND_H
#define TKD_ERROR_BOUND_H

#include "base/sizes.h"
#include "math/numerics.h"
#include "passes/rough.h"

#define TKD_BLOCK_ADDITIONS 6
#define TKD_SEGMENT_ADDITIONS 7
#define TKD_FINE_ERROR 3.5e-6
#define TKD_SLACK_PER_TOKEN 1.6 /* 1.04 + 0.45, and a little more */

_Static_assert(TKD_SEGMENT / TKD_BLOCK - 1 <= TKD_SEGMENT_ADDITIONS, "additions in a segment");
_Static_assert(FLT_RADIX == 2 && FLT_MANT_DIG == 24, "r is 2^-24");
_Static_assert(TKD_WEIGHT_BITS == 40 && TKD_EXPONENT_LIMIT == 30,
               "the polynomial, W and the clamp");

/* How far a sum of a draft's residual weights, trunc(2^40 max(w / Z - q, 0)), can be from that of
 * estimate_excess over the estimated Z. Only a token whose q is below about its p has either, so
 * each error is a fraction of p, and the p sum to 1. The estimates of w and of Z each cost
 * TKD_FINE_ERROR and the slack, eight roundings 8 r, and the truncation 1 for each token. */
static inline double tkd_residual_bound(double tokens) {
    return (2 * TKD_FINE_ERROR + 1e-6) * TKD_BEST_WEIGHT + (2 * TKD_SLACK_PER_TOKEN + 1.1) * tokens;
}

/* The moments' error, as a fraction of the sum of their terms' sizes. An offset is rounded once,
 * which counts twice in its square, the square once, and a term goes through at most 128 + 2 + 4
 * additions: 137 r. */
#define TKD_MOMENTS_ERROR 8.3e-6

typedef enum { TKD_ROUGH, TKD_FINE, TKD_EXACT } tkd_accuracy;

/* The proof needs log2(e) / T and 30 T to be normal floats. */
static inline bool tkd_can_estimate(float temperature) {
    return temperature >= 0x1p-20f && temperature <= 0x1p20f;
}

static inline double tkd_error_bound(tkd_accuracy accuracy, double estimate, double tokens) {
    double fraction = accuracy == TKD_ROUGH ? TKD_ROUGH_ERROR : TKD_FINE_ERROR;
    return accuracy == TKD_EXACT ? 0 : estimate * fraction + tokens * TKD_SLACK_PER_TOKEN;
}

#endif
