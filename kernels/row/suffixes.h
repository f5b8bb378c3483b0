/* A suffix array of the latest tokens of the history, in which a sequence is found in about its own
 * length. A suffix is named by its first token's age (0 for the latest token), and runs to the end
 * of the history. */
#ifndef TKD_SUFFIXES_H
#define TKD_SUFFIXES_H

#include "request/request.h"

typedef struct tkd_suffixes {
    size_t count;
    uint16_t ages[TKD_MAX_MATCH];  /* in the order of their suffixes */
    uint16_t spare[TKD_MAX_MATCH]; /* for the merges */
    uint32_t keys[TKD_MAX_MATCH];  /* by age: what a round sorts by */
    uint16_t ranks[TKD_MAX_MATCH]; /* by age: from 1, and equal for equal keys */
} tkd_suffixes;

/* A part of `ages`. */
typedef struct {
    size_t first, end;
} tkd_suffix_run;

/* `count` is at most TKD_MAX_MATCH, and at most the history's length. */
void tkd_sort_suffixes(tkd_suffixes *suffixes, const tkd_request *request, size_t count);

/* The suffixes that begin with `prefix`. */
tkd_suffix_run tkd_suffixes_with(const tkd_suffixes *suffixes, const tkd_request *request,
                                 tkd_ids prefix);

#endif
