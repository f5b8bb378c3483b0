/* The header of a slice's message. docs/slices.md has the format. */
#ifndef TKD_ENVELOPE_H
#define TKD_ENVELOPE_H

#include "bytes/words.h"

#define TKD_HEADER_WORDS 10

typedef struct {
    tkd_status status; /* if not TKD_OK, the other fields are 0 */
    uint32_t first_id, count;
    uint64_t fingerprint;
    uint64_t checksum; /* tkd_seal computes it */
} tkd_header;

/* Fills in the header at the start of `count` words, once the body is written. */
tkd_message tkd_seal(void *words, size_t count, tkd_header header);

/* Whether the message is whole, and in a format that this release reads. */
tkd_status tkd_check_envelope(tkd_message message);

/* The header of a message that has passed tkd_check_envelope. */
tkd_header tkd_header_of(tkd_message message);
/* A reader of the words after the header. The message must have passed tkd_check_envelope. */
tkd_reader tkd_body_of(tkd_message message);

#endif
