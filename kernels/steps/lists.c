#include "steps/lists.h"

bool tkd_valid_ids(tkd_ids list, size_t vocab) {
    if (!tkd_valid_list(list.ids, list.count))
        return false;
    /* One of the two terms has its top bit set for an id out of range. This form vectorises. */
    uint32_t last = (uint32_t)vocab - 1, faults = 0;
    for (size_t i = 0; i < list.count; i++)
        faults |= (uint32_t)list.ids[i] | (last - (uint32_t)list.ids[i]);
    return faults >> 31 == 0;
}

bool tkd_valid_sequences(tkd_sequences sequences, size_t vocab, size_t most_ids) {
    if (!tkd_valid_list(sequences.lengths, sequences.count))
        return false;
    size_t total = 0;
    for (size_t i = 0; i < sequences.count; i++) {
        if (sequences.lengths[i] < 1 || (size_t)sequences.lengths[i] > most_ids - total)
            return false;
        total += (size_t)sequences.lengths[i];
    }
    return tkd_valid_ids((tkd_ids){sequences.ids, total}, vocab);
}
