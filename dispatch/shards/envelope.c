#include "envelope.h"

#include "../formats/frame.h"

/* The version rises with any change to the reductions or to what is sent, and later releases must
 * still read and write this version. */
static const tkd_format message_format = {.magic = 0x53444b54, /* "TKDS" */
                                          .version = 1,
                                          .if_damaged = TKD_ERR_MESSAGE,
                                          .if_other_version = TKD_ERR_MESSAGE_VERSION};

enum { AT_STATUS = TKD_FRAME_WORDS, AT_FIRST_ID, AT_COUNT, AT_FINGERPRINT };
_Static_assert(AT_FINGERPRINT + 2 == TKD_HEADER_WORDS,
               "the fingerprint's two words end the header");

tkd_message tkd_seal(void *words, size_t count, tkd_header header) {
    tkd_store_word(words, AT_STATUS, (uint32_t)header.status);
    tkd_store_word(words, AT_FIRST_ID, header.first_id);
    tkd_store_word(words, AT_COUNT, header.count);
    tkd_store_pair(words, AT_FINGERPRINT, header.fingerprint);
    tkd_seal_frame(&message_format, words, count);
    return (tkd_message){words, count * TKD_WORD};
}

tkd_status tkd_check_envelope(tkd_message message) {
    tkd_status status = tkd_check_frame(&message_format, message.bytes, message.length);
    bool has_header = message.length / TKD_WORD >= TKD_HEADER_WORDS;
    return status == TKD_OK && !has_header ? TKD_ERR_MESSAGE : status;
}

tkd_header tkd_header_of(tkd_message message) {
    const void *words = message.bytes;
    return (tkd_header){(tkd_status)tkd_load_word(words, AT_STATUS),
                        tkd_load_word(words, AT_FIRST_ID), tkd_load_word(words, AT_COUNT),
                        tkd_load_pair(words, AT_FINGERPRINT), tkd_checksum_in(words)};
}

tkd_reader tkd_body_of(tkd_message message) {
    return (tkd_reader){(const char *)message.bytes + (size_t)TKD_HEADER_WORDS * TKD_WORD,
                        message.length / TKD_WORD - TKD_HEADER_WORDS, TKD_OK};
}
