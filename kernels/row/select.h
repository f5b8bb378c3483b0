/* Selection by count or by weight, in linear time and without moving what it selects from. */
#ifndef TKD_SELECT_H
#define TKD_SELECT_H

#include "row/scratch.h"

typedef struct {
    tkd_cut cut;
    tkd_amount amount;      /* inside the cut, unless the ties are uneven */
    size_t count_with_ties; /* the keys that reach the cut's key */
} tkd_prefix;

/* The shortest prefix whose weight reaches `target`, which is from 1 to the order's weight. */
tkd_prefix tkd_select(const tkd_passes *passes, const tkd_scratch *scratch, tkd_order order,
                      uint64_t target);

/* The index, below `count`, of sample i. Golden-ratio steps spread evenly, and fall in step with no
 * period. */
static inline size_t tkd_spread(uint32_t i, size_t count) {
    return (size_t)((uint64_t)((i + 1) * 0x9E3779B9u) * count >> 32);
}

#endif
