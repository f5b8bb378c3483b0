/* A whole row's weight. Several blocks may each weigh a part, and the last one gets the total. */
#ifndef TKD_GPU_TOTALS_CUH
#define TKD_GPU_TOTALS_CUH

#include "device/workspace.cuh"

/* The last token of a nucleus weighs at least the mean of the tokens left out, and in a language
 * model's row far more. If it weighs less than STEEPNESS times that mean, the row is read again. */
constexpr float STEEPNESS = 12;

/* A logit that all of top-p's nucleus probably reaches. The groups' best tokens hold most of the
 * weight, so their sum serves as the total. Every block finds the same floor. */
static __device__ float likely_floor(const View &view, float temperature, double top_p) {
    tkd_scale scale = {view.max, temperature};
    uint64_t weight = 0;
    for_each_index(0, groups_in(view.vocab),
                   [&](uint32_t group) { weight += tkd_weight(scale, max_of_group(view, group)); });
    float left_out = (float)(1 - top_p) * (float)block_sum(weight);
    return floor_of_weight(scale,
                           least_of(STEEPNESS * left_out / (float)view.vocab, TKD_BEST_WEIGHT));
}

static __device__ const View &reported_view(const Views &views, const Plan &plan) {
    return plan.reports_unedited ? views.unedited : views.edited;
}

/* Weighs one part as the plan asks, and adds the tokens that reach `listed_from` to `best`. */
static __device__ Weighed weigh_part(const tkd_gpu_sub_batch &sub_batch, const Plan &plan,
                                     const Views &views, Groups part, float listed_from) {
    bool with_surprisal = sub_batch.outputs.entropy != nullptr;
    Weighed weighed = {};
    if (plan.weighs)
        weighed.whole = weigh(views.edited, part, plan.first_temperature, below_every_token(),
                              with_surprisal, workspace_of(sub_batch).group_weight, listed_from);
    weighed.reported = weighed.whole;
    bool are_alike = plan.weighs && !plan.reports_unedited &&
                     plan.first_temperature == plan.reported_temperature;
    if (plan.reports_apart && !are_alike)
        weighed.reported = weigh(reported_view(views, plan), part, plan.reported_temperature,
                                 below_every_token(), with_surprisal, nullptr);
    weighed.listed = best.count;
    __syncthreads();
    return weighed;
}

static __device__ void add_to(Sums *total, Sums more) {
    atomicAdd((unsigned long long *)&total->weight, (unsigned long long)more.weight);
    atomicAdd((unsigned long long *)&total->surprisal, (unsigned long long)more.surprisal);
}

/* Adds this block's sums and list to the row's. Only the last block to be done gets true, with the
 * row's sums in `weighed` and the row's list in `best`. */
static __device__ bool hand_on(const tkd_gpu_sub_batch &sub_batch, Weighed &weighed) {
    Record &record = *workspace_of(sub_batch).record;
    SortKey *list = list_of_row(sub_batch);
    if (weighed.listed) {
        uint32_t first = once([&] { return atomicAdd(&record.weighed.listed, weighed.listed); });
        if (first + weighed.listed <= best.room)
            for_each_index(0, weighed.listed,
                           [&](uint32_t i) { list[first + i] = best_sort_keys()[i]; });
        __syncthreads();
    }
    uint32_t done_before = once([&] {
        add_to(&record.weighed.whole, weighed.whole);
        add_to(&record.weighed.reported, weighed.reported);
        __threadfence(); /* covers the whole block's writes, since a barrier came after them */
        uint32_t count = atomicAdd(&record.parts_done, 1u);
        __threadfence();
        return count;
    });
    if (done_before != gridDim.x - 1)
        return false;
    weighed = record.weighed;
    if (weighed.listed <= best.room)
        for_each_index(0, weighed.listed,
                       [&](uint32_t i) { best_sort_keys()[i] = fetch(list + i); });
    __syncthreads();
    return true;
}

#endif
