/* The llama_sampler. Its parts are headers, so that programs have this one file to compile. */
#include "tokendraw_llama.h"

#include "sampler/candidates.h"
#include "sampler/logits.h"
#include "sampler/sequences.h"

static const char *sampler_name(const struct llama_sampler *sampler) {
    (void)sampler;
    return "tokendraw";
}

static void accept_token(struct llama_sampler *sampler, llama_token token) {
    sampler_state *state = sampler->ctx;
    take_new_prompt(state);
    float old_mean = tkd_sampler_params(state->sampler).adaptive_mean;
    if (state->history_status == TKD_OK)
        state->history_status = tkd_sampler_accept(state->sampler, &token, 1);
    if (state->history_status != TKD_OK)
        state->status = state->history_status;
    float mean = tkd_sampler_params(state->sampler).adaptive_mean;
    if (mean != old_mean) /* adaptive-p has learnt from its draw */
        state->params.adaptive_mean = mean;
    show_history(state);
}

static void apply_sampler(struct llama_sampler *sampler, llama_token_data_array *candidates) {
    if (tkd_llama_apply(sampler, candidates) != TKD_OK)
        select_after_failure(sampler->ctx, candidates);
}

/* A seed from llama.cpp's own source of randomness. It has 32 bits, so a request can repeat it. */
static uint32_t random_seed_now(void) {
    struct llama_sampler *seeded = llama_sampler_init_dist(LLAMA_DEFAULT_SEED);
    uint32_t seed = llama_sampler_get_seed(seeded);
    llama_sampler_free(seeded);
    return seed;
}

static void reset_sampler(struct llama_sampler *sampler) {
    sampler_state *state = sampler->ctx;
    state->params.step = state->first_step;
    state->params.mirostat_mu = state->first_mu;
    state->params.adaptive_mean = state->first_mean;
    if (state->random_seed || state->is_unseeded)
        state->params.seed = state->random_seed ? random_seed_now() : TKD_NO_SEED;
    tkd_ids none = {NULL, 0};
    state->status = state->history_status = start_history(state, none, none);
}

static struct llama_sampler *clone_sampler(const struct llama_sampler *sampler) {
    const sampler_state *state = sampler->ctx;
    sampler_state *copy = malloc(sizeof *copy);
    if (copy)
        *copy = *state;
    if (!copy || tkd_sampler_clone(state->sampler, &copy->sampler) != TKD_OK) {
        free(copy);
        return NULL;
    }
    atomic_fetch_add(&copy->family->users, 1);
    return llama_sampler_init(sampler->iface, copy);
}

static void free_state(sampler_state *state) {
    if (state->family && atomic_fetch_sub(&state->family->users, 1) == 1) {
        free_workspace(atomic_exchange(&left_over, state->family->spare));
        free(state->family->lists);
        free(state->family);
    }
    tkd_sampler_destroy(state->sampler);
    free(state);
}

static void free_sampler(struct llama_sampler *sampler) { free_state(sampler->ctx); }

static sampler_state *state_of(const struct llama_sampler *sampler) {
    return sampler && sampler->iface && sampler->iface->apply == apply_sampler ? sampler->ctx
                                                                               : NULL;
}

static tkd_status set_up(sampler_state *state, const tkd_params *params, int32_t vocab) {
    if (!params)
        return TKD_ERR_NULL;
    if (vocab < 1 || vocab > TKD_MAX_VOCAB)
        return TKD_ERR_VOCAB;
    *state = (sampler_state){.params = *params,
                             .first_step = params->step,
                             .first_mu = params->mirostat_mu,
                             .first_mean = params->adaptive_mean,
                             .vocab = (size_t)vocab,
                             .is_unseeded = params->seed == TKD_NO_SEED,
                             .family = calloc(1, sizeof *state->family)};
    if (!state->family)
        return TKD_ERR_MEMORY;
    state->family->defaults = tkd_default_params();
    atomic_init(&state->family->users, 1);
    atomic_init(&state->family->spare, NULL);
    state->params.counts = NULL;
    state->params.counts_count = 0;
    workspace *space;
    tkd_status status = take_workspace(state, state->vocab, &space);
    if (status == TKD_OK) /* a call that asks for nothing still checks the parameters */
        status = sample_row(space, space->logits, state->vocab,
                            &(row_draw){.params = state->params}, tkd_outputs_of(NULL, NULL));
    return_workspace(state, space);
    return status == TKD_OK ? start_history(state, params->prompt, params->output) : status;
}

