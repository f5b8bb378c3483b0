#include "param_lists.h"

typedef struct {
    const char *name;
    size_t entries, lengths, count; /* offsets; `lengths` is 0 for a flat list */
    size_t words;                   /* of an entry */
} list_fields;

#define FIELD_AT(field) offsetof(tkd_params, field)
#define PART_AT(field, type, part) (FIELD_AT(field) + offsetof(type, part))
#define IDS_AT(field)                                                                              \
    { #field, PART_AT(field, tkd_ids, ids), 0, PART_AT(field, tkd_ids, count), 1 }
#define SEQUENCES_AT(field)                                                                        \
    {                                                                                              \
#field, PART_AT(field, tkd_sequences, ids), PART_AT(field, tkd_sequences, lengths),        \
            PART_AT(field, tkd_sequences, count), 1                                                \
    }

static const list_fields lists[TKD_LIST_COUNT] = {
    [TKD_LIST_BIAS] = {"bias", FIELD_AT(bias), 0, FIELD_AT(bias_count), 2},
    [TKD_LIST_ALLOWED] = IDS_AT(allowed),
    [TKD_LIST_BANNED] = IDS_AT(banned),
    [TKD_LIST_BITMASK] = {"bitmask", FIELD_AT(bitmask), 0, FIELD_AT(bitmask_words), 1},
    [TKD_LIST_QUERY] = IDS_AT(query),
    [TKD_LIST_BAD_WORDS] = SEQUENCES_AT(bad_words),
    [TKD_LIST_DRY_BREAKERS] = SEQUENCES_AT(dry_breakers),
    [TKD_LIST_STOP_IDS] = IDS_AT(stop_ids),
    [TKD_LIST_STOP_SEQUENCES] = SEQUENCES_AT(stop_sequences),
    [TKD_LIST_FORCED_OUTPUT] = IDS_AT(forced_output),
    [TKD_LIST_THINKING_START] = IDS_AT(thinking_start),
    [TKD_LIST_THINKING_END] = IDS_AT(thinking_end),
    [TKD_LIST_THINKING_MESSAGE] = IDS_AT(thinking_message),
};

const char *tkd_list_name(tkd_list_kind kind) { return lists[kind].name; }

static tkd_param_list list_as_given(const tkd_params *params, tkd_list_kind kind) {
    const char *base = (const char *)params;
    tkd_param_list list = TKD_NO_LIST;
    memcpy(&list.entries, base + lists[kind].entries, sizeof list.entries);
    memcpy(&list.count, base + lists[kind].count, sizeof list.count);
    if (lists[kind].lengths)
        memcpy(&list.lengths, base + lists[kind].lengths, sizeof list.lengths);
    return list;
}

tkd_param_list tkd_get_list(const tkd_params *params, tkd_list_kind kind) {
    tkd_param_list list = list_as_given(params, kind);
    return list.count == TKD_ALL ? TKD_NO_LIST : list;
}

void tkd_put_list(tkd_params *params, tkd_list_kind kind, tkd_param_list list) {
    char *base = (char *)params;
    if (!list.count)
        list = (tkd_param_list){NULL, NULL, kind == TKD_LIST_ALLOWED ? TKD_ALL : 0};
    memcpy(base + lists[kind].entries, &list.entries, sizeof list.entries);
    memcpy(base + lists[kind].count, &list.count, sizeof list.count);
    if (lists[kind].lengths)
        memcpy(base + lists[kind].lengths, &list.lengths, sizeof list.lengths);
}

uint32_t tkd_different_lists(const tkd_params *a, const tkd_params *b) {
    uint32_t kinds = 0;
    for (tkd_list_kind kind = 0; kind < TKD_LIST_COUNT; kind++) {
        tkd_param_list first = list_as_given(a, kind), second = list_as_given(b, kind);
        if (first.entries != second.entries || first.lengths != second.lengths ||
            first.count != second.count)
            kinds |= 1u << kind;
    }
    return kinds;
}

size_t tkd_length_words(tkd_list_kind kind, size_t count) {
    return lists[kind].lengths ? count : 0;
}

size_t tkd_entry_words(tkd_list_kind kind, tkd_param_list list) {
    if (!lists[kind].lengths)
        return list.count * lists[kind].words;
    size_t ids = 0;
    for (size_t i = 0; i < list.count; i++)
        ids += (size_t)list.lengths[i];
    return ids;
}

tkd_param_list tkd_packed_list(tkd_list_kind kind, const void *words, size_t count) {
    const int32_t *start = words;
    return (tkd_param_list){start + tkd_length_words(kind, count),
                            lists[kind].lengths ? start : NULL, count};
}
