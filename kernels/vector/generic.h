/* The vector primitives over the generic vectors of GCC and Clang, for any instruction set.
 * scalar.h defines each. */
#include "base/sizes.h"
#include "math/numerics.h"

#define LANES 4
#define TOGETHER 8
#define CURSORS 2
#define PASSES tkd_passes_generic

typedef float vf __attribute__((vector_size(16)));
typedef int32_t vi __attribute__((vector_size(16)));
typedef uint32_t vu __attribute__((vector_size(16)));
typedef int16_t vhalves __attribute__((vector_size(16)));
typedef vi vm;

/* Lanes of a followed by b, by number. GCC has Clang's builtin only from version 12. */
#ifdef __clang__
#define SHUFFLE(indices, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(indices, a, b, ...) __builtin_shuffle(a, b, (indices){__VA_ARGS__})
#endif

/* A loop over lane i, for what C has no operator for. GCC finds the instruction only in a loop that
 * it has not unrolled, and Clang only in one that it has. */
#ifdef __clang__
#define EACH_LANE(lanes) for (int i = 0; i < (lanes); i++)
#else
#define EACH_LANE(lanes)                                                                           \
    TKD_UNROLL(1)                                                                                  \
    for (int i = 0; i < (lanes); i++)
#endif

static inline vi vi_load(const int32_t *from) {
    vi a;
    memcpy(&a, from, sizeof a);
    return a;
}
static inline void vi_store(int32_t *to, vi a) { memcpy(to, &a, sizeof a); }
static inline vi vi_count_from(int32_t first) { return first + (vi){0, 1, 2, 3}; }

static inline vu vu_set(uint32_t value) { return (vu){value, value, value, value}; }
static inline vu vu_count_from(uint32_t first) { return first + (vu){0, 1, 2, 3}; }
static inline void vu_store(uint32_t *to, vu a) { memcpy(to, &a, sizeof a); }
static inline vu vu_xor(vu a, vu b) { return a ^ b; }
static inline vu vu_mul_low(vu a, uint32_t factor) { return a * factor; }
static inline vu vu_mul_high(vu a, uint32_t factor) {
    EACH_LANE(LANES)
    a[i] = (uint32_t)((uint64_t)a[i] * factor >> 32);
    return a;
}

static inline vf vf_set(float value) { return (vf){value, value, value, value}; }
/* GCC takes four instructions for a maximum with a constant that it can see. */
static inline vf vf_limit(float value) {
    volatile float unseen = value;
    return vf_set(unseen);
}
static inline vf vf_load(const float *from) {
    vf a;
    memcpy(&a, from, sizeof a);
    return a;
}
static inline void vf_store(float *to, vf a) { memcpy(to, &a, sizeof a); }

/* The first four halves, or the last, each in the top of a lane. */
static inline vu to_high_halves(vhalves a, bool last) {
    vhalves zero = {0};
    vhalves low = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? zero : a;
    vhalves high = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? a : zero;
    return (vu)(last ? SHUFFLE(vhalves, low, high, 4, 12, 5, 13, 6, 14, 7, 15)
                     : SHUFFLE(vhalves, low, high, 0, 8, 1, 9, 2, 10, 3, 11));
}
static inline vu load_high_halves(const uint16_t *from) {
    uint64_t four;
    memcpy(&four, from, sizeof four);
    return to_high_halves((vhalves)(uint64_t __attribute__((vector_size(16)))){four, 0}, false);
}
/* The product moves the exponent's bias, for subnormals too. */
static inline vf widen_f16(vu high) {
    vu moved = (vu)((vi)high >> 3) & 0x8fffe000u;
    vm is_special = (vi)(high & 0x7c000000u) == 0x7c000000;
    return (vf)((vi)((vf)moved * 0x1p112f) | (is_special & 0x7f800000));
}
static inline vf vf_load_f16(const uint16_t *from) { return widen_f16(load_high_halves(from)); }
static inline vf vf_load_bf16(const uint16_t *from) { return (vf)load_high_halves(from); }

