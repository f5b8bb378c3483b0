/* exp, log and pow for a build without SLEEF. They use only operations that IEEE 754 defines to the
 * bit, so they too give the same results everywhere. */
#ifndef TKD_OWN_MATH_H
#define TKD_OWN_MATH_H

#include "base/compiler.h"

#include <math.h>
#include <string.h>

/* ---- SLEEF's expf, for exponents in [-88, 0]. tkd_scaled_expf takes the same steps with the same
 * roundings, as passes/exp.h does, and tests compare every float. The constants are SLEEF's
 * (sleef.org; Naoki Shibata and contributors; Boost Software License 1.0). ---- */

#define TKD_LOG2_E 1.442695040888963407f
#define TKD_LN2_HIGH 0.693145751953125f /* 15 bits, so its product with the octaves is exact */
#define TKD_LN2_LOW 1.428606765330187e-6f

/* (e^s - 1 - s) / s^2, highest power first. */
#define TKD_EXP_TERMS 6
static TKD_ON_DEVICE const float tkd_exp_polynomial[TKD_EXP_TERMS] = {
    1.98527617612853646e-4f, 1.39304355252534151e-3f, 8.33336077630519867e-3f,
    4.16664853692054749e-2f, 0.166666671633720398f,   0.5f};

/* e^exponent * 2^doublings, which must be a normal float. `doublings` is even. */
TKD_HOST_DEVICE float tkd_scaled_expf(float exponent, float doublings) {
    /* Adding this rounds to a whole number, and leaves that number in the low bits. */
    float rounder = 0x1.8p23f + doublings, octaves = exponent * TKD_LOG2_E + rounder,
          whole = octaves - rounder;
    float rest = whole * -TKD_LN2_HIGH + exponent - whole * TKD_LN2_LOW;
    float value = tkd_exp_polynomial[0];
    for (int i = 1; i < TKD_EXP_TERMS; i++)
        value = value * rest + tkd_exp_polynomial[i];
    value = value * (rest * rest) + rest + 1;
    uint32_t bits, shift;
    memcpy(&bits, &value, sizeof bits);
    memcpy(&shift, &octaves, sizeof shift);
    bits += shift << 23;
    memcpy(&value, &bits, sizeof value);
    return value;
}

TKD_HOST_DEVICE float tkd_own_expf(float exponent) { return tkd_scaled_expf(exponent, 0); }

/* ---- In doubles. Each nearly always rounds correctly, and is within an ULP of SLEEF's. ---- */

TKD_ON_DEVICE double tkd_own_exp(double x);
TKD_ON_DEVICE double tkd_own_log(double x);
TKD_ON_DEVICE double tkd_own_pow(double base, double exponent); /* NaN for any negative base */

#endif
