/* Random parameters. No expression makes two choices, since C leaves their order open. */
#include "scenario.h"

#include <math.h>

#define ONE_OF(type, ...)                                                                          \
    ((const type[]){__VA_ARGS__})[choose(from, sizeof((const type[]){__VA_ARGS__}) / sizeof(type))]

static bool one_in(chooser *from, size_t odds) { return choose(from, odds) == 1; }

static size_t choose_size(chooser *from, size_t vocab) {
    size_t bound = ONE_OF(size_t, 3, 12, 70, 600, vocab + 2);
    return 1 + choose(from, bound);
}

/* Half the ids come from a few values, so that lists overlap and histories repeat themselves. */
static tkd_ids choose_ids(scenario *made, chooser *from, size_t count) {
    size_t vocab = made->batch.vocab, few = 2 + choose(from, 5), odds = ONE_OF(size_t, 1, 2, 20);
    int32_t *ids = scenario_memory(made, count, sizeof *ids);
    for (size_t i = 0; i < count; i++) {
        bool common = random_below(&from->state, odds) != 0;
        ids[i] = (int32_t)(random_below(&from->state, common ? few : vocab) % vocab);
    }
    return (tkd_ids){ids, count};
}

static tkd_sequences choose_sequences(scenario *made, chooser *from) {
    size_t count = 1 + choose(from, 4), total = 0;
    int32_t *lengths = scenario_memory(made, count, sizeof *lengths);
    for (size_t i = 0; i < count; i++)
        total += (size_t)(lengths[i] = 1 + (int32_t)choose(from, 4));
    return (tkd_sequences){choose_ids(made, from, total).ids, lengths, count};
}

uint32_t *choose_bitmask(scenario *made, chooser *from, size_t words) {
    uint32_t *mask = scenario_memory(made, words, sizeof *mask);
    size_t empty_odds = ONE_OF(size_t, 1, 1, 2, 100), density = choose(from, 2);
    for (size_t i = 0; i < words; i++) {
        uint64_t bits = next_random(&from->state);
        if (i == 0 || random_below(&from->state, empty_odds) == 0)
            mask[i] = (uint32_t)(density ? bits | bits >> 32 : bits & bits >> 32);
    }
    return mask;
}

static void choose_filters(scenario *made, chooser *from, tkd_params *params) {
    if (one_in(from, 2))
        params->temperature =
            ONE_OF(float, 0, 0.05f, 0.3f, 0.7f, 0.8f, 1.3f, 4, 1e-5f, 1e-30f, 1e-45f, 1e5f, 3e38f);
    if (one_in(from, 3))
        params->top_k = (int32_t)choose_size(from, made->batch.vocab);
    if (one_in(from, 2))
        params->top_p = ONE_OF(double, 0, 0.1, 0.5, 0.75, 0.8, 0.9, 0.95, 0.99, 0.9999, 1 - 1e-12);
    if (one_in(from, 4))
        params->min_p = ONE_OF(double, 1e-15, 1e-6, 0.001, 0.05, 0.3, 1);
    params->seed = next_random(&from->state);
    params->step = next_random(&from->state) >> 20;
    params->stream = (uint32_t)choose(from, 3);
}

static void choose_penalties(scenario *made, chooser *from, tkd_params *params) {
    params->prompt = choose_ids(made, from, choose_size(from, 600) - 1);
    params->output = choose_ids(made, from, choose_size(from, 600) - 1);
    if (one_in(from, 3))
        return;
    params->repetition_penalty = ONE_OF(float, 1, 1.1f, 1.5f, 100);
    if (params->rules & TKD_RULE_REPETITION_BELOW_ONE && one_in(from, 3))
        params->repetition_penalty = 0.75f;
    params->frequency_penalty = ONE_OF(float, 0, 0, 0.1f, 2, -0.25f);
    params->presence_penalty = ONE_OF(float, 0, 0, 0.5f, -3);
    params->penalty_window = ONE_OF(int32_t, 0, 0, -1, 1, 7, 100);
    if (!one_in(from, 4))
        return;
    tkd_ids ids = choose_ids(made, from, choose_size(from, 600));
    tkd_count *counts = scenario_memory(made, ids.count, sizeof *counts);
    for (size_t i = 0; i < ids.count; i++) {
        uint32_t both = (uint32_t)random_below(&from->state, 9);
        counts[i] = (tkd_count){ids.ids[i], both % 3, both / 3};
    }
    params->counts = counts;
    params->counts_count = ids.count;
}

