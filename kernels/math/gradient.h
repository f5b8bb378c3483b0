/* The gradient of a score at one token. It is basic operations on floats, with selections made on
 * integers, so that a compiler can vectorise it and every machine gives the same bits. */
#ifndef TKD_MATH_GRADIENT_H
#define TKD_MATH_GRADIENT_H

#include "numerics.h"

/* With q = softmax(z / T), the gradient of a * ln q[token] + b * H at z[i] is
 * -q[i] * (a + b * (ln q[i] + H)) / T, and a / T more at the token. */
typedef struct {
    float constant;  /* (a + b * H) / T */
    float logarithm; /* b / T */
} tkd_slope;

/* ln x to 2e-7 of the larger of it and 1, for a normal x. It is finite at 0 too. */
TKD_HOST_DEVICE float tkd_quick_log(float x) {
    uint32_t half_root_2 = 0x3f3504f3, raised = tkd_bits_of_float(x) + (0x3f800000 - half_root_2);
    float near_1 = tkd_float_of_bits((raised & 0x7fffff) + half_root_2);
    float s = (near_1 - 1) / (near_1 + 1), square = s * s;
    float series = 2 + square * (2.0f / 3 + square * (2.0f / 5 + square * (2.0f / 7)));
    return s * series + (float)((int32_t)(raised >> 23) - 127) * (float)TKD_LN2;
}

TKD_HOST_DEVICE float tkd_gradient_at(tkd_slope slope, bool has_entropy, float q) {
    return 0 -
           q * (has_entropy ? slope.constant + slope.logarithm * tkd_quick_log(q) : slope.constant);
}

/* ---- Rounding to a dtype, to nearest and even. Every NaN becomes the same one. ---- */

TKD_HOST_DEVICE uint32_t tkd_narrow_f32(float value) {
    uint32_t bits = tkd_bits_of_float(value);
    return (int32_t)(bits & 0x7fffffff) > 0x7f800000 ? TKD_NAN_BITS : bits;
}

TKD_HOST_DEVICE uint16_t tkd_narrow_bf16(float value) {
    uint32_t bits = tkd_narrow_f32(value);
    return (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

TKD_HOST_DEVICE uint16_t tkd_narrow_f16(float value) {
    uint32_t bits = tkd_narrow_f32(value), size = bits & 0x7fffffff;
    uint32_t normal = (size - ((127u - 15) << 23) + 0xfff + (size >> 13 & 1)) >> 13;
    /* Beside 0.5, a float's last place is that of a subnormal half. */
    uint32_t subnormal =
        tkd_bits_of_float(tkd_float_of_bits(size) + 0.5f) - tkd_bits_of_float(0.5f);
    uint32_t is_small = 0u - ((int32_t)size < 0x38800000);
    uint32_t half = (subnormal & is_small) | (normal & ~is_small);
    half = (int32_t)size >= 0x47800000 ? 0x7c00 : half;
    return (uint16_t)((size == TKD_NAN_BITS ? 0x7e00 : half) | (bits >> 16 & 0x8000));
}

TKD_HOST_DEVICE void tkd_store_as(uint32_t dtype, void *row, size_t id, float value) {
    uint32_t word = tkd_narrow_f32(value);
    uint16_t half = dtype == TKD_F16 ? tkd_narrow_f16(value) : tkd_narrow_bf16(value);
    if (dtype == TKD_F32)
        memcpy((char *)row + id * sizeof word, &word, sizeof word);
    else
        memcpy((char *)row + id * sizeof half, &half, sizeof half);
}

#endif
