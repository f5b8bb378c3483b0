/* A frame is the first words of a slice's message or of a saved sampler. It names the format, and
 * shows that the bytes are whole. */
#ifndef TKD_FRAME_H
#define TKD_FRAME_H

#include "bytes/words.h"

#define TKD_FRAME_WORDS 5

typedef struct {
    uint32_t magic, version;
    tkd_status if_damaged, if_other_version;
} tkd_format;

/* Fills in the frame at the start of `count` words, once the other words are written. */
void tkd_seal_frame(const tkd_format *format, void *words, size_t count);

/* TKD_OK, or the format's status for damaged bytes or for another version. */
tkd_status tkd_check_frame(const tkd_format *format, const void *bytes, size_t length);

/* The checksum of a frame that has passed tkd_check_frame. */
uint64_t tkd_checksum_in(const void *words);

#endif
