/* The fast way: a draw for many sequences, straight from a context's logits. */
#ifndef TKD_LLAMA_SEQUENCES_H
#define TKD_LLAMA_SEQUENCES_H

#include "../tokendraw_llama.h"
#include "state.h"

#include <llama.h>
#include <math.h>

/* Each array has an entry for each sequence of a call. */
typedef struct {
    tkd_sampler **samplers, **stand_ins; /* force_token makes the stand-ins */
    tkd_params *steps;
    int32_t *rows;
    llama_token *backend_tokens;
    tkd_status *refusals, *status;
    float *mu;
    float *unpacked; /* rows of logits, only where a backend sampler has run */
} sequence_arrays;

/* A backend sampler leaves its survivors packed at the start of the row. */
static bool unpack_row(struct llama_context *llama, int32_t position, size_t vocab, float *row) {
    if (!tkd_llama_backend_has_run(llama, position)) {
        const float *logits = llama_get_logits_ith(llama, position);
        if (logits)
            memcpy(row, logits, vocab * sizeof *row);
        return logits != NULL;
    }
    const float *logits = llama_get_sampled_logits_ith(llama, position);
    const llama_token *ids = llama_get_sampled_candidates_ith(llama, position);
    size_t count = logits ? llama_get_sampled_logits_count_ith(llama, position) : 0;
    for (size_t id = 0; id < vocab; id++)
        row[id] = -INFINITY;
    for (size_t i = 0; i < count; i++)
        if ((uint32_t)ids[i] < vocab)
            row[ids[i]] = logits[i];
    return true;
}

/* Draws sequence i with a stand-in sampler that allows only the backend's token, so that the other
 * outputs are still filled. */
static tkd_status force_token(sequence_arrays *each, size_t i, float *row) {
    const llama_token *token = &each->backend_tokens[i];
    tkd_params own = tkd_sampler_params(each->samplers[i]), forced = tkd_default_params();
    forced.rules = own.rules;
    forced.query = each->steps[i].query;
    forced.mirostat_mu = own.mirostat_mu;
    forced.adaptive_mean = own.adaptive_mean;
    forced.allowed = (tkd_ids){token, 1};
    row[*token] = isfinite(row[*token]) ? row[*token] : 0;
    each->steps[i] = tkd_default_params();
    tkd_status status = tkd_sampler_create(&forced, &each->stand_ins[i]);
    each->samplers[i] = each->stand_ins[i];
    return status;
}

/* Points each sequence at its row, or at row -1, which fails it. */
static tkd_status find_rows(struct llama_context *llama, const int32_t *positions, size_t count,
                            sequence_arrays *each, tkd_batch *batch) {
    size_t vocab = batch->vocab;
    bool is_packed = false;
    for (size_t i = 0; i < count; i++)
        is_packed |= tkd_llama_backend_has_run(llama, positions[i]);
    if (is_packed) {
        batch->logits = each->unpacked = calloc(count, vocab * sizeof(float));
        batch->rows = count;
        for (size_t i = 0; each->unpacked && i < count; i++) {
            float *row = each->unpacked + i * vocab;
            each->rows[i] = unpack_row(llama, positions[i], vocab, row) ? (int32_t)i : -1;
            each->backend_tokens[i] = llama_get_sampled_token_ith(llama, positions[i]);
            if ((uint32_t)each->backend_tokens[i] < vocab && each->samplers[i])
                each->refusals[i] = force_token(each, i, row);
        }
        return each->unpacked ? TKD_OK : TKD_ERR_MEMORY;
    }
    const float *first = batch->logits = llama_get_logits(llama);
    for (size_t i = 0; i < count; i++) {
        const float *logits = llama_get_logits_ith(llama, positions[i]);
        each->rows[i] = logits ? (int32_t)((size_t)(logits - first) / vocab) : -1;
        if (each->rows[i] >= (int32_t)batch->rows)
            batch->rows = (size_t)each->rows[i] + 1;
    }
    return TKD_OK;
}

static tkd_status draw_sequences(tkd_context *context, struct llama_context *llama,
                                 struct llama_sampler *const *samplers, const int32_t *positions,
                                 size_t count, tkd_outputs outputs, sequence_arrays *each) {
    size_t vocab = (size_t)llama_vocab_n_tokens(llama_model_get_vocab(llama_get_model(llama)));
    tkd_batch batch = tkd_batch_of(NULL, 0, vocab, NULL);
    batch.row_indices = each->rows;
    batch.row_index_count = batch.params_count = count;
    for (size_t i = 0; i < count; i++) {
        sampler_state *state = samplers[i]->ctx;
        each->refusals[i] = prepare_draw(state, &each->steps[i]);
        each->samplers[i] = each->refusals[i] == TKD_OK ? state->sampler : NULL;
        if (has_lists(state, &each->steps[i]))
            batch.params = each->steps;
    }
    tkd_status returned = find_rows(llama, positions, count, each, &batch);
    if (returned != TKD_OK)
        return returned;
    outputs.status = outputs.status ? outputs.status : each->status;
    outputs.mirostat_mu = outputs.mirostat_mu ? outputs.mirostat_mu : each->mu;
    returned = tkd_draw_next(context, &batch, each->samplers, &outputs);
    for (size_t i = 0; i < count; i++) {
        tkd_sampler_destroy(each->stand_ins[i]);
        if (returned > TKD_ERR_ROWS)
            continue;
        if (each->refusals[i] != TKD_OK)
            outputs.status[i] = each->refusals[i];
        note_draw(samplers[i]->ctx, outputs.status[i], outputs.mirostat_mu[i]);
    }
    return returned;
}

#endif