static void choose_constraints(scenario *made, chooser *from, tkd_params *params) {
    size_t vocab = made->batch.vocab;
    if (one_in(from, 3)) {
        tkd_ids ids = choose_ids(made, from, choose_size(from, 100));
        tkd_bias *bias = scenario_memory(made, ids.count, sizeof *bias);
        for (size_t i = 0; i < ids.count; i++)
            bias[i] = (tkd_bias){ids.ids[i], ONE_OF(float, 0.5f, -2, 7, 25, -100, -INFINITY)};
        params->bias = bias;
        params->bias_count = ids.count;
    }
    if (one_in(from, 5))
        params->allowed = choose_ids(made, from, choose_size(from, vocab));
    if (one_in(from, 4))
        params->banned = choose_ids(made, from, choose_size(from, vocab / 2));
    if (one_in(from, 3)) {
        params->bitmask_words = (vocab + 31) / 32;
        if (one_in(from, 4))
            params->bitmask_words = 1 + choose(from, params->bitmask_words + 2);
        params->bitmask = choose_bitmask(made, from, params->bitmask_words);
    }
    params->query = choose_ids(made, from, choose(from, 4));
}

static void choose_rare_steps(scenario *made, chooser *from, tkd_params *params) {
    /* Two adjacent bits: this rule, and TKD_RULE_TOP_K_IGNORES_MIN_KEEP. */
    params->rules |= (uint32_t)choose(from, 4) * TKD_RULE_BAD_WORDS_SKIP_PROMPT;
    if (one_in(from, 4))
        params->min_keep = (int32_t)choose_size(from, 100);
    if (one_in(from, 4))
        params->typical_p = ONE_OF(double, 0, 0.2, 0.5, 0.9, 0.999);
    if (one_in(from, 6))
        params->epsilon_cutoff = ONE_OF(double, 1e-20, 3e-4, 0.02, 0.9);
    if (one_in(from, 6))
        params->eta_cutoff = ONE_OF(double, 1e-9, 6e-4, 0.05, 0.9);
    if (one_in(from, 4))
        params->no_repeat_ngram_size = 1 + (int32_t)choose(from, 5);
    if (one_in(from, 4))
        params->bad_words = choose_sequences(made, from);
    if (one_in(from, 6))
        params->top_n_sigma = ONE_OF(float, -1, 0.5f, 1, 3, 8);
    if (one_in(from, 4)) {
        params->xtc_probability = ONE_OF(double, 0.5, 1);
        params->xtc_threshold = ONE_OF(double, 0, 0.001, 0.1, 0.25, 0.5, 0.6);
    }
    if (one_in(from, 3)) {
        params->dry_multiplier = ONE_OF(float, 0.8f, 5);
        params->dry_base = ONE_OF(float, 1, 1.05f, 1.75f, 1e20f);
        params->dry_allowed_length = (int32_t)choose(from, 4);
        params->dry_window = ONE_OF(int32_t, 0, -1, 2, 30);
        if (one_in(from, 2))
            params->dry_breakers = choose_sequences(made, from);
    }
    if (one_in(from, 6)) {
        params->dynatemp_range = ONE_OF(float, 0.3f, 2);
        params->dynatemp_exponent = ONE_OF(float, 0, 0.5f, 1, 3);
    }
    if (made->call == CALL_SAMPLE && one_in(from, 6)) {
        params->mirostat_tau = ONE_OF(float, 2, 5);
        params->mirostat_mu = ONE_OF(float, -1, 0.5f, 4, 10, 5000);
    }
}

