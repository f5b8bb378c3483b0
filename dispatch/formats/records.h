/* Named lists of 32-bit words, end to end: the body of a saved sampler. A record is the hash of its
 * name, its number of words, and those words. A later release can add records, and still read the
 * old ones. */
#ifndef TKD_RECORDS_H
#define TKD_RECORDS_H

#include "bytes/words.h"

/* If `words` is NULL, the writer only counts. */
typedef struct {
    void *words;
    size_t count;
} tkd_record_writer;

/* A record's name is `name` followed by `suffix`. Its words must be written next. */
void tkd_start_record(tkd_record_writer *to, const char *name, const char *suffix, size_t words);
/* Appends words that are in this machine's byte order. */
void tkd_write_words(tkd_record_writer *to, const void *words, size_t count);
/* Appends a 64-bit value as two words, the low one first. */
void tkd_write_pair(tkd_record_writer *to, uint64_t pair);

/* Reads words that are already in this machine's byte order. */
typedef struct {
    const uint32_t *words;
    size_t count;
    size_t unread; /* records that no search has found yet */
    bool is_damaged;
} tkd_record_reader;

typedef struct {
    const uint32_t *words; /* NULL if there is no such record */
    size_t count;
} tkd_record;

/* The reader is empty and damaged if a record overruns the words, or there are too many records. */
tkd_record_reader tkd_open_records(const uint32_t *words, size_t count);
tkd_record tkd_find_record(tkd_record_reader *from, const char *name, const char *suffix);
/* The words of a record that must have `count` of them. NULL if the record is missing or has
 * another length; the latter marks the reader as damaged. */
const uint32_t *tkd_find_words(tkd_record_reader *from, const char *name, const char *suffix,
                               size_t count);

static inline uint64_t tkd_pair_in(const uint32_t *words) {
    return (uint64_t)words[1] << 32 | words[0];
}

#endif
