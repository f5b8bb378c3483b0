/* The input and the edits, which are steps 1 to 6 of docs/sampling.md, each by brute force. */
#include "oracle.h"

#include <float.h>

typedef struct {
    const tkd_params *params;
    double *logits;
    size_t vocab;
    int32_t *history; /* the prompt, then the output */
    size_t length;
    double temperature; /* 1, except in an edit that follows the temperature */
} editing;

/* Steps 2 to 5 are defined as f32 arithmetic, so the oracle's edits are exact. DRY's penalty is
 * rounded once, as a whole. */
static double f32(double value) { return (float)value; }

static bool is_token(const editing *row, int32_t id) { return id >= 0 && (size_t)id < row->vocab; }

static size_t window_start(const editing *row, int32_t window) {
    return window > 0 && (size_t)window < row->length ? row->length - (size_t)window : 0;
}

/* Whether these ids lie in the history at `start`. */
static bool lies_at(const editing *row, size_t start, const int32_t *ids, size_t count) {
    return start + count <= row->length &&
           memcmp(row->history + start, ids, count * sizeof *ids) == 0;
}

static void add_bias(const editing *row) {
    for (size_t i = 0; i < row->params->bias_count; i++) {
        tkd_bias bias = row->params->bias[i];
        row->logits[bias.id] = bias.value < -8192 ? NONE : f32(row->logits[bias.id] + bias.value);
    }
}

static size_t *count_in_window(const editing *row, bool with_prompt) {
    int32_t window = row->params->penalty_window;
    if (window == 0 && oracle_rule(row->params, TKD_RULE_WINDOW_OF_64))
        window = 64;
    size_t *counts = temporary(row->vocab, sizeof *counts);
    for (size_t i = window_start(row, window); i < row->length; i++)
        if (is_token(row, row->history[i]) && (with_prompt || i >= row->params->prompt.count))
            counts[row->history[i]]++;
    return counts;
}

static void penalise_repetition(const editing *row) {
    const size_t *counts =
        count_in_window(row, !oracle_rule(row->params, TKD_RULE_REPETITION_SKIPS_PROMPT));
    double penalty = row->params->repetition_penalty;
    for (size_t id = 0; penalty != 1 && id < row->vocab; id++) {
        double logit = row->logits[id];
        if (counts[id])
            row->logits[id] = f32(logit > 0 ? logit / penalty : logit * penalty);
    }
}

static void penalise_frequency_and_presence(const editing *row) {
    const tkd_params *params = row->params;
    const size_t *counts =
        count_in_window(row, oracle_rule(params, TKD_RULE_FREQUENCY_COUNTS_PROMPT));
    for (size_t id = 0; id < row->vocab; id++) {
        double frequency = f32((double)counts[id] * params->frequency_penalty);
        double penalty = f32(frequency + params->presence_penalty);
        if (counts[id] && penalty != 0)
            row->logits[id] = f32(row->logits[id] - f32(penalty * row->temperature));
    }
}

/* As in llama.cpp, the breaker that counts is the last to start, and the longest of those. */
static size_t tokens_since_breaker(const editing *row, size_t first) {
    tkd_sequences breakers = row->params->dry_breakers;
    size_t since = row->length - first;
    for (size_t start = first; start < row->length; start++) {
        size_t longest = 0;
        const int32_t *ids = breakers.ids;
        for (size_t i = 0; i < breakers.count; ids += breakers.lengths[i++]) {
            size_t length = (size_t)breakers.lengths[i];
            if (length > longest && lies_at(row, start, ids, length))
                longest = length;
        }
        if (longest)
            since = row->length - start - longest;
    }
    return since;
}

static bool is_breaker(tkd_sequences breakers, int32_t id) {
    const int32_t *ids = breakers.ids;
    for (size_t i = 0; i < breakers.count; ids += breakers.lengths[i++])
        if (breakers.lengths[i] == 1 && *ids == id)
            return true;
    return false;
}

static void penalise_repeats(const editing *row) {
    const tkd_params *params = row->params;
    if (params->dry_multiplier == 0)
        return;
    size_t first = window_start(row, params->dry_window), most = tokens_since_breaker(row, first);
    double *penalties = temporary(row->vocab, sizeof *penalties);
    for (size_t next = first + 1; next < row->length; next++) {
        size_t repeat = 0;
        while (repeat < most && repeat < TKD_MAX_MATCH && repeat < next - first &&
               row->history[next - 1 - repeat] == row->history[row->length - 1 - repeat])
            repeat++;
        int32_t id = row->history[next];
        double excess = (double)repeat - params->dry_allowed_length;
        if (excess >= 0 && is_token(row, id) && !is_breaker(params->dry_breakers, id))
            penalties[id] =
                fmax(penalties[id], params->dry_multiplier * pow(params->dry_base, excess));
    }
    for (size_t id = 0; id < row->vocab; id++)
        if (penalties[id] > 0)
            row->logits[id] =
                f32(row->logits[id] - f32(f32(fmin(penalties[id], FLT_MAX)) * row->temperature));
}

static void ban(const editing *row, int32_t id) {
    if (is_token(row, id))
        row->logits[id] = NONE;
}

