/* The vector primitives for little-endian AArch64. scalar.h defines each. */
#include <arm_neon.h>

#include "math/numerics.h"

#define LANES 4
#define TOGETHER 4
#define CURSORS 1
#define PASSES tkd_passes_neon

typedef float32x4_t vf;
typedef int32x4_t vi;
typedef uint32x4_t vm;
typedef uint64x2_t vsum;

static inline vf vf_set(float value) { return vdupq_n_f32(value); }
static inline vf vf_limit(float value) { return vf_set(value); }
static inline vf vf_load(const float *from) { return vld1q_f32(from); }
static inline vf vf_load_f16(const uint16_t *from) {
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from)));
}
static inline vf vf_load_bf16(const uint16_t *from) {
    return vreinterpretq_f32_u32(vshll_n_u16(vld1_u16(from), 16));
}
static inline void vf_store(float *to, vf a) { vst1q_f32(to, a); }

static inline vf vf_add(vf a, vf b) { return vaddq_f32(a, b); }
static inline vf vf_sub(vf a, vf b) { return vsubq_f32(a, b); }
static inline vf vf_mul(vf a, vf b) { return vmulq_f32(a, b); }
static inline vf vf_div(vf a, vf b) { return vdivq_f32(a, b); }
static inline vf vf_muladd(vf a, vf b, vf c) { return vfmaq_f32(c, a, b); }
static inline vf vf_max(vf a, vf b) { return vmaxnmq_f32(a, b); }
static inline vf vf_min(vf a, vf b) { return vminnmq_f32(a, b); }
static inline vf vf_trunc(vf a) { return vrndq_f32(a); }
static inline vf vf_shift_exponent(vf a, vf shift) {
    uint32x4_t field = vshlq_n_u32(vreinterpretq_u32_f32(shift), 23);
    return vreinterpretq_f32_u32(vaddq_u32(vreinterpretq_u32_f32(a), field));
}
static inline vf vf_raise_bits(vf a, vf least) {
    return vreinterpretq_f32_u32(vshlq_n_u32(vreinterpretq_u32_f32(vf_max(a, least)), 8));
}
static inline vf vf_max_pairs(vf a, vf b, bool is_last) {
    (void)is_last;
    return vpmaxnmq_f32(a, b);
}
static inline float vf_total(vf a) { return vaddvq_f32(a); }
static inline float vf_largest(vf a) { return vmaxnmvq_f32(a); }

static inline vm lane_bits(void) { return (vm){1, 2, 4, 8}; }

static inline vm vf_ge(vf a, vf b) { return vcgeq_f32(a, b); }
static inline vm vf_gt(vf a, vf b) { return vcgtq_f32(a, b); }
static inline vf vf_select(vm mask, vf yes, vf no) { return vbslq_f32(mask, yes, no); }
static inline vf vf_where(vm mask, vf a) {
    return vreinterpretq_f32_u32(vandq_u32(mask, vreinterpretq_u32_f32(a)));
}
static inline unsigned vm_bits(vm mask) { return vaddvq_u32(vandq_u32(mask, lane_bits())); }
static inline vm vm_of_bits(uint32_t bits, size_t first) {
    return vtstq_u32(vdupq_n_u32(bits), lane_bits() << first);
}
/* A table in one constant: popcount here would be a round trip through a vector register. */
static inline unsigned count_bits(unsigned bits) { return 0x4332322132212110u >> 4 * bits & 7; }

typedef uint32x4_t vbits;
static inline vbits vbits_none(void) { return vdupq_n_u32(0); }
static inline vbits vbits_add(vbits bits, vm mask, size_t first) {
    return vbslq_u32(lane_bits() << first, mask, bits);
}
static inline uint32_t vbits_word(vbits bits) { return vaddvq_u32(bits); }

typedef uint32x4_t vcount;
static inline vcount vcount_zero(void) { return vdupq_n_u32(0); }
static inline vcount vcount_add(vcount count, vm mask) { return vsubq_u32(count, mask); }
static inline size_t vcount_total(vcount count) { return vaddvq_u32(count); }

/* Unlike vmaxnm, vmax passes a NaN on, so a running maximum remembers it. */
typedef vf vnan;
static inline vnan vnan_none(void) { return vf_set(0); }
static inline vf vf_max_noting_nan(vf a, vf b, vnan *seen) {
    vf larger = vmaxq_f32(a, b);
    *seen = vmaxq_f32(*seen, larger);
    return larger;
}
static inline bool vnan_any(vnan seen) { return isnan(vmaxvq_f32(seen)); }

static inline vi vi_load(const int32_t *from) { return vld1q_s32(from); }
static inline void vi_store(int32_t *to, vi a) { vst1q_s32(to, a); }
static inline vi vi_count_from(int32_t first) {
    return vaddq_s32(vdupq_n_s32(first), (vi){0, 1, 2, 3});
}

typedef uint32x4_t vu;
static inline vu vu_set(uint32_t value) { return vdupq_n_u32(value); }
static inline vu vu_count_from(uint32_t first) {
    return vaddq_u32(vu_set(first), (vu){0, 1, 2, 3});
}
static inline void vu_store(uint32_t *to, vu a) { vst1q_u32(to, a); }
static inline vu vu_xor(vu a, vu b) { return veorq_u32(a, b); }
static inline vu vu_mul_low(vu a, uint32_t factor) { return vmulq_n_u32(a, factor); }
static inline vu vu_mul_high(vu a, uint32_t factor) {
    return vuzp2q_u32(vreinterpretq_u32_u64(vmull_n_u32(vget_low_u32(a), factor)),
                      vreinterpretq_u32_u64(vmull_high_n_u32(a, factor)));
}

/* Row m holds the byte numbers of the lanes set in m. */
#define A 0x03020100
#define B 0x07060504
#define C 0x0b0a0908
#define D 0x0f0e0d0c
static const uint32_t lane_lists[16][4] = {
    {0}, {A},    {B},    {A, B},    {C},    {A, C},    {B, C},    {A, B, C},
    {D}, {A, D}, {B, D}, {A, B, D}, {C, D}, {A, C, D}, {B, C, D}, {A, B, C, D}};
#undef A
#undef B
#undef C
#undef D

static inline uint8x16_t pack_bytes(uint8x16_t bytes, unsigned bits) {
    return vqtbl1q_u8(bytes, vreinterpretq_u8_u32(vld1q_u32(lane_lists[bits])));
}
static inline void vf_pack(float *to, vf a, unsigned bits) {
    vf_store(to, vreinterpretq_f32_u8(pack_bytes(vreinterpretq_u8_f32(a), bits)));
}
static inline void vi_pack(int32_t *to, vi a, unsigned bits) {
    vst1q_s32(to, vreinterpretq_s32_u8(pack_bytes(vreinterpretq_u8_s32(a), bits)));
}
static inline void vi_pack_count(int32_t *to, int32_t first, unsigned bits) {
    vi_pack(to, vi_count_from(first), bits);
}

static inline vsum vsum_zero(void) { return vdupq_n_u64(0); }
static inline vsum vsum_add(vsum sum, vf a) {
    vsum low = vcvtq_u64_f64(vcvt_f64_f32(vget_low_f32(a)));
    return vaddq_u64(sum, vaddq_u64(low, vcvtq_u64_f64(vcvt_high_f64_f32(a))));
}
static inline uint64_t vsum_total(vsum sum) { return vaddvq_u64(sum); }

#include "vector/widened_halves.h"
