#include "tokendraw_llama.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    tkd_params params;
    uint64_t first_step;
    float first_mu;
    size_t vocab;
    tkd_history *history;
    tkd_status status;
    bool lost_history; /* a token could not be accepted, so later draws would be wrong */
    tkd_context *context;
    float *row; /* for use in a chain */
} sampler_state;

static const char *name(const struct llama_sampler *sampler) {
    (void)sampler;
    return "tokendraw";
}

static void accept(struct llama_sampler *sampler, llama_token token) {
    sampler_state *state = sampler->ctx;
    tkd_status status = tkd_history_append(state->history, &token, 1);
    if (status != TKD_OK) {
        state->status = status;
        state->lost_history = true;
    }
}

static tkd_status prepare(sampler_state *state) {
    return state->lost_history ? state->status : tkd_history_attach(state->history, &state->params);
}

static void advance(sampler_state *state, tkd_status status, float mu) {
    state->status = status;
    state->params.step++;
    if (status == TKD_OK)
        state->params.mirostat_mu = mu;
}

/* Earlier samplers may have dropped or reordered candidates, so they go back into a row. */
static void apply(struct llama_sampler *sampler, llama_token_data_array *candidates) {
    sampler_state *state = sampler->ctx;
    for (size_t id = 0; id < state->vocab; id++)
        state->row[id] = -INFINITY;
    tkd_status status = prepare(state);
    for (size_t i = 0; i < candidates->size; i++) {
        if ((uint32_t)candidates->data[i].id < state->vocab)
            state->row[candidates->data[i].id] = candidates->data[i].logit;
        else
            status = TKD_ERR_VOCAB;
    }
    int32_t token = -1;
    float mu = 0;
    tkd_batch batch = tkd_batch_of(state->row, 1, state->vocab, &state->params);
    tkd_outputs outputs = tkd_outputs_of(&token, &status);
    outputs.mirostat_mu = &mu;
    if (status == TKD_OK) {
        tkd_status returned = tkd_sample(state->context, &batch, &outputs);
        status = returned == TKD_ERR_ROWS ? status : returned;
    }
    advance(state, status, mu);
    size_t found = (size_t)token; /* where it is if the candidates are still in order */
    if (found >= candidates->size || candidates->data[found].id != token)
        for (found = 0; found < candidates->size && candidates->data[found].id != token;)
            found++;
    candidates->selected = found < candidates->size ? (int64_t)found : 0;
}

static void reset(struct llama_sampler *sampler) {
    sampler_state *state = sampler->ctx;
    tkd_history_attach(state->history, &state->params);
    tkd_history_rollback(state->history, state->params.output.count);
    state->params.step = state->first_step;
    state->params.mirostat_mu = state->first_mu;
    state->status = TKD_OK;
    state->lost_history = false;
}

static struct llama_sampler *clone(const struct llama_sampler *sampler) {
    sampler_state *state = sampler->ctx;
    if (prepare(state) != TKD_OK)
        return NULL;
    struct llama_sampler *copy = tkd_llama_sampler(&state->params, (int32_t)state->vocab, NULL);
    if (copy) {
        ((sampler_state *)copy->ctx)->first_step = state->first_step;
        ((sampler_state *)copy->ctx)->first_mu = state->first_mu;
    }
    return copy;
}

static void free_state(sampler_state *state) {
    if (state) {
        tkd_history_destroy(state->history);
        tkd_context_destroy(state->context);
        free(state->row);
    }
    free(state);
}

static void free_sampler(struct llama_sampler *sampler) { free_state(sampler->ctx); }

