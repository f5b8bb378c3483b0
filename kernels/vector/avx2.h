/* The vector primitives for AVX2 with FMA and F16C. scalar.h defines each. */
#include <immintrin.h>

#include "base/sizes.h"
#include "math/numerics.h"

#define LANES 8
#define TOGETHER 8
#define CURSORS 3
#define PASSES tkd_passes_avx2

typedef __m256 vf;
typedef __m256i vi;
typedef __m256 vm;

static inline __m128i load_halves(const uint16_t *from) {
    return _mm_loadu_si128((const __m128i *)from);
}

static inline vf vf_set(float value) { return _mm256_set1_ps(value); }
static inline vf vf_limit(float value) { return vf_set(value); }
static inline vf vf_load(const float *from) { return _mm256_loadu_ps(from); }
static inline vf vf_load_f16(const uint16_t *from) { return _mm256_cvtph_ps(load_halves(from)); }
static inline vf vf_load_bf16(const uint16_t *from) {
    vi to_high_halves = _mm256_setr_epi8(-1, -1, 0, 1, -1, -1, 2, 3, -1, -1, 4, 5, -1, -1, 6, 7, -1,
                                         -1, 8, 9, -1, -1, 10, 11, -1, -1, 12, 13, -1, -1, 14, 15);
    vi twice = _mm256_broadcastsi128_si256(load_halves(from));
    return _mm256_castsi256_ps(_mm256_shuffle_epi8(twice, to_high_halves));
}
static inline void vf_store(float *to, vf a) { _mm256_storeu_ps(to, a); }

static inline vf vf_add(vf a, vf b) { return _mm256_add_ps(a, b); }
static inline vf vf_sub(vf a, vf b) { return _mm256_sub_ps(a, b); }
static inline vf vf_mul(vf a, vf b) { return _mm256_mul_ps(a, b); }
static inline vf vf_div(vf a, vf b) { return _mm256_div_ps(a, b); }
static inline vf vf_muladd(vf a, vf b, vf c) { return _mm256_fmadd_ps(a, b, c); }
static inline vf vf_max(vf a, vf b) { return _mm256_max_ps(a, b); }
static inline vf vf_min(vf a, vf b) { return _mm256_min_ps(a, b); }
static inline vf vf_trunc(vf a) { return _mm256_floor_ps(a); }
static inline vf vf_shift_exponent(vf a, vf shift) {
    vi field = _mm256_slli_epi32(_mm256_castps_si256(shift), 23);
    return _mm256_castsi256_ps(_mm256_add_epi32(_mm256_castps_si256(a), field));
}
/* An integer maximum will do, and more ports can take it. */
static inline vf vf_raise_bits(vf a, vf least) {
    vi larger = _mm256_max_epi32(_mm256_castps_si256(a), _mm256_castps_si256(least));
    return _mm256_castsi256_ps(_mm256_slli_epi32(larger, 8));
}
/* Only the last round crosses the halves, which is the slow way to move. */
static inline vf vf_max_pairs(vf a, vf b, bool is_last) {
    if (is_last)
        return vf_max(_mm256_blend_ps(a, b, 0xf0), _mm256_permute2f128_ps(a, b, 0x21));
    return vf_max(_mm256_shuffle_ps(a, b, 0x88), _mm256_shuffle_ps(a, b, 0xdd));
}
static inline float vf_total(vf a) {
    __m128 four = _mm_add_ps(_mm256_castps256_ps128(a), _mm256_extractf128_ps(a, 1));
    __m128 two = _mm_add_ps(four, _mm_movehl_ps(four, four));
    return _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)));
}
static inline float vf_largest(vf a) {
    __m128 four = _mm_max_ps(_mm256_castps256_ps128(a), _mm256_extractf128_ps(a, 1));
    __m128 two = _mm_max_ps(four, _mm_movehl_ps(four, four));
    return _mm_cvtss_f32(_mm_max_ss(two, _mm_movehdup_ps(two)));
}

/* A comparison fills each lane. vm_of_bits sets only the sign bits, which is all that a select
 * reads. */
