/* Finds each earlier occurrence of the end of the history, for DRY and the n-gram ban. This is the
 * Z-algorithm run backwards in time, so the cost is linear even on a constant history. */
#ifndef TKD_REPEATS_H
#define TKD_REPEATS_H

#include "row/edits.h"

typedef struct {
    const tkd_request *request;
    size_t span;      /* how many of the latest tokens to look in */
    size_t longest;   /* matches stop at this length, at most TKD_MAX_MATCH */
    int32_t *lengths; /* by age, for ages below `longest`: later matches are read off these */
    size_t known_start, known_end; /* the ages of the match that reaches furthest back */
} tkd_repeats;

static inline tkd_repeats tkd_repeats_of(const tkd_edits *edits, size_t span, size_t longest) {
    return (tkd_repeats){edits->request, span, longest, edits->scratch->match_lengths, 0, 0};
}

/* How many tokens, going back from `age`, equal those going back from the end. Call it for age = 1,
 * 2, ... in turn. The token that followed that occurrence has age - 1. */
static inline size_t tkd_repeat_at(tkd_repeats *repeats, size_t age) {
    size_t length = 0;
    if (age < repeats->known_end)
        length = tkd_min_size((size_t)repeats->lengths[age - repeats->known_start],
                              repeats->known_end - age);
    size_t most = tkd_min_size(repeats->longest, repeats->span - age);
    while (length < most && tkd_history_back(repeats->request, length) ==
                                tkd_history_back(repeats->request, age + length))
        length++;
    if (age + length > repeats->known_end) {
        repeats->known_start = age;
        repeats->known_end = age + length;
    }
    if (age < repeats->longest)
        repeats->lengths[age] = (int32_t)length;
    return length;
}

/* Whether these ids occur in order with the last of them at `age`. The history must hold them. */
static inline bool tkd_ends_at(const tkd_request *request, const int32_t *ids, size_t count,
                               size_t age) {
    for (size_t i = 0; i < count; i++)
        if (ids[count - 1 - i] != tkd_history_back(request, age + i))
            return false;
    return true;
}

#endif
