/* From a weight to a logit below which every token weighs less. */
#ifndef TKD_FLOOR_H
#define TKD_FLOOR_H

#include "gumbel.h"

/* A token of any weight has an exponent of at most 28 in size, so its two roundings and SLEEF's
 * error come to under 4e-6 in the log. The margin is far wider. tests/exactness/test_error_bounds.c
 * checks it for every float exponent. The logarithm is not libm's, since ranks must agree on a
 * floor. */
#define TKD_FLOOR_MARGIN 1e-4
static_assert(TKD_WEIGHT_BITS <= 40, "ln(2^40) is under 28");

TKD_HOST_DEVICE float tkd_floor_of_weight(tkd_scale scale, double weight) {
    double exponent = tkd_plain_log(fmax(weight, 1.0) / TKD_BEST_WEIGHT) - TKD_FLOOR_MARGIN;
    double floor = scale.max + scale.temperature * exponent;
    return floor > -FLT_MAX ? fmaxf(nextafterf((float)floor, -INFINITY), -FLT_MAX) : -FLT_MAX;
}

#endif
