#include "chain.h"

#include "../params/constraints.h"
#include "request/stops.h"

/* How far from 1 a softmax in f32 can sum. */
#define ROUNDING 1e-4
/* How far from 1 a softmax can sum in bf16, or once it has lost its far tail. */
#define MASS_TOLERANCE 0.01

/* A position's row. `request` points at `params`, so the struct is never copied. */
typedef struct {
    tkd_params params;
    tkd_request request;
} position;

/* `before` is the draft tokens that lead to this row of the request. */
static tkd_status go_to_row(const tkd_chain *chain, size_t own_row, tkd_ids before, position *at) {
    const tkd_drafts *drafts = chain->drafts;
    size_t row = chain->first_row + own_row;
    at->params = chain->params;
    at->params.step += before.count;
    if (drafts->bitmasks) {
        if (!chain->position_mask)
            at->params.bitmask = NULL;
        tkd_intersect_bitmask(&at->params, drafts->bitmasks + row * drafts->bitmask_words,
                              drafts->bitmask_words, chain->position_mask);
    }
    return tkd_call_position(chain->call, row, &at->params, before, chain->scratch, &at->request);
}

static tkd_status go_to(const tkd_chain *chain, size_t index, position *at) {
    return go_to_row(chain, index, (tkd_ids){chain->tokens.ids, index}, at);
}

static tkd_status go_along(const tkd_chain *chain, const tkd_path *path, size_t depth,
                           position *at) {
    return go_to_row(chain, tkd_row_on(path, depth), (tkd_ids){path->tokens, depth}, at);
}

static tkd_status sample_at(const tkd_chain *chain, const position *at,
                            const tkd_outputs *outputs) {
    return tkd_sample_position(chain->call->backend->algorithm, &at->request, outputs);
}

static void extend(tkd_path *path, const tkd_chain *chain, size_t index) {
    path->indices[path->count] = (int32_t)index;
    path->tokens[path->count++] = chain->tokens.ids[index];
}

/* ---- What the drafter claims ---- */

static double fraction_of(uint64_t mass) { return (double)mass / TKD_BEST_WEIGHT; }
static bool is_near_one(uint64_t mass, double tolerance) {
    return fabs(fraction_of(mass) - 1) <= tolerance;
}

/* Judging a token as if it were chosen, not drawn, is exact wherever the token came from. So a
 * token is judged that way if its probabilities are not a distribution. */
static tkd_status read_proposal(const tkd_chain *chain, size_t index, tkd_proposal *proposal) {
    *proposal = (tkd_proposal){.token = chain->tokens.ids[index], .chance = 1};
    if (!chain->probs)
        return TKD_OK;
    const tkd_backend *backend = chain->call->backend;
    const float *probs = chain->probs + index * chain->drafts->probs_stride;
    size_t width = chain->drafts->draft_vocab,
           both_have = tkd_min_size(width, chain->call->batch.vocab);
    float chance = tkd_is_token(proposal->token, width) ? probs[proposal->token] : 0;
    if (chance == 0)
        proposal->chance = 0;

    uint64_t mass, padding;
    if (!backend->algorithm->draft_mass(backend->passes, probs, both_have, &mass))
        return tkd_rule(&chain->params, TKD_RULE_TOLERATE_NON_FINITE) ? TKD_OK
                                                                      : TKD_ERR_DRAFT_PROBS;
    /* Past the target's vocabulary lies either more of the drafter's mass, or anything at all. */
    if (!is_near_one(mass, ROUNDING) &&
        backend->algorithm->draft_mass(backend->passes, probs + both_have, width - both_have,
                                       &padding))
        mass += padding;
    float sum = is_near_one(mass, ROUNDING) ? 1 : (float)fraction_of(mass);
    if (is_near_one(mass, MASS_TOLERANCE) && chance > 0)
        *proposal = (tkd_proposal){proposal->token, chance / sum, probs, both_have, sum};
    return TKD_OK;
}

static tkd_status verify_token(const tkd_chain *chain, const position *at, tkd_verdict *verdict) {
    tkd_proposal proposal;
    tkd_status status = read_proposal(chain, at->request.draft.count, &proposal);
    if (status != TKD_OK)
        return status;
    return tkd_verify_position(chain->call->backend->algorithm, &at->request, &proposal, verdict);
}

/* ---- The positions after a rejection. Another seed might have reached them. ---- */

