/* Speculative sampling, from Leviathan et al., and one step of beam search. */
#include "oracle.h"

static tkd_params at_position(tkd_params params, tkd_ids draft, size_t position) {
    size_t before = params.output.count;
    int32_t *output = temporary(before + position, sizeof *output);
    for (size_t i = 0; i < before + position; i++)
        output[i] = i < before ? params.output.ids[i] : draft.ids[i - before];
    params.output = (tkd_ids){output, before + position};
    params.step += position;
    return params;
}

/* True if the token is accepted. Otherwise `p` becomes what its replacement is drawn from. */
static bool accepts(const tkd_params *params, double *p, const float *draft_probs, size_t vocab,
                    int32_t token, bool *undecided) {
    double *q = temporary(vocab, sizeof *q);
    for (size_t id = 0; id < vocab; id++)
        q[id] = draft_probs ? draft_probs[id] : (double)(id == (size_t)token);
    double needed = oracle_uniform(params, ORACLE_ACCEPTANCE) * q[token];
    *undecided |= oracle_too_close(log(needed), log(p[token]));
    if (needed < p[token])
        return true;
    for (size_t id = 0; id < vocab; id++)
        p[id] = fmax(p[id] - q[id], 0);
    return false;
}

/* Whether some seed could draw the token. XTC's coin may fall either way. */
static bool has_a_chance(tkd_params params, const float *logits, size_t vocab, int32_t token,
                         bool *undecided) {
    const double coins[] = {floor(params.xtc_probability), ceil(params.xtc_probability)};
    for (size_t i = 0; i < COUNT(coins); i++) {
        params.xtc_probability = coins[i];
        oracle_row target = oracle_survivors(&params, logits, vocab);
        *undecided |= target.undecided;
        if (oracle_probs(&target)[token] * target.total >= ORACLE_LIGHTEST)
            return true;
    }
    return false;
}

static bool runs_dry(const tkd_params *params, const float *logits, size_t vocab, tkd_ids draft,
                     bool *undecided) {
    size_t dry = 0;
    for (; dry <= draft.count; dry++) {
        tkd_params there = at_position(*params, draft, dry);
        if (oracle_survivors(&there, logits + dry * vocab, vocab).count == 0)
            break;
    }
    bool reachable = dry <= draft.count;
    for (size_t position = 0; reachable && position < dry; position++)
        reachable = has_a_chance(at_position(*params, draft, position), logits + position * vocab,
                                 vocab, draft.ids[position], undecided);
    return reachable;
}

oracle_verdict oracle_verify(const tkd_params *params, const float *logits, size_t vocab,
                             tkd_ids draft, const float *draft_probs) {
    oracle_verdict verdict = {0};
    verdict.runs_dry = runs_dry(params, logits, vocab, draft, &verdict.undecided);
    for (size_t position = 0; !verdict.runs_dry && !verdict.masses; position++) {
        tkd_params there = at_position(*params, draft, position);
        oracle_row target = oracle_survivors(&there, logits + position * vocab, vocab);
        verdict.undecided |= target.undecided;
        double *p = oracle_probs(&target);
        bool is_bonus = position == draft.count;
        if (!is_bonus && accepts(&there, p, draft_probs ? draft_probs + position * vocab : NULL,
                                 vocab, draft.ids[position], &verdict.undecided)) {
            verdict.accepted++;
        } else {
            verdict.masses = p;
            verdict.uniform = oracle_uniform(&there, is_bonus ? 0 : ORACLE_REPLACEMENT);
        }
    }
    return verdict;
}

static int best_first(const void *first, const void *second) {
    const oracle_continuation *a = first, *b = second;
    if (a->score != b->score)
        return a->score < b->score ? 1 : -1;
    return a->beam != b->beam ? a->beam - b->beam : a->token - b->token;
}

oracle_continuation *oracle_continuations(const tkd_params *params, const float *logits,
                                          size_t vocab, const float *scores, size_t beams) {
    oracle_continuation *all = temporary(beams * vocab, sizeof *all);
    for (size_t beam = 0; beam < beams; beam++) {
        const double *input = oracle_input(&params[beam], logits + beam * vocab, vocab);
        oracle_row raw = oracle_open(&params[beam], input, vocab, 1);
        const double *edited = oracle_edit(&params[beam], oracle_logprobs(&raw), vocab, false);
        for (size_t id = 0; id < vocab; id++)
            all[beam * vocab + id] =
                (oracle_continuation){(int32_t)beam, (int32_t)id, scores[beam] + edited[id]};
    }
    qsort(all, beams * vocab, sizeof *all, best_first);
    return all;
}
