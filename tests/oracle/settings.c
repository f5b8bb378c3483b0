#include "settings.h"

#include "oracle.h"

#define ALPHABET 4 /* so few that a history is full of repeats */
#define ONE_OF(random, ...)                                                                        \
    one_of(random, (const double[]){__VA_ARGS__}, COUNT(((double[]){__VA_ARGS__})))

typedef struct {
    uint64_t *random;
    size_t vocab;
    int32_t favourites[ALPHABET];
} id_source;

bool one_in(uint64_t *random, size_t odds) { return random_below(random, odds) == 0; }

static double one_of(uint64_t *random, const double *values, size_t count) {
    return values[random_below(random, count)];
}

static float between(uint64_t *random, double low, double high) {
    return (float)(low + (high - low) * random_unit(random));
}

size_t any_vocab(uint64_t *random) {
    if (one_in(random, 25))
        return 1000 + random_below(random, 4000);
    return 1 + random_below(random, one_in(random, 2) ? 16 : 200);
}

float *any_rows(uint64_t *random, size_t rows, size_t vocab) {
    row_shape shape = one_in(random, 3) ? SHAPE_FLAT : (row_shape)random_below(random, SHAPE_COUNT);
    float *logits = make_rows(rows, vocab, shape, next_random(random));
    float shift = one_in(random, 2) ? 0 : -19; /* puts the best of a Zipf row on both sides of 0 */
    for (size_t i = 0; i < rows * vocab; i++)
        logits[i] += shift;
    return logits;
}

static int32_t any_id(const id_source *source) {
    return one_in(source->random, 8) ? (int32_t)random_below(source->random, source->vocab)
                                     : source->favourites[random_below(source->random, ALPHABET)];
}

static int32_t *any_ids(const id_source *source, size_t count) {
    int32_t *ids = temporary(count, sizeof *ids);
    for (size_t i = 0; i < count; i++)
        ids[i] = any_id(source);
    return ids;
}

static tkd_ids any_history(const id_source *source, uint32_t rules) {
    size_t count = random_below(source->random, one_in(source->random, 2) ? 4 : 80);
    int32_t *ids = any_ids(source, count);
    for (size_t i = 0; i < count; i++)
        if (rules & TKD_RULE_HISTORY_HOLDS_ANY_ID && one_in(source->random, 6))
            ids[i] = one_in(source->random, 2) ? -1 : (int32_t)source->vocab;
    return (tkd_ids){ids, count};
}

static tkd_sequences any_sequences(const id_source *source) {
    size_t count = 1 + random_below(source->random, 4);
    int32_t *lengths = temporary(count, sizeof *lengths);
    for (size_t i = 0; i < count; i++)
        lengths[i] = (int32_t)ONE_OF(source->random, 1, 2, 2, 3, 3);
    return (tkd_sequences){any_ids(source, 3 * count), lengths, count};
}

static uint32_t any_rules(uint64_t *random) {
    uint32_t rules = (uint32_t)random_below(random, 2 * (size_t)TKD_RULE_MASK_LOW_LOGITS);
    rules &= ~(uint32_t)(TKD_RULE_LOGPROBS_PROCESSED | TKD_RULE_LOGPROBS_UNTRUNCATED |
                         TKD_RULE_SKIP_LOGPROBS);
    return rules |
           (uint32_t)ONE_OF(random, 0, TKD_RULE_LOGPROBS_PROCESSED, TKD_RULE_LOGPROBS_UNTRUNCATED);
}

static void choose_penalties(const id_source *source, tkd_params *params) {
    uint64_t *random = source->random;
    bool below_one = oracle_rule(params, TKD_RULE_REPETITION_BELOW_ONE);
    params->prompt = any_history(source, params->rules);
    params->output = any_history(source, params->rules);
    params->penalty_window = (int32_t)ONE_OF(random, 0, 0, -1, 1, 5, 40);
    if (one_in(random, 2))
        params->repetition_penalty = between(random, below_one ? 0.8 : 1, 1.4);
    if (one_in(random, 2))
        params->frequency_penalty = between(random, -0.05, 0.2);
    if (one_in(random, 2))
        params->presence_penalty = between(random, -1, 2);
    if (one_in(random, 2))
        return;
    params->dry_multiplier = between(random, 0.1, 1.5);
    params->dry_base = between(random, 1, 2);
    params->dry_allowed_length = (int32_t)random_below(random, 4);
    params->dry_window = (int32_t)ONE_OF(random, 0, -1, 3, 10, 50);
    if (one_in(random, 2))
        params->dry_breakers = any_sequences(source);
}