static tkd_status check_position(const tkd_chain *chain, size_t index) {
    position at;
    tkd_proposal proposal;
    tkd_status status = go_to(chain, index, &at);
    if (status == TKD_OK && index < chain->tokens.count)
        status = read_proposal(chain, index, &proposal);
    return status == TKD_OK ? tkd_check_position(chain->call->backend->algorithm, &at.request)
                            : status;
}

static bool is_acceptable(const tkd_chain *chain, size_t index) {
    position at;
    go_to(chain, index, &at);
    for (int coin = 0; coin < 2; coin++) {
        if (tkd_tosses_xtc_coin(&chain->params))
            at.params.xtc_probability = coin;
        tkd_verdict verdict;
        if (verify_token(chain, &at, &verdict) == TKD_OK && verdict.acceptable)
            return true;
    }
    return false;
}

/* A fault behind a token that no seed accepts is ignored: engines leave such rows undefined. */
static tkd_status check_rest(const tkd_chain *chain, size_t rejected) {
    tkd_status status = TKD_OK;
    size_t last = rejected;
    while (status == TKD_OK && last < chain->tokens.count)
        status = check_position(chain, ++last);
    if (status == TKD_ERR_FINISHED)
        return TKD_OK;
    for (size_t index = rejected; status != TKD_OK && index < last; index++)
        if (!is_acceptable(chain, index))
            return TKD_OK;
    return status;
}

/* Accepts each draft token with probability min(1, p / q). Whether the walk fails does not depend
 * on the seed. */
static tkd_status walk_by_ratio(const tkd_chain *chain, tkd_path *path) {
    for (size_t index = 0;; extend(path, chain, index++)) {
        int32_t *next_token = &path->tokens[index];
        position at;
        tkd_status status = go_to(chain, index, &at);
        if (status != TKD_OK)
            return status;
        if (index == chain->tokens.count) {
            tkd_outputs bonus = tkd_outputs_of(next_token, NULL);
            return sample_at(chain, &at, &bonus);
        }
        tkd_verdict verdict;
        status = verify_token(chain, &at, &verdict);
        if (status != TKD_OK)
            return status;
        if (!verdict.accepted) {
            *next_token = verdict.replacement;
            bool might_go_on = verdict.acceptable || tkd_tosses_xtc_coin(&chain->params);
            return might_go_on ? check_rest(chain, index) : TKD_OK;
        }
        /* To draw afresh wherever the drafter proposes a stop would change the distribution. */
        *next_token = chain->tokens.ids[index];
        if (tkd_finish_after(&at.request, *next_token))
            return TKD_OK;
    }
}

/* ---- Gumbel draws, watermarks and trees: draw as with no draft, while the draft agrees ---- */

/* The index of the first draft token that follows the path and equals `token`; or the draft's
 * length, if there is none. */
static size_t find_child(const tkd_chain *chain, const tkd_path *path, int32_t token) {
    size_t index = tkd_row_on(path, path->count);
    int32_t parent = (int32_t)index - 1;
    while (index < chain->tokens.count &&
           (chain->tokens.ids[index] != token ||
            (chain->parents ? chain->parents[index] : (int32_t)index - 1) != parent))
        index++;
    return index;
}

static tkd_status walk_by_drawing(const tkd_chain *chain, tkd_path *path) {
    for (;;) {
        position at;
        tkd_outputs outputs = tkd_outputs_of(&path->tokens[path->count], NULL);
        tkd_status status = go_along(chain, path, path->count, &at);
        if (status == TKD_OK)
            status = sample_at(chain, &at, &outputs);
        if (status != TKD_OK)
            return status;
        size_t child = find_child(chain, path, *outputs.tokens);
        if (child == chain->tokens.count || tkd_finish_after(&at.request, *outputs.tokens))
            return TKD_OK;
        extend(path, chain, child);
    }
}

tkd_status tkd_walk_draft(const tkd_chain *chain, tkd_path *path) {
    bool has_noise = chain->params.draw == TKD_DRAW_GUMBEL || tkd_has_watermark(&chain->params);
    return chain->parents || has_noise ? walk_by_drawing(chain, path) : walk_by_ratio(chain, path);
}

tkd_status tkd_report_path(const tkd_chain *chain, const tkd_path *path, size_t depth,
                           const tkd_outputs *outputs) {
    position at;
    tkd_status status = go_along(chain, path, depth, &at);
    at.request.given_token = &path->tokens[depth];
    return status == TKD_OK ? sample_at(chain, &at, outputs) : status;
}
