/* The vector primitives for AVX-512 F, DQ, BW and VL. scalar.h defines each. */
#include <immintrin.h>

#include "math/numerics.h"

#define LANES 16
#define TOGETHER 4
#define CURSORS 1
#define PASSES tkd_passes_avx512

typedef __m512 vf;
typedef __m512i vi;
typedef __mmask16 vm;
typedef __m512i vsum;

static inline __m256i load_halves(const uint16_t *from) {
    return _mm256_loadu_si256((const __m256i *)from);
}

static inline vf vf_set(float value) { return _mm512_set1_ps(value); }
static inline vf vf_limit(float value) { return vf_set(value); }
static inline vf vf_load(const float *from) { return _mm512_loadu_ps(from); }
static inline vf vf_load_f16(const uint16_t *from) { return _mm512_cvtph_ps(load_halves(from)); }
static inline vf vf_load_bf16(const uint16_t *from) {
    return _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_cvtepu16_epi32(load_halves(from)), 16));
}
static inline void vf_store(float *to, vf a) { _mm512_storeu_ps(to, a); }

static inline vf vf_add(vf a, vf b) { return _mm512_add_ps(a, b); }
static inline vf vf_sub(vf a, vf b) { return _mm512_sub_ps(a, b); }
static inline vf vf_mul(vf a, vf b) { return _mm512_mul_ps(a, b); }
static inline vf vf_div(vf a, vf b) { return _mm512_div_ps(a, b); }
static inline vf vf_muladd(vf a, vf b, vf c) { return _mm512_fmadd_ps(a, b, c); }
static inline vf vf_max(vf a, vf b) { return _mm512_max_ps(a, b); }
static inline vf vf_min(vf a, vf b) { return _mm512_min_ps(a, b); }
static inline vf vf_trunc(vf a) { return _mm512_floor_ps(a); }
static inline vf vf_shift_exponent(vf a, vf shift) {
    vi field = _mm512_slli_epi32(_mm512_castps_si512(shift), 23);
    return _mm512_castsi512_ps(_mm512_add_epi32(_mm512_castps_si512(a), field));
}
static inline vf vf_raise_bits(vf a, vf least) {
    return _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_castps_si512(vf_max(a, least)), 8));
}
static inline vf vf_max_pairs(vf a, vf b, bool is_last) {
    (void)is_last;

    vi even = _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
    vi odd = _mm512_setr_epi32(1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31);
    return vf_max(_mm512_permutex2var_ps(a, even, b), _mm512_permutex2var_ps(a, odd, b));
}
static inline float vf_total(vf a) { return _mm512_reduce_add_ps(a); }
static inline float vf_largest(vf a) { return _mm512_reduce_max_ps(a); }

static inline vm vf_ge(vf a, vf b) { return _mm512_cmp_ps_mask(a, b, _CMP_GE_OQ); }
static inline vm vf_gt(vf a, vf b) { return _mm512_cmp_ps_mask(a, b, _CMP_GT_OQ); }
static inline vf vf_select(vm mask, vf yes, vf no) { return _mm512_mask_blend_ps(mask, no, yes); }
static inline vf vf_where(vm mask, vf a) { return _mm512_maskz_mov_ps(mask, a); }
static inline unsigned vm_bits(vm mask) { return _cvtmask16_u32(mask); }
static inline vm vm_of_bits(uint32_t bits, size_t first) { return (vm)(bits >> first); }
static inline unsigned count_bits(unsigned bits) { return (unsigned)_mm_popcnt_u32(bits); }

typedef uint32_t vbits;
static inline vbits vbits_none(void) { return 0; }
static inline vbits vbits_add(vbits bits, vm mask, size_t first) {
    return bits | vm_bits(mask) << first;
}
static inline uint32_t vbits_word(vbits bits) { return bits; }

typedef size_t vcount;
static inline vcount vcount_zero(void) { return 0; }
static inline vcount vcount_add(vcount count, vm mask) { return count + count_bits(vm_bits(mask)); }
static inline size_t vcount_total(vcount count) { return count; }

typedef vm vnan;
static inline vnan vnan_none(void) { return vm_of_bits(0, 0); }
static inline vf vf_max_noting_nan(vf a, vf b, vnan *seen) {
    *seen = _kor_mask16(*seen, _mm512_cmp_ps_mask(a, b, _CMP_UNORD_Q));
    return vf_max(a, b);
}
static inline bool vnan_any(vnan seen) { return seen != 0; }

