/* Finds where a running sum reaches a target, with no sort. An item is a token or a group, and its
 * amount is a count or a weight. Sort keys are distinct and amounts are integers, so the answer
 * does not depend on which thread sees which item. */
#ifndef TKD_GPU_SELECT_CUH
#define TKD_GPU_SELECT_CUH

#include "device/view.cuh"

constexpr uint32_t BIN_BITS = 10, BINS = 1 << BIN_BITS;
constexpr uint32_t FEW = 128; /* so few items can each be compared with all the others */
constexpr uint32_t UNCOUNTED = UINT32_MAX;

/* An amount is in two words, since shared memory has no quick atomic sum of 64 bits. */
static __shared__ struct { uint32_t count[BINS], low[BINS], high[BINS]; } bins;
static __shared__ struct {
    SortKey sort_keys[FEW];
    uint64_t amounts[FEW];
    uint32_t count;
} few;

/* The sort keys among which to look. `before` is the amount of the items above them. */
struct Range {
    SortKey low, high;
    uint32_t most_items; /* 0 once it is known that the target is never reached */
    uint64_t before;
    uint32_t bin; /* this range's bin in the last histogram */
};

static __shared__ Range narrowed;

static __device__ void add_to_bin(uint32_t bin, uint64_t amount) {
    uint32_t low = (uint32_t)amount, carry = atomicAdd(&bins.low[bin], low) > ~low;
    if (uint32_t high = (uint32_t)(amount >> 32) + carry)
        atomicAdd(&bins.high[bin], high);
    atomicAdd(&bins.count[bin], 1u);
}

static __device__ uint64_t amount_in_bin(uint32_t bin) {
    return (uint64_t)bins.high[bin] << 32 | bins.low[bin];
}

static __device__ Range take_narrowed() {
    __syncthreads();
    Range range = narrowed;
    __syncthreads();
    return range;
}

static __device__ __noinline__ Range choose_bin(Range range, uint32_t shift, uint64_t target) {
    uint32_t each = (BINS + blockDim.x - 1) / blockDim.x;
    uint32_t first = threadIdx.x * each, end = least_of(first + each, BINS);
    uint64_t of_thread = 0;
    for (uint32_t bin = first; bin < end; bin++)
        of_thread += amount_in_bin(bin);
    uint64_t before = range.before + sum_before(of_thread);
    for (uint32_t bin = first; bin < end; before += amount_in_bin(bin++)) {
        if (before < target && before + amount_in_bin(bin) >= target) {
            SortKey high = range.high - ((SortKey)bin << shift);
            SortKey width = least_of(((SortKey)1 << shift) - 1, high - range.low);
            narrowed = {high - width, high, bins.count[bin], before, bin};
        }
    }
    return take_narrowed();
}

template <class Items>
static __device__ Range narrow_to_bin(Items each, Range range, uint64_t target) {
    uint32_t width = 64 - (uint32_t)__clzll((long long)(range.high - range.low));
    uint32_t shift = most_of(width, BIN_BITS) - BIN_BITS;
    for_each_index(0, BINS,
                   [](uint32_t bin) { bins.count[bin] = bins.low[bin] = bins.high[bin] = 0; });
    if (threadIdx.x == 0)
        narrowed = {};
    __syncthreads();
    each(range, [&](SortKey sort_key, uint64_t amount) {
        if (amount)
            add_to_bin((uint32_t)((range.high - sort_key) >> shift), amount);
    });
    __syncthreads();
    return choose_bin(range, shift, target);
}

/* The number of items that the last histogram has above its chosen range. */
static __device__ uint32_t count_above(const Range &chosen) {
    uint32_t count = 0;
    for_each_index(0, chosen.bin, [&](uint32_t bin) { count += bins.count[bin]; });
    return block_sum(count);
}

/* Copies the range's items to `few`, and returns their number. The caller knows that they fit, and
 * only logits that change during the call can make that untrue. */
template <class Items> static __device__ uint32_t gather_few(Items each, Range range) {
    if (threadIdx.x == 0) {
        few.count = 0;
        narrowed = {};
    }
    __syncthreads();
    each(range, [](SortKey sort_key, uint64_t amount) {
        uint32_t at = amount ? atomicAdd(&few.count, 1u) : FEW;
        if (at < FEW) {
            few.sort_keys[at] = sort_key;
            few.amounts[at] = amount;
        }
    });
    __syncthreads();
    return least_of(few.count, FEW);
}

static __device__ uint64_t amount_above(SortKey sort_key, uint32_t count) {
    uint64_t sum = 0;
    for (uint32_t i = 0; i < count; i++)
        sum += few.sort_keys[i] > sort_key ? few.amounts[i] : 0;
    return sum;
}

/* From the highest sort key down, adds up amounts until they reach `target`, which is at least 1.
 * Returns the range of the one item that reaches it, and calls note(range) for each range on the
 * way. each(range, visit) must call visit(sort_key, amount) once for each item in the range. */
template <class Items, class Note>
static __device__ Range select_item(Items each, Range range, uint64_t target, Note note) {
    while (range.most_items > FEW && range.high - range.low >= FEW) {
        range = narrow_to_bin(each, range, target);
        note(range);
    }
    if (!range.most_items)
        return range;
    uint32_t count = gather_few(each, range);
    for_each_index(0, count, [&](uint32_t i) {
        uint64_t before = range.before + amount_above(few.sort_keys[i], count);
        if (before < target && before + few.amounts[i] >= target)
            narrowed = {few.sort_keys[i], few.sort_keys[i], 1, before, 0};
    });
    return take_narrowed();
}

template <class Items>
static __device__ Range select_item(Items each, Range range, uint64_t target) {
    return select_item(each, range, target, [](const Range &) {});
}

static __device__ Range range_of(SortKey low, SortKey high, uint32_t most_items,
                                 uint64_t before = 0) {
    return {low, high, most_items, before, 0};
}

static __device__ bool is_found(const Range &range) { return range.most_items > 0; }

static __device__ bool is_within(SortKey sort_key, const Range &range) {
    return sort_key >= range.low && sort_key <= range.high;
}

#endif
