/* The inverse CDF and the Gumbel draw. A draw returns -1 only if the logits change under it. */
#ifndef TKD_GPU_DRAW_CUH
#define TKD_GPU_DRAW_CUH

#include "device/survivors.cuh"

/* ---- The inverse CDF, which adds up weights in the order of the ids ---- */

static __device__ SortKey sort_key_by_id(uint32_t id) { return ~id; }

static __device__ int32_t id_found(const Range &found) {
    return is_found(found) ? (int32_t)id_at(found.low) : -1;
}

static __device__ __noinline__ int32_t draw_from_list(const Survivors &survivors, uint64_t point) {
    auto each = [&](const Range &range, auto visit) {
        for_each_index(0, survivors.listed, [&](uint32_t i) {
            SortKey sort_key = best_sort_keys()[i], by_id = sort_key_by_id(id_at(sort_key));
            if (sort_key >= survivors.cut && is_within(by_id, range))
                visit(by_id, tkd_weight(scale_of(survivors), logit_at(sort_key)));
        });
    };
    return id_found(select_item(
        each, range_of(sort_key_by_id(survivors.view.vocab), sort_key_by_id(0), survivors.listed),
        point + 1));
}

static __device__ __noinline__ int32_t draw_from_groups(const Survivors &survivors,
                                                        const uint64_t *group_weight,
                                                        uint64_t point) {
    uint32_t groups = groups_in(survivors.view.vocab);
    auto each_group = [&](const Range &range, auto visit) {
        for_each_index(id_at(range.high), id_at(range.low) + 1, [&](uint32_t group) {
            visit(sort_key_by_id(group), fetch(group_weight + group));
        });
    };
    Range group = select_item(
        each_group, range_of(sort_key_by_id(groups - 1), sort_key_by_id(0), groups), point + 1);
    if (!is_found(group))
        return -1;
    uint32_t first = id_at(group.low) * GROUP,
             last = least_of(first + GROUP, survivors.view.vocab) - 1;
    auto each_token = [&](const Range &range, auto visit) {
        for_each_index(id_at(range.high), id_at(range.low) + 1, [&](uint32_t id) {
            float logit = logit_of(survivors.view, id);
            if (sort_key_of(logit, id) >= survivors.cut)
                visit(sort_key_by_id(id), tkd_weight(scale_of(survivors), logit));
        });
    };
    return id_found(select_item(
        each_token, range_of(sort_key_by_id(last), sort_key_by_id(first), GROUP, group.before),
        point + 1));
}

/* Returns the survivors' total weight. Unless they are listed, `group_weight` then has their weight
 * in each group. */
static __device__ uint64_t prepare_cdf(const Survivors &survivors, uint64_t *group_weight) {
    if (are_listed(survivors) || are_weighed(survivors))
        return weigh_survivors(survivors, false).weight;
    return weigh(survivors.view, {0, groups_in(survivors.view.vocab)}, survivors.temperature,
                 survivors.cut, false, group_weight)
        .weight;
}

static __device__ int32_t draw_by_cdf(const Survivors &survivors, const uint64_t *group_weight,
                                      uint64_t point) {
    return are_listed(survivors) ? draw_from_list(survivors, point)
                                 : draw_from_groups(survivors, group_weight, point);
}

/* ---- The Gumbel draw ---- */

static __device__ tkd_key better_key(tkd_key a, tkd_key b) { return tkd_key_beats(a, b) ? a : b; }

static __device__ tkd_key best_key_in_block(tkd_key key) {
    return combine_block(key, [](tkd_key a, tkd_key b) { return better_key(a, b); });
}

static __device__ __noinline__ tkd_key key_or_better(tkd_key key, const Survivors &survivors,
                                                     tkd_noise noise, uint32_t id, float logit) {
    if (sort_key_of(logit, id) < survivors.cut)
        return key;
    return better_key(key, tkd_key_of_token(noise, (int32_t)id, logit, survivors.temperature));
}

/* Of the groups with a survivor, the one whose Gumbel keys have the highest bound. It is opened
 * first only for speed: to start with any other would give the same token. */
static __device__ uint32_t likeliest_group(const Survivors &survivors, tkd_noise noise) {
    SortKey highest = sort_key_of(-INFINITY, 0);
    for_each_index(0, groups_in(survivors.view.vocab), [&](uint32_t group) {
        float max = max_of_group(survivors.view, group);
        if (sort_key_of(max, group * GROUP) < survivors.cut)
            return;
        float bound = tkd_exponent(scale_of(survivors), max) +
                      tkd_bound_of_block(tkd_leading_word(noise, group));
        highest = most_of(highest, sort_key_of(bound, group));
    });
    return id_at(block_max(highest));
}

/* Returns a logit below which a token of the group loses to `key`. The bound's margin covers the
 * rounding errors that scale with the noise, and nextafterf those that scale with the logit. */
static __device__ float floor_to_beat(tkd_key key, const Survivors &survivors, tkd_noise noise,
                                      uint32_t group) {
    double most_noise =
        (double)survivors.temperature * tkd_bound_of_block(tkd_leading_word(noise, group));
    double floor = least_of(most_of(key.rounded - most_noise, (double)-FLT_MAX), (double)FLT_MAX);
    return most_of(nextafterf((float)floor, -INFINITY), logit_at(survivors.cut));
}

static __device__ __noinline__ int32_t draw_by_gumbel(const Survivors &survivors, tkd_noise noise) {
    tkd_key key = TKD_NO_KEY;
    if (are_listed(survivors)) {
        for_each_index(0, survivors.listed, [&](uint32_t i) {
            key = key_or_better(key, survivors, noise, id_at(best_sort_keys()[i]),
                                logit_at(best_sort_keys()[i]));
        });
        return best_key_in_block(key).id;
    }
    uint32_t opened = likeliest_group(survivors, noise);
    for_each_index(opened * GROUP, least_of(opened * GROUP + GROUP, survivors.view.vocab),
                   [&](uint32_t id) {
                       key = key_or_better(key, survivors, noise, id, logit_of(survivors.view, id));
                   });
    tkd_key to_beat = key = best_key_in_block(key);
    each_reaching(
        survivors.view,
        [&](uint32_t group) {
            return group == opened ? INFINITY : floor_to_beat(to_beat, survivors, noise, group);
        },
        [&](uint32_t id, float logit) { key = key_or_better(key, survivors, noise, id, logit); });
    return best_key_in_block(key).id;
}

#endif
