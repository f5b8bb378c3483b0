/* Bias, penalties and bans. */
#include "pipeline/edits.h"

#include "samplers/samplers.h"

/* A counter's top bit says that the repetition penalty applies; the rest is the frequency count. */
#define REPEATED 0x80000000u

static bool has_penalties(const tkd_params *params) {
    return params->repetition_penalty != 1 || params->frequency_penalty != 0 ||
           params->presence_penalty != 0;
}

bool tkd_has_edits(const tkd_params *params) {
    return has_penalties(params) || params->bias_count || params->banned.count ||
           params->dry_multiplier > 0 || params->no_repeat_ngram_size || params->bad_words.count;
}

static void add_bias(tkd_row *row) {
    float *logits = tkd_edited_logits(row);
    for (size_t i = 0; i < row->params->bias_count; i++) {
        tkd_bias bias = row->params->bias[i];
        tkd_touch(row, bias.id);
        logits[bias.id] = tkd_add_bias(logits[bias.id], bias.value);
    }
}

static inline void note(tkd_row *row, int32_t id, bool repeated, uint32_t occurrences) {
    tkd_touch(row, id);
    uint32_t *counter = &tkd_counters(row)[id];
    uint32_t count = tkd_add_count(*counter & ~REPEATED, occurrences);
    *counter = (*counter & REPEATED) | (repeated ? REPEATED : 0) | count;
}

/* Counts the last `*window` of `tokens`, and takes them off the window. */
static void count_tokens(tkd_row *row, tkd_ids tokens, size_t *window, bool repeated,
                         uint32_t occurrences) {
    size_t taken = tkd_min_size(tokens.count, *window);
    *window -= taken;
    for (size_t i = tokens.count - taken; i < tokens.count; i++)
        note(row, tokens.ids[i], repeated, occurrences);
}

static void count_history(tkd_row *row) {
    const tkd_params *params = row->params;
    bool prompt_repeats = !tkd_rule(params, TKD_RULE_REPETITION_SKIPS_PROMPT);
    bool prompt_counts = tkd_rule(params, TKD_RULE_FREQUENCY_COUNTS_PROMPT);
    size_t window = tkd_penalty_window(params);
    count_tokens(row, row->request->draft, &window, true, 1);
    if (!tkd_reads_counts(row->request)) {
        count_tokens(row, params->output, &window, true, 1);
        if (prompt_counts || (prompt_repeats && params->repetition_penalty != 1))
            count_tokens(row, params->prompt, &window, prompt_repeats, prompt_counts);
        return;
    }
    for (size_t i = 0; i < params->counts_count; i++) {
        tkd_count count = params->counts[i];
        note(row, count.id, count.in_output || (prompt_repeats && count.in_prompt),
             count.in_output + (prompt_counts ? count.in_prompt : 0));
    }
}

static void penalise(tkd_row *row) {
    const tkd_params *params = row->params;
    count_history(row);
    const int32_t *ids = tkd_edited_ids(row);
    const uint32_t *counters = tkd_counters(row);
    float *logits = tkd_edited_logits(row);
    for (size_t i = 0; i < row->edit_count; i++) {
        uint32_t counter = counters[ids[i]];
        float logit = logits[ids[i]];
        if (counter & REPEATED)
            logit = tkd_repeat(logit, params->repetition_penalty);
        if (counter & ~REPEATED)
            logit = tkd_subtract(logit, tkd_count_penalty(params, counter & ~REPEATED));
        logits[ids[i]] = logit;
    }
}

void tkd_apply_edits(tkd_row *row) {
    const tkd_params *params = row->params;
    bool bias_last = tkd_rule(params, TKD_RULE_BIAS_AFTER_PENALTIES);
    if (!bias_last)
        add_bias(row);
    if (has_penalties(params))
        penalise(row);
    tkd_dry(row);
    if (bias_last)
        add_bias(row);
    for (size_t i = 0; i < params->banned.count; i++)
        tkd_ban(row, params->banned.ids[i]);
    tkd_ban_ngrams(row);
    tkd_ban_bad_words(row);
}
