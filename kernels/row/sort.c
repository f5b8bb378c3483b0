/* A stable merge sort, larger key first. It orders short allow lists, and the entries that a caller
 * asked to have by rank. No filter and no draw uses it. */
#include "row/row.h"

#define SHORT_RUN 16

typedef struct {
    float *keys;
    int32_t *ids;
} pairs;

static pairs from_index(pairs all, size_t first) {
    return (pairs){all.keys + first, all.ids + first};
}

static void insertion_sort(pairs run, size_t count) {
    for (size_t i = 1; i < count; i++) {
        float key = run.keys[i];
        int32_t id = run.ids[i];
        size_t to = i;
        for (; to > 0 && run.keys[to - 1] < key; to--) {
            run.keys[to] = run.keys[to - 1];
            run.ids[to] = run.ids[to - 1];
        }
        run.keys[to] = key;
        run.ids[to] = id;
    }
}

/* Merges from the back, so that only the second run, the shorter, needs spare room. */
static void merge(pairs run, size_t left, size_t right, pairs spare) {
    if (run.keys[left - 1] >= run.keys[left])
        return;
    memcpy(spare.keys, run.keys + left, right * sizeof *run.keys);
    memcpy(spare.ids, run.ids + left, right * sizeof *run.ids);
    while (right) {
        size_t to = left + right - 1;
        bool from_left = left && run.keys[left - 1] < spare.keys[right - 1];
        run.keys[to] = from_left ? run.keys[left - 1] : spare.keys[right - 1];
        run.ids[to] = from_left ? run.ids[left - 1] : spare.ids[right - 1];
        left -= from_left;
        right -= !from_left;
    }
}

/* Overwrites scratch.weight. */
void tkd_sort(const tkd_row *row, float *keys, int32_t *ids, size_t count) {
    const tkd_scratch *scratch = &row->scratch;
    pairs all = {keys, ids};
    pairs spare = {scratch->weight, (int32_t *)(scratch->weight + scratch->capacity / 2)};
    for (size_t first = 0; first < count; first += SHORT_RUN)
        insertion_sort(from_index(all, first), tkd_min_size(SHORT_RUN, count - first));
    for (size_t width = SHORT_RUN; width < count; width *= 2)
        for (size_t first = 0; first + width < count; first += 2 * width)
            merge(from_index(all, first), width, tkd_min_size(width, count - first - width), spare);
}
