/* tkd_history: the tokens of a request, with counts for a range of them that moves as it grows. */
#include "structs.h"
#include "validate.h"

#include <stdlib.h>

struct tkd_history {
    int32_t *tokens;
    size_t prompt_count, count, capacity;
    size_t start, end; /* the counted range */
    tkd_count *counts; /* one for each distinct id in that range */
    size_t distinct;
    /* An index of `counts`. An id's low bits choose a tree, and each higher bit a branch, so no
     * choice of ids makes a search longer than an id has bits. A link is 1 + an index, or 0. */
    uint32_t *roots;
    uint32_t (*branches)[2]; /* for each of `counts` */
    unsigned root_bits;
    uint32_t rules;
};

/* Ids that no vocabulary has are counted together as -1, which bounds the table. */
static int32_t counted_id(const tkd_history *history, size_t position) {
    int32_t id = history->tokens[position];
    return tkd_is_token(id, TKD_MAX_VOCAB) ? id : -1;
}

/* The link to `id`, or the empty one where it belongs. */
static uint32_t *find_link(const tkd_history *history, int32_t id) {
    uint32_t *link = &history->roots[(uint32_t)id & ((1u << history->root_bits) - 1)];
    uint32_t path = (uint32_t)id >> history->root_bits;
    for (; *link && history->counts[*link - 1].id != id; path >>= 1)
        link = &history->branches[*link - 1][path & 1];
    return link;
}

/* Any leaf below an entry can take its place, since it shares the path to there. */
static void unlink_entry(tkd_history *history, uint32_t *link) {
    uint32_t *to_leaf = link, *own = history->branches[*link - 1];
    for (uint32_t *below = own; below[0] || below[1]; below = history->branches[*to_leaf - 1])
        to_leaf = below[0] ? &below[0] : &below[1];
    uint32_t leaf = *to_leaf;
    *to_leaf = 0;
    if (to_leaf == link)
        return;
    memcpy(history->branches[leaf - 1], own, sizeof *history->branches);
    *link = leaf;
}

static void count_in(tkd_history *history, size_t position) {
    int32_t id = counted_id(history, position);
    uint32_t *link = find_link(history, id);
    if (!*link) {
        history->counts[history->distinct] = (tkd_count){id, 0, 0};
        memset(history->branches[history->distinct], 0, sizeof *history->branches);
        *link = (uint32_t)++history->distinct;
    }
    tkd_count *count = &history->counts[*link - 1];
    ++*(position < history->prompt_count ? &count->in_prompt : &count->in_output);
}

static void count_out(tkd_history *history, size_t position) {
    uint32_t *link = find_link(history, counted_id(history, position));
    size_t entry = *link - 1;
    tkd_count *count = &history->counts[entry];
    --*(position < history->prompt_count ? &count->in_prompt : &count->in_output);
    if (count->in_prompt || count->in_output)
        return;
    unlink_entry(history, link);
    size_t last = --history->distinct;
    if (entry == last)
        return;
    *find_link(history, history->counts[last].id) = (uint32_t)entry + 1;
    *count = history->counts[last];
    memcpy(history->branches[entry], history->branches[last], sizeof *history->branches);
}

static void move_range(tkd_history *history, size_t start, size_t end) {
    while (history->start < history->end && history->start < start)
        count_out(history, history->start++);
    while (history->start < history->end && history->end > end)
        count_out(history, --history->end);
    if (history->start == history->end)
        history->start = history->end = start;
    while (history->start > start)
        count_in(history, --history->start);
    while (history->end < end)
        count_in(history, history->end++);
}

static void free_arrays(tkd_history *history) {
    free(history->tokens);
    free(history->counts);
    free(history->roots);
    free(history->branches);
}

