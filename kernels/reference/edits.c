#include "edits.h"

static void clear_numbers(ref_row *row) {
    memset(row->numbers, 0, row->request->vocab * sizeof *row->numbers);
}

static void add_bias(ref_row *row) {
    for (size_t i = 0; i < row->params->bias_count; i++) {
        tkd_bias bias = row->params->bias[i];
        row->logits[bias.id] = tkd_add_bias(row->logits[bias.id], bias.value);
    }
}

static void add_count(ref_row *row, int32_t id, uint32_t more) {
    if (tkd_is_token(id, row->request->vocab))
        row->numbers[id] = tkd_add_count((uint32_t)row->numbers[id], more);
}

static void count_history(ref_row *row, bool with_prompt) {
    const tkd_request *request = row->request;
    const tkd_params *params = row->params;
    size_t length = tkd_history_length(request);
    size_t first = length - tkd_min_size(length, tkd_penalty_window(params));
    clear_numbers(row);
    if (tkd_reads_counts(request)) {
        for (size_t i = 0; i < params->counts_count; i++) {
            tkd_count count = params->counts[i];
            add_count(row, count.id, count.in_output + (with_prompt ? count.in_prompt : 0));
        }
        first = length - request->draft.count;
    }
    for (size_t position = first; position < length; position++)
        if (with_prompt || position >= params->prompt.count)
            add_count(row, tkd_history_at(request, position), 1);
}

/* The logits are never divided by the temperature, so a penalty after it is multiplied instead. */
static void subtract(ref_row *row, size_t id, float penalty) {
    row->logits[id] = tkd_subtract(row->logits[id], penalty * row->temperature);
}

static void penalise(ref_row *row) {
    const tkd_params *params = row->params;
    if (params->repetition_penalty == 1 && params->frequency_penalty == 0 &&
        params->presence_penalty == 0)
        return;
    count_history(row, !tkd_rule(params, TKD_RULE_REPETITION_SKIPS_PROMPT));
    for (size_t id = 0; id < row->request->vocab; id++)
        if (row->numbers[id])
            row->logits[id] = tkd_repeat(row->logits[id], params->repetition_penalty);
    count_history(row, tkd_rule(params, TKD_RULE_FREQUENCY_COUNTS_PROMPT));
    for (size_t id = 0; id < row->request->vocab; id++)
        if (row->numbers[id])
            subtract(row, id, tkd_count_penalty(params, (uint32_t)row->numbers[id]));
}

static bool occurs_at(const tkd_request *request, size_t position, const int32_t *ids,
                      size_t count) {
    if (position + count > tkd_history_length(request))
        return false;
    for (size_t i = 0; i < count; i++)
        if (tkd_history_at(request, position + i) != ids[i])
            return false;
    return true;
}

/* How many of the tokens just before `position` equal those that end the history. */
static size_t repeat_before(const tkd_request *request, size_t position, size_t most) {
    size_t length = 0;
    while (length < most &&
           tkd_history_at(request, position - 1 - length) == tkd_history_back(request, length))
        length++;
    return length;
}

static size_t tokens_since_breaker(const tkd_request *request, size_t reach) {
    tkd_sequences breakers = request->params->dry_breakers;
    size_t length = tkd_history_length(request);
    for (size_t after = 1; after <= reach; after++) {
        size_t longest = 0;
        const int32_t *ids = breakers.ids;
        for (size_t i = 0; i < breakers.count; ids += breakers.lengths[i++])
            if (occurs_at(request, length - after, ids, (size_t)breakers.lengths[i]))
                longest = tkd_max_size(longest, (size_t)breakers.lengths[i]);
        if (longest)
            return after - longest;
    }
    return reach;
}

