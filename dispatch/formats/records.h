/* Named lists of 32-bit words, end to end: the body of a saved sampler. A record is the hash of its
 * name, its number of words, and those. A later release can add some, and still read these. */
#ifndef TKD_RECORDS_H
#define TKD_RECORDS_H

#include "bytes/words.h"

/* With no `words`, it only counts. */
typedef struct {
    void *words;
    size_t count;
} tkd_record_writer;

/* A record's name is `name` followed by `suffix`. Its words must be written next. */
void tkd_start_record(tkd_record_writer *to, const char *name, const char *suffix, size_t words);
/* Both take values in this machine's order. */
void tkd_write_words(tkd_record_writer *to, const void *words, size_t count);
void tkd_write_pair(tkd_record_writer *to, uint64_t pair);

/* Over words that are already in this machine's order. */
typedef struct {
    const uint32_t *words;
    size_t count;
    size_t unread; /* records */
    bool is_damaged;
} tkd_record_reader;

typedef struct {
    const uint32_t *words; /* NULL if there is no such record */
    size_t count;
} tkd_record;

tkd_record_reader tkd_open_records(const uint32_t *words, size_t count);
tkd_record tkd_find_record(tkd_record_reader *from, const char *name, const char *suffix);
/* The words of a record that must have this many, or NULL. */
const uint32_t *tkd_find_words(tkd_record_reader *from, const char *name, const char *suffix,
                               size_t count);

static inline uint64_t tkd_pair_in(const uint32_t *words) {
    return (uint64_t)words[1] << 32 | words[0];
}

#endif
