/* The accepted tokens. Clones share a store, whose ids never change once written. */
#ifndef TKD_LLAMA_HISTORY_H
#define TKD_LLAMA_HISTORY_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <tokendraw.h>

typedef struct {
    atomic_size_t users, claimed;
    size_t capacity;
    int32_t ids[];
} token_store;

typedef struct {
    token_store *store;
    size_t prompt_count, count;
} token_history;

static tkd_ids prompt_of(const token_history *history) {
    return (tkd_ids){history->store ? history->store->ids : NULL, history->prompt_count};
}

static tkd_ids output_of(const token_history *history) {
    return (tkd_ids){history->store ? history->store->ids + history->prompt_count : NULL,
                     history->count - history->prompt_count};
}

static void forget(token_history *history) {
    if (history->store && atomic_fetch_sub(&history->store->users, 1) == 1)
        free(history->store);
    *history = (token_history){0};
}

/* Moves the history to a store of its own, which holds these ids and has room for more. */
static tkd_status rewrite(token_history *history, tkd_ids prompt, tkd_ids output) {
    if (prompt.count > TKD_MAX_LIST || (prompt.count && !prompt.ids))
        return TKD_ERR_PROMPT;
    if (output.count > TKD_MAX_LIST || (output.count && !output.ids))
        return TKD_ERR_OUTPUT;
    size_t count = prompt.count + output.count, capacity = 2 * count + 64;
    token_store *store = malloc(sizeof *store + capacity * sizeof *store->ids);
    if (!store)
        return TKD_ERR_MEMORY;
    atomic_init(&store->users, 1);
    atomic_init(&store->claimed, count);
    store->capacity = capacity;
    if (prompt.count)
        memcpy(store->ids, prompt.ids, prompt.count * sizeof *store->ids);
    if (output.count)
        memcpy(store->ids + prompt.count, output.ids, output.count * sizeof *store->ids);
    forget(history);
    *history = (token_history){store, prompt.count, count};
    return TKD_OK;
}

/* Of the clones that end at one place in a store, the first to ask gets the next place. */
static bool claim_next(const token_history *history) {
    token_store *store = history->store;
    size_t expected = history->count;
    if (!store || history->count == store->capacity)
        return false;
    if (atomic_load(&store->users) == 1)
        atomic_store(&store->claimed, history->count);
    return atomic_compare_exchange_strong(&store->claimed, &expected, history->count + 1);
}

static tkd_status append(token_history *history, int32_t id) {
    while (!claim_next(history)) {
        tkd_status status = rewrite(history, prompt_of(history), output_of(history));
        if (status != TKD_OK)
            return status;
    }
    history->store->ids[history->count++] = id;
    return TKD_OK;
}

#endif
