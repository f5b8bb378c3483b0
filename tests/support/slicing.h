/* Plays every rank of a call over slices, on one split. */
#ifndef SLICING_H
#define SLICING_H

#include "tokendraw.h"

#include <stdbool.h>

#define MOST_SLICES 70

typedef struct {
    size_t count;
    size_t ends[MOST_SLICES]; /* rising; the last is the vocabulary's size */
    bool as_tiles;            /* each message is read before the next is written */
    /* If not NULL, it may change each message before it is read. */
    void (*tamper)(unsigned char *bytes, size_t *length, size_t round, size_t slice);
    tkd_sampler *const *samplers; /* if not NULL, the call is tkd_split_begin_next */

    /* What the last call took. */
    size_t rounds, bytes;
} slicing;

slicing even_slices(size_t count, size_t vocab);
/* Slices of any size: some are empty, and some end on or beside the edge of a block. */
slicing random_slices(size_t vocab, uint64_t *state);

tkd_slice slice_at(const slicing *cut, size_t index, const tkd_batch *batch);

/* As tkd_sample, but over the slices of `cut`. */
tkd_status sample_in_slices(tkd_context *context, const tkd_batch *batch,
                            const tkd_outputs *outputs, slicing *cut);

#endif
