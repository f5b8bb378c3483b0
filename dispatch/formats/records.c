#include "records.h"

#include "hash.h"

#define MOST_RECORDS 1024 /* each search walks them all */

static uint32_t tag_of(const char *name, const char *suffix) {
    return (uint32_t)tkd_mix_text(tkd_mix_text(0, name), suffix);
}

void tkd_write_words(tkd_record_writer *to, const void *words, size_t count) {
    for (size_t i = 0; to->words && i < count; i++) {
        uint32_t word;
        memcpy(&word, (const char *)words + i * TKD_WORD, TKD_WORD);
        tkd_store_word(to->words, to->count + i, word);
    }
    to->count += count;
}

void tkd_write_pair(tkd_record_writer *to, uint64_t pair) {
    tkd_write_words(to, (const uint32_t[]){(uint32_t)pair, (uint32_t)(pair >> 32)}, 2);
}

void tkd_start_record(tkd_record_writer *to, const char *name, const char *suffix, size_t words) {
    tkd_write_words(to, (const uint32_t[]){tag_of(name, suffix), (uint32_t)words}, 2);
}

tkd_record_reader tkd_open_records(const uint32_t *words, size_t count) {
    tkd_record_reader from = {words, count, 0, false};
    for (size_t at = 0; at < count; at += 2 + words[at + 1])
        if (count - at < 2 || words[at + 1] > count - at - 2 || ++from.unread > MOST_RECORDS)
            return (tkd_record_reader){words, 0, 0, true};
    return from;
}

tkd_record tkd_find_record(tkd_record_reader *from, const char *name, const char *suffix) {
    uint32_t tag = tag_of(name, suffix);
    for (size_t at = 0; at < from->count; at += 2 + from->words[at + 1])
        if (from->words[at] == tag) {
            from->unread--;
            return (tkd_record){from->words + at + 2, from->words[at + 1]};
        }
    return (tkd_record){NULL, 0};
}

const uint32_t *tkd_find_words(tkd_record_reader *from, const char *name, const char *suffix,
                               size_t count) {
    tkd_record record = tkd_find_record(from, name, suffix);
    from->is_damaged |= record.words && record.count != count;
    return record.count == count ? record.words : NULL;
}