/* Replaces one token everywhere by an id that is not a token, so the history still repeats. */
static void add_placeholder(chooser *from, tkd_params *params, size_t vocab) {
    int32_t replaced = (int32_t)choose(from, 4);
    int32_t placeholder =
        ONE_OF(int32_t, -1, -200, INT32_MIN, INT32_MAX, (int32_t)vocab, (int32_t)vocab + 64);
    const tkd_ids lists[] = {params->prompt, params->output};
    for (size_t list = 0; list < 2; list++)
        for (size_t i = 0; i < lists[list].count; i++)
            if (lists[list].ids[i] == replaced)
                ((int32_t *)lists[list].ids)[i] = placeholder;
    for (size_t i = 0; i < params->counts_count; i++)
        if (params->counts[i].id == replaced)
            ((tkd_count *)params->counts)[i].id = placeholder;
}

static void choose_engine_rules(scenario *made, chooser *from, tkd_params *params) {
    if (!one_in(from, 10))
        params->rules |= TKD_RULE_HISTORY_HOLDS_ANY_ID;
    for (size_t left = choose(from, 3); left; left--)
        add_placeholder(from, params, made->batch.vocab);
    if (one_in(from, 2))
        params->rules |= TKD_RULE_GREEDY_LOGPROBS_UNTRUNCATED;
    if (one_in(from, 4))
        params->temperature = 0;
}

/* Sets the order to the start of a shuffle of the steps. The filters are turned on more often, so
 * that the order matters. */
static void choose_order(scenario *made, chooser *from, tkd_params *params) {
    uint8_t steps[] = {TKD_STEP_TOP_N_SIGMA, TKD_STEP_TEMPERATURE, TKD_STEP_TOP_K,   TKD_STEP_TOP_P,
                       TKD_STEP_MIN_P,       TKD_STEP_TYPICAL,     TKD_STEP_EPSILON, TKD_STEP_ETA,
                       TKD_STEP_XTC,         TKD_STEP_TOP_H};
    size_t left = sizeof steps, count = choose(from, left + 1);
    for (size_t i = 0; i < count; i++) {
        size_t chosen = choose(from, left);
        params->order[i] = steps[chosen];
        steps[chosen] = steps[--left];
    }
    choose_filters(made, from, params);
    if (one_in(from, 3))
        params->top_h = ONE_OF(double, 1e-9, 0.4, 0.8, 0.99, 1);
    if (made->call != CALL_SAMPLE || !one_in(from, 3))
        return;
    params->mirostat_tau = 0;
    if (one_in(from, 2)) {
        params->mirostat_version = 1;
        params->mirostat_tau = ONE_OF(float, 2, 5);
        params->mirostat_mu = ONE_OF(float, 0, -1, 4, 15, 5000);
    } else {
        params->adaptive_target = ONE_OF(float, 1e-30f, 0.05f, 0.4f, 1);
        params->adaptive_decay = ONE_OF(float, 0, 0.5f, 0.99f);
        params->adaptive_mean = ONE_OF(float, 0, 0.01f, 0.6f, 7);
    }
}

/* Puts an edit somewhere in the order. Some penalties overflow. */
static void insert_edit(chooser *from, uint8_t edit, tkd_params *params) {
    size_t count = strlen((const char *)params->order), index = choose(from, count + 1);
    memmove(params->order + index + 1, params->order + index, count - index);
    params->order[index] = edit;
    if (one_in(from, 2))
        params->presence_penalty = ONE_OF(float, 1, -2, 3e38f, -3e38f);
    if (one_in(from, 3))
        params->dry_multiplier = 2;
}

/* Often leaves top-p alone or no filter, for which the draw has paths of its own. */
static void choose_draw(chooser *from, tkd_params *params) {
    if (one_in(from, 2)) {
        tkd_params plain = tkd_default_params();
        plain.rules = params->rules;
        plain.seed = params->seed;
        plain.step = params->step;
        plain.bitmask = params->bitmask;
        plain.bitmask_words = params->bitmask_words;
        plain.temperature = ONE_OF(float, 1e-42f, 0.05f, 0.7f, 1, 1, 3, 3e38f);
        plain.top_p = ONE_OF(double, 0.1, 0.5, 0.9, 0.99, 1, 1);
        *params = plain;
    }
    params->draw = one_in(from, 8) ? TKD_DRAW_CDF : TKD_DRAW_GUMBEL;
}

