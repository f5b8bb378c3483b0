/* Stands in for the compiler's header, so that the AVX-512 passes run on any CPU. SIMDe supplies
 * the intrinsics, except a few that its version 0.7 lacks. */
#ifndef EMULATED_IMMINTRIN_H
#define EMULATED_IMMINTRIN_H

#define SIMDE_NO_NATIVE
#define SIMDE_ENABLE_NATIVE_ALIASES
#define SIMDE_MATH_SLEEF_DISABLE
#include <simde/x86/avx512.h>
#include <simde/x86/f16c.h>

typedef union {
    simde__m512 as_floats;
    simde__m512i as_integers;
    simde__m256 half_as_floats[2];
    simde__m256i half_as_integers[2];
    float f32[16];
    uint16_t u16[32];
    uint32_t u32[16];
    int64_t i64[8];
} emulated_lanes;

static inline simde__m512i emulated_cvtepu16_epi32(simde__m256i a) {
    emulated_lanes from = {.half_as_integers = {a}}, to;
    for (int i = 0; i < 16; i++)
        to.u32[i] = from.u16[i];
    return to.as_integers;
}

static inline simde__m512 emulated_cvtph_ps(simde__m256i a) {
    emulated_lanes to = {
        .half_as_floats = {simde_mm256_cvtph_ps(simde_mm256_castsi256_si128(a)),
                           simde_mm256_cvtph_ps(simde_mm256_extracti128_si256(a, 1))}};
    return to.as_floats;
}

static inline simde__m512i emulated_cvttps_epi64(simde__m256 a) {
    emulated_lanes from = {.half_as_floats = {a}}, to;
    for (int i = 0; i < 8; i++)
        to.i64[i] = (int64_t)from.f32[i];
    return to.as_integers;
}

static inline float emulated_reduce_ps(simde__m512 a, int adds) {
    emulated_lanes lanes = {.as_floats = a};
    for (int width = 8; width; width /= 2) {
        for (int i = 0; i < width; i++) {
            float low = lanes.f32[i], high = lanes.f32[i + width];
            lanes.f32[i] = adds ? low + high : low > high ? low : high;
        }
    }
    return lanes.f32[0];
}

static inline int64_t emulated_reduce_add_epi64(simde__m512i a) {
    emulated_lanes lanes = {.as_integers = a};
    int64_t sum = 0;
    for (int i = 0; i < 8; i++)
        sum += lanes.i64[i];
    return sum;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): they are Intel's names. */
#define __mmask16 simde__mmask16
#define _cvtmask16_u32(mask) ((unsigned)(mask))
#define _kor_mask16(a, b) ((simde__mmask16)((a) | (b)))
#define _mm_popcnt_u32 __builtin_popcount
#define _mm512_cvtepu16_epi32 emulated_cvtepu16_epi32
#define _mm512_cvtph_ps emulated_cvtph_ps
#define _mm512_cvttps_epi64 emulated_cvttps_epi64
#define _mm512_extractf32x8_ps(a, half) ((emulated_lanes){.as_floats = (a)}.half_as_floats[half])
#define _mm512_reduce_add_ps(a) emulated_reduce_ps(a, 1)
#define _mm512_reduce_max_ps(a) emulated_reduce_ps(a, 0)
#define _mm512_reduce_add_epi64 emulated_reduce_add_epi64
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

#endif
