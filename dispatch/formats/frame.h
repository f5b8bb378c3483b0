/* The first words of a slice's message and of a saved sampler: what it is, and that it is whole. */
#ifndef TKD_FRAME_H
#define TKD_FRAME_H

#include "bytes/words.h"

#define TKD_FRAME_WORDS 5

typedef struct {
    uint32_t magic, version;
    tkd_status if_damaged, if_other_version;
} tkd_format;

/* Fills in the first words, once the others are written. */
void tkd_seal_frame(const tkd_format *format, void *words, size_t count);

tkd_status tkd_check_frame(const tkd_format *format, const void *bytes, size_t length);

/* For a frame that has passed. */
uint64_t tkd_checksum_in(const void *words);

#endif
