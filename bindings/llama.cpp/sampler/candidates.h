/* A draw among a chain's candidates, and what to select if it fails. */
#ifndef TKD_LLAMA_CANDIDATES_H
#define TKD_LLAMA_CANDIDATES_H

#include "state.h"

#include <llama.h>
#include <math.h>
#include <stdio.h>

/* ---- From candidates to a row of logits ---- */

/* Copies logits to `row` for as long as the candidates are in vocabulary order, and returns how
 * many. `row` may be the candidates' own memory. Four at a time is twice as fast as one. */
static size_t pack(const llama_token_data *data, size_t count, void *row) {
    llama_token id = 0;
    for (; (size_t)id + 4 <= count; id += 4) {
        const llama_token_data *four = data + id;
        if (four[0].id != id || four[1].id != id + 1 || four[2].id != id + 2 ||
            four[3].id != id + 3)
            break;
        const float logits[] = {four[0].logit, four[1].logit, four[2].logit, four[3].logit};
        memcpy((float *)row + id, logits, sizeof logits);
    }
    for (; (size_t)id < count && data[id].id == id; id++)
        memmove((float *)row + id, &data[id].logit, sizeof(float));
    return (size_t)id;
}

/* Undoes `pack` into the candidates' own memory. */
static void unpack(llama_token_data *data, size_t count) {
    for (size_t i = count; i-- > 0;) {
        llama_token_data candidate = {.id = (llama_token)i};
        memcpy(&candidate.logit, (const float *)data + i, sizeof candidate.logit);
        memcpy(data + i, &candidate, sizeof candidate);
    }
}

/* Earlier samplers may have dropped or reordered candidates, so they go back into a row. */
static tkd_status fill_row(sampler_state *state, const llama_token_data_array *candidates,
                           workspace **space) {
    const llama_token_data *data = candidates->data;
    size_t count = candidates->size;
    if (count == state->vocab && pack(data, count, (*space)->logits) == count)
        return TKD_OK;
    uint32_t last = 0;
    for (size_t i = 0; i < count; i++)
        last = (uint32_t)data[i].id > last ? (uint32_t)data[i].id : last;
    if (last >= state->vocab) {
        if (!state->open_vocab || last >= TKD_MAX_VOCAB)
            return TKD_ERR_VOCAB;
        return_workspace(state, *space);
        state->vocab = (size_t)last + 1;
        tkd_status status = take_workspace(state, state->vocab, space);
        if (status != TKD_OK)
            return status;
    }
    for (size_t id = 0; id < state->vocab; id++)
        (*space)->logits[id] = -INFINITY;
    for (size_t i = 0; i < count; i++)
        (*space)->logits[data[i].id] = data[i].logit;
    return TKD_OK;
}

/* ---- The draw, which leaves the survivors as the candidates ---- */

static void keep(llama_token_data_array *candidates, llama_token_data kept, llama_token drawn) {
    if (kept.id == drawn)
        candidates->selected = (int64_t)candidates->size;
    candidates->data[candidates->size++] = kept;
}

/* Up to this many survivors come as a sorted list. More come as a row of probabilities, which needs
 * no sort. */
#define MOST_SORTED 256

/* Draws, and leaves the survivors sorted. If draw->kept_count comes to more than MOST_SORTED, the
 * candidates are left alone. */
static tkd_status draw_few(const workspace *space, const float *logits, size_t width,
                           row_draw *draw, llama_token_data_array *candidates) {
    int32_t ids[MOST_SORTED];
    float probs[MOST_SORTED], kept_logits[MOST_SORTED];
    tkd_outputs outputs = outputs_for(draw);
    outputs.kept_width = MOST_SORTED;
    outputs.kept_ids = ids;
    outputs.kept_probs = probs;
    outputs.kept_counts = &draw->kept_count;
    tkd_status status = sample_row(space, logits, width, draw, outputs);
    int32_t count = draw->kept_count;
    if (status != TKD_OK || count > MOST_SORTED)
        return status;
    for (int32_t i = 0; i < count; i++) /* first, since the row may lie in the candidates */
        memcpy(&kept_logits[i], &logits[ids[i]], sizeof *logits);
    candidates->size = 0;
    candidates->sorted = true;
    for (int32_t i = 0; i < count; i++)
        keep(candidates, (llama_token_data){ids[i], kept_logits[i], probs[i]}, draw->token);
    return TKD_OK;
}

static tkd_status draw_many(const workspace *space, const float *logits, size_t width,
                            row_draw *draw, llama_token_data_array *candidates) {
    tkd_outputs outputs = outputs_for(draw);
    outputs.probs = space->probs;
    tkd_status status = sample_row(space, logits, width, draw, outputs);
    if (status != TKD_OK)
        return status;
    candidates->size = 0;
    candidates->sorted = false;
    for (int32_t id = 0; id < (int32_t)width; id++)
        if (space->probs[id] > 0)
            keep(candidates, (llama_token_data){id, logits[id], space->probs[id]}, draw->token);
    return TKD_OK;
}

/* Whether at most MOST_SORTED tokens can survive. */
static bool keeps_few(const tkd_params *params, size_t count) {
    bool is_greedy = params->temperature == 0 && params->dynatemp_range == 0;
    bool has_top_k = params->top_k > 0 && params->top_k <= MOST_SORTED &&
                     params->min_keep <= MOST_SORTED &&
                     !(params->rules & TKD_RULE_TOP_K_KEEPS_TIES);
    return is_greedy || has_top_k || count <= MOST_SORTED;
}

static tkd_status draw_in(workspace **space, sampler_state *state, row_draw *draw,
                          llama_token_data_array *candidates) {
    size_t count = candidates->size;
    bool few = keeps_few(draw->sampler ? &state->params : &draw->params, count);
    /* After a model's step only the candidates are in cache, so the row goes where they are. */
    if (few && count == state->vocab) {
        void *row = candidates->data;
        size_t packed = pack(candidates->data, count, row);
        if (packed == count) {
            tkd_status status = draw_few(*space, row, count, draw, candidates);
            if (status != TKD_OK)
                unpack(candidates->data, count);
            return status;
        }
        unpack(candidates->data, packed);
    }
    tkd_status status = fill_row(state, candidates, space);
    if (status != TKD_OK)
        return status;
    return few ? draw_few(*space, (*space)->logits, state->vocab, draw, candidates)
               : draw_many(*space, (*space)->logits, state->vocab, draw, candidates);
}

static tkd_status draw_among(sampler_state *state, row_draw *draw,
                             llama_token_data_array *candidates) {
    workspace *space;
    tkd_status status = take_workspace(state, state->vocab, &space);
    if (status == TKD_OK)
        status = draw_in(&space, state, draw, candidates);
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
    row_draw tolerant = {.params = state->params};
    tolerant.params.step--; /* back to the failed draw's step */
    tolerant.params.rules |= TKD_RULE_TOLERATE_NON_FINITE | TKD_RULE_HISTORY_HOLDS_ANY_ID;
    row_draw greedy = {.params = greedy_under_constraints(&tolerant.params)};
    if (state->history_status == TKD_OK && (draw_among(state, &tolerant, candidates) == TKD_OK ||
                                            draw_among(state, &greedy, candidates) == TKD_OK))
        return;
    candidates->selected = candidates->size ? 0 : -1;
    if (candidates->size) {
        candidates->data[0] = (llama_token_data){LLAMA_TOKEN_NULL, -INFINITY, 0};
        candidates->size = 1;
    }
}

#endif
