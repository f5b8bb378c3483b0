/* One validated row, as dispatch hands it to an algorithm. */
#ifndef TKD_REQUEST_H
#define TKD_REQUEST_H

#include "math/gradient.h"
#include "math/watermark.h"

struct tkd_grammar_answers;
struct tkd_passes;

typedef struct {
    const void *logits;
    uint32_t dtype;
    size_t vocab;
    /* For a slice, the tokens of the row that lie before and after `logits`. Views and lists count
     * from the slice's start, and the parameters' ids from the row's. */
    size_t first_id, later_tokens;
    float mask_limit; /* a lower input reads as -inf: see finite_masks.h */
    const tkd_params *params;
    tkd_ids draft;              /* accepted draft tokens, which follow params->output */
    const void *next_logits;    /* the row this thread is likely to take next; never NULL */
    const int32_t *given_token; /* if not NULL, the token to report in place of a draw */
    bool is_forced; /* position.c then writes the outputs, and no algorithm sees the request */
    int32_t forced_token;
    bool is_watermarked; /* the draw at this position takes the noise of `watermark` */
    tkd_watermark watermark;
    const struct tkd_passes *passes;
    void *scratch; /* scratch_bytes(whole vocab) initialised bytes, aligned to 64 */
} tkd_request;

/* One draft token, and how the drafter came to it. */
typedef struct {
    int32_t token;
    /* The chance that the drafter gave it: 1 if it was chosen and not drawn, and 0 if it cannot
     * have come from the drafter's distribution. */
    float chance;
    const float *probs; /* that distribution, where the token was drawn from it; or NULL */
    size_t probs_count; /* a later token has probability 0 */
    float probs_sum;    /* each of `probs` is divided by this */
} tkd_proposal;

/* What became of a draft token. */
typedef struct {
    bool accepted;
    bool acceptable;     /* some seed would accept it, given how this row's XTC coin fell */
    int32_t replacement; /* if it was not accepted */
} tkd_verdict;

/* A token that the drafter cannot have drawn is accepted only if it has all the target's weight. */
TKD_HOST_DEVICE tkd_verdict tkd_verdict_of(const tkd_proposal *proposal, double uniform,
                                           uint64_t weight, uint64_t total) {
    tkd_verdict verdict = {.accepted = false, .acceptable = false, .replacement = -1};
    if (proposal->chance == 0) {
        verdict.accepted = verdict.acceptable = weight == total;
        return verdict;
    }
    verdict.accepted = uniform * proposal->chance < tkd_probability((float)weight, total);
    verdict.acceptable = weight > 0;
    return verdict;
}

TKD_HOST_DEVICE float tkd_draft_probability(const tkd_proposal *proposal, size_t id) {
    return id < proposal->probs_count ? proposal->probs[id] / proposal->probs_sum : 0;
}

/* What dispatch calls for one row. The reference and the pipeline each provide it. */
typedef struct {
    size_t (*scratch_bytes)(size_t vocab);
    float (*mask_limit)(const tkd_request *request); /* of a whole row */
    /* `outputs` points at this row's entries, which start as those of a failed row. */
    tkd_status (*sample)(const tkd_request *request, const tkd_outputs *outputs);
    /* Asks a grammar until the tokens that it has allowed give the same outputs as its whole mask
     * would. */
    void (*ask_grammar)(const tkd_request *request, const tkd_outputs *outputs,
                        struct tkd_grammar_answers *answers);
    /* The status that `sample` would give. No filter can fail a row. */
    tkd_status (*check)(const tkd_request *request);
    void (*edit)(const tkd_request *request, float *edited);
    tkd_status (*verify_token)(const tkd_request *request, const tkd_proposal *proposal,
                               tkd_verdict *verdict);
    /* Sums trunc(2^40 * q) over a drafter's probabilities. False if a q is outside [0, 1]. */
    bool (*draft_mass)(const struct tkd_passes *passes, const float *probs, size_t count,
                       uint64_t *mass);
    /* A beam's best continuations, by rank. `count` is the most wanted, then the number found. */
    tkd_status (*continue_beam)(const tkd_request *request, size_t *count, int32_t *ids,
                                float *logprobs);
    /* Writes tkd_gradient_at for each of the row's probabilities, in the row's dtype. */
    void (*write_gradient)(const tkd_request *request, const float *probs, tkd_slope slope,
                           void *gradient);
} tkd_algorithm;

