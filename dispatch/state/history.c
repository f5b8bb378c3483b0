#include "history.h"

#include "../params/defaults.h"
#include "../params/validate.h"

#include <stdlib.h>

static size_t token_count(const tkd_history *history) {
    return history->tokens.bytes / sizeof(int32_t);
}

static void drop_counts(tkd_history *history) {
    tkd_release_table(history->table);
    history->table = NULL;
    history->start = history->end = 0;
}

/* The most distinct ids that the table holds on its way to this range. */
static size_t most_distinct(const tkd_history *history, size_t start, size_t end) {
    size_t from = tkd_max_size(start, history->start), to = tkd_min_size(end, history->end);
    size_t added = end - start - (to > from ? to - from : 0);
    return tkd_min_size(end - start, (history->table ? history->table->distinct : 0) + added);
}

/* The counts only save time, so they are dropped if memory runs out. */
static void move_range(tkd_history *history, size_t start, size_t end) {
    if (history->table && history->start == start && history->end == end)
        return;
    if (!tkd_own_table(&history->table, most_distinct(history, start, end))) {
        drop_counts(history);
        return;
    }
    const int32_t *ids = tkd_shared_data(&history->tokens);
    size_t first = history->start, last = history->end, prompt = history->prompt_count;
    for (; first < last && first < start; first++)
        tkd_count_out(history->table, ids[first], first < prompt);
    for (; first < last && last > end; last--)
        tkd_count_out(history->table, ids[last - 1], last - 1 < prompt);
    if (first == last)
        first = last = start;
    for (; first > start; first--)
        tkd_count_in(history->table, ids[first - 1], first - 1 < prompt);
    for (; last < end; last++)
        tkd_count_in(history->table, ids[last], last < prompt);
    history->start = start;
    history->end = end;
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
    tkd_history *made = calloc(1, sizeof *made);
    if (!made || !tkd_reserve_bytes(&made->tokens, count * sizeof *prompt)) {
        free(made);
        return TKD_ERR_MEMORY;
    }
    tkd_append_bytes(&made->tokens, prompt, count * sizeof *prompt);
    made->prompt_count = count;
    made->rules = rules;
    *history = made;
    return TKD_OK;
}

tkd_status tkd_history_copy(const tkd_history *history, tkd_history **copy) {
    if (!copy)
        return TKD_ERR_NULL;
    *copy = history ? malloc(sizeof **copy) : NULL;
    if (!*copy)
        return history ? TKD_ERR_MEMORY : TKD_ERR_NULL;
    **copy = *history;
    (*copy)->tokens = tkd_share(&history->tokens);
    (*copy)->table = tkd_share_table(history->table);
    return TKD_OK;
}

void tkd_history_destroy(tkd_history *history) {
    if (history) {
        tkd_release(&history->tokens);
        tkd_release_table(history->table);
    }
    free(history);
}

static bool has_room_for(const tkd_history *history, size_t count) {
    return count <= TKD_MAX_LIST - tkd_output_count(history);
}

tkd_status tkd_reserve_output(tkd_history *history, size_t count) {
    if (!has_room_for(history, count))
        return TKD_ERR_OUTPUT;
    return tkd_reserve_bytes(&history->tokens, count * sizeof(int32_t)) ? TKD_OK : TKD_ERR_MEMORY;
}

tkd_status tkd_history_append(tkd_history *history, const int32_t *tokens, size_t count) {
    if (!history)
        return TKD_ERR_NULL;
    if (!has_room_for(history, count) ||
        !tkd_valid_history_ids((tkd_ids){tokens, count}, TKD_MAX_VOCAB, history->rules))
        return TKD_ERR_OUTPUT;
    bool is_added = tkd_append_bytes(&history->tokens, tokens, count * sizeof *tokens);
    return is_added ? TKD_OK : TKD_ERR_MEMORY;
}

tkd_status tkd_history_rollback(tkd_history *history, size_t count) {
    if (!history)
        return TKD_ERR_NULL;
    if (count > tkd_output_count(history))
        return TKD_ERR_OUTPUT;
    size_t left = token_count(history) - count;
    if (history->end > left)
        move_range(history, tkd_min_size(history->start, left), left);
    history->tokens.bytes = left * sizeof(int32_t);
    return TKD_OK;
}

tkd_status tkd_history_tokens(const tkd_history *history, tkd_ids *prompt, tkd_ids *output) {
    if (!history || !prompt || !output)
        return TKD_ERR_NULL;
    const int32_t *ids = tkd_shared_data(&history->tokens);
    *prompt = (tkd_ids){ids, history->prompt_count};
    *output = (tkd_ids){ids + history->prompt_count, tkd_output_count(history)};
    return TKD_OK;
}

static void attach(tkd_history *history, size_t window, tkd_params *params) {
    size_t count = token_count(history);
    move_range(history, count - tkd_min_size(count, window), count);
    tkd_history_tokens(history, &params->prompt, &params->output);
    params->counts = history->table ? history->table->counts : NULL;
    params->counts_count = history->table ? history->table->distinct : 0;
}

void tkd_attach_counts(tkd_history *history, tkd_params *params) {
    attach(history, tkd_penalty_window(params), params);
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
    attach(history, tkd_penalty_window(&known), params);
    return TKD_OK;
}