/* Doubles every array at once, so that counting never allocates. The next attach recounts. */
static tkd_status make_room(tkd_history *history, size_t count) {
    if (history->tokens && count <= history->capacity)
        return TKD_OK;
    tkd_history grown = {
        .prompt_count = history->prompt_count, .count = history->count, .rules = history->rules};
    for (grown.capacity = 64; grown.capacity < count;)
        grown.capacity *= 2;
    size_t most_distinct = tkd_min_size(grown.capacity, TKD_MAX_VOCAB);
    while ((size_t)1 << grown.root_bits < most_distinct)
        grown.root_bits++;
    grown.tokens = malloc(grown.capacity * sizeof *grown.tokens);
    grown.counts = malloc((most_distinct + 1) * sizeof *grown.counts);
    grown.roots = calloc(most_distinct, sizeof *grown.roots);
    grown.branches = malloc((most_distinct + 1) * sizeof *grown.branches);
    if (!grown.tokens || !grown.counts || !grown.roots || !grown.branches) {
        free_arrays(&grown);
        return TKD_ERR_MEMORY;
    }
    if (history->tokens)
        memcpy(grown.tokens, history->tokens, history->count * sizeof *grown.tokens);
    free_arrays(history);
    *history = grown;
    return TKD_OK;
}

static tkd_status add_tokens(tkd_history *history, const int32_t *tokens, size_t count) {
    tkd_status status = make_room(history, history->count + count);
    if (status != TKD_OK || !count)
        return status;
    memcpy(history->tokens + history->count, tokens, count * sizeof *tokens);
    history->count += count;
    return TKD_OK;
}

static tkd_status create(const int32_t *tokens, size_t count, size_t prompt_count, uint32_t rules,
                         tkd_history **history) {
    *history = calloc(1, sizeof **history);
    if (!*history || add_tokens(*history, tokens, count) != TKD_OK) {
        free(*history);
        *history = NULL;
        return TKD_ERR_MEMORY;
    }
    (*history)->prompt_count = prompt_count;
    (*history)->rules = rules;
    return TKD_OK;
}

tkd_status tkd_history_create(const int32_t *prompt, size_t count, tkd_history **history) {
    return tkd_history_create_with_rules(prompt, count, 0, history);
}

tkd_status tkd_history_create_with_rules(const int32_t *prompt, size_t count, uint32_t rules,
                                         tkd_history **history) {
    if (!history)
        return TKD_ERR_NULL;
    *history = NULL;
    if (!tkd_valid_history_ids((tkd_ids){prompt, count}, TKD_MAX_VOCAB, rules))
        return TKD_ERR_PROMPT;
    return create(prompt, count, count, rules, history);
}

tkd_status tkd_history_copy(const tkd_history *history, tkd_history **copy) {
    if (!history || !copy)
        return TKD_ERR_NULL;
    return create(history->tokens, history->count, history->prompt_count, history->rules, copy);
}

void tkd_history_destroy(tkd_history *history) {
    if (history)
        free_arrays(history);
    free(history);
}

tkd_status tkd_history_append(tkd_history *history, const int32_t *tokens, size_t count) {
    if (!history)
        return TKD_ERR_NULL;
    if (count > TKD_MAX_LIST - (history->count - history->prompt_count) ||
        !tkd_valid_history_ids((tkd_ids){tokens, count}, TKD_MAX_VOCAB, history->rules))
        return TKD_ERR_OUTPUT;
    return add_tokens(history, tokens, count);
}

tkd_status tkd_history_rollback(tkd_history *history, size_t count) {
    if (!history)
        return TKD_ERR_NULL;
    if (count > history->count - history->prompt_count)
        return TKD_ERR_OUTPUT;
    history->count -= count;
    move_range(history, tkd_min_size(history->start, history->count),
               tkd_min_size(history->end, history->count));
    return TKD_OK;
}

tkd_status tkd_history_tokens(const tkd_history *history, tkd_ids *prompt, tkd_ids *output) {
    if (!history || !prompt || !output)
        return TKD_ERR_NULL;
    *prompt = (tkd_ids){history->tokens, history->prompt_count};
    *output = (tkd_ids){history->tokens + prompt->count, history->count - prompt->count};
    return TKD_OK;
}

tkd_status tkd_history_attach(tkd_history *history, tkd_params *params) {
    if (!history)
        return TKD_ERR_NULL;
    tkd_params known;
    tkd_status status = tkd_read_params(&known, params);
    if (status != TKD_OK)
        return status;
    if (known.size < offsetof(tkd_params, repetition_penalty))
        return TKD_ERR_UNINITIALIZED;
    size_t span = tkd_min_size(history->count, tkd_penalty_window(&known));
    move_range(history, history->count - span, history->count);
    tkd_history_tokens(history, &params->prompt, &params->output);
    params->counts = history->counts;
    params->counts_count = history->distinct;
    return TKD_OK;
}
