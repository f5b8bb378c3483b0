/* Look-ups in a tkd_list. */
#ifndef TKD_LIST_H
#define TKD_LIST_H

#include "passes/passes.h"

/* The first position with this id or a later one. */
static inline size_t tkd_position_from(const tkd_list *list, int32_t id) {
    size_t low = 0, high = list->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (list->id[middle] < id)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* The list's count if the token is not on it. */
static inline size_t tkd_position_of(const tkd_list *list, int32_t id) {
    size_t position = tkd_position_from(list, id);
    return position < list->count && list->id[position] == id ? position : list->count;
}

static inline float tkd_listed_logit(const tkd_list *list, int32_t id) {
    size_t position = tkd_position_of(list, id);
    return position < list->count ? list->logit[position] : -INFINITY;
}

static inline tkd_order tkd_by_rank(const tkd_list *list) {
    return (tkd_order){.values = list->logit, .count = list->count};
}

static inline tkd_order tkd_weighted_by_rank(const tkd_list *list) {
    return (tkd_order){.values = list->logit, .weights = list->weight, .count = list->count};
}

#endif