static void dry(ref_row *row) {
    const tkd_request *request = row->request;
    const tkd_params *params = row->params;
    if (params->dry_multiplier == 0)
        return;
    size_t length = tkd_history_length(request), first = length - tkd_dry_span(request);
    size_t most = tokens_since_breaker(request, tkd_min_size(length - first, TKD_MAX_MATCH));
    clear_numbers(row); /* 1 + the longest repeat that each token would extend */
    for (size_t position = first + 1; position < length; position++) {
        int32_t id = tkd_history_at(request, position);
        if (!tkd_is_token(id, request->vocab))
            continue;
        size_t repeat = repeat_before(request, position, tkd_min_size(most, position - first));
        uint64_t *longest = &row->numbers[id];
        if (repeat >= (size_t)params->dry_allowed_length && repeat + 1 > *longest)
            *longest = repeat + 1;
    }
    const int32_t *ids = params->dry_breakers.ids;
    for (size_t i = 0; i < params->dry_breakers.count; ids += params->dry_breakers.lengths[i++])
        if (params->dry_breakers.lengths[i] == 1)
            row->numbers[*ids] = 0;
    for (size_t id = 0; id < request->vocab; id++)
        if (row->numbers[id])
            subtract(row, id, tkd_dry_penalty(params, (size_t)row->numbers[id] - 1));
}

static void ban_sequences(ref_row *row) {
    const tkd_request *request = row->request;
    size_t length = tkd_history_length(request);
    if (row->params->no_repeat_ngram_size) {
        size_t lead = (size_t)row->params->no_repeat_ngram_size - 1;
        for (size_t position = lead; position < length; position++) {
            int32_t id = tkd_history_at(request, position);
            if (tkd_is_token(id, request->vocab) && repeat_before(request, position, lead) == lead)
                row->logits[id] = -INFINITY;
        }
    }
    tkd_sequences words = row->params->bad_words;
    const int32_t *ids = words.ids;
    for (size_t i = 0; i < words.count; ids += words.lengths[i++]) {
        size_t lead = (size_t)words.lengths[i] - 1;
        if (lead <= tkd_bad_words_span(request) && occurs_at(request, length - lead, ids, lead))
            row->logits[ids[lead]] = -INFINITY;
    }
}

static void mask(ref_row *row) {
    const tkd_params *params = row->params;
    bool has_allowed = params->allowed.count != TKD_ALL;
    clear_numbers(row);
    for (size_t i = 0; has_allowed && i < params->allowed.count; i++)
        row->numbers[params->allowed.ids[i]] = 1;
    for (size_t id = 0; id < row->request->vocab; id++) {
        bool in_bitmask = !params->bitmask || (id / 32 < params->bitmask_words &&
                                               (params->bitmask[id / 32] >> id % 32 & 1));
        if (!in_bitmask || (has_allowed && !row->numbers[id]))
            row->logits[id] = -INFINITY;
    }
    for (size_t i = 0; i < params->banned.count; i++)
        row->logits[params->banned.ids[i]] = -INFINITY;
    if (tkd_output_length(row->request) < (size_t)params->min_tokens)
        for (size_t i = 0; i < params->stop_ids.count; i++)
            row->logits[params->stop_ids.ids[i]] = -INFINITY;
}

static void run_edit(ref_row *row, uint8_t step) {
    if (step == TKD_STEP_PENALTIES)
        penalise(row);
    else
        dry(row);
}

static void run_unless_late(ref_row *row, uint8_t step) {
    if (!tkd_is_late(row->params, step))
        run_edit(row, step);
}

void tkd_ref_edit(ref_row *row) {
    bool bias_last = tkd_rule(row->params, TKD_RULE_BIAS_AFTER_PENALTIES);
    bool dry_first = row->params->order[0] == TKD_STEP_DRY;
    row->temperature = 1;
    if (!bias_last)
        add_bias(row);
    run_unless_late(row, dry_first ? TKD_STEP_DRY : TKD_STEP_PENALTIES);
    run_unless_late(row, dry_first ? TKD_STEP_PENALTIES : TKD_STEP_DRY);
    if (bias_last)
        add_bias(row);
    ban_sequences(row);
    mask(row);
}

void tkd_ref_edit_late(ref_row *row, uint8_t step) {
    if (row->has_infinities)
        return;
    run_edit(row, step);
    for (size_t i = 0; i < row->count; i++) {
        float *logit = &row->logits[row->tokens[i].id];
        row->tokens[i].logit = *logit = tkd_held_finite(*logit);
    }
}