extern const tkd_algorithm tkd_reference;
extern const tkd_algorithm tkd_pipeline;

TKD_HOST_DEVICE bool tkd_rule(const tkd_params *params, uint32_t rule) {
    return (params->rules & rule) != 0;
}

TKD_HOST_DEVICE bool tkd_is_token(int32_t id, size_t vocab) { return (uint32_t)id < vocab; }

TKD_HOST_DEVICE size_t tkd_whole_vocab(const tkd_request *request) {
    return request->first_id + request->vocab + request->later_tokens;
}

/* An id of the parameters, counted from `first_id`. One outside the slice becomes no token. */
TKD_HOST_DEVICE int32_t tkd_local_id(size_t first_id, int32_t id) {
    return (int32_t)((uint32_t)id - (uint32_t)first_id);
}

TKD_HOST_DEVICE size_t tkd_min_keep(const tkd_params *params) {
    return params->min_keep > 1 ? (size_t)params->min_keep : 1;
}

/* For a row whose top-k is on. */
TKD_HOST_DEVICE size_t tkd_top_k_count(const tkd_params *params) {
    size_t least = tkd_rule(params, TKD_RULE_TOP_K_IGNORES_MIN_KEEP) ? 1 : tkd_min_keep(params);
    return tkd_max_size((size_t)params->top_k, least);
}

TKD_HOST_DEVICE bool tkd_wants_logprobs(const tkd_params *params, const tkd_outputs *outputs) {
    return (outputs->logprobs || outputs->ranks || outputs->top_n || outputs->query_width ||
            outputs->entropy) &&
           !tkd_rule(params, TKD_RULE_SKIP_LOGPROBS);
}

TKD_HOST_DEVICE bool tkd_has_penalties(const tkd_params *params) {
    return params->repetition_penalty != 1 || params->frequency_penalty != 0 ||
           params->presence_penalty != 0;
}

TKD_HOST_DEVICE bool tkd_has_stops(const tkd_params *params) {
    return params->stop_ids.count || params->stop_sequences.count || params->max_tokens;
}

TKD_HOST_DEVICE bool tkd_may_force(const tkd_params *params) {
    return params->forced_output.count > params->output.count || params->thinking_budget >= 0;
}

TKD_HOST_DEVICE bool tkd_has_watermark(const tkd_params *params) {
    return params->watermark_key != TKD_NO_WATERMARK;
}

/* Whether the token is the survivor with the largest logit plus noise. */
TKD_HOST_DEVICE bool tkd_draws_a_winner(const tkd_request *request) {
    return request->is_watermarked || request->params->draw == TKD_DRAW_GUMBEL;
}

TKD_HOST_DEVICE bool tkd_is_edit(uint32_t step) {
    return step == TKD_STEP_PENALTIES || step == TKD_STEP_DRY;
}

/* How many edits the order names before its first filter. An edit that it names after a filter is
 * late: it changes only the candidates. */
TKD_HOST_DEVICE size_t tkd_early_edits(const tkd_params *params) {
    size_t count = 0;
    while (count < TKD_MAX_ORDER && tkd_is_edit(params->order[count]))
        count++;
    return count;
}

TKD_HOST_DEVICE bool tkd_is_late(const tkd_params *params, uint32_t edit) {
    for (size_t i = tkd_early_edits(params); i < TKD_MAX_ORDER; i++)
        if (params->order[i] == edit)
            return true;
    return false;
}

TKD_HOST_DEVICE bool tkd_is_greedy(const tkd_params *params) {
    return params->temperature == 0 && params->dynatemp_range == 0;
}

TKD_HOST_DEVICE bool tkd_tosses_xtc_coin(const tkd_params *params) {
    return params->xtc_probability > 0 && params->xtc_probability < 1;
}

