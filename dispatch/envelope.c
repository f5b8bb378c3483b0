#include "envelope.h"

#include "hash.h"

#define MAGIC 0x53444b54u /* "TKDS" */
/* It rises with any change to what is asked or sent, and later releases must still speak this one.
 */
#define VERSION 1

enum {
    AT_MAGIC,
    AT_VERSION,
    AT_CHECKSUM, /* two words, of all that follows them */
    AT_LENGTH = AT_CHECKSUM + 2,
    AT_STATUS,
    AT_FIRST_ID,
    AT_COUNT,
    AT_FINGERPRINT
};
_Static_assert(AT_FINGERPRINT + 2 == TKD_HEADER_WORDS,
               "the fingerprint's two words end the header");

static uint64_t load_pair(const void *words, size_t at) {
    return (uint64_t)tkd_load_word(words, at + 1) << 32 | tkd_load_word(words, at);
}

static void store_pair(void *words, size_t at, uint64_t pair) {
    tkd_store_word(words, at, (uint32_t)pair);
    tkd_store_word(words, at + 1, (uint32_t)(pair >> 32));
}

static uint64_t checksum_of(const void *words, size_t count) {
    return tkd_mix_words(0, (const char *)words + (size_t)AT_LENGTH * TKD_WORD, count - AT_LENGTH,
                         true);
}

tkd_message tkd_seal(void *words, size_t count, tkd_header header) {
    tkd_store_word(words, AT_MAGIC, MAGIC);
    tkd_store_word(words, AT_VERSION, VERSION);
    tkd_store_word(words, AT_LENGTH, (uint32_t)count);
    tkd_store_word(words, AT_STATUS, (uint32_t)header.status);
    tkd_store_word(words, AT_FIRST_ID, header.first_id);
    tkd_store_word(words, AT_COUNT, header.count);
    store_pair(words, AT_FINGERPRINT, header.fingerprint);
    store_pair(words, AT_CHECKSUM, checksum_of(words, count));
    return (tkd_message){words, count * TKD_WORD};
}

tkd_status tkd_check_envelope(tkd_message message) {
    size_t count = message.length / TKD_WORD;
    if (!message.bytes || count <= AT_VERSION || tkd_load_word(message.bytes, AT_MAGIC) != MAGIC)
        return TKD_ERR_MESSAGE;
    if (tkd_load_word(message.bytes, AT_VERSION) != VERSION)
        return TKD_ERR_MESSAGE_VERSION;
    bool is_whole = message.length % TKD_WORD == 0 && count >= TKD_HEADER_WORDS &&
                    tkd_load_word(message.bytes, AT_LENGTH) == (uint32_t)count &&
                    load_pair(message.bytes, AT_CHECKSUM) == checksum_of(message.bytes, count);
    return is_whole ? TKD_OK : TKD_ERR_MESSAGE;
}

tkd_header tkd_header_of(tkd_message message) {
    const void *words = message.bytes;
    return (tkd_header){(tkd_status)tkd_load_word(words, AT_STATUS),
                        tkd_load_word(words, AT_FIRST_ID), tkd_load_word(words, AT_COUNT),
                        load_pair(words, AT_FINGERPRINT), load_pair(words, AT_CHECKSUM)};
}

tkd_reader tkd_body_of(tkd_message message) {
    return (tkd_reader){(const char *)message.bytes + (size_t)TKD_HEADER_WORDS * TKD_WORD,
                        message.length / TKD_WORD - TKD_HEADER_WORDS, TKD_OK};
}
