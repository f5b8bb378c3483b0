/* A bit for each token, in a word for each block. */
#ifndef TKD_BITMAP_H
#define TKD_BITMAP_H

#include "base/sizes.h"
#include "tokendraw.h"

#include <stdbool.h>

static inline uint64_t tkd_bit(int32_t id) { return (uint64_t)1 << (uint32_t)id % TKD_BLOCK; }
static inline size_t tkd_word(int32_t id) { return (uint32_t)id / TKD_BLOCK; }

static inline bool tkd_has(const uint64_t *bitmap, int32_t id) {
    return bitmap[tkd_word(id)] >> (uint32_t)id % TKD_BLOCK & 1;
}

static inline void tkd_set(uint64_t *bitmap, int32_t id) { bitmap[tkd_word(id)] |= tkd_bit(id); }
static inline void tkd_clear(uint64_t *bitmap, int32_t id) { bitmap[tkd_word(id)] &= ~tkd_bit(id); }

#endif
