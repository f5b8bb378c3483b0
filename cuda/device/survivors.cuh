/* The tokens that are still in the running. Each of the GPU's filters keeps a prefix of the ranks,
 * so one sort key says which survive. The best are listed in shared memory, if they fit. */
#ifndef TKD_GPU_SURVIVORS_CUH
#define TKD_GPU_SURVIVORS_CUH

#include "device/passes.cuh"
#include "device/select.cuh"

constexpr SortKey NOTHING_LISTED = UINT64_MAX;

/* Each thread has the same copy. `best` belongs to the latest Survivors that has used it. */
struct Survivors {
    View view;
    SortKey cut; /* the lowest sort key that survives */
    float temperature;
    SortKey listed_from; /* every token from here up is in `best`, in any order */
    uint32_t listed;
    /* The whole view's sums, and the temperature at which it was weighed. 0 if it has not been. */
    Sums whole;
    float whole_temperature;
};

static __device__ Survivors all_of(const View &view, float temperature) {
    return {view, below_every_token(), temperature, NOTHING_LISTED, 0, {0, 0}, 0};
}

static __device__ tkd_scale scale_of(const Survivors &survivors) {
    return {survivors.view.max, survivors.temperature};
}

static __device__ bool are_listed(const Survivors &survivors) {
    return survivors.listed_from <= survivors.cut;
}

static __device__ bool are_weighed(const Survivors &survivors) {
    return survivors.cut == below_every_token() &&
           survivors.temperature == survivors.whole_temperature;
}

/* Calls visit(sort_key) for each survivor from `floor` up. */
template <class Visit>
static __device__ void each_survivor(const Survivors &survivors, SortKey floor, Visit visit) {
    floor = most_of(floor, survivors.cut);
    if (floor < survivors.listed_from) {
        each_from(survivors.view, floor, visit);
        return;
    }
    for_each_index(0, survivors.listed, [&](uint32_t i) {
        if (best_sort_keys()[i] >= floor)
            visit(best_sort_keys()[i]);
    });
}

/* Records that the `count` tokens from `floor` up have been added to an empty `best`. */
static __device__ void note_listed(Survivors &survivors, SortKey floor, uint32_t count) {
    survivors.listed = count <= best.room ? count : 0;
    survivors.listed_from = count <= best.room ? floor : NOTHING_LISTED;
}

/* Lists the survivors from `floor` up; or none, if they do not fit. */
static __device__ __noinline__ void list_from(Survivors &survivors, SortKey floor) {
    floor = most_of(floor, survivors.cut);
    if (floor >= survivors.listed_from)
        return;
    if (threadIdx.x == 0)
        best.count = 0;
    each_from(survivors.view, floor, [](SortKey sort_key) {
        uint32_t at = atomicAdd(&best.count, 1u);
        if (at < best.room)
            best_sort_keys()[at] = sort_key;
    });
    note_listed(survivors, floor, best.count);
    __syncthreads();
}

static __device__ __noinline__ uint32_t count_from(const Survivors &survivors, SortKey floor) {
    uint32_t count = 0;
    each_survivor(survivors, floor, [&](SortKey) { count++; });
    return block_sum(count);
}

static __device__ __noinline__ Sums weigh_survivors(const Survivors &survivors,
                                                    bool with_surprisal) {
    if (are_weighed(survivors))
        return survivors.whole;
    if (!are_listed(survivors))
        return weigh(survivors.view, {0, groups_in(survivors.view.vocab)}, survivors.temperature,
                     survivors.cut, with_surprisal, nullptr);
    Sums sums = {0, 0};
    each_survivor(survivors, survivors.cut, [&](SortKey sort_key) {
        sums = sums + sums_of(scale_of(survivors), logit_at(sort_key), with_surprisal);
    });
    return block_sum(sums);
}

/* ---- Cuts. Each returns the lowest sort key to keep, and never one below survivors.cut. ---- */

