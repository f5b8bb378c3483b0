#include "row/suffixes.h"

static void sort_by_key(tkd_suffixes *suffixes) {
    size_t count = suffixes->count;
    const uint16_t *ages = suffixes->ages;
    for (size_t width = 1; width < count; width *= 2) {
        for (size_t first = 0; first < count; first += 2 * width) {
            size_t middle = tkd_min_size(first + width, count);
            size_t end = tkd_min_size(middle + width, count);
            for (size_t to = first, left = first, right = middle; to < end; to++) {
                bool from_left = right == end || (left < middle && suffixes->keys[ages[left]] <=
                                                                       suffixes->keys[ages[right]]);
                suffixes->spare[to] = ages[from_left ? left++ : right++];
            }
        }
        memcpy(suffixes->ages, suffixes->spare, count * sizeof *ages);
    }
}

/* Returns the number of different keys. */
static size_t rank_by_key(tkd_suffixes *suffixes) {
    const uint16_t *ages = suffixes->ages;
    uint16_t rank = 0;
    for (size_t i = 0; i < suffixes->count; i++) {
        if (i == 0 || suffixes->keys[ages[i]] != suffixes->keys[ages[i - 1]])
            rank++;
        suffixes->ranks[ages[i]] = rank;
    }
    return rank;
}

/* Prefix doubling: the ranks of two halves are the key of a stretch twice as long. */
void tkd_sort_suffixes(tkd_suffixes *suffixes, const tkd_request *request, size_t count) {
    suffixes->count = count;
    for (size_t age = 0; age < count; age++) {
        suffixes->ages[age] = (uint16_t)age;
        suffixes->keys[age] = (uint32_t)tkd_history_back(request, age);
    }
    for (size_t half = 1;; half *= 2) {
        sort_by_key(suffixes);
        if (rank_by_key(suffixes) == count)
            return;
        for (size_t age = 0; age < count; age++) {
            uint32_t second_half = age >= half ? suffixes->ranks[age - half] : 0;
            suffixes->keys[age] = (uint32_t)suffixes->ranks[age] << 16 | second_half;
        }
    }
}

/* Below 0 if the suffix sorts before all that begin with `prefix`, and above 0 if after. */
static int compare(const tkd_request *request, size_t age, tkd_ids prefix) {
    for (size_t i = 0; i < prefix.count; i++) {
        if (i > age)
            return -1;
        uint32_t own = (uint32_t)tkd_history_back(request, age - i);
        if (own != (uint32_t)prefix.ids[i])
            return own < (uint32_t)prefix.ids[i] ? -1 : 1;
    }
    return 0;
}

/* The first suffix that compares as `least` or higher. */
static size_t bisect(const tkd_suffixes *suffixes, const tkd_request *request, tkd_ids prefix,
                     int least) {
    size_t low = 0, high = suffixes->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (compare(request, suffixes->ages[middle], prefix) < least)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

tkd_suffix_run tkd_suffixes_with(const tkd_suffixes *suffixes, const tkd_request *request,
                                 tkd_ids prefix) {
    return (tkd_suffix_run){bisect(suffixes, request, prefix, 0),
                            bisect(suffixes, request, prefix, 1)};
}