struct llama_sampler *tkd_llama_sampler(const tkd_params *params, int32_t vocab,
                                        tkd_status *status) {
    static tkd_llama_hooks interface = {.hooks = {.name = sampler_name,
                                                  .accept = accept_token,
                                                  .apply = apply_sampler,
                                                  .reset = reset_sampler,
                                                  .clone = clone_sampler,
                                                  .free = free_sampler}};
    sampler_state *state = calloc(1, sizeof *state);
    tkd_status outcome = state ? set_up(state, params, vocab) : TKD_ERR_MEMORY;
    if (status)
        *status = outcome;
    if (outcome == TKD_OK)
        return llama_sampler_init(&interface.hooks, state);
    if (state)
        free_state(state);
    return NULL;
}

void tkd_llama_configure(struct llama_sampler *sampler, void *lists, bool random_seed,
                         bool open_vocab) {
    sampler_state *state = sampler->ctx;
    state->family->lists = lists;
    state->random_seed = random_seed;
    state->open_vocab = open_vocab;
    state->accepts_prompt = true;
    if (random_seed)
        state->params.seed = random_seed_now();
}

tkd_params *tkd_llama_params(struct llama_sampler *sampler) {
    sampler_state *state = state_of(sampler);
    return state ? &state->params : NULL;
}

tkd_status tkd_llama_status(const struct llama_sampler *sampler) {
    const sampler_state *state = state_of(sampler);
    return state ? state->status : TKD_ERR_UNINITIALIZED;
}

tkd_status tkd_llama_apply(struct llama_sampler *sampler, llama_token_data_array *candidates) {
    sampler_state *state = state_of(sampler);
    if (!state || !candidates)
        return state ? TKD_ERR_NULL : TKD_ERR_UNINITIALIZED;
    row_draw draw = {.token = -1};
    tkd_status status = prepare_row(state, &draw);
    if (status == TKD_OK)
        status = draw_among(state, &draw, candidates);
    note_draw(state, status, draw.mirostat_mu);
    return status;
}

tkd_status tkd_llama_apply_to_logits(struct llama_sampler *sampler, const float *logits,
                                     int32_t vocab, struct llama_sampler *grammar,
                                     llama_token_data_array *candidates) {
    sampler_state *state = state_of(sampler);
    if (!state || !logits || !candidates || !candidates->data)
        return state ? TKD_ERR_NULL : TKD_ERR_UNINITIALIZED;
    row_draw draw = {.token = -1, .grammar = {grammar ? ask_grammar : NULL, grammar}};
    tkd_status status = draw_from_logits(state, logits, vocab, &draw, candidates);
    note_draw(state, status, draw.mirostat_mu);
    return status;
}

tkd_status tkd_llama_draw(tkd_context *context, struct llama_context *llama,
                          struct llama_sampler *const *samplers, const int32_t *positions,
                          size_t count, const tkd_outputs *outputs) {
    if (!count)
        return TKD_OK;
    if (!llama || !samplers || !positions || !outputs || !outputs->tokens)
        return TKD_ERR_NULL;
    if (outputs->draws != 1)
        return TKD_ERR_OUTPUTS;
    for (size_t i = 0; i < count; i++)
        if (!state_of(samplers[i]))
            return TKD_ERR_UNINITIALIZED;
    sequence_arrays each = {.samplers = calloc(2 * count, sizeof(void *)),
                            .steps = calloc(count, sizeof *each.steps),
                            .rows = calloc(count, sizeof *each.rows),
                            .backend_tokens = calloc(count, sizeof *each.backend_tokens),
                            .refusals = calloc(2 * count, sizeof *each.refusals),
                            .mu = calloc(count, sizeof *each.mu)};
    tkd_status status = TKD_ERR_MEMORY;
    if (each.samplers && each.steps && each.rows && each.backend_tokens && each.refusals &&
        each.mu) {
        each.stand_ins = each.samplers + count;
        each.status = each.refusals + count;
        status = draw_sequences(context, llama, samplers, positions, count, *outputs, &each);
    }
    free(each.samplers);
    free(each.steps);
    free(each.rows);
    free(each.backend_tokens);
    free(each.refusals);
    free(each.mu);
    free(each.unpacked);
    return status;
}

tkd_status tkd_llama_sample(tkd_context *context, struct llama_context *llama,
                            struct llama_sampler *const *samplers, const int32_t *positions,
                            size_t count, llama_token *tokens) {
    tkd_outputs outputs = tkd_outputs_of(tokens, NULL);
    tkd_status status = tkd_llama_draw(context, llama, samplers, positions, count, &outputs);
    for (size_t i = 0; status <= TKD_ERR_ROWS && i < count; i++)
        if (tokens[i] != LLAMA_TOKEN_NULL)
            accept_token(samplers[i], tokens[i]);
    return status;
}
