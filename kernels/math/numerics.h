/* The arithmetic that defines a row. The reference and the pipeline both take it from here. */
#ifndef TKD_NUMERICS_H
#define TKD_NUMERICS_H

#include "elementary.h"
#include "tokendraw.h"

#include <assert.h>
#include <stdbool.h>

/* Weights are integers, so that a sum does not depend on its order. Each is also exact as a float:
 * it is either below 2^24 or a float times a power of two. */
#define TKD_WEIGHT_BITS 40
#define TKD_BEST_WEIGHT ((float)(1ull << TKD_WEIGHT_BITS))
static_assert(TKD_MAX_VOCAB <= 1ull << (62 - TKD_WEIGHT_BITS),
              "a row's weight, and any estimate of it, fits an int64_t");
/* exp(-30) * 2^40 is 0.1, so clamping there changes no weight. */
#define TKD_EXPONENT_LIMIT 30
#define TKD_LOWEST_EXPONENT (-(float)TKD_EXPONENT_LIMIT)
/* The one NaN that is ever written. Processors differ in the bits that they make and pass on. */
#define TKD_NAN_BITS 0x7fc00000u
#define TKD_LN2 0.6931471805599453

/* What weights are relative to. */
typedef struct {
    float max;
    float temperature;
} tkd_scale;

TKD_HOST_DEVICE size_t tkd_min_size(size_t a, size_t b) { return a < b ? a : b; }
TKD_HOST_DEVICE size_t tkd_max_size(size_t a, size_t b) { return a > b ? a : b; }

TKD_HOST_DEVICE float tkd_float_of_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