/* The limits lie about the output's length, where they decide something. */
static void choose_stops_and_forcing(scenario *made, chooser *from, tkd_params *params) {
    int32_t length = (int32_t)params->output.count;
    if (one_in(from, 3)) {
        params->stop_ids = choose_ids(made, from, choose(from, 4));
        params->min_tokens = length + (int32_t)choose(from, 3);
    }
    if (one_in(from, 4))
        params->stop_sequences = choose_sequences(made, from);
    if (one_in(from, 4))
        params->max_tokens = length + 2 + (int32_t)choose(from, 20);
    if (one_in(from, 5)) {
        params->forced_output = choose_ids(made, from, (size_t)length + choose(from, 4));
        for (size_t i = 0; i < params->forced_output.count; i += 3)
            ((int32_t *)params->forced_output.ids)[i] = -1;
    }
    if (made->batch.vocab > 8 && one_in(from, 4)) {
        static const int32_t ids[] = {0, 1, 7, 7, 2, 8};
        params->thinking_start = (tkd_ids){ids, 1 + choose(from, 2)};
        params->thinking_message = (tkd_ids){ids + 2, choose(from, 3)};
        params->thinking_end = (tkd_ids){ids + 4, 1 + choose(from, 2)};
        params->thinking_budget = (int32_t)choose(from, 6);
    }
}

static void choose_watermark(scenario *made, chooser *from, tkd_params *params) {
    if (!params->output.count)
        params->output = choose_ids(made, from, 3 + choose(from, 12));
    params->watermark_key = next_random(&from->state);
    params->watermark_width = ONE_OF(int32_t, 1, 4, 4, 7);
}

static uint32_t choose_rules(chooser *from) {
    if (one_in(from, 3))
        return 0;
    uint64_t bits = next_random(&from->state);
    uint32_t rules = (uint32_t)(bits & bits >> 32) & (2 * TKD_RULE_RANK_COUNTS_TIES - 1);
    rules |= ONE_OF(uint32_t, 0, TKD_RULE_LOGPROBS_PROCESSED, TKD_RULE_LOGPROBS_UNTRUNCATED);
    rules |= one_in(from, 2) ? TKD_RULE_TOLERATE_NON_FINITE : 0;
    return rules | (one_in(from, 10) ? TKD_RULE_SKIP_LOGPROBS : 0);
}

uint32_t choose_groups(chooser *from) {
    size_t of_eight = ONE_OF(size_t, 1, 3, 5, 7);
    uint32_t groups = 0;
    for (uint32_t group = 0; group < GROUP_COUNT; group++)
        groups |= (uint32_t)(choose(from, 8) < of_eight) << group;
    return groups;
}

void choose_params(scenario *made, chooser *from, tkd_params *params) {
    *params = tkd_default_params();
    choose_filters(made, from, params);
    if (made->groups & WITH_RULES)
        params->rules = choose_rules(from);
    if (made->groups & WITH_PENALTIES)
        choose_penalties(made, from, params);
    if (made->groups & WITH_CONSTRAINTS)
        choose_constraints(made, from, params);
    if (made->groups & WITH_RARE_STEPS)
        choose_rare_steps(made, from, params);
    if (made->groups & WITH_ENGINE_HISTORIES)
        choose_engine_rules(made, from, params);
    if (made->groups & WITH_ODD_INPUTS && one_in(from, 2))
        params->rules |= TKD_RULE_MASK_LOW_LOGITS;
    if (made->groups & WITH_ORDER)
        choose_order(made, from, params);
    if (made->groups & WITH_GUMBEL && one_in(from, 2))
        choose_draw(from, params);
    if (made->groups & WITH_LATE_EDITS && one_in(from, 2))
        insert_edit(from, TKD_STEP_PENALTIES, params);
    if (made->groups & WITH_LATE_EDITS && one_in(from, 2))
        insert_edit(from, TKD_STEP_DRY, params);
    if (made->groups & WITH_WATERMARK && made->outputs.draws <= 1 && one_in(from, 2))
        choose_watermark(made, from, params);
    if (made->groups & WITH_STOPS_AND_FORCING)
        choose_stops_and_forcing(made, from, params);
}
