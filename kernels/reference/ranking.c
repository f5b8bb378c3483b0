#include "ranking.h"

static bool precedes(ref_token a, ref_token b) {
    return a.key > b.key || (a.key == b.key && a.id < b.id);
}

/* A merge sort, because qsort may allocate. */
void tkd_ref_sort_by_key(ref_row *row) {
    size_t count = row->count;
    for (size_t width = 1; width < count; width *= 2) {
        for (size_t first = 0; first < count; first += 2 * width) {
            size_t middle = tkd_min_size(first + width, count);
            size_t end = tkd_min_size(middle + width, count);
            for (size_t to = first, a = first, b = middle; to < end; to++) {
                bool take_a = b == end || (a < middle && precedes(row->tokens[a], row->tokens[b]));
                row->spare[to] = row->tokens[take_a ? a++ : b++];
            }
        }
        ref_token *merged = row->spare;
        row->spare = row->tokens;
        row->tokens = merged;
    }
}

void tkd_ref_sort_by_rank(ref_row *row) {
    for (size_t i = 0; i < row->count; i++)
        row->tokens[i].key = row->tokens[i].logit;
    tkd_ref_sort_by_key(row);
}

tkd_status tkd_ref_rank(ref_row *row, bool tolerant) {
    bool any_nan = false, any_infinite = false;
    for (size_t id = 0; id < row->request->vocab; id++) {
        any_nan |= isnan(row->logits[id]) != 0;
        any_infinite |= row->logits[id] == INFINITY;
    }
    if (!tolerant && (any_nan || any_infinite))
        return any_nan ? TKD_ERR_NAN : TKD_ERR_INFINITY;
    row->count = 0;
    row->temperature = 1;
    row->has_infinities = any_infinite;
    for (size_t id = 0; id < row->request->vocab; id++) {
        float logit = row->logits[id];
        if (any_infinite ? logit == INFINITY : logit > -INFINITY)
            row->tokens[row->count++] = (ref_token){0, any_infinite ? 0 : logit, (int32_t)id};
    }
    tkd_ref_sort_by_rank(row);
    return row->count ? TKD_OK : TKD_ERR_NO_TOKEN;
}

uint64_t tkd_ref_total(const ref_row *row) {
    uint64_t total = 0;
    for (size_t i = 0; i < row->count; i++)
        total += ref_weight(row, i);
    return total;
}

uint64_t tkd_ref_surprisal(const ref_row *row) {
    uint64_t sum = 0;
    for (size_t i = 0; i < row->count; i++)
        sum += tkd_surprisal(ref_scale(row), row->tokens[i].logit, ref_weight(row, i));
    return sum;
}

double tkd_ref_entropy(const ref_row *row) {
    return tkd_entropy(tkd_ref_total(row), tkd_ref_surprisal(row));
}

size_t tkd_ref_count_reaching(const ref_row *row, double weight) {
    size_t count = 0;
    while (count < row->count && (double)ref_weight(row, count) >= weight)
        count++;
    return count;
}
