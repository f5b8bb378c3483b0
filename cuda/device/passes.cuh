/* The two passes over a whole row, or over one block's part of it: for maxima, and for weights. */
#ifndef TKD_GPU_PASSES_CUH
#define TKD_GPU_PASSES_CUH

#include "device/best.cuh"
#include "request/finite_masks.h"

/* What a scan finds among some logits. */
struct Extent {
    float max; /* of the logits that are not NaN */
    uint32_t has_nan;
};

static __device__ Extent widest(Extent a, Extent b) {
    return {most_of(a.max, b.max), a.has_nan | b.has_nan};
}

/* Writes the group's maximum, and returns the extent of this lane's tokens. */
static __device__ Extent scan_lane(const View &view, const float (&of_lane)[PER_LANE],
                                   uint32_t group, bool is_real) {
    Extent extent = {-INFINITY, 0};
    TKD_UNROLL(16)
    for (float logit : of_lane) {
        extent.has_nan |= logit != logit;
        extent.max = logit > extent.max ? logit : extent.max;
    }
    extent.max = combine_lanes(as_seen(view, extent.max), TEAM,
                               [](float a, float b) { return most_of(a, b); });
    if (is_real && threadIdx.x % TEAM == 0)
        view.group_max[group] = extent.max;
    return extent;
}

/* As load_lane, but a group that is not real (see for_each_group) reads as all -inf. */
static __device__ __forceinline__ void load_any_lane(const View &view, uint32_t group, bool is_real,
                                                     float (&of_lane)[PER_LANE]) {
    TKD_UNROLL(16)
    for (float &logit : of_lane)
        logit = -INFINITY;
    if (is_real)
        load_lane(view, group, of_lane);
}

static __device__ __noinline__ Extent scan(View view, Groups groups) {
    Extent extent = {-INFINITY, 0};
    for_each_group(groups, [&](uint32_t group, bool is_real) {
        float of_lane[PER_LANE];
        load_any_lane(view, group, is_real, of_lane);
        extent = widest(extent, scan_lane(view, of_lane, group, is_real));
    });
    return combine_block(extent, [](Extent a, Extent b) { return widest(a, b); });
}

/* Whether tkd_find_mask_limit would find the row shifted, given that its rules allow that. The loop
 * mostly stops after its first loads. */
static __device__ __noinline__ bool is_shifted(View input) {
    constexpr uint32_t SHOWS_SHIFT = 1, UNSHIFTED = 2;
    uint32_t found = 0;
    for (uint32_t first = 0; first < input.vocab && found != UNSHIFTED;
         first += blockDim.x * PER_LANE) {
        for_each_index(
            first, least_of(first + blockDim.x * PER_LANE, input.vocab), [&](uint32_t id) {
                float logit = stored_logit(input, id);
                found = most_of(found,
                                logit >= TKD_UNSHIFTED_LOGIT ? UNSHIFTED : tkd_shows_shift(logit));
            });
        found = block_max(found);
    }
    return found == SHOWS_SHIFT;
}

/* Returns a logit below which every token weighs less than `weight`. Unlike tkd_floor_of_weight
 * this uses no doubles, which most GPUs are slow at, and may be lower by 0.07 temperatures. */
static __device__ float floor_of_weight(tkd_scale scale, float weight) {
    float depth = tkd_bound_of_minus_log(most_of(weight, 1.0f), TKD_WEIGHT_BITS);
    return most_of(nextafterf(scale.max - scale.temperature * depth, -INFINITY), -FLT_MAX);
}

struct Sums {
    uint64_t weight, surprisal;
};

static __device__ Sums operator+(Sums a, Sums b) {
    return {a.weight + b.weight, a.surprisal + b.surprisal};
}

static __device__ Sums sums_of(tkd_scale scale, float logit, bool with_surprisal) {
    uint64_t weight = tkd_weight(scale, logit);
    return {weight, with_surprisal ? tkd_surprisal(scale, logit, weight) : 0};
}

/* Sums the weights of the tokens from `cut` up. Each group's weight goes to `group_weight`, unless
 * that is NULL. Tokens whose logits reach `listed_from` are added to `best`. A weightless group is
 * not read, so it must not reach `listed_from`. */
static __device__ __noinline__ Sums weigh(View view, Groups groups, float temperature, SortKey cut,
                                          bool with_surprisal, uint64_t *group_weight,
                                          float listed_from = INFINITY) {
    tkd_scale scale = {view.max, temperature};
    SortKey floor = most_of(cut, sort_key_below(floor_of_weight(scale, 1)));
    Sums sums = {0, 0};
    for_each_group(groups, [&](uint32_t group, bool is_real) {
        Sums of_group = {0, 0};
        if (is_real && sort_key_of(max_of_group(view, group), group * GROUP) >= floor) {
            float of_lane[PER_LANE];
            load_lane(view, group, of_lane);
            TKD_UNROLL(16)
            for (uint32_t at = 0; at < PER_LANE; at++) {
                of_lane[at] = as_seen(view, of_lane[at]);
                if (sort_key_of(of_lane[at], id_in_lane(group, at)) >= floor)
                    of_group = of_group + sums_of(scale, of_lane[at], with_surprisal);
            }
            if (listed_from < INFINITY)
                list_lane(of_lane, group, listed_from);
        }
        sums = sums + of_group;
        uint64_t weight =
            combine_lanes(of_group.weight, TEAM, [](uint64_t a, uint64_t b) { return a + b; });
        if (is_real && group_weight && threadIdx.x % TEAM == 0)
            group_weight[group] = weight;
    });
    return block_sum(sums);
}

#endif
