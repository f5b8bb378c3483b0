#include "validate.h"

#include "steps/table.h"

#define KNOWN_RULES (2u * TKD_RULE_MASK_LOW_LOGITS - 1)
#define LOGPROB_KINDS (TKD_RULE_LOGPROBS_PROCESSED | TKD_RULE_LOGPROBS_UNTRUNCATED)

/* Each of these is false for NaN. */
static bool in_unit(double value) { return value >= 0 && value <= 1; }
static bool below_one(double value) { return value >= 0 && value < 1; }
static bool at_least(float value, float least) { return value >= least && value <= FLT_MAX; }
static bool is_finite(float value) { return at_least(value, -FLT_MAX); }

static bool valid_list(const void *entries, size_t count) {
    return count <= TKD_MAX_LIST && (entries || !count);
}

bool tkd_valid_ids(tkd_ids list, size_t vocab) {
    if (!valid_list(list.ids, list.count))
        return false;
    /* One of the two terms has its top bit set for an id out of range. This form vectorises. */
    uint32_t last = (uint32_t)vocab - 1, faults = 0;
    for (size_t i = 0; i < list.count; i++)
        faults |= (uint32_t)list.ids[i] | (last - (uint32_t)list.ids[i]);
    return faults >> 31 == 0;
}

bool tkd_valid_history_ids(tkd_ids list, size_t vocab, uint32_t rules) {
    return rules & TKD_RULE_HISTORY_HOLDS_ANY_ID ? valid_list(list.ids, list.count)
                                                 : tkd_valid_ids(list, vocab);
}

bool tkd_valid_bitmask(const uint32_t *bitmask, size_t words) {
    return valid_list(bitmask, words) && (words || !bitmask);
}

static bool valid_sequences(tkd_sequences sequences, size_t vocab, size_t most_ids) {
    if (!valid_list(sequences.lengths, sequences.count))
        return false;
    size_t total = 0;
    for (size_t i = 0; i < sequences.count; i++) {
        if (sequences.lengths[i] < 1 || (size_t)sequences.lengths[i] > most_ids - total)
            return false;
        total += (size_t)sequences.lengths[i];
    }
    return tkd_valid_ids((tkd_ids){sequences.ids, total}, vocab);
}

static bool valid_counts(const tkd_params *params, size_t vocab) {
    if (!valid_list(params->counts, params->counts_count))
        return false;
    bool any_id = tkd_rule(params, TKD_RULE_HISTORY_HOLDS_ANY_ID);
    for (size_t i = 0; i < params->counts_count; i++) {
        tkd_count count = params->counts[i];
        if (!(any_id || tkd_is_token(count.id, vocab)) || count.in_prompt > TKD_MAX_LIST ||
            count.in_output > TKD_MAX_LIST)
            return false;
    }
    return true;
}

static bool valid_bias(const tkd_params *params, size_t vocab) {
    if (!valid_list(params->bias, params->bias_count))
        return false;
    for (size_t i = 0; i < params->bias_count; i++)
        if (!tkd_is_token(params->bias[i].id, vocab) || !(params->bias[i].value <= FLT_MAX))
            return false;
    return true;
}

static tkd_status validate_filters(const tkd_params *params, uint32_t draws) {
    if (params->rules & ~KNOWN_RULES || (params->rules & LOGPROB_KINDS) == LOGPROB_KINDS)
        return TKD_ERR_RULES;
    if (!at_least(params->temperature, 0))
        return TKD_ERR_TEMPERATURE;
    if (!in_unit(params->top_p))
        return TKD_ERR_TOP_P;
    if (!in_unit(params->min_p))
        return TKD_ERR_MIN_P;
    for (uint32_t i = 0; params->uniforms && i < draws; i++)
        if (!below_one(params->uniforms[i]))
            return TKD_ERR_UNIFORM;
    return params->min_keep < 0 ? TKD_ERR_MIN_KEEP : TKD_OK;
}

