#include "frame.h"

#include "hash.h"

enum {
    AT_MAGIC,
    AT_VERSION,
    AT_CHECKSUM, /* two words; covers all the words after them */
    AT_LENGTH = AT_CHECKSUM + 2
};
_Static_assert(AT_LENGTH + 1 == TKD_FRAME_WORDS, "the length is the last word");

static uint64_t checksum_of(const void *words, size_t count) {
    return tkd_mix_words(0, (const char *)words + (size_t)AT_LENGTH * TKD_WORD, count - AT_LENGTH,
                         true);
}

uint64_t tkd_checksum_in(const void *words) { return tkd_load_pair(words, AT_CHECKSUM); }

void tkd_seal_frame(const tkd_format *format, void *words, size_t count) {
    tkd_store_word(words, AT_MAGIC, format->magic);
    tkd_store_word(words, AT_VERSION, format->version);
    tkd_store_word(words, AT_LENGTH, (uint32_t)count);
    tkd_store_pair(words, AT_CHECKSUM, checksum_of(words, count));
}

tkd_status tkd_check_frame(const tkd_format *format, const void *bytes, size_t length) {
    size_t count = length / TKD_WORD;
    if (!bytes || count <= AT_VERSION || tkd_load_word(bytes, AT_MAGIC) != format->magic)
        return format->if_damaged;
    if (tkd_load_word(bytes, AT_VERSION) != format->version)
        return format->if_other_version;
    bool is_whole = length % TKD_WORD == 0 && count >= TKD_FRAME_WORDS &&
                    tkd_load_word(bytes, AT_LENGTH) == (uint32_t)count &&
                    tkd_checksum_in(bytes) == checksum_of(bytes, count);
    return is_whole ? TKD_OK : format->if_damaged;
}
