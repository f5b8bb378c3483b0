/* A quick hash that catches accidents, but not attacks. It is a part of the stored formats. */
#ifndef TKD_HASH_H
#define TKD_HASH_H

#include "bytes/words.h"

static inline uint64_t tkd_mix(uint64_t hash, uint64_t value) {
    hash = (hash ^ value) * 0x9e3779b97f4a7c15u + 1;
    return hash ^ hash >> 29;
}

static inline uint64_t tkd_mix_double(uint64_t hash, double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return tkd_mix(hash, bits);
}

static inline uint64_t tkd_mix_text(uint64_t hash, const char *text) {
    for (; *text; text++)
        hash = tkd_mix(hash, (unsigned char)*text);
    return hash;
}

static inline uint64_t tkd_word_to_mix(const void *words, size_t at, bool is_message) {
    uint32_t word = tkd_load_word(words, at);
    return is_message ? word : tkd_little_endian(word);
}

/* Hashes words that are little-endian if `is_message`, and otherwise in this machine's byte order.
 * Four chains run side by side. */
static inline uint64_t tkd_mix_words(uint64_t hash, const void *words, size_t count,
                                     bool is_message) {
    uint64_t chains[] = {1, 2, 3, 4};
    size_t at = 0;
    for (; at + 8 <= count; at += 8)
        for (size_t i = 0; i < 4; i++)
            chains[i] =
                tkd_mix(chains[i], tkd_word_to_mix(words, at + 2 * i, is_message) |
                                       tkd_word_to_mix(words, at + 2 * i + 1, is_message) << 32);
    for (size_t i = 0; at && i < 4; i++)
        hash = tkd_mix(hash, chains[i]);
    for (; at < count; at++)
        hash = tkd_mix(hash, tkd_word_to_mix(words, at, is_message));
    return tkd_mix(hash, count);
}

#endif
