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
    uint32_t *slots; /* a hash table with linear probing: 1 + an index into `counts`, or 0 */
    size_t slot_mask;
    uint32_t rules;
};

/* Ids that no vocabulary has are counted together as -1, which bounds the table. */
static int32_t counted_id(const tkd_history *history, size_t position) {
    int32_t id = history->tokens[position];
    return tkd_is_token(id, TKD_MAX_VOCAB) ? id : -1;
}

static size_t home_slot(const tkd_history *history, int32_t id) {
    return (size_t)((uint64_t)((uint32_t)id * 0x9E3779B9u) * (history->slot_mask + 1) >> 32);
}

/* The slot that holds `id`, or the free one where it belongs. */
static size_t find_slot(const tkd_history *history, int32_t id) {
    size_t slot = home_slot(history, id);
    while (history->slots[slot] && history->counts[history->slots[slot] - 1].id != id)
        slot = (slot + 1) & history->slot_mask;
    return slot;
}

/* Closes the gap, so that no later entry is cut off from its home slot. */
static void free_slot(tkd_history *history, size_t gap) {
    size_t mask = history->slot_mask;
    for (size_t slot = (gap + 1) & mask; history->slots[slot]; slot = (slot + 1) & mask) {
        size_t home = home_slot(history, history->counts[history->slots[slot] - 1].id);
        if (((slot - home) & mask) >= ((slot - gap) & mask)) {
            history->slots[gap] = history->slots[slot];
            gap = slot;
        }
    }
    history->slots[gap] = 0;
}

static void count_in(tkd_history *history, size_t position) {
    int32_t id = counted_id(history, position);
    uint32_t *slot = &history->slots[find_slot(history, id)];
    if (!*slot) {
        history->counts[history->distinct++] = (tkd_count){id, 0, 0};
        *slot = (uint32_t)history->distinct;
    }
    tkd_count *count = &history->counts[*slot - 1];
    ++*(position < history->prompt_count ? &count->in_prompt : &count->in_output);
}

static void count_out(tkd_history *history, size_t position) {
    size_t slot = find_slot(history, counted_id(history, position));
    uint32_t entry = history->slots[slot];
    tkd_count *count = &history->counts[entry - 1];
    --*(position < history->prompt_count ? &count->in_prompt : &count->in_output);
    if (count->in_prompt || count->in_output)
        return;
    tkd_count last = history->counts[--history->distinct];
    history->slots[find_slot(history, last.id)] = entry;
    *count = last;
    free_slot(history, slot);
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
    free(history->slots);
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
    grown.slot_mask = 2 * most_distinct - 1;
    grown.tokens = malloc(grown.capacity * sizeof *grown.tokens);
    grown.counts = malloc((most_distinct + 1) * sizeof *grown.counts);
    grown.slots = calloc(2 * most_distinct, sizeof *grown.slots);
    if (!grown.tokens || !grown.counts || !grown.slots) {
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
    params->prompt = (tkd_ids){history->tokens, history->prompt_count};
    params->output =
        (tkd_ids){history->tokens + history->prompt_count, history->count - history->prompt_count};
    params->counts = history->counts;
    params->counts_count = history->distinct;
    return TKD_OK;
}
