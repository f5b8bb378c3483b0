#include "count_table.h"

#include "request/request.h"

#include <stdlib.h>

#define LEAST_ROOT_BITS 6

/* Ids that no vocabulary has are counted together as -1, which bounds the table. */
static int32_t counted_id(int32_t id) { return tkd_is_token(id, TKD_MAX_VOCAB) ? id : -1; }

/* The link to `id`, or the empty one where it belongs. */
static uint32_t *find_link(const tkd_count_table *table, int32_t id) {
    uint32_t *link = &table->roots[(uint32_t)id & ((1u << table->root_bits) - 1)];
    uint32_t path = (uint32_t)id >> table->root_bits;
    for (; *link && table->counts[*link - 1].id != id; path >>= 1)
        link = &table->branches[*link - 1][path & 1];
    return link;
}

static tkd_count *find_or_add(tkd_count_table *table, int32_t id) {
    uint32_t *link = find_link(table, id);
    if (!*link) {
        table->counts[table->distinct] = (tkd_count){id, 0, 0};
        memset(table->branches[table->distinct], 0, sizeof *table->branches);
        *link = (uint32_t)++table->distinct;
    }
    return &table->counts[*link - 1];
}

/* Any leaf below an entry can replace it, since the leaf shares the path to the entry. */
static void unlink_entry(tkd_count_table *table, uint32_t *link) {
    uint32_t *to_leaf = link, *children = table->branches[*link - 1];
    for (uint32_t *below = children; below[0] || below[1]; below = table->branches[*to_leaf - 1])
        to_leaf = below[0] ? &below[0] : &below[1];
    uint32_t leaf = *to_leaf;
    *to_leaf = 0;
    if (to_leaf == link)
        return;
    memcpy(table->branches[leaf - 1], children, sizeof *table->branches);
    *link = leaf;
}

void tkd_count_in(tkd_count_table *table, int32_t id, bool is_prompt) {
    tkd_count *count = find_or_add(table, counted_id(id));
    ++*(is_prompt ? &count->in_prompt : &count->in_output);
}

void tkd_count_out(tkd_count_table *table, int32_t id, bool is_prompt) {
    uint32_t *link = find_link(table, counted_id(id));
    size_t entry = *link - 1;
    tkd_count *count = &table->counts[entry];
    --*(is_prompt ? &count->in_prompt : &count->in_output);
    if (count->in_prompt || count->in_output)
        return;
    unlink_entry(table, link);
    size_t last = --table->distinct;
    if (entry == last)
        return;
    *find_link(table, table->counts[last].id) = (uint32_t)entry + 1;
    *count = table->counts[last];
    memcpy(table->branches[entry], table->branches[last], sizeof *table->branches);
}

tkd_count_table *tkd_share_table(tkd_count_table *table) {
    if (table)
        table->users++;
    return table;
}

void tkd_release_table(tkd_count_table *table) {
    if (table && --table->users == 0)
        free(table);
}

static tkd_count_table *new_table(size_t distinct) {
    unsigned bits = LEAST_ROOT_BITS;
    while ((size_t)1 << bits < tkd_min_size(distinct, TKD_MAX_VOCAB))
        bits++;
    size_t roots = (size_t)1 << bits, capacity = roots + 1; /* with room for -1 */
    size_t words = 2 * capacity + roots;
    tkd_count_table *table =
        calloc(1, sizeof *table + capacity * sizeof(tkd_count) + words * sizeof(uint32_t));
    if (!table)
        return NULL;
    atomic_init(&table->users, 1);
    table->capacity = capacity;
    table->root_bits = bits;
    table->roots = (uint32_t *)(table->counts + capacity);
    table->branches = (uint32_t(*)[2])(table->roots + roots);
    return table;
}

bool tkd_own_table(tkd_count_table **table, size_t distinct) {
    tkd_count_table *old = *table;
    size_t held = old ? old->distinct : 0;
    distinct = tkd_min_size(tkd_max_size(distinct, held), TKD_MAX_VOCAB + 1);
    if (old && old->users == 1 && distinct <= old->capacity)
        return true;
    tkd_count_table *copy = new_table(distinct);
    if (!copy)
        return false;
    for (size_t i = 0; i < held; i++)
        *find_or_add(copy, old->counts[i].id) = old->counts[i];
    tkd_release_table(old);
    *table = copy;
    return true;
}