static inline vf vf_add(vf a, vf b) { return a + b; }
static inline vf vf_sub(vf a, vf b) { return a - b; }
static inline vf vf_mul(vf a, vf b) { return a * b; }
static inline vf vf_div(vf a, vf b) { return a / b; }
static inline vf vf_muladd(vf a, vf b, vf c) { return a * b + c; }
static inline vf vf_max(vf a, vf b) {
    vf larger = b;
    EACH_LANE(LANES)
    larger[i] = a[i] > b[i] ? a[i] : b[i];
    return larger;
}
static inline vf vf_min(vf a, vf b) {
    vf smaller = b;
    EACH_LANE(LANES)
    smaller[i] = a[i] < b[i] ? a[i] : b[i];
    return smaller;
}
/* From 2^23 up, a float is whole. */
static inline vf vf_trunc(vf a) {
    vf small = (vf)((vi)a & (a < 0x1p23f));
    return __builtin_convertvector(__builtin_convertvector(small, vi), vf) + (a - small);
}
static inline vf vf_shift_exponent(vf a, vf shift) { return (vf)((vu)a + ((vu)shift << 23)); }
static inline vf vf_raise_bits(vf a, vf least) { return (vf)((vu)vf_max(a, least) << 8); }
static inline vf vf_max_pairs(vf a, vf b, bool is_last) {
    (void)is_last;
    return vf_max(SHUFFLE(vi, a, b, 0, 2, 4, 6), SHUFFLE(vi, a, b, 1, 3, 5, 7));
}
static inline float vf_total(vf a) { return (a[0] + a[2]) + (a[1] + a[3]); }
static inline float vf_largest(vf a) {
    vf two = vf_max_pairs(a, a, false);
    return vf_max_pairs(two, two, true)[0];
}

static inline vm vf_ge(vf a, vf b) { return a >= b; }
static inline vm vf_gt(vf a, vf b) { return a > b; }
static inline vf vf_select(vm mask, vf yes, vf no) {
    return (vf)((mask & (vi)yes) | (~mask & (vi)no));
}
static inline vf vf_where(vm mask, vf a) { return (vf)(mask & (vi)a); }

static inline vu lane_bits(size_t first) { return (vu){1, 2, 4, 8} << (uint32_t)first; }
static inline uint32_t sum_of_lanes(vu a) {
    a += SHUFFLE(vu, a, a, 2, 3, 0, 1);
    return (a + SHUFFLE(vu, a, a, 1, 0, 3, 2))[0];
}
static inline unsigned vm_bits(vm mask) { return sum_of_lanes((vu)mask & lane_bits(0)); }
static inline vm vm_of_bits(uint32_t bits, size_t first) {
    return (bits & lane_bits(first)) == lane_bits(first);
}
/* A table in one constant: the target may have no popcount. */
static inline unsigned count_bits(unsigned bits) { return 0x4332322132212110u >> 4 * bits & 7; }

typedef vu vbits;
static inline vbits vbits_none(void) { return (vu){0}; }
static inline vbits vbits_add(vbits bits, vm mask, size_t first) {
    return bits | ((vu)mask & lane_bits(first));
}
static inline uint32_t vbits_word(vbits bits) { return sum_of_lanes(bits); }

typedef vu vcount;
static inline vcount vcount_zero(void) { return (vu){0}; }
static inline vcount vcount_add(vcount count, vm mask) { return count - (vu)mask; }
static inline size_t vcount_total(vcount count) { return sum_of_lanes(count); }

typedef vm vnan;
static inline vnan vnan_none(void) { return (vm){0}; }
static inline vf vf_max_noting_nan(vf a, vf b, vnan *seen) {
    vm unordered = *seen;
    EACH_LANE(LANES)
    unordered[i] = -(int32_t)__builtin_isunordered(a[i], b[i]);
    *seen |= unordered;
    return vf_max(a, b);
}
static inline bool vnan_any(vnan seen) { return vm_bits(seen) != 0; }

/* A lane moves down by the number of clear bits below it, in a move of one lane and a move of two.
 * Row m has the lanes in which each move lands. */
#define MASK(bits)                                                                                 \
    { -((bits)&1), -((bits) >> 1 & 1), -((bits) >> 2 & 1), 0 }
static const vi landings[16][2] = {
    {MASK(0), MASK(0)}, {MASK(0), MASK(0)}, {MASK(1), MASK(0)}, {MASK(0), MASK(0)},
    {MASK(0), MASK(1)}, {MASK(2), MASK(0)}, {MASK(3), MASK(0)}, {MASK(0), MASK(0)},
    {MASK(4), MASK(1)}, {MASK(0), MASK(2)}, {MASK(1), MASK(2)}, {MASK(4), MASK(0)},
    {MASK(0), MASK(3)}, {MASK(6), MASK(0)}, {MASK(7), MASK(0)}, {MASK(0), MASK(0)}};