/* Whether a result would depend on a seed that the row was not given. */
TKD_HOST_DEVICE bool tkd_lacks_seed(const tkd_params *params, bool draws) {
    bool draws_by_seed = draws && !params->uniforms && !tkd_is_greedy(params);
    return params->seed == TKD_NO_SEED && (draws_by_seed || tkd_tosses_xtc_coin(params));
}

typedef enum { TKD_RAW, TKD_UNTRUNCATED, TKD_PROCESSED } tkd_logprob_kind;

TKD_HOST_DEVICE tkd_logprob_kind tkd_logprob_kind_of(const tkd_params *params) {
    if (!tkd_rule(params, TKD_RULE_LOGPROBS_PROCESSED))
        return tkd_rule(params, TKD_RULE_LOGPROBS_UNTRUNCATED) ? TKD_UNTRUNCATED : TKD_RAW;
    return tkd_is_greedy(params) && tkd_rule(params, TKD_RULE_GREEDY_LOGPROBS_UNTRUNCATED)
               ? TKD_UNTRUNCATED
               : TKD_PROCESSED;
}

TKD_HOST_DEVICE bool tkd_skips_row(int32_t scored) {
    return scored == TKD_SKIP_ROW || scored == -1;
}

/* A caller who scores tokens with options wants them heeded, so scores are processed
 * log-probabilities unless a rule names another kind. */
TKD_HOST_DEVICE uint32_t tkd_rules_for_scores(uint32_t rules) {
    uint32_t others = TKD_RULE_LOGPROBS_RAW | TKD_RULE_LOGPROBS_UNTRUNCATED;
    return rules & others ? rules : rules | TKD_RULE_LOGPROBS_PROCESSED;
}

/* ---- The history: prompt, output and accepted draft, as one sequence. By rule, it may hold
 * ids that are not tokens. ---- */

TKD_HOST_DEVICE size_t tkd_history_length(const tkd_request *request) {
    return request->params->prompt.count + request->params->output.count + request->draft.count;
}

TKD_HOST_DEVICE size_t tkd_output_length(const tkd_request *request) {
    return request->params->output.count + request->draft.count;
}

TKD_HOST_DEVICE int32_t tkd_history_at(const tkd_request *request, size_t position) {
    const tkd_params *params = request->params;
    if (position < params->prompt.count)
        return params->prompt.ids[position];
    position -= params->prompt.count;
    return position < params->output.count ? params->output.ids[position]
                                           : request->draft.ids[position - params->output.count];
}

/* A token's age is how many tokens follow it in the history, so age 0 is the latest. */
TKD_HOST_DEVICE int32_t tkd_history_back(const tkd_request *request, size_t age) {
    return tkd_history_at(request, tkd_history_length(request) - 1 - age);
}

TKD_HOST_DEVICE size_t tkd_penalty_window(const tkd_params *params) {
    if (params->penalty_window == 0 && tkd_rule(params, TKD_RULE_WINDOW_OF_64))
        return 64;
    return params->penalty_window > 0 ? (size_t)params->penalty_window : SIZE_MAX;
}

TKD_HOST_DEVICE size_t tkd_dry_span(const tkd_request *request) {
    int32_t window = request->params->dry_window;
    return tkd_min_size(tkd_history_length(request), window > 0 ? (size_t)window : SIZE_MAX);
}

TKD_HOST_DEVICE size_t tkd_bad_words_span(const tkd_request *request) {
    const tkd_params *params = request->params;
    size_t skipped = tkd_rule(params, TKD_RULE_BAD_WORDS_SKIP_PROMPT) ? params->prompt.count : 0;
    return tkd_history_length(request) - skipped;
}

/* Whether the penalties use the caller's counts. Draft tokens move a window on, which the counts
 * cannot follow. */
TKD_HOST_DEVICE bool tkd_reads_counts(const tkd_request *request) {
    return request->params->counts &&
           (request->draft.count == 0 || tkd_penalty_window(request->params) == SIZE_MAX);
}

#endif
