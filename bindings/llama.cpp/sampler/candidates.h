/* A draw among a chain's candidates, and what to select if it fails. */
#ifndef TKD_LLAMA_CANDIDATES_H
#define TKD_LLAMA_CANDIDATES_H

#include "state.h"

#include <llama.h>
#include <math.h>
#include <stdio.h>

/* Earlier samplers may have dropped or reordered candidates, so they go back into a row. */
static tkd_status fill_row(sampler_state *state, const llama_token_data_array *candidates,
                           workspace **space) {
    const llama_token_data *data = candidates->data;
    size_t count = candidates->size;
    tkd_status status = take_workspace(state, state->vocab, space);
    if (status != TKD_OK)
        return status;
    if (count == state->vocab) {
        float *logits = (*space)->logits;
        uint32_t moved = 0;
        for (uint32_t i = 0; i < count; i++) {
            logits[i] = data[i].logit;
            moved |= (uint32_t)data[i].id ^ i;
        }
        if (!moved)
            return TKD_OK;
    }
    uint32_t last = 0;
    for (size_t i = 0; i < count; i++)
        last = (uint32_t)data[i].id > last ? (uint32_t)data[i].id : last;
    if (last >= state->vocab) {
        if (!state->open_vocab || last >= TKD_MAX_VOCAB)
            return TKD_ERR_VOCAB;
        return_workspace(state, *space);
        state->vocab = (size_t)last + 1;
        status = take_workspace(state, state->vocab, space);
        if (status != TKD_OK)
            return status;
    }
    for (size_t id = 0; id < state->vocab; id++)
        (*space)->logits[id] = -INFINITY;
    for (size_t i = 0; i < count; i++)
        (*space)->logits[data[i].id] = data[i].logit;
    return TKD_OK;
}

static void keep(llama_token_data_array *candidates, llama_token_data kept, llama_token drawn) {
    if (kept.id == drawn)
        candidates->selected = (int64_t)candidates->size;
    candidates->data[candidates->size++] = kept;
}

/* Up to this many survivors come as a sorted list. More come as a row of probabilities, which needs
 * no sort. */
#define MOST_SORTED 256

static tkd_status draw_and_keep(workspace *space, size_t width, const tkd_params *params,
                                llama_token_data_array *candidates, float *mu) {
    int32_t token, ids[MOST_SORTED], count = INT32_MAX;
    float probs[MOST_SORTED];
    tkd_outputs listed = tkd_outputs_of(&token, NULL);
    listed.mirostat_mu = mu;
    tkd_outputs whole = listed;
    whole.probs = space->probs;
    listed.kept_width = MOST_SORTED;
    listed.kept_ids = ids;
    listed.kept_probs = probs;
    listed.kept_counts = &count;

    bool expects_few = params->temperature == 0 || candidates->size <= MOST_SORTED ||
                       (params->top_k > 0 && params->top_k <= MOST_SORTED);
    tkd_status status = expects_few ? sample_row(space, width, params, listed) : TKD_OK;
    if (status == TKD_OK && count > MOST_SORTED)
        status = sample_row(space, width, params, whole);
    if (status != TKD_OK)
        return status;
    candidates->size = 0;
    candidates->sorted = count <= MOST_SORTED;
    for (int32_t i = 0; count <= MOST_SORTED && i < count; i++)
        keep(candidates, (llama_token_data){ids[i], space->logits[ids[i]], probs[i]}, token);
    for (int32_t id = 0; count > MOST_SORTED && id < (int32_t)width; id++)
        if (space->probs[id] > 0)
            keep(candidates, (llama_token_data){id, space->logits[id], space->probs[id]}, token);
    return TKD_OK;
}

static tkd_status draw_among(sampler_state *state, const tkd_params *params,
                             llama_token_data_array *candidates, float *mu) {
    if (state->history_status != TKD_OK)
        return state->history_status;
    workspace *space;
    tkd_status status = fill_row(state, candidates, &space);
    if (status == TKD_OK)
        status = draw_and_keep(space, state->vocab, params, candidates, mu);
    return_workspace(state, space);
    return status;
}

static tkd_params greedy_under_constraints(const tkd_params *given) {
    tkd_params params = tkd_default_params();
    params.rules = given->rules;
    params.temperature = 0;
    params.prompt = given->prompt;
    params.output = given->output;
    params.bias = given->bias;
    params.bias_count = given->bias_count;
    params.allowed = given->allowed;
    params.banned = given->banned;
    params.bitmask = given->bitmask;
    params.bitmask_words = given->bitmask_words;
    params.bad_words = given->bad_words;
    params.no_repeat_ngram_size = given->no_repeat_ngram_size;
    return params;
}

static void select_after_failure(sampler_state *state, llama_token_data_array *candidates) {
    static atomic_flag has_warned = ATOMIC_FLAG_INIT;
    if (!atomic_flag_test_and_set(&has_warned))
        fprintf(stderr, "tokendraw: a draw failed (%s): see tkd_llama_status\n",
                tkd_status_message(state->status));
    tkd_params params = params_for_draw(state);
    params.step--; /* that of the failed draw */
    params.rules |= TKD_RULE_TOLERATE_NON_FINITE;
    tkd_params greedy = greedy_under_constraints(&params);
    float mu;
    if (draw_among(state, &params, candidates, &mu) == TKD_OK ||
        draw_among(state, &greedy, candidates, &mu) == TKD_OK)
        return;
    candidates->selected = candidates->size ? 0 : -1;
    if (candidates->size) {
        candidates->data[0] = (llama_token_data){LLAMA_TOKEN_NULL, -INFINITY, 0};
        candidates->size = 1;
    }
}

#endif