static tkd_status set_up(sampler_state *state, const tkd_params *params, int32_t vocab) {
    if (!params)
        return TKD_ERR_NULL;
    if (vocab < 1 || vocab > TKD_MAX_VOCAB)
        return TKD_ERR_VOCAB;
    *state = (sampler_state){.params = *params,
                             .first_step = params->step,
                             .first_mu = params->mirostat_mu,
                             .vocab = (size_t)vocab,
                             .row = calloc((size_t)vocab, sizeof *state->row)};
    tkd_config config = tkd_default_config();
    config.threads = 1;
    tkd_status status = state->row ? tkd_context_create(&config, &state->context) : TKD_ERR_MEMORY;
    if (status == TKD_OK)
        status = tkd_history_create(params->prompt.ids, params->prompt.count, &state->history);
    if (status == TKD_OK)
        status = tkd_history_append(state->history, params->output.ids, params->output.count);
    if (status != TKD_OK)
        return status;
    /* A call that asks for nothing still checks the parameters. */
    tkd_batch batch = tkd_batch_of(state->row, 1, state->vocab, params);
    tkd_outputs outputs = tkd_outputs_of(NULL, &status);
    tkd_status returned = tkd_sample(state->context, &batch, &outputs);
    return returned == TKD_ERR_ROWS ? status : returned;
}

struct llama_sampler *tkd_llama_sampler(const tkd_params *params, int32_t vocab,
                                        tkd_status *status) {
    static struct llama_sampler_i interface = {.name = name,
                                               .accept = accept,
                                               .apply = apply,
                                               .reset = reset,
                                               .clone = clone,
                                               .free = free_sampler};
    sampler_state *state = calloc(1, sizeof *state);
    tkd_status outcome = state ? set_up(state, params, vocab) : TKD_ERR_MEMORY;
    if (status)
        *status = outcome;
    if (outcome == TKD_OK)
        return llama_sampler_init(&interface, state);
    free_state(state);
    return NULL;
}

tkd_params *tkd_llama_params(struct llama_sampler *sampler) {
    return &((sampler_state *)sampler->ctx)->params;
}

tkd_status tkd_llama_status(const struct llama_sampler *sampler) {
    return ((const sampler_state *)sampler->ctx)->status;
}

/* Sequences go in groups, so that their parameters fit on the stack. */
#define GROUP 64

static tkd_status sample_group(tkd_context *context, struct llama_context *llama,
                               struct llama_sampler *const *samplers, const int32_t *positions,
                               size_t count, llama_token *tokens) {
    size_t vocab = (size_t)llama_vocab_n_tokens(llama_model_get_vocab(llama_get_model(llama)));
    const float *first = llama_get_logits(llama);
    tkd_params params[GROUP];
    int32_t rows[GROUP];
    tkd_status prepared[GROUP], status[GROUP];
    float mu[GROUP];
    tkd_batch batch = tkd_batch_of(first, 0, vocab, params);
    for (size_t i = 0; i < count; i++) {
        sampler_state *state = samplers[i]->ctx;
        prepared[i] = prepare(state);
        params[i] = state->params;
        const float *logits = llama_get_logits_ith(llama, positions[i]);
        rows[i] =
            logits && prepared[i] == TKD_OK ? (int32_t)((size_t)(logits - first) / vocab) : -1;
        batch.rows = rows[i] >= (int32_t)batch.rows ? (size_t)rows[i] + 1 : batch.rows;
    }
    batch.row_indices = rows;
    batch.row_index_count = batch.params_count = count;
    tkd_outputs outputs = tkd_outputs_of(tokens, status);
    outputs.mirostat_mu = mu;
    tkd_status returned = tkd_sample(context, &batch, &outputs);
    for (size_t i = 0; returned <= TKD_ERR_ROWS && i < count; i++) {
        advance(samplers[i]->ctx, prepared[i] == TKD_OK ? status[i] : prepared[i], mu[i]);
        if (status[i] == TKD_OK)
            accept(samplers[i], tokens[i]);
    }
    return returned;
}

tkd_status tkd_llama_sample(tkd_context *context, struct llama_context *llama,
                            struct llama_sampler *const *samplers, const int32_t *positions,
                            size_t count, llama_token *tokens) {
    if (count && (!llama || !samplers || !positions || !tokens))
        return TKD_ERR_NULL;
    for (size_t i = 0; i < count; i++)
        if (!samplers[i] || samplers[i]->iface->apply != apply)
            return TKD_ERR_UNINITIALIZED;
    tkd_status worst = TKD_OK;
    for (size_t done = 0; done < count && worst <= TKD_ERR_ROWS; done += GROUP) {
        tkd_status status =
            sample_group(context, llama, samplers + done, positions + done,
                         count - done < GROUP ? count - done : GROUP, tokens + done);
        worst = status > worst ? status : worst;
    }
    return worst;
}
