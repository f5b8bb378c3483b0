/* The passes behind selection. passes.h says what each does. */
#ifndef TKD_SELECT_PASSES_H
#define TKD_SELECT_PASSES_H

#include "passes/common.h"

/* Lanes past the end hold NaN, which fails every comparison. */
INLINE vf load_keys(const tkd_order *order, size_t at) {
    vf values = load_padded(order->values + at, order->count - at, NAN);
    if (!order->by_distance)
        return values;
    vf offset = vf_sub(vf_sub(values, vf_set(order->origin)), vf_set(order->offset));
    return vf_min(offset, negated(offset));
}

INLINE tkd_tally tally_as(const tkd_order *source, float key, bool weighted, bool uneven_ties) {
    const tkd_order order = *source;
    tkd_amount above = {0, 0}, at_least = {0, 0};
    vcount count_above = vcount_zero(), count_at_least = vcount_zero();
    vf tie = vf_set(0);
    for (size_t first = 0; first < order.count; first += TKD_SEGMENT) {
        vsum weight_above = vsum_zero(), weight_at_least = vsum_zero();
        for (size_t i = first; i < tkd_min_size(first + TKD_SEGMENT, order.count); i += LANES) {
            vf keys = load_keys(&order, i);
            vm larger = vf_gt(keys, vf_set(key)), reach = vf_ge(keys, vf_set(key));
            count_above = vcount_add(count_above, larger);
            count_at_least = vcount_add(count_at_least, reach);
            if (!weighted)
                continue;
            vf weights = vf_load(order.weights + i);
            vf of_larger = vf_where(larger, weights), of_all = vf_where(reach, weights);
            weight_above = vsum_add(weight_above, of_larger);
            if (uneven_ties)
                weight_at_least = vsum_add(weight_at_least, of_all);
            else
                tie = vf_max(vf_sub(of_all, of_larger), tie);
        }
        above.weight += weighted ? vsum_total(weight_above) : 0;
        at_least.weight += uneven_ties ? vsum_total(weight_at_least) : 0;
    }
    above.count = vcount_total(count_above);
    at_least.count = vcount_total(count_at_least);
    if (!weighted)
        return (tkd_tally){{above.count, above.count}, {at_least.count, at_least.count}};
    if (!uneven_ties)
        at_least.weight = above.weight + (at_least.count - above.count) * (uint64_t)vf_largest(tie);
    return (tkd_tally){above, at_least};
}

static tkd_tally tally(const tkd_order *order, float key) {
    if (!order->weights)
        return tally_as(order, key, false, false);
    return order->uneven_ties ? tally_as(order, key, true, true)
                              : tally_as(order, key, true, false);
}

#define RIVALS (LANES > 8 ? 2 : 4) /* vectors of keys whose sums overlap */

/* Compares all pairs: for so few keys that beats any method with branches. */
static float guess(const tkd_order *order, float target) {
    _Alignas(64) float keys[TKD_GUESS], weights[TKD_GUESS];
    vf lowest = vf_set(INFINITY);
    size_t padded = 0;
    for (; padded < order->count; padded += LANES) {
        vf loaded = load_keys(order, padded);
        lowest = vf_min(loaded, lowest);
        vf_store(keys + padded, loaded);
        vf_store(weights + padded, order->weights ? vf_load(order->weights + padded) : vf_set(1));
    }
    for (; padded % (RIVALS * (size_t)LANES); padded += LANES)
        vf_store(keys + padded, vf_set(NAN));
    vf best = vf_set(smallest(lowest));
    for (size_t i = 0; i < order->count; i += RIVALS * (size_t)LANES) {
        vf rivals[RIVALS], reached[RIVALS];
        for (size_t v = 0; v < RIVALS; v++) {
            rivals[v] = vf_load(keys + i + v * LANES);
            reached[v] = vf_set(0);
        }
        for (size_t j = 0; j < order->count; j++)
            for (size_t v = 0; v < RIVALS; v++)
                reached[v] = vf_add(
                    reached[v], vf_where(vf_ge(vf_set(keys[j]), rivals[v]), vf_set(weights[j])));
        for (size_t v = 0; v < RIVALS; v++)
            best = vf_max(vf_select(vf_ge(reached[v], vf_set(target)), rivals[v], best), best);
    }
    return vf_largest(best);
}

static void narrow(const tkd_order *source, float low, float high, float *keys, float *weights) {
    const tkd_order order = *source;
    size_t count = 0;
    for (size_t i = 0; i < order.count; i += LANES) {
        vf loaded = load_keys(&order, i);
        unsigned inside =
            vm_bits(vf_ge(loaded, vf_set(low))) & vm_bits(vf_ge(vf_set(high), loaded));
        vf_pack(keys + count, loaded, inside);
        if (order.weights)
            vf_pack(weights + count, vf_load(order.weights + i), inside);
        count += count_bits(inside);
    }
}

INLINE unsigned first_lanes(unsigned bits, size_t how_many) {
    unsigned rest = bits;
    for (; how_many; how_many--)
        rest &= rest - 1;
    return bits ^ rest;
}

/* The lanes of `keys` inside the cut, whose ties they use up. */
INLINE unsigned lanes_inside(vf keys, tkd_cut *cut) {
    unsigned above = vm_bits(vf_gt(keys, vf_set(cut->key)));
    if (!cut->ties)
        return above;
    unsigned tied = vm_bits(vf_ge(keys, vf_set(cut->key))) ^ above;
    if (count_bits(tied) > cut->ties)
        tied = first_lanes(tied, cut->ties);
    cut->ties -= count_bits(tied);
    return above | tied;
}

static void keep(tkd_list *list, const tkd_order *source, tkd_cut cut, bool outside) {
    const tkd_order order = *source;
    tkd_list to = *list;
    size_t count = 0;
    for (size_t i = 0; i < order.count; i += LANES) {
        vf keys = load_keys(&order, i);
        unsigned kept = lanes_inside(keys, &cut);
        if (outside)
            kept ^= vm_bits(vf_ge(keys, keys));
        vf_pack(to.logit + count, vf_load(to.logit + i), kept);
        if (to.weight)
            vf_pack(to.weight + count, vf_load(to.weight + i), kept);
        vi_pack(to.id + count, vi_load(to.id + i), kept);
        count += count_bits(kept);
    }
    list->count = count;
}

static size_t find(const tkd_order *source, tkd_cut cut, int32_t *positions) {
    const tkd_order order = *source;
    size_t count = 0;
    for (size_t i = 0; i < order.count; i += LANES) {
        unsigned inside = lanes_inside(load_keys(&order, i), &cut);
        vi_pack_count(positions + count, (int32_t)i, inside);
        count += count_bits(inside);
    }
    return count;
}

#endif