static __device__ Range range_from(const Survivors &survivors, SortKey floor) {
    floor = most_of(floor, survivors.cut);
    return range_of(floor, sort_key_of(survivors.view.max, 0),
                    floor >= survivors.listed_from ? survivors.listed : UNCOUNTED);
}

/* A sort key that at least `count` tokens reach, since the best tokens of so many groups do. */
static __device__ __noinline__ SortKey floor_of_best(const View &view, uint32_t count) {
    uint32_t groups = groups_in(view.vocab);
    Range all = range_of(below_every_token(), sort_key_of(view.max, 0), groups);
    auto each = [&](const Range &range, auto visit) {
        for_each_index(0, groups, [&](uint32_t group) {
            SortKey sort_key = sort_key_of(max_of_group(view, group), group * GROUP + GROUP - 1);
            if (is_within(sort_key, range))
                visit(sort_key, 1);
        });
    };
    if (count > groups)
        return all.low;
    if (count == 1) {
        SortKey highest = all.low;
        each(all, [&](SortKey sort_key, uint64_t) { highest = most_of(highest, sort_key); });
        return block_max(highest);
    }
    Range found = select_item(each, all, count);
    return is_found(found) ? found.low : all.low;
}

/* Runs select_item on the survivors from `floor` up, by weight or by count. As soon as those that
 * can still matter fit in `best`, they are listed there. */
static __device__ __noinline__ Range select_survivor(Survivors &survivors, SortKey floor,
                                                     bool by_weight, uint64_t target) {
    auto each = [&](const Range &range, auto visit) {
        each_survivor(survivors, range.low, [&](SortKey sort_key) {
            if (sort_key <= range.high)
                visit(sort_key,
                      by_weight ? tkd_weight(scale_of(survivors), logit_at(sort_key)) : 1);
        });
    };
    uint32_t above = 0;
    return select_item(each, range_from(survivors, floor), target, [&](const Range &range) {
        if (!is_found(range) || range.low >= survivors.listed_from)
            return;
        above += count_above(range);
        if (above + range.most_items <= best.room)
            list_from(survivors, range.low);
    });
}

static __device__ __noinline__ SortKey cut_at_count(Survivors &survivors, size_t count) {
    if (count >= survivors.view.vocab)
        return survivors.cut;
    SortKey floor = survivors.listed_from;
    if (!are_listed(survivors) && survivors.listed < count) {
        floor = floor_of_best(survivors.view, (uint32_t)count);
        if (count <= best.room)
            list_from(survivors, floor);
    }
    Range found = select_survivor(survivors, floor, false, count);
    return is_found(found) ? found.low : survivors.cut;
}

/* Keeps the fewest survivors that hold `target` of the `total` weight. In most rows they are all
 * among those already listed. */
static __device__ SortKey cut_at_weight(Survivors &survivors, uint64_t target, uint64_t total) {
    Range found = {};
    if (survivors.listed)
        found = select_survivor(survivors, survivors.listed_from, true, target);
    if (!is_found(found)) {
        /* The tokens that weigh less than `mean` hold less than total - target, even together. */
        float mean = (float)(total - target) / (float)survivors.view.vocab;
        found = select_survivor(
            survivors, sort_key_below(floor_of_weight(scale_of(survivors), mean)), true, target);
    }
    return is_found(found) ? found.low : survivors.cut;
}

/* Keeps the survivors that each weigh at least `weight`. */
static __device__ __noinline__ SortKey cut_below_weight(Survivors &survivors, double weight) {
    SortKey cut =
        most_of(survivors.cut, sort_key_below(floor_of_weight(scale_of(survivors), (float)weight)));
    list_from(survivors, cut);
    each_survivor(survivors, cut, [&](SortKey sort_key) {
        if ((double)tkd_weight(scale_of(survivors), logit_at(sort_key)) < weight)
            cut = most_of(cut, sort_key + 1);
    });
    return block_max(cut);
}

#endif
