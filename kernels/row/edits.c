/* Bias, penalties and bans. */
#include "row/edits.h"

#include "steps/samplers.h"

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

/* Counts the last `*window` of `tokens`, and takes them off the window. */
static inline void count_tokens(tkd_counters *counters, tkd_ids tokens, size_t *window,
                                uint32_t repeated, uint32_t occurrences) {
    size_t taken = tkd_min_size(tokens.count, *window);
    *window -= taken;
    for (size_t i = tokens.count - taken; i < tokens.count; i++) {
        int32_t id = tokens.ids[i];
        tkd_expect(counters, tokens.ids[tkd_min_size(i + TKD_LOOKAHEAD, tokens.count - 1)]);
        if (tkd_is_token(id, counters->vocab))
            tkd_set_counter(counters, id, (tkd_enter(counters, id) + occurrences) | repeated);
    }
}

static inline void add_counts(tkd_counters *counters, const tkd_count *counts, size_t length,
                              bool prompt_repeats, bool prompt_counts) {
    for (size_t i = 0; i < length; i++) {
        tkd_count more = counts[i];
        tkd_expect(counters, counts[tkd_min_size(i + TKD_LOOKAHEAD, length - 1)].id);
        if (!tkd_is_token(more.id, counters->vocab))
            continue;
        uint32_t counter = tkd_enter(counters, more.id);
        counter |= more.in_output + more.in_prompt * prompt_repeats ? REPEATED : 0;
        uint32_t count =
            tkd_add_count(counter & ~REPEATED, more.in_output + more.in_prompt * prompt_counts);
        tkd_set_counter(counters, more.id, (counter & REPEATED) | count);
    }
}

static tkd_counters count_history(const tkd_row *row) {
    const tkd_params *params = row->params;
    bool prompt_repeats = !tkd_rule(params, TKD_RULE_REPETITION_SKIPS_PROMPT);
    bool prompt_counts = tkd_rule(params, TKD_RULE_FREQUENCY_COUNTS_PROMPT);
    size_t window = tkd_penalty_window(params);
    tkd_counters counters = tkd_start_counting(row);
    count_tokens(&counters, row->request->draft, &window, REPEATED, 1);
    if (tkd_reads_counts(row->request)) {
        add_counts(&counters, params->counts, params->counts_count, prompt_repeats, prompt_counts);
        return counters;
    }
    count_tokens(&counters, params->output, &window, REPEATED, 1);
    if (prompt_counts || (prompt_repeats && params->repetition_penalty != 1))
        count_tokens(&counters, params->prompt, &window, prompt_repeats ? REPEATED : 0,
                     prompt_counts);
    return counters;
}

/* tkd_repeat and tkd_count_penalty, with look-ups in place of branches that a history would
 * mispredict. Where a penalty does not apply, its operand changes no bit. */
static void penalise(tkd_row *row) {
    const tkd_params *params = row->params;
    const float repetition[] = {1, params->repetition_penalty};
    const float presence[] = {0, params->presence_penalty}, frequency = params->frequency_penalty;
    const tkd_counters counters = count_history(row);
    for (size_t i = 0; i < counters.count; i++) {
        uint32_t counter = tkd_counter(&counters, counters.ids[i]), count = counter & ~REPEATED;
        float logit = counters.waiting[i];
        uint32_t repeated = counter / REPEATED, positive = logit > 0;
        logit = logit * repetition[repeated & ~positive] / repetition[repeated & positive];
        counters.table[counters.ids[i]] =
            tkd_subtract(logit, (float)(int32_t)count * frequency + presence[count != 0]);
    }
    row->edit_count = counters.count;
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
