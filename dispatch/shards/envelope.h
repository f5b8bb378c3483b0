/* The header of a slice's message. docs/slices.md has the format. */
#ifndef TKD_ENVELOPE_H
#define TKD_ENVELOPE_H

#include "bytes/words.h"

#define TKD_HEADER_WORDS 10

typedef struct {
    tkd_status status; /* if it is not TKD_OK, the rest is 0 */
    uint32_t first_id, count;
    uint64_t fingerprint;
    uint64_t checksum; /* sealing makes it */
} tkd_header;

/* Fills in the first words of a message whose others are written. */
tkd_message tkd_seal(void *words, size_t count, tkd_header header);

/* Whether the message is whole, and in a format that this release reads. */
tkd_status tkd_check_envelope(tkd_message message);

/* For a message that has passed. */
tkd_header tkd_header_of(tkd_message message);
tkd_reader tkd_body_of(tkd_message message);

#endif
