/* A merge sort. */
#include "row/sort.h"

#define SHORT_RUN TKD_MAX_LANES /* the spare room is never less */

static void insertion_sort(const float *keys, int32_t *run, size_t count) {
    for (size_t i = 1; i < count; i++) {
        int32_t index = run[i];
        size_t to = i;
        for (; to > 0 && tkd_sorts_before(keys, index, run[to - 1]); to--)
            run[to] = run[to - 1];
        run[to] = index;
    }
}

/* Merges from the back, so that only the second run needs spare room. */
static void merge(const float *keys, int32_t *runs, size_t left, size_t right, int32_t *spare) {
    memcpy(spare, runs + left, right * sizeof *runs);
    while (left && right) {
        bool from_left = tkd_sorts_before(keys, spare[right - 1], runs[left - 1]);
        runs[left + right - 1] = from_left ? runs[left - 1] : spare[right - 1];
        left -= from_left;
        right -= !from_left;
    }
    memcpy(runs, spare, right * sizeof *runs);
}

void tkd_sort(const tkd_scratch *scratch, const float *keys, int32_t *indices, size_t count) {
    size_t width = SHORT_RUN;
    for (size_t first = 0; first < count; first += width)
        insertion_sort(keys, indices + first, tkd_min_size(width, count - first));
    for (; width < count && 2 * width <= scratch->sort_capacity; width *= 2)
        for (size_t first = 0; first + width < count; first += 2 * width)
            merge(keys, indices + first, width, tkd_min_size(width, count - first - width),
                  scratch->sort_spare);
    /* Longer runs would not fit the spare room, so the few that are left join one at a time. */
    for (size_t sorted = width; sorted < count; sorted += width)
        merge(keys, indices, sorted, tkd_min_size(width, count - sorted), scratch->sort_spare);
}