tkd_status tkd_validate_history(const tkd_params *params, size_t vocab) {
    if (!tkd_valid_history_ids(params->prompt, vocab, params->rules))
        return TKD_ERR_PROMPT;
    return tkd_valid_history_ids(params->output, vocab, params->rules) ? TKD_OK : TKD_ERR_OUTPUT;
}

static tkd_status validate_penalties(const tkd_params *params, size_t vocab) {
    float least = tkd_rule(params, TKD_RULE_REPETITION_BELOW_ONE) ? FLT_TRUE_MIN : 1;
    if (!at_least(params->repetition_penalty, least))
        return TKD_ERR_REPETITION_PENALTY;
    if (!is_finite(params->frequency_penalty))
        return TKD_ERR_FREQUENCY_PENALTY;
    if (!is_finite(params->presence_penalty))
        return TKD_ERR_PRESENCE_PENALTY;
    if (params->penalty_window < -1)
        return TKD_ERR_PENALTY_WINDOW;
    if (!valid_counts(params, vocab))
        return TKD_ERR_COUNTS;
    /* Counts exist to spare a long history from being walked, so it is checked only if read. */
    return !params->counts || tkd_reads_history(params) ? tkd_validate_history(params, vocab)
                                                        : TKD_OK;
}

static tkd_status validate_constraints(const tkd_params *params, size_t vocab) {
    tkd_ids allowed = params->allowed;
    if (!valid_bias(params, vocab))
        return TKD_ERR_BIAS;
    if (allowed.count == TKD_ALL ? allowed.ids != NULL
                                 : !allowed.count || !tkd_valid_ids(allowed, vocab))
        return TKD_ERR_ALLOWED;
    if (!tkd_valid_ids(params->banned, vocab))
        return TKD_ERR_BANNED;
    if (!tkd_valid_bitmask(params->bitmask, params->bitmask_words))
        return TKD_ERR_BITMASK;
    return tkd_valid_ids(params->query, vocab) ? TKD_OK : TKD_ERR_QUERY;
}

static tkd_status validate_samplers(const tkd_params *params, size_t vocab) {
    if (!in_unit(params->typical_p))
        return TKD_ERR_TYPICAL_P;
    if (!below_one(params->epsilon_cutoff))
        return TKD_ERR_EPSILON_CUTOFF;
    if (!below_one(params->eta_cutoff))
        return TKD_ERR_ETA_CUTOFF;
    if (params->no_repeat_ngram_size < 0 || params->no_repeat_ngram_size > TKD_MAX_MATCH)
        return TKD_ERR_NGRAM;
    if (!valid_sequences(params->bad_words, vocab, TKD_MAX_LIST))
        return TKD_ERR_BAD_WORDS;
    if (!is_finite(params->top_n_sigma))
        return TKD_ERR_TOP_N_SIGMA;
    if (!in_unit(params->xtc_probability) || !in_unit(params->xtc_threshold))
        return TKD_ERR_XTC;
    if (!at_least(params->dry_multiplier, 0) || !at_least(params->dry_base, 1) ||
        params->dry_allowed_length < 0 || params->dry_window < -1 ||
        !valid_sequences(params->dry_breakers, vocab, TKD_MAX_BREAKERS))
        return TKD_ERR_DRY;
    if (!at_least(params->dynatemp_range, 0) || !at_least(params->dynatemp_exponent, 0))
        return TKD_ERR_DYNATEMP;
    if (!at_least(params->mirostat_tau, 0) || !at_least(params->mirostat_eta, 0) ||
        !is_finite(params->mirostat_mu))
        return TKD_ERR_MIROSTAT;
    return TKD_OK;
}

tkd_status tkd_validate(const tkd_params *params, size_t vocab, uint32_t draws) {
    tkd_status status = validate_filters(params, draws);
    if (status == TKD_OK)
        status = validate_penalties(params, vocab);
    if (status == TKD_OK)
        status = validate_constraints(params, vocab);
    return status == TKD_OK ? validate_samplers(params, vocab) : status;
}