static void choose_constraints(const id_source *source, tkd_params *params) {
    uint64_t *random = source->random;
    params->bias_count = random_below(random, 5);
    tkd_bias *bias = temporary(params->bias_count, sizeof *bias);
    for (size_t i = 0; i < params->bias_count; i++) {
        bias[i].id = any_id(source);
        bias[i].value = one_in(random, 10) ? NONE : between(random, -2, 2);
    }
    params->bias = bias;
    if (one_in(random, 8))
        params->allowed = (tkd_ids){any_ids(source, 2 * source->vocab), 2 * source->vocab};
    if (one_in(random, 5))
        params->banned = (tkd_ids){any_ids(source, 2), 2};
    if (one_in(random, 5)) {
        params->bitmask_words = source->vocab / 32 + (source->vocab < 32 || one_in(random, 2));
        uint32_t *words = temporary(params->bitmask_words, sizeof *words);
        for (size_t i = 0; i < params->bitmask_words; i++)
            words[i] = (uint32_t)next_random(random);
        params->bitmask = words;
    }
    if (one_in(random, 4))
        params->no_repeat_ngram_size = 1 + (int32_t)random_below(random, 5);
    if (one_in(random, 3))
        params->bad_words = any_sequences(source);
}

/* Round values meet the edges of tied tokens exactly. */
static void choose_filters(uint64_t *random, tkd_params *params) {
    size_t odds = 2 + random_below(random, 4);
    params->temperature = one_in(random, 10) ? 0 : between(random, 0.3, 2);
    if (one_in(random, 3))
        params->min_keep = (int32_t)ONE_OF(random, 1, 2, 3, 7, 50);
    if (one_in(random, odds))
        params->top_n_sigma = between(random, 0.5, 5);
    if (one_in(random, odds)) {
        params->dynatemp_range = between(random, 0.1, 1);
        params->dynatemp_exponent = between(random, 0.3, 2);
    }
    if (one_in(random, odds))
        params->top_k = (int32_t)ONE_OF(random, 1, 2, 4, 10, 40, 500);
    if (one_in(random, odds))
        params->top_p = ONE_OF(random, 0, 0.25, 0.5, 0.75, 0.8, 0.9, 0.97);
    if (one_in(random, odds))
        params->min_p = ONE_OF(random, 0.003, 0.02, 0.1, 0.3, 1);
    if (one_in(random, odds))
        params->typical_p = ONE_OF(random, 0, 0.2, 0.5, 0.8, 0.95);
    if (one_in(random, odds))
        params->epsilon_cutoff = ONE_OF(random, 0.0003, 0.004, 0.03, 0.25);
    if (one_in(random, odds))
        params->eta_cutoff = ONE_OF(random, 0.0009, 0.02, 0.1, 0.6);
    if (one_in(random, odds)) {
        params->xtc_probability = ONE_OF(random, 0.3, 0.7, 1);
        params->xtc_threshold = ONE_OF(random, 0.01, 0.05, 0.1, 0.25, 0.5, 0.6);
    }
    if (one_in(random, odds)) {
        params->mirostat_tau = between(random, 0.5, 6);
        params->mirostat_eta = between(random, 0, 1);
        params->mirostat_mu = one_in(random, 3) ? 0 : between(random, -1, 10);
        params->mirostat_version = (int32_t)random_below(random, 3);
    }
    if (one_in(random, 2 * odds))
        params->top_h = ONE_OF(random, 0.137, 0.413, 0.871);
}

static void choose_order(uint64_t *random, tkd_params *params) {
    uint32_t steps = 1;
    while (tkd_step_name(steps + 1))
        steps++;
    for (size_t count = 0, tries = random_below(random, 20); tries; tries--) {
        uint8_t step = (uint8_t)(1 + random_below(random, steps));
        if (!memchr(params->order, step, count))
            params->order[count++] = step;
    }
    /* A dynamic temperature is only near the oracle's, so a penalty that it scales is not exact. */
    const uint8_t *heat = memchr(params->order, TKD_STEP_TEMPERATURE, TKD_MAX_ORDER);
    for (; heat && *heat; heat++)
        if (oracle_is_edit(*heat))
            params->dynatemp_range = 0;
}

tkd_params any_params(uint64_t *random, const float *logits, size_t vocab) {
    tkd_params params = seeded_params();
    oracle_row ranked = oracle_open(&params, oracle_input(&params, logits, vocab), vocab, 1);
    id_source source = {.random = random, .vocab = vocab};
    for (size_t i = 0; i < ALPHABET; i++)
        source.favourites[i] = ranked.tokens[random_below(random, 8) % ranked.count].id;

    params.rules = any_rules(random);
    params.seed = next_random(random);
    params.step = next_random(random);
    params.stream = (uint32_t)next_random(random);
    params.query = (tkd_ids){any_ids(&source, 3), 3};
    if (!one_in(random, 3)) {
        choose_penalties(&source, &params);
        choose_constraints(&source, &params);
    }
    choose_filters(random, &params);
    if (one_in(random, 2))
        choose_order(random, &params);
    return params;
}
