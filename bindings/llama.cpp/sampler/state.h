/* What a sampler holds, and the code that is common to every way of drawing. */
#ifndef TKD_LLAMA_STATE_H
#define TKD_LLAMA_STATE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <tokendraw.h>

typedef struct {
    tkd_context *context;
    size_t width;
    float *logits, *probs;
} workspace;

/* What a sampler shares with its clones. One workspace passes between them, so that neither a clone
 * nor its first draw allocates rows. */
typedef struct {
    atomic_size_t users;
    _Atomic(workspace *) spare;
    void *lists;
    tkd_params defaults; /* to make them anew would cost a cold step several microseconds */
} sampler_family;

typedef struct {
    tkd_sampler *sampler; /* without lists, which are borrowed and so come with each draw */
    /* What the program sees and may change. As in llama.cpp, its step counts only the draws, and
     * its Mirostat learns from each of them. */
    tkd_params params;
    uint64_t first_step;
    float first_mu, first_mean;
    size_t vocab;
    bool is_unseeded, random_seed, open_vocab;
    bool accepts_prompt; /* as llama.cpp's programs do, before the first draw */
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

/* A server makes a sampler for each request. A sampler that has ended leaves its workspace to the
 * next, since to map fresh pages costs as much as ten draws. */
static _Atomic(workspace *) left_over;

static tkd_status take_workspace(const sampler_state *state, size_t width, workspace **taken) {
    workspace *space = atomic_exchange(&state->family->spare, NULL);
    *taken = space = space ? space : atomic_exchange(&left_over, NULL);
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

/* ---- Between the program's parameters and the sampler ---- */

static void copy_lists(tkd_params *to, const tkd_params *from) {
    to->bias = from->bias;
    to->bias_count = from->bias_count;
    to->allowed = from->allowed;
    to->banned = from->banned;
    to->bitmask = from->bitmask;
    to->bitmask_words = from->bitmask_words;
    to->query = from->query;
    to->bad_words = from->bad_words;
    to->dry_breakers = from->dry_breakers;
    to->uniforms = from->uniforms;
}

static void show_history(sampler_state *state) {
    tkd_params own = tkd_sampler_params(state->sampler);
    state->params.prompt = own.prompt;
    state->params.output = own.output;
    state->params.counts = NULL;
    state->params.counts_count = 0;
}

/* Makes a new tkd_sampler with this history. The next draw gives that sampler its options. */
static tkd_status start_history(sampler_state *state, tkd_ids prompt, tkd_ids output) {
    tkd_params params = tkd_default_params();
    params.rules = TKD_RULE_HISTORY_HOLDS_ANY_ID;
    params.seed = state->params.seed;
    params.prompt = prompt;
    params.output = output;
    tkd_sampler *made;
    tkd_status status = tkd_sampler_create(&params, &made);
    if (status == TKD_OK) {
        tkd_sampler_destroy(state->sampler);
        state->sampler = made;
        state->params.seed = tkd_sampler_params(made).seed;
    }
    show_history(state);
    return status;
}

static void take_new_prompt(sampler_state *state) {
    tkd_params own = tkd_sampler_params(state->sampler);
    tkd_ids given = state->params.prompt;
    if (state->history_status == TKD_OK &&
        (given.ids != own.prompt.ids || given.count != own.prompt.count))
        state->history_status = start_history(state, given, own.output);
    show_history(state);
}

/* A watermark leaves the output's first tokens to the seed. With the prompt counted as output, a
 * prompt would always get the same text. */
static void set_prompt_apart(sampler_state *state) {
    bool is_due = state->accepts_prompt && state->params.step == state->first_step &&
                  state->params.watermark_key != TKD_NO_WATERMARK && !state->params.prompt.count;
    if (is_due && state->history_status == TKD_OK)
        state->history_status = start_history(state, state->params.output, (tkd_ids){NULL, 0});
}

/* Gives the tkd_sampler whatever the program has changed, and puts the borrowed lists in `step`. */
static tkd_status prepare_draw(sampler_state *state, tkd_params *step) {
    take_new_prompt(state);
    set_prompt_apart(state);
    tkd_params options = state->params, own = tkd_sampler_params(state->sampler);
    *step = state->family->defaults;
    copy_lists(&options, step);
    copy_lists(step, &state->params);
    options.rules |= TKD_RULE_HISTORY_HOLDS_ANY_ID;
    if (state->history_status != TKD_OK || memcmp((char *)&options, (char *)&own, sizeof own) == 0)
        return state->history_status;
    return tkd_sampler_set_with_state(state->sampler, &options);
}

/* Without lists, a call can leave out the step's parameters, which spares their validation. */
static bool has_lists(const sampler_state *state, const tkd_params *step) {
    return memcmp((const char *)step, (const char *)&state->family->defaults, sizeof *step) != 0;
}

static void note_draw(sampler_state *state, tkd_status status, float mirostat_mu) {
    state->status = status;
    state->params.step++;
    if (status == TKD_OK)
        state->params.mirostat_mu = mirostat_mu;
}

/* ---- A draw from one row ---- */

typedef struct {
    tkd_sampler *sampler; /* if NULL, `params` has every setting; otherwise only the step's lists */
    tkd_params params;
    bool lacks_lists; /* if so, the call is made without `params` */
    tkd_grammar grammar;
    int32_t token, kept_count;
    float mirostat_mu;
} row_draw;

static tkd_status prepare_row(sampler_state *state, row_draw *draw) {
    tkd_status status = prepare_draw(state, &draw->params);
    draw->sampler = state->sampler;
    draw->lacks_lists = !has_lists(state, &draw->params);
    return status;
}

static tkd_outputs outputs_for(row_draw *draw) {
    tkd_outputs outputs = tkd_outputs_of(&draw->token, NULL);
    outputs.mirostat_mu = &draw->mirostat_mu;
    return outputs;
}

static tkd_status sample_row(const workspace *space, const float *logits, size_t width,
                             const row_draw *draw, tkd_outputs outputs) {
    tkd_status status;
    tkd_batch batch = tkd_batch_of(logits, 1, width, draw->lacks_lists ? NULL : &draw->params);
    batch.grammars = draw->grammar.check ? &draw->grammar : NULL;
    outputs.status = &status;
    tkd_status returned = draw->sampler
                              ? tkd_draw_next(space->context, &batch, &draw->sampler, &outputs)
                              : tkd_sample(space->context, &batch, &outputs);
    return returned == TKD_ERR_ROWS ? status : returned;
}

#endif