/* On 16-bit integers, as avx2.h explains. */
typedef struct {
    vi positive, negative;
} vhalf_nan;

static inline vhalf_nan vhalf_nan_none(void) {
    return (vhalf_nan){_mm512_setzero_si512(), _mm512_setzero_si512()};
}
static inline vf vf_max_of_halves(const uint16_t *block, bool is_f16, vhalf_nan *seen) {
    vi a = _mm512_loadu_si512(block), b = _mm512_loadu_si512(block + 32);
    vi most = _mm512_max_epi16(a, b);
    seen->positive = _mm512_max_epi16(seen->positive, most);
    seen->negative = _mm512_max_epu16(seen->negative, _mm512_max_epu16(a, b));
    vi best = _mm512_mask_min_epu16(most, _mm512_movepi16_mask(most), a, b);
    if (is_f16)
        return vf_max(_mm512_cvtph_ps(_mm512_castsi512_si256(best)),
                      _mm512_cvtph_ps(_mm512_extracti64x4_epi64(best, 1)));
    vi odd = _mm512_and_si512(best, _mm512_set1_epi32(~0xffff));
    return vf_max(_mm512_castsi512_ps(odd), _mm512_castsi512_ps(_mm512_slli_epi32(best, 16)));
}
static inline bool vhalf_nan_any(vhalf_nan seen, bool is_f16) {
    int least_nan = is_f16 ? 0x7c01 : 0x7f81;
    return _mm512_cmpge_epu16_mask(seen.positive, _mm512_set1_epi16((short)least_nan)) ||
           _mm512_cmpge_epu16_mask(seen.negative, _mm512_set1_epi16((short)(least_nan - 0x8000)));
}

static inline vi vi_load(const int32_t *from) { return _mm512_loadu_si512(from); }
static inline void vi_store(int32_t *to, vi a) { _mm512_storeu_si512(to, a); }
static inline vi vi_count_from(int32_t first) {
    vi lanes = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    return _mm512_add_epi32(_mm512_set1_epi32(first), lanes);
}

typedef vi vu;
static inline vu vu_set(uint32_t value) { return _mm512_set1_epi32((int)value); }
static inline vu vu_count_from(uint32_t first) { return vi_count_from((int32_t)first); }
static inline void vu_store(uint32_t *to, vu a) { _mm512_storeu_si512(to, a); }
static inline vu vu_xor(vu a, vu b) { return _mm512_xor_si512(a, b); }
static inline vu vu_mul_low(vu a, uint32_t factor) { return _mm512_mullo_epi32(a, vu_set(factor)); }
static inline vu vu_mul_high(vu a, uint32_t factor) {
    vu even = _mm512_mul_epu32(a, vu_set(factor));
    vu odd = _mm512_mul_epu32(_mm512_srli_epi64(a, 32), vu_set(factor));
    return _mm512_mask_blend_epi32(0xaaaa, _mm512_srli_epi64(even, 32), odd);
}

/* In a register, since compress-to-memory is slow on Zen 4. Merging into `a` avoids the zeroing
 * form's false dependency there. */
static inline void vf_pack(float *to, vf a, unsigned bits) {
    vf_store(to, _mm512_mask_compress_ps(a, (vm)bits, a));
}
static inline void vi_pack(int32_t *to, vi a, unsigned bits) {
    _mm512_storeu_si512(to, _mm512_mask_compress_epi32(a, (vm)bits, a));
}
static inline void vi_pack_count(int32_t *to, int32_t first, unsigned bits) {
    vi_pack(to, vi_count_from(first), bits);
}

static inline vsum vsum_zero(void) { return _mm512_setzero_si512(); }
static inline vsum vsum_add(vsum sum, vf a) {
    vsum low = _mm512_cvttps_epi64(_mm512_castps512_ps256(a));
    vsum high = _mm512_cvttps_epi64(_mm512_extractf32x8_ps(a, 1));
    return _mm512_add_epi64(sum, _mm512_add_epi64(low, high));
}
static inline uint64_t vsum_total(vsum sum) { return (uint64_t)_mm512_reduce_add_epi64(sum); }