#undef MASK

static inline vi packed(vi a, unsigned bits) {
    a ^= (a ^ SHUFFLE(vi, a, a, 1, 2, 3, 3)) & landings[bits][0];
    return a ^ ((a ^ SHUFFLE(vi, a, a, 2, 3, 2, 3)) & landings[bits][1]);
}
static inline void vi_pack(int32_t *to, vi a, unsigned bits) { vi_store(to, packed(a, bits)); }
static inline void vf_pack(float *to, vf a, unsigned bits) {
    vf_store(to, (vf)packed((vi)a, bits));
}

/* Row m lists the set bits of m. */
static const vi lane_lists[16] = {{0},    {0},       {1},       {0, 1},      {2},    {0, 2},
                                  {1, 2}, {0, 1, 2}, {3},       {0, 3},      {1, 3}, {0, 1, 3},
                                  {2, 3}, {0, 2, 3}, {1, 2, 3}, {0, 1, 2, 3}};

static inline void vi_pack_count(int32_t *to, int32_t first, unsigned bits) {
    vi_store(to, first + lane_lists[bits]);
}

/* As in avx2.h: few instruction sets can convert to 64-bit integers. */
typedef struct {
    vf high;
    vi low;
} vsum;
_Static_assert(TKD_SEGMENT / LANES <= 128, "neither part of a vsum overflows");

static inline vsum vsum_zero(void) { return (vsum){vf_set(0x1p47f), {0}}; }
static inline vsum vsum_add(vsum sum, vf a) {
    vf high = sum.high + a;
    return (vsum){high, sum.low + __builtin_convertvector(a - (high - sum.high), vi)};
}
static inline uint64_t vsum_total(vsum sum) {
    int64_t low = (int64_t)sum.low[0] + sum.low[1] + sum.low[2] + sum.low[3];
    return ((uint64_t)sum_of_lanes((vu)sum.high - (vu)vf_set(0x1p47f)) << 24) + (uint64_t)low;
}

/* As in avx2.h, but SSE2 compares only signed halves. A flipped sign gives the unsigned order. */
typedef struct {
    vhalves positive, flipped;
} vhalf_nan;

static inline vhalves larger_halves(vhalves a, vhalves b) {
    EACH_LANE(2 * LANES)
    a[i] = (int16_t)(a[i] > b[i] ? a[i] : b[i]);
    return a;
}
static inline vhalves smaller_halves(vhalves a, vhalves b) {
    EACH_LANE(2 * LANES)
    a[i] = (int16_t)(a[i] < b[i] ? a[i] : b[i]);
    return a;
}
static inline vhalf_nan vhalf_nan_none(void) { return (vhalf_nan){{0}, {0}}; }
static inline vf vf_max_of_halves(const uint16_t *block, bool is_f16, vhalf_nan *seen) {
    vhalves most = {0}, least = {0}, most_flipped = {0}, halves;
    for (size_t at = 0; at < TKD_BLOCK; at += 2 * (size_t)LANES) {
        memcpy(&halves, block + at, sizeof halves);
        most = at ? larger_halves(most, halves) : halves;
        least = at ? smaller_halves(least, halves) : halves;
        most_flipped = larger_halves(most_flipped, halves ^ INT16_MIN);
    }
    seen->positive = larger_halves(seen->positive, most);
    seen->flipped = larger_halves(seen->flipped, most_flipped);
    vhalves all_negative = most >> 15, best = (all_negative & least) | (~all_negative & most);
    vu first = to_high_halves(best, false), last = to_high_halves(best, true);
    return is_f16 ? vf_max(widen_f16(first), widen_f16(last)) : vf_max((vf)first, (vf)last);
}
static inline bool vhalf_nan_any(vhalf_nan seen, bool is_f16) {
    int16_t infinity = is_f16 ? 0x7c00 : 0x7f80;
    vi beyond = (vi)(larger_halves(seen.positive, seen.flipped) > infinity);
    return (beyond[0] | beyond[1] | beyond[2] | beyond[3]) != 0;
}
