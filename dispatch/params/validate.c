/* Checks the parameters that belong to no one step. options.c checks the rest. */
#include "validate.h"

#include "options.h"
#include "steps/table.h"

bool tkd_valid_history_ids(tkd_ids list, size_t vocab, uint32_t rules) {
    return rules & TKD_RULE_HISTORY_HOLDS_ANY_ID ? tkd_valid_list(list.ids, list.count)
                                                 : tkd_valid_ids(list, vocab);
}

/* The top bit is set for a value above `most`. */
static uint32_t excess(uint32_t value, uint32_t most) { return value | (most - value); }

/* Checks four counts at a time, as plain words, so that the loop vectorises: a long history has
 * thousands of counts. */
static bool valid_counts(const tkd_params *params, size_t vocab) {
    enum { WORDS = 3, GROUP = 4 * WORDS };
    _Static_assert(sizeof(tkd_count) == WORDS * sizeof(uint32_t) && offsetof(tkd_count, id) == 0,
                   "a count is its id and two numbers");
    if (!tkd_valid_list(params->counts, params->counts_count))
        return false;
    if (!params->counts_count)
        return true;
    const uint32_t *words = (const uint32_t *)params->counts;
    size_t count = params->counts_count * WORDS, done = 0;
    uint32_t most[GROUP], faults[GROUP] = {0}, any = 0;
    for (size_t i = 0; i < GROUP; i++)
        most[i] = i % WORDS ? TKD_MAX_LIST : (uint32_t)vocab - 1;
    for (; done + GROUP <= count; done += GROUP)
        for (size_t i = 0; i < GROUP; i++)
            faults[i] |= excess(words[done + i], most[i]);
    for (size_t i = 0; done + i < count; i++)
        faults[i] |= excess(words[done + i], most[i]);
    bool any_id = tkd_rule(params, TKD_RULE_HISTORY_HOLDS_ANY_ID);
    for (size_t i = 0; i < GROUP; i++)
        any |= any_id && i % WORDS == 0 ? 0 : faults[i];
    return any >> 31 == 0;
}

tkd_status tkd_validate_history(const tkd_params *params, size_t vocab) {
    if (!tkd_valid_history_ids(params->prompt, vocab, params->rules))
        return TKD_ERR_PROMPT;
    return tkd_valid_history_ids(params->output, vocab, params->rules) ? TKD_OK : TKD_ERR_OUTPUT;
}

static bool valid_allowed(tkd_ids allowed, size_t vocab) {
    return allowed.count == TKD_ALL ? !allowed.ids : allowed.count && tkd_valid_ids(allowed, vocab);
}

static tkd_status validate_lists(const tkd_params *params, size_t vocab, uint32_t draws) {
    for (uint32_t i = 0; params->uniforms && i < draws; i++)
        if (!tkd_valid_uniform(params->uniforms[i]))
            return TKD_ERR_UNIFORM;
    if (!valid_counts(params, vocab))
        return TKD_ERR_COUNTS;
    /* Counts exist to spare a long history from being walked, so the history is checked only if a
     * step reads it. */
    if (!params->counts || tkd_reads_history(params)) {
        tkd_status status = tkd_validate_history(params, vocab);
        if (status != TKD_OK)
            return status;
    }
    if (!valid_allowed(params->allowed, vocab))
        return TKD_ERR_ALLOWED;
    if (!tkd_valid_bitmask(params->bitmask, params->bitmask_words))
        return TKD_ERR_BITMASK;
    return tkd_valid_ids(params->query, vocab) ? TKD_OK : TKD_ERR_QUERY;
}

tkd_status tkd_validate(const tkd_params *params, size_t vocab, uint32_t draws) {
    if (!tkd_valid_rules(params->rules))
        return TKD_ERR_RULES;
    tkd_status status = tkd_first_fault(tkd_check_options(params, vocab, true),
                                        validate_lists(params, vocab, draws));
    return status == TKD_OK && !tkd_valid_draw(params) ? TKD_ERR_DRAW : status;
}

tkd_status tkd_validate_step(const tkd_params *step, size_t vocab, uint32_t draws) {
    return tkd_first_fault(tkd_check_options(step, vocab, false),
                           validate_lists(step, vocab, draws));
}
