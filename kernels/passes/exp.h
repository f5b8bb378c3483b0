/* tkd_own_expf, over vectors. tests/exactness/test_error_bounds.c compares it with SLEEF at every
 * float. */
#ifndef TKD_EXP_H
#define TKD_EXP_H

#include "passes/common.h"

typedef struct {
    vf max, temperature, lowest, highest;
    bool divides;
} weigher;

INLINE weigher weigher_of(tkd_scale scale) {
    return (weigher){vf_set(scale.max), vf_set(scale.temperature), vf_limit(TKD_LOWEST_EXPONENT),
                     vf_limit(0), scale.temperature != 1};
}

/* As tkd_clamped_exponent. Only a logit changed since the scan could take an exponent above 0. */
INLINE vf clamped(const weigher *by, vf exponent) {
    return vf_min(vf_max(exponent, by->lowest), by->highest);
}

/* Each step is taken for several vectors before the next: one vector's steps form a long chain, and
 * a processor's scheduler does not look far enough ahead to overlap enough of them. */
INLINE void load_exponents(const float *logits, const weigher *by, vf exponents[TOGETHER]) {
    for (size_t v = 0; v < TOGETHER; v++)
        exponents[v] = vf_sub(vf_load(logits + v * LANES), by->max);
    if (by->divides)
        for (size_t v = 0; v < TOGETHER; v++)
            exponents[v] = vf_div(exponents[v], by->temperature);
    for (size_t v = 0; v < TOGETHER; v++)
        exponents[v] = clamped(by, exponents[v]);
}

/* 2^40 * e^exponent, not yet truncated. */
INLINE void exact_weights(const vf exponents[TOGETHER], vf weights[TOGETHER]) {
    /* Adding this rounds to a whole number, and leaves that number plus 40 in the low bits. */
    vf rounder = vf_set(0x1.8p23f + TKD_WEIGHT_BITS), octaves[TOGETHER], rest[TOGETHER];
    for (size_t v = 0; v < TOGETHER; v++)
        octaves[v] = vf_add(vf_mul(exponents[v], vf_set(TKD_LOG2_E)), rounder);
    for (size_t v = 0; v < TOGETHER; v++) {
        vf whole = vf_sub(octaves[v], rounder);
        rest[v] = vf_sub(vf_muladd(whole, vf_set(-TKD_LN2_HIGH), exponents[v]),
                         vf_mul(whole, vf_set(TKD_LN2_LOW)));
    }
    for (size_t v = 0; v < TOGETHER; v++)
        weights[v] = vf_set(tkd_exp_polynomial[0]);
    for (size_t i = 1; i < TKD_EXP_TERMS; i++) {
        for (size_t v = 0; v < TOGETHER; v++)
            weights[v] = vf_mul(weights[v], rest[v]);
        for (size_t v = 0; v < TOGETHER; v++)
            weights[v] = vf_add(weights[v], vf_set(tkd_exp_polynomial[i]));
    }
    for (size_t v = 0; v < TOGETHER; v++)
        weights[v] = vf_mul(weights[v], vf_mul(rest[v], rest[v]));
    for (size_t v = 0; v < TOGETHER; v++)
        weights[v] = vf_add(weights[v], rest[v]);
    for (size_t v = 0; v < TOGETHER; v++)
        weights[v] = vf_shift_exponent(vf_add(weights[v], vf_set(1)), octaves[v]);
}

#endif