static void apply_masks(const editing *row) {
    const tkd_params *params = row->params;
    bool *listed = temporary(row->vocab, sizeof *listed);
    for (size_t i = 0; params->allowed.count != TKD_ALL && i < params->allowed.count; i++)
        listed[params->allowed.ids[i]] = true;
    for (size_t id = 0; id < row->vocab; id++) {
        bool has_bit = id / 32 < params->bitmask_words && params->bitmask[id / 32] >> id % 32 & 1;
        if ((params->allowed.count != TKD_ALL && !listed[id]) || (params->bitmask && !has_bit))
            row->logits[id] = NONE;
    }
    for (size_t i = 0; i < params->banned.count; i++)
        ban(row, params->banned.ids[i]);
}

/* Bans the last of these ids if the others end the history, starting no earlier than `earliest`. */
static void never_complete(const editing *row, const int32_t *ids, size_t count, size_t earliest) {
    size_t given = count - 1;
    if (earliest + given <= row->length && lies_at(row, row->length - given, ids, given))
        ban(row, ids[given]);
}

static void ban_ngrams(const editing *row) {
    size_t size = (size_t)row->params->no_repeat_ngram_size;
    for (size_t start = 0; size && start + size <= row->length; start++)
        never_complete(row, row->history + start, size, 0);
}

static void ban_bad_words(const editing *row) {
    tkd_sequences words = row->params->bad_words;
    bool skips_prompt = oracle_rule(row->params, TKD_RULE_BAD_WORDS_SKIP_PROMPT);
    const int32_t *ids = words.ids;
    for (size_t i = 0; i < words.count; ids += words.lengths[i++])
        never_complete(row, ids, (size_t)words.lengths[i],
                       skips_prompt ? row->params->prompt.count : 0);
}

static bool is_shifted(const float *logits, size_t vocab) {
    size_t usual = 0, masks = 0;
    for (size_t id = 0; id < vocab; id++) {
        float logit = logits[id];
        usual += logit >= -4096;
        masks += !(logit >= -0x1p29) || logit == -10000 || logit == -9984 || logit == -65504;
    }
    return !usual && masks < vocab;
}

double *oracle_input(const tkd_params *params, const float *logits, size_t vocab) {
    bool spares = !oracle_rule(params, TKD_RULE_MASK_LOW_LOGITS) && is_shifted(logits, vocab);
    double *input = temporary(vocab, sizeof *input), limit = spares ? -0x1p29 : -8192;
    for (size_t id = 0; id < vocab; id++)
        input[id] = logits[id] < limit ? NONE : logits[id];
    return input;
}

static editing start(const tkd_params *params, size_t vocab, double temperature) {
    size_t prompted = params->prompt.count, length = prompted + params->output.count;
    editing row = {params, temporary(vocab, sizeof *row.logits),
                   vocab,  temporary(length, sizeof *row.history),
                   length, temperature};
    for (size_t i = 0; i < length; i++)
        row.history[i] = i < prompted ? params->prompt.ids[i] : params->output.ids[i - prompted];
    return row;
}

static void run_edit(const editing *row, uint8_t step) {
    if (step == TKD_STEP_DRY) {
        penalise_repeats(row);
    } else {
        penalise_repetition(row);
        penalise_frequency_and_presence(row);
    }
}

bool oracle_is_late(const tkd_params *params, uint8_t edit) {
    const uint8_t *field = memchr(params->order, edit, TKD_MAX_ORDER);
    for (const uint8_t *step = params->order; field && step < field; step++)
        if (!oracle_is_edit(*step))
            return true;
    return false;
}

static void run_edits(const editing *row, bool filters_follow) {
    bool has_run[TKD_MAX_ORDER + 1] = {false};
    for (size_t i = 0; i < TKD_MAX_ORDER + 2; i++) { /* the caller's order, then both edits */
        size_t step = i < TKD_MAX_ORDER ? row->params->order[i] : TKD_STEP_PENALTIES + i % 2;
        if (oracle_is_edit(step) && !has_run[step] &&
            !(filters_follow && oracle_is_late(row->params, (uint8_t)step)))
            run_edit(row, (uint8_t)step);
        has_run[step] = true;
    }
}

double *oracle_edit(const tkd_params *params, const double *logits, size_t vocab,
                    bool filters_follow) {
    editing row = start(params, vocab, 1);
    memcpy(row.logits, logits, vocab * sizeof *logits);
    bool late_bias = oracle_rule(params, TKD_RULE_BIAS_AFTER_PENALTIES);
    if (!late_bias)
        add_bias(&row);
    run_edits(&row, filters_follow);
    if (late_bias)
        add_bias(&row);
    apply_masks(&row);
    ban_ngrams(&row);
    ban_bad_words(&row);
    return row.logits;
}

void oracle_edit_late(oracle_row *survivors, uint8_t edit) {
    editing row = start(survivors->params, survivors->vocab, survivors->temperature);
    oracle_token *end = survivors->tokens + survivors->count;
    for (oracle_token *token = survivors->tokens; token < end; token++)
        row.logits[token->id] = token->logit;
    run_edit(&row, edit);
    for (oracle_token *token = survivors->tokens; token < end; token++)
        token->logit = fmin(fmax(row.logits[token->id], -FLT_MAX), FLT_MAX);
    oracle_sort_by_rank(survivors);
    oracle_weigh(survivors);
}
