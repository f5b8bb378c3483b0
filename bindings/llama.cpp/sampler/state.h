/* What a sampler holds, and the steps that both ways of drawing share. */
#ifndef TKD_LLAMA_STATE_H
#define TKD_LLAMA_STATE_H

#include "history.h"

typedef struct {
    tkd_context *context;
    size_t width;
    float *logits, *probs;
} workspace;

/* What a sampler shares with its clones. They take turns with one workspace, so that neither a
 * clone nor its first draw allocates rows. */
typedef struct {
    atomic_size_t users;
    _Atomic(workspace *) spare;
    void *lists;
} sampler_family;

/* A draw's token, and the states that follow it. */
typedef struct {
    llama_token token;
    float mirostat_mu, adaptive_mean;
} drawn_token;

typedef struct {
    tkd_params params;
    uint64_t first_step;
    float first_mu, first_mean;
    bool has_drawn; /* since the last accept */
    drawn_token drawn;
    size_t vocab;
    bool random_seed, open_vocab;
    token_history history;
    tkd_status status;
    tkd_status history_status; /* once a token is lost, later draws would be wrong */
    sampler_family *family;
} sampler_state;

static void free_workspace(workspace *space) {
    if (space) {
        tkd_context_destroy(space->context);
        free(space->logits);
        free(space->probs);
    }
    free(space);
}

static tkd_status take_workspace(const sampler_state *state, size_t width, workspace **taken) {
    workspace *space = *taken = atomic_exchange(&state->family->spare, NULL);
    if (space && space->width >= width)
        return TKD_OK;
    free_workspace(space);
    space = *taken = malloc(sizeof *space);
    if (!space)
        return TKD_ERR_MEMORY;
    *space = (workspace){NULL, width, calloc(width, sizeof(float)), calloc(width, sizeof(float))};
    tkd_config config = tkd_default_config();
    config.threads = 1;
    tkd_status status = space->logits && space->probs ? tkd_context_create(&config, &space->context)
                                                      : TKD_ERR_MEMORY;
    if (status != TKD_OK) {
        free_workspace(space);
        *taken = NULL;
    }
    return status;
}

static void return_workspace(const sampler_state *state, workspace *space) {
    free_workspace(atomic_exchange(&state->family->spare, space));
}

static void show_history(sampler_state *state) {
    state->params.prompt = prompt_of(&state->history);
    state->params.output = output_of(&state->history);
    state->params.counts = NULL;
    state->params.counts_count = 0;
}

static void take_up_new_prompt(sampler_state *state) {
    tkd_ids given = state->params.prompt, held = prompt_of(&state->history);
    if (state->history_status == TKD_OK && (given.ids != held.ids || given.count != held.count))
        state->history_status = rewrite(&state->history, given, output_of(&state->history));
    show_history(state);
}

static tkd_params params_for_draw(sampler_state *state) {
    take_up_new_prompt(state);
    tkd_params params = state->params;
    params.rules |= TKD_RULE_HISTORY_HOLDS_ANY_ID;
    return params;
}

/* As in llama.cpp, Mirostat learns from each draw, and adaptive-p from one that is accepted. */
static void advance(sampler_state *state, tkd_status status, drawn_token drawn) {
    state->status = status;
    state->params.step++;
    state->has_drawn = status == TKD_OK;
    state->drawn = drawn;
    if (status == TKD_OK)
        state->params.mirostat_mu = drawn.mirostat_mu;
}

static tkd_outputs outputs_for(drawn_token *drawn) {
    tkd_outputs outputs = tkd_outputs_of(&drawn->token, NULL);
    outputs.mirostat_mu = &drawn->mirostat_mu;
    outputs.adaptive_mean = &drawn->adaptive_mean;
    return outputs;
}

static tkd_status sample_row(const workspace *space, const float *logits, size_t width,
                             const tkd_params *params, tkd_outputs outputs) {
    tkd_status status;
    tkd_batch batch = tkd_batch_of(logits, 1, width, params);
    outputs.status = &status;
    tkd_status returned = tkd_sample(space->context, &batch, &outputs);
    return returned == TKD_ERR_ROWS ? status : returned;
}

#endif