TKD_HOST_DEVICE uint32_t tkd_bits_of_float(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

TKD_HOST_DEVICE float tkd_widen_bf16(uint16_t half) {
    return tkd_float_of_bits((uint32_t)half << 16);
}

TKD_HOST_DEVICE float tkd_widen_f16(uint16_t half) {
    uint32_t magnitude = half & 0x7fffu;
    uint32_t rebias = magnitude >= 0x7c00 ? 255 - 31 : 127 - 15;
    uint32_t bits = magnitude < 0x400 ? tkd_bits_of_float((float)(int32_t)magnitude * 0x1p-24f)
                                      : (magnitude << 13) + (rebias << 23);
    return tkd_float_of_bits(bits | (uint32_t)(half & 0x8000u) << 16);
}

TKD_HOST_DEVICE size_t tkd_dtype_size(uint32_t dtype) { return dtype == TKD_F32 ? 4 : 2; }

TKD_HOST_DEVICE float tkd_load_logit(const void *logits, uint32_t dtype, size_t id) {
    if (dtype == TKD_F32)
        return ((const float *)logits)[id];
    uint16_t half = ((const uint16_t *)logits)[id];
    return dtype == TKD_F16 ? tkd_widen_f16(half) : tkd_widen_bf16(half);
}

/* ---- Edits ---- */

TKD_HOST_DEVICE float tkd_add_bias(float logit, float bias) {
    return bias < TKD_LOW_LOGIT ? -INFINITY : logit + bias;
}

TKD_HOST_DEVICE float tkd_repeat(float logit, float penalty) {
    return logit > 0 ? logit / penalty : logit * penalty;
}

/* A masked token stays masked even where the amount overflowed to -inf. */
TKD_HOST_DEVICE float tkd_subtract(float logit, float amount) {
    return logit == -INFINITY ? logit : logit - amount;
}

/* An edit among the filters masks no token and fails no row, even where it overflows. NaN becomes
 * -FLT_MAX. */
TKD_HOST_DEVICE float tkd_held_finite(float logit) {
    return logit > FLT_MAX ? FLT_MAX : logit >= -FLT_MAX ? logit : -FLT_MAX;
}

TKD_HOST_DEVICE float tkd_count_penalty(const tkd_params *params, uint32_t count) {
    return (float)count * params->frequency_penalty + params->presence_penalty;
}

/* Saturates, since a caller's counts may name one id many times. */
TKD_HOST_DEVICE uint32_t tkd_add_count(uint32_t count, uint32_t more) {
    return count + more < 4u * TKD_MAX_LIST ? count + more : 4u * TKD_MAX_LIST;
}

TKD_HOST_DEVICE float tkd_dry_penalty(const tkd_params *params, size_t repeat) {
    double excess = (double)repeat - params->dry_allowed_length;
    return (float)fmin(params->dry_multiplier * tkd_pow(params->dry_base, excess), (double)FLT_MAX);
}

/* ---- Weights and probabilities ---- */

TKD_HOST_DEVICE float tkd_exponent(tkd_scale scale, float logit) {
    return (logit - scale.max) / scale.temperature;
}

TKD_HOST_DEVICE float tkd_clamped_exponent(tkd_scale scale, float logit) {
    float exponent = tkd_exponent(scale, logit);
    return exponent > TKD_LOWEST_EXPONENT ? exponent : TKD_LOWEST_EXPONENT;
}

TKD_HOST_DEVICE uint64_t tkd_weight(tkd_scale scale, float logit) {
    return (uint64_t)(tkd_expf(tkd_clamped_exponent(scale, logit)) * TKD_BEST_WEIGHT);
}

TKD_HOST_DEVICE float tkd_probability(float weight, uint64_t total) {
    return weight / (float)total;
}

/* ---- The probabilities that a caller gets. They come from fractional weights, which are not
 * truncated, and so reach down to the smallest normal float. ---- */

#define TKD_LOWEST_TAIL_EXPONENT (-88.0f) /* e to this is about half of FLT_MIN */

/* A lighter token has probability 0, since subnormal results are slow. The margin keeps a
 * probability that only rounding has taken below FLT_MIN. */
TKD_HOST_DEVICE float tkd_lightest_reported(uint64_t total) {
    return (float)total * FLT_MIN * 0.999f;
}

TKD_HOST_DEVICE float tkd_reported_probability(tkd_scale scale, float logit, uint64_t total) {
    float exponent = tkd_exponent(scale, logit);
    if (!(exponent > TKD_LOWEST_TAIL_EXPONENT))
        return 0;
    float weight = tkd_scaled_expf(exponent, TKD_WEIGHT_BITS);
    return weight < tkd_lightest_reported(total) ? 0 : tkd_probability(weight, total);
}

/* ---- Logarithms, and points in a total ---- */

TKD_HOST_DEVICE double tkd_log_total(uint64_t total) {
    return tkd_log((double)total / TKD_BEST_WEIGHT);
}

/* Adding 0 turns -0 into +0: which zero is the maximum depends on the order of the scan. */
TKD_HOST_DEVICE float tkd_logprob(tkd_scale scale, float log_total, float logit) {
    return tkd_exponent(scale, logit) - log_total + 0.0f;
}

/* The weight a prefix must reach to hold `fraction` of `total`. It never falls as `total` grows. */
TKD_HOST_DEVICE uint64_t tkd_fraction_target(double fraction, uint64_t total, bool exceed) {
    uint64_t target = (uint64_t)llrint(fraction * (double)total) + exceed;
    target = target > total ? total : target;
    return target < 1 ? 1 : target;
}

/* floor(uniform * total), exactly, so the result is below `total` for every uniform below 1. */
TKD_HOST_DEVICE uint64_t tkd_draw_point(double uniform, uint64_t total) {
    int exponent;
    uint64_t mantissa = (uint64_t)(frexp(uniform, &exponent) * 0x1p64);
    uint64_t mantissa_low = (uint32_t)mantissa, mantissa_high = mantissa >> 32;
    uint64_t total_low = (uint32_t)total, total_high = total >> 32;
    uint64_t middle = mantissa_high * total_low + (mantissa_low * total_low >> 32);
    uint64_t carry = (mantissa_low * total_high + (uint32_t)middle) >> 32;
    uint64_t product = mantissa_high * total_high + (middle >> 32) + carry;
    return exponent > -64 ? product >> -exponent : 0;
}

/* ---- Statistics. `surprisal` is the sum of tkd_surprisal over the tokens. ---- */

TKD_HOST_DEVICE uint64_t tkd_surprisal(tkd_scale scale, float logit, uint64_t weight) {
    return (uint64_t)((float)weight * -tkd_clamped_exponent(scale, logit));
}

TKD_HOST_DEVICE double tkd_entropy(uint64_t total, uint64_t surprisal) {
    return tkd_log_total(total) + (double)surprisal / (double)total;
}

/* The logit whose -log p equals the entropy is the mean logit under the distribution. This is its
 * offset from the maximum, which keeps its precision where the logits are far from 0. */
TKD_HOST_DEVICE float tkd_typical_offset(tkd_scale scale, uint64_t total, uint64_t surprisal) {
    return (float)fmax(-scale.temperature * ((double)surprisal / (double)total), -(double)FLT_MAX);
}

TKD_HOST_DEVICE double tkd_eta_threshold(double cutoff, double entropy) {
    return fmin(cutoff, sqrt(cutoff) * tkd_exp(-entropy));
}

TKD_HOST_DEVICE float tkd_dynamic_temperature(const tkd_params *params, double entropy,
                                              size_t count) {
    double low = fmax(0.0, (double)params->temperature - params->dynatemp_range);
    double high = (double)params->temperature + params->dynatemp_range;
    double evenness = count > 1 ? fmin(entropy / tkd_log((double)count), 1.0) : 1;
    return (float)fmin(low + (high - low) * tkd_pow(evenness, params->dynatemp_exponent),
                       (double)FLT_MAX);
}

/* `sum` adds up trunc(value * 2^40) over `count` values. */
TKD_HOST_DEVICE double tkd_fixed_mean(uint64_t sum, size_t count) {
    return (double)sum / (double)count / TKD_BEST_WEIGHT;
}

/* Top-n-sigma measures each logit's gap, (max - logit) / range, in [0, 1]. */
typedef struct {
    float max, range;
    float factor; /* scales the logits, `max` and `range`: 1, or 1/2 if the range would overflow */
} tkd_span;

TKD_HOST_DEVICE tkd_span tkd_span_of(float min, float max) {
    float factor = max - min == INFINITY ? 0.5f : 1;
    return (tkd_span){max * factor, max * factor - min * factor, factor};
}

TKD_HOST_DEVICE float tkd_gap(tkd_span span, float logit) {
    return (span.max - logit * span.factor) / span.range;
}

TKD_HOST_DEVICE float tkd_sigma_floor(tkd_span span, float sigmas, double gap_variance) {
    double floor = span.max - sigmas * (span.range * sqrt(gap_variance));
    return (float)fmax(floor / span.factor, -(double)FLT_MAX);
}

/* A state of 0 means "not started", so an update never gives it. */
TKD_HOST_DEVICE double tkd_mirostat_mu(const tkd_params *params) {
    return params->mirostat_mu != 0 ? params->mirostat_mu : 2.0 * params->mirostat_tau;
}

TKD_HOST_DEVICE double tkd_mirostat_threshold(const tkd_params *params) {
    return tkd_exp(-TKD_LN2 * tkd_mirostat_mu(params));
}

TKD_HOST_DEVICE float tkd_mirostat_update(const tkd_params *params, float weight, uint64_t total) {
    double bits = -tkd_log(weight / (double)total) / TKD_LN2;
    double mu = tkd_mirostat_mu(params) - params->mirostat_eta * (bits - params->mirostat_tau);
    float state = (float)fmax(fmin(mu, (double)FLT_MAX), -(double)FLT_MAX);
    return state != 0 ? state : FLT_MIN;
}

#endif
