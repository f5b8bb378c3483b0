/* The prefix ends in a range of keys. Each round tallies the order against a pivot, which shrinks
 * the range, and copies the range out once it fits. A poor round, which gains little, is followed
 * by one that halves the range as a span of floats, and a float has 32 bits. So no input can
 * cause more than 32 poor rounds. */
#include "row/select.h"

#define SAMPLE 32

typedef struct {
    float low, high;   /* both inclusive */
    tkd_amount before; /* the keys above the range */
    size_t end;        /* the number of keys above or in it */
} key_range;

/* Floats as integers in the same order, with one zero. */
static int64_t ordinal(float key) {
    int64_t magnitude = tkd_bits_of_float(key) & 0x7fffffffu;
    return key < 0 ? -magnitude : magnitude;
}

static float key_at(int64_t ordinal) {
    return tkd_float_of_bits(ordinal < 0 ? (uint32_t)-ordinal | 0x80000000u : (uint32_t)ordinal);
}

static float midpoint(const key_range *range) {
    return key_at((ordinal(range->low) + ordinal(range->high)) / 2);
}

static tkd_amount plus(tkd_amount a, tkd_amount b) {
    return (tkd_amount){a.count + b.count, a.weight + b.weight};
}

static float sampled_pivot(const tkd_passes *passes, const tkd_order *order, const key_range *range,
                           uint64_t wanted) {
    float keys[SAMPLE + TKD_MAX_LANES];
    size_t found = 0;
    for (uint32_t i = 0; i < SAMPLE; i++) {
        float key = order->values[tkd_spread(i, order->count)];
        if (order->by_distance)
            key = -fabsf(key - order->origin - order->offset);
        keys[found] = key;
        found += (key >= range->low) & (key <= range->high);
    }
    if (!found)
        return midpoint(range);
    /* A count says where in the range the prefix ends. Aim a little towards the middle from there,
     * so that the end falls in the smaller part. A weight says no such thing: take the median. */
    float fraction = 0.5f;
    if (!order->weights)
        fraction = (float)wanted / (float)(range->end - range->before.count) * 0.8f + 0.1f;
    tkd_order sample = {.values = keys, .count = found};
    return passes->guess(&sample, fraction * (float)found);
}

static tkd_prefix prefix_at(float key, tkd_tally tally, uint64_t target) {
    size_t tied = tally.at_least.count - tally.above.count;
    tkd_prefix prefix = {{key, tied}, tally.at_least, tally.at_least.count};
    if (tied > 1) {
        uint64_t each = (tally.at_least.weight - tally.above.weight + tied - 1) / tied;
        prefix.cut.ties = (size_t)((target - tally.above.weight + each - 1) / each);
        prefix.amount = plus(tally.above, (tkd_amount){prefix.cut.ties, prefix.cut.ties * each});
    }
    return prefix;
}

tkd_prefix tkd_select(const tkd_passes *passes, const tkd_scratch *scratch, tkd_order order,
                      uint64_t target) {
    key_range range = {-INFINITY, INFINITY, {0, 0}, order.count};
    tkd_amount dropped = {0, 0}; /* the keys above the range that `order` no longer holds */
    bool poor = false;
    for (;;) {
        uint64_t wanted = target - range.before.weight;
        float pivot;
        if (order.count <= TKD_GUESS)
            pivot = passes->guess(&order, (float)wanted);
        else if (poor)
            pivot = midpoint(&range);
        else
            pivot = sampled_pivot(passes, &order, &range, wanted);
        tkd_tally tally = passes->tally(&order, pivot);
        tally = (tkd_tally){plus(dropped, tally.above), plus(dropped, tally.at_least)};

        size_t size_before = range.end - range.before.count;
        if (tally.above.weight >= target) {
            range.low = key_at(ordinal(pivot) + 1);
            range.end = tally.above.count;
        } else if (tally.at_least.weight < target) {
            range.high = key_at(ordinal(pivot) - 1);
            range.before = tally.at_least;
        } else {
            return prefix_at(pivot, tally, target);
        }
        size_t size = range.end - range.before.count;
        poor = !poor && size > size_before - size_before / 8;

        if (size <= scratch->range_capacity && size < order.count) {
            passes->narrow(&order, range.low, range.high, scratch->range_keys,
                           scratch->range_weights);
            order.values = scratch->range_keys;
            order.weights = order.weights ? scratch->range_weights : NULL;
            order.count = size;
            order.by_distance = false;
            dropped = range.before;
        }
    }
}
