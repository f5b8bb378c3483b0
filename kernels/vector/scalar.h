/* The vector primitives at one lane, in portable C. This file defines what each means; the
 * other instruction sets give the same results lane by lane, unless a comment here frees them. */
#include "math/numerics.h"

#define LANES 1
#define TOGETHER 32 /* vectors whose long chains of steps the passes interleave */
#define CURSORS 1   /* parts of a row that the scan reads side by side; a lone one is prefetched */
#define PASSES tkd_passes_scalar

typedef float vf;      /* floats */
typedef int32_t vi;    /* ids */
typedef uint32_t vm;   /* a truth value per lane */
typedef uint64_t vsum; /* a running sum of whole numbers */

static inline vf vf_set(float value) { return value; }
/* As vf_set, for a constant in vf_max or vf_min. Call it outside a loop. */
static inline vf vf_limit(float value) { return value; }
static inline vf vf_load(const float *from) { return *from; }
static inline vf vf_load_f16(const uint16_t *from) { return tkd_widen_f16(*from); }
static inline vf vf_load_bf16(const uint16_t *from) { return tkd_widen_bf16(*from); }
static inline void vf_store(float *to, vf a) { *to = a; }

static inline vf vf_add(vf a, vf b) { return a + b; }
static inline vf vf_sub(vf a, vf b) { return a - b; }
static inline vf vf_mul(vf a, vf b) { return a * b; }
static inline vf vf_div(vf a, vf b) { return a / b; }
/* Fused or not: for estimates, or where the product is exact. */
static inline vf vf_muladd(vf a, vf b, vf c) { return a * b + c; }
/* vf_max and vf_min give b where a is a quiet NaN. Either zero may stand for the other. */
static inline vf vf_max(vf a, vf b) { return a > b ? a : b; }
static inline vf vf_min(vf a, vf b) { return a < b ? a : b; }
/* For values in [0, 2^40]. */
static inline vf vf_trunc(vf a) { return (float)(int64_t)a; }
/* Adds the low nine bits of `shift` to the exponent field of a. */
static inline vf vf_shift_exponent(vf a, vf shift) {
    return tkd_float_of_bits(tkd_bits_of_float(a) + (tkd_bits_of_float(shift) << 23));
}
/* The bits of max(a, least), moved up by 8. `least` is positive. For a NaN it may give anything. */
static inline vf vf_raise_bits(vf a, vf least) {
    return tkd_float_of_bits(tkd_bits_of_float(vf_max(a, least)) << 8);
}
/* One round in reducing LANES vectors, in neighbouring pairs, to a vector of their maxima. Most
 * instruction sets take the larger of each neighbouring pair of lanes in a followed by b. */
static inline vf vf_max_pairs(vf a, vf b, bool is_last) {
    (void)is_last;
    return vf_max(a, b);
}
/* The sum of the lanes, as a tree of any shape that is balanced: for estimates only. */
static inline float vf_total(vf a) { return a; }
static inline float vf_largest(vf a) { return a; }

static inline vm vf_ge(vf a, vf b) { return a >= b; }
static inline vm vf_gt(vf a, vf b) { return a > b; }
/* By bits: a branch here would be mispredicted on every mask. */
static inline vf vf_select(vm mask, vf yes, vf no) {
    uint32_t no_bits = tkd_bits_of_float(no);
    return tkd_float_of_bits(no_bits ^ ((tkd_bits_of_float(yes) ^ no_bits) & -mask));
}
/* a or 0, for a mask that a comparison gave. */
static inline vf vf_where(vm mask, vf a) { return vf_select(mask, a, 0); }
/* Lane i is bit i. */
static inline unsigned vm_bits(vm mask) { return mask; }
/* Lane i is bit first + i of `bits`. `first` is a multiple of LANES, and best a constant. */
static inline vm vm_of_bits(uint32_t bits, size_t first) { return bits >> first & 1; }
static inline unsigned count_bits(unsigned bits) { return bits; }

/* The 32 bits of several comparisons, each from bit `first`. */
typedef uint32_t vbits;
static inline vbits vbits_none(void) { return 0; }
static inline vbits vbits_add(vbits bits, vm mask, size_t first) {
    return bits | vm_bits(mask) << first;
}
static inline uint32_t vbits_word(vbits bits) { return bits; }

/* A count of the true lanes of comparisons, below 2^32. */
typedef size_t vcount;
static inline vcount vcount_zero(void) { return 0; }
static inline vcount vcount_add(vcount count, vm mask) { return count + count_bits(vm_bits(mask)); }
static inline size_t vcount_total(vcount count) { return count; }

/* Whether a NaN has been seen. Once one has, the maxima mean nothing. */
typedef vm vnan;
static inline vnan vnan_none(void) { return vm_of_bits(0, 0); }
static inline vf vf_max_noting_nan(vf a, vf b, vnan *seen) {
    *seen = *seen | (isunordered(a, b) ? 1u : 0u);
    return vf_max(a, b);
}
static inline bool vnan_any(vnan seen) { return seen != 0; }

static inline vi vi_load(const int32_t *from) { return *from; }
static inline void vi_store(int32_t *to, vi a) { *to = a; }
static inline vi vi_count_from(int32_t first) { return first; }

/* Unsigned words, for random numbers. */
typedef uint32_t vu;
static inline vu vu_set(uint32_t value) { return value; }
static inline vu vu_count_from(uint32_t first) { return first; }
static inline void vu_store(uint32_t *to, vu a) { *to = a; }
static inline vu vu_xor(vu a, vu b) { return a ^ b; }
/* The low half of a product of 64 bits. */
static inline vu vu_mul_low(vu a, uint32_t factor) { return a * factor; }
/* The high half of a product of 64 bits. */
static inline vu vu_mul_high(vu a, uint32_t factor) { return (vu)((uint64_t)a * factor >> 32); }

/* Each _pack stores the lanes named in `bits` side by side, and may write a whole vector. */
static inline void vf_pack(float *to, vf a, unsigned bits) {
    (void)bits;
    *to = a;
}
static inline void vi_pack(int32_t *to, vi a, unsigned bits) {
    (void)bits;
    *to = a;
}
static inline void vi_pack_count(int32_t *to, int32_t first, unsigned bits) {
    vi_pack(to, vi_count_from(first), bits);
}

static inline vsum vsum_zero(void) { return 0; }
/* Adds trunc(a), for a in [0, 2^40]. One vsum takes at most a segment of values. */
static inline vsum vsum_add(vsum sum, vf a) { return sum + (uint64_t)(int64_t)a; }
static inline uint64_t vsum_total(vsum sum) { return sum; }

#include "vector/widened_halves.h"
