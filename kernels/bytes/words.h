/* A message is little-endian words of 32 bits, at any address. A failure in writing or reading is
 * remembered, so that it needs checking only at the end. */
#ifndef TKD_WORDS_H
#define TKD_WORDS_H

#include "buffer.h"
#include "math/numerics.h"

#define TKD_WORD 4 /* bytes */

static inline uint32_t tkd_little_endian(uint32_t word) {
    unsigned char bytes[TKD_WORD];
    memcpy(bytes, &word, TKD_WORD);
    return bytes[0] | (uint32_t)bytes[1] << 8 | (uint32_t)bytes[2] << 16 | (uint32_t)bytes[3] << 24;
}

static inline uint32_t tkd_load_word(const void *words, size_t at) {
    uint32_t word;
    memcpy(&word, (const char *)words + at * TKD_WORD, TKD_WORD);
    return tkd_little_endian(word);
}

static inline void tkd_store_word(void *words, size_t at, uint32_t word) {
    word = tkd_little_endian(word);
    memcpy((char *)words + at * TKD_WORD, &word, TKD_WORD);
}

/* 64 bits, the low word first. */
static inline uint64_t tkd_load_pair(const void *words, size_t at) {
    return (uint64_t)tkd_load_word(words, at + 1) << 32 | tkd_load_word(words, at);
}

static inline void tkd_store_pair(void *words, size_t at, uint64_t pair) {
    tkd_store_word(words, at, (uint32_t)pair);
    tkd_store_word(words, at + 1, (uint32_t)(pair >> 32));
}

/* ---- Writing ---- */

typedef struct {
    tkd_buffer words;
    size_t count;
    tkd_status status;
} tkd_writer;

static inline void tkd_rewind(tkd_writer *to) {
    to->count = 0;
    to->status = TKD_OK;
}

/* Room for the next words, or NULL. */
static inline void *tkd_put_words(tkd_writer *to, size_t count) {
    size_t end = to->count + count;
    if ((end > to->words.bytes / TKD_WORD || !to->words.data) &&
        !tkd_make_room(&to->words, end, TKD_WORD)) {
        to->status = TKD_ERR_MEMORY;
        return NULL;
    }
    to->count = end;
    return (char *)to->words.data + (end - count) * TKD_WORD;
}

static inline void tkd_put(tkd_writer *to, uint32_t word) {
    void *room = tkd_put_words(to, 1);
    if (room)
        tkd_store_word(room, 0, word);
}

/* Fills in a word that was put before its value was known. */
static inline void tkd_put_at(tkd_writer *to, size_t at, uint32_t word) {
    if (to->status == TKD_OK)
        tkd_store_word(to->words.data, at, word);
}

static inline void tkd_put_float(tkd_writer *to, float value) {
    tkd_put(to, tkd_bits_of_float(value));
}

static inline void tkd_put_weight(tkd_writer *to, uint64_t weight) {
    tkd_put(to, (uint32_t)weight);
    tkd_put(to, (uint32_t)(weight >> 32));
}

/* ---- Reading. After a failure every word is 0. ---- */

typedef struct {
    const char *next;
    size_t left;
    tkd_status status;
} tkd_reader;

/* Fails the reader unless `condition` holds. Returns whether the reader is still good. */
static inline bool tkd_require(tkd_reader *from, bool condition, tkd_status otherwise) {
    if (!condition && from->status == TKD_OK)
        *from = (tkd_reader){from->next, 0, otherwise};
    return from->status == TKD_OK;
}

/* The next words, or NULL. */
static inline const void *tkd_take_words(tkd_reader *from, size_t count) {
    if (!tkd_require(from, count <= from->left, TKD_ERR_MESSAGE))
        return NULL;
    from->left -= count;
    from->next += count * TKD_WORD;
    return from->next - count * TKD_WORD;
}

static inline uint32_t tkd_take(tkd_reader *from) {
    const void *word = tkd_take_words(from, 1);
    return word ? tkd_load_word(word, 0) : 0;
}

static inline uint32_t tkd_take_at_most(tkd_reader *from, size_t most) {
    uint32_t word = tkd_take(from);
    return tkd_require(from, word <= most, TKD_ERR_MESSAGE) ? word : 0;
}

static inline float tkd_take_float(tkd_reader *from) { return tkd_float_of_bits(tkd_take(from)); }

/* Finite or -inf. */
static inline float tkd_take_logit(tkd_reader *from) {
    float logit = tkd_take_float(from);
    return tkd_require(from, logit < INFINITY, TKD_ERR_MESSAGE) ? logit : 0;
}

/* Refuses a weight that is more than `tokens` tokens can have. */
static inline uint64_t tkd_take_weight(tkd_reader *from, size_t tokens) {
    uint64_t weight = tkd_take(from);
    weight |= (uint64_t)tkd_take(from) << 32;
    bool is_possible = weight <= (uint64_t)tokens << TKD_WEIGHT_BITS;
    return tkd_require(from, is_possible, TKD_ERR_MESSAGE) ? weight : 0;
}

#endif