static inline vm vf_ge(vf a, vf b) { return _mm256_cmp_ps(a, b, _CMP_GE_OQ); }
static inline vm vf_gt(vf a, vf b) { return _mm256_cmp_ps(a, b, _CMP_GT_OQ); }
static inline vf vf_select(vm mask, vf yes, vf no) { return _mm256_blendv_ps(no, yes, mask); }
static inline vf vf_where(vm mask, vf a) { return _mm256_and_ps(mask, a); }
static inline unsigned vm_bits(vm mask) { return (unsigned)_mm256_movemask_ps(mask); }
static inline vm vm_of_bits(uint32_t bits, size_t first) {
    int top = 31 - (int)first;
    vi to_sign =
        _mm256_setr_epi32(top, top - 1, top - 2, top - 3, top - 4, top - 5, top - 6, top - 7);
    return _mm256_castsi256_ps(_mm256_sllv_epi32(_mm256_set1_epi32((int)bits), to_sign));
}
static inline unsigned count_bits(unsigned bits) { return (unsigned)_mm_popcnt_u32(bits); }

typedef uint32_t vbits;
static inline vbits vbits_none(void) { return 0; }
static inline vbits vbits_add(vbits bits, vm mask, size_t first) {
    return bits | vm_bits(mask) << first;
}
static inline uint32_t vbits_word(vbits bits) { return bits; }

typedef vi vcount;
static inline vcount vcount_zero(void) { return _mm256_setzero_si256(); }
static inline vcount vcount_add(vcount count, vm mask) {
    return _mm256_sub_epi32(count, _mm256_castps_si256(mask));
}
static inline size_t vcount_total(vcount count) {
    __m128i four = _mm_add_epi32(_mm256_castsi256_si128(count), _mm256_extracti128_si256(count, 1));
    __m128i two = _mm_add_epi32(four, _mm_unpackhi_epi64(four, four));
    return (uint32_t)_mm_cvtsi128_si32(_mm_add_epi32(two, _mm_srli_epi64(two, 32)));
}

typedef vm vnan;
static inline vnan vnan_none(void) { return vm_of_bits(0, 0); }
static inline vf vf_max_noting_nan(vf a, vf b, vnan *seen) {
    *seen = _mm256_or_ps(*seen, _mm256_cmp_ps(a, b, _CMP_UNORD_Q));
    return vf_max(a, b);
}
static inline bool vnan_any(vnan seen) { return vm_bits(seen) != 0; }

/* As 16-bit integers, the largest of some floats is their signed maximum, unless that is negative:
 * then it is their unsigned minimum. A NaN of either sign lies beyond that sign's infinity. */
typedef struct {
    vi positive, negative;
} vhalf_nan;

static inline vhalf_nan vhalf_nan_none(void) {
    return (vhalf_nan){_mm256_setzero_si256(), _mm256_setzero_si256()};
}
static inline vf vf_max_of_halves(const uint16_t *block, bool is_f16, vhalf_nan *seen) {
    const vi *from = (const vi *)block;
    vi a = _mm256_loadu_si256(from), b = _mm256_loadu_si256(from + 1);
    vi c = _mm256_loadu_si256(from + 2), d = _mm256_loadu_si256(from + 3);
    vi most = _mm256_max_epi16(_mm256_max_epi16(a, b), _mm256_max_epi16(c, d));
    vi least = _mm256_min_epu16(_mm256_min_epu16(a, b), _mm256_min_epu16(c, d));
    vi most_unsigned = _mm256_max_epu16(_mm256_max_epu16(a, b), _mm256_max_epu16(c, d));
    seen->positive = _mm256_max_epi16(seen->positive, most);
    seen->negative = _mm256_max_epu16(seen->negative, most_unsigned);
    vi best = _mm256_blendv_epi8(most, least, _mm256_srai_epi16(most, 15));
    if (is_f16)
        return vf_max(_mm256_cvtph_ps(_mm256_castsi256_si128(best)),
                      _mm256_cvtph_ps(_mm256_extracti128_si256(best, 1)));
    vi odd = _mm256_and_si256(best, _mm256_set1_epi32(~0xffff));
    return vf_max(_mm256_castsi256_ps(odd), _mm256_castsi256_ps(_mm256_slli_epi32(best, 16)));
}
static inline bool vhalf_nan_any(vhalf_nan seen, bool is_f16) {
    int infinity = is_f16 ? 0x7c00 : 0x7f80;
    vi beyond = _mm256_or_si256(
        _mm256_subs_epu16(seen.positive, _mm256_set1_epi16((short)infinity)),
        _mm256_subs_epu16(seen.negative, _mm256_set1_epi16((short)(infinity - 0x8000))));
    return !_mm256_testz_si256(beyond, beyond);
}

static inline vi vi_load(const int32_t *from) { return _mm256_loadu_si256((const vi *)from); }
static inline void vi_store(int32_t *to, vi a) { _mm256_storeu_si256((vi *)to, a); }
static inline vi vi_count_from(int32_t first) {
    return _mm256_add_epi32(_mm256_set1_epi32(first), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

typedef vi vu;
static inline vu vu_set(uint32_t value) { return _mm256_set1_epi32((int)value); }
static inline vu vu_count_from(uint32_t first) { return vi_count_from((int32_t)first); }
static inline void vu_store(uint32_t *to, vu a) { _mm256_storeu_si256((vi *)to, a); }
static inline vu vu_xor(vu a, vu b) { return _mm256_xor_si256(a, b); }
static inline vu vu_mul_low(vu a, uint32_t factor) { return _mm256_mullo_epi32(a, vu_set(factor)); }
static inline vu vu_mul_high(vu a, uint32_t factor) {
    vu even = _mm256_mul_epu32(a, vu_set(factor));
    vu odd = _mm256_mul_epu32(_mm256_srli_epi64(a, 32), vu_set(factor));
    return _mm256_blend_epi32(_mm256_srli_epi64(even, 32), odd, 0xaa);
}

/* Entry m lists the set bits of m, a nibble each, lowest first. It is built from the top bit down:
 * a set bit pushes its own number in below those found so far. */
#define PUSH(list, lane) ((list) << 4 | (lane))
#define LISTS_1(list) list, PUSH(list, 0u)
#define LISTS_2(list) LISTS_1(list), LISTS_1(PUSH(list, 1u))
#define LISTS_3(list) LISTS_2(list), LISTS_2(PUSH(list, 2u))
#define LISTS_4(list) LISTS_3(list), LISTS_3(PUSH(list, 3u))
#define LISTS_5(list) LISTS_4(list), LISTS_4(PUSH(list, 4u))
#define LISTS_6(list) LISTS_5(list), LISTS_5(PUSH(list, 5u))
#define LISTS_7(list) LISTS_6(list), LISTS_6(PUSH(list, 6u))
static const uint32_t lane_lists[256] = {LISTS_7(0u), LISTS_7(7u)};

static inline vi packing(unsigned bits) {
    vi nibbles = _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28);
    return _mm256_srlv_epi32(_mm256_set1_epi32((int)lane_lists[bits]), nibbles);
}
static inline void vf_pack(float *to, vf a, unsigned bits) {
    vf_store(to, _mm256_permutevar8x32_ps(a, packing(bits)));
}
static inline void vi_pack(int32_t *to, vi a, unsigned bits) {
    _mm256_storeu_si256((vi *)to, _mm256_permutevar8x32_epi32(a, packing(bits)));
}
static inline void vi_pack_count(int32_t *to, int32_t first, unsigned bits) {
    vi lanes = _mm256_and_si256(packing(bits), _mm256_set1_epi32(7));
    vi_store(to, _mm256_add_epi32(lanes, _mm256_set1_epi32(first)));
}

/* AVX2 cannot convert to 64-bit integers. `high` stays in [2^47, 2^48], so it absorbs a multiple of
 * 2^24 from each value, and what it leaves is exact. That rest has a fraction only where it is the
 * whole value, so truncating it truncates the value. */
typedef struct {
    vf high;
    vi low;
} vsum;
_Static_assert(TKD_SEGMENT / LANES <= 128, "neither part of a vsum overflows");

static inline vsum vsum_zero(void) { return (vsum){vf_set(0x1p47f), _mm256_setzero_si256()}; }
static inline vsum vsum_add(vsum sum, vf a) {
    vf high = vf_add(sum.high, a), rest = vf_sub(a, vf_sub(high, sum.high));
    return (vsum){high, _mm256_add_epi32(sum.low, _mm256_cvttps_epi32(rest))};
}
static inline uint64_t vsum_total(vsum sum) {
    vi steps =
        _mm256_sub_epi32(_mm256_castps_si256(sum.high), _mm256_castps_si256(vf_set(0x1p47f)));
    vi zero = _mm256_setzero_si256(), signs = _mm256_srai_epi32(sum.low, 31);
    vi high =
        _mm256_add_epi64(_mm256_unpacklo_epi32(steps, zero), _mm256_unpackhi_epi32(steps, zero));
    vi low = _mm256_add_epi64(_mm256_unpacklo_epi32(sum.low, signs),
                              _mm256_unpackhi_epi32(sum.low, signs));
    vi four = _mm256_add_epi64(_mm256_slli_epi64(high, 24), low);
    __m128i two = _mm_add_epi64(_mm256_castsi256_si128(four), _mm256_extracti128_si256(four, 1));
    return (uint64_t)_mm_cvtsi128_si64(_mm_add_epi64(two, _mm_unpackhi_epi64(two, two)));
}
