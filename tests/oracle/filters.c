/* The filters. Each finds the survivors ranked and weighed, and must leave them ranked. */
#include "oracle.h"

typedef void step(oracle_row *row);

/* ---- What the filters share ---- */

static size_t at_least(size_t count, int32_t least) {
    return count < (size_t)least ? (size_t)least : count;
}

/* The first `count` tokens, but at least one. */
static void keep(oracle_row *row, size_t count) {
    if (count < row->count)
        row->count = at_least(count, 1);
}

static void keep_with_ties(oracle_row *row, size_t count) {
    count = at_least(count, 1);
    while (count < row->count && row->tokens[count].logit == row->tokens[count - 1].logit)
        count++;
    keep(row, count);
}

static size_t count_as_likely_as(oracle_row *row, double logprob) {
    size_t count = 0;
    for (size_t i = 0; i < row->count; i++) {
        row->undecided |= oracle_too_close(row->tokens[i].logprob, logprob);
        count += row->tokens[i].logprob >= logprob;
    }
    return count;
}

/* The length of the shortest prefix that holds this fraction of the mass. */
static size_t count_holding(oracle_row *row, double fraction, bool must_exceed) {
    double weight = 0;
    for (size_t i = 0; i < row->count; i++) {
        weight += row->tokens[i].weight;
        double held = weight / row->total;
        row->undecided |= oracle_too_close(held, fraction);
        if (must_exceed ? held > fraction : held >= fraction)
            return i + 1;
    }
    return row->count;
}

/* ---- The steps ---- */

static void top_n_sigma(oracle_row *row) {
    if (row->params->top_n_sigma <= 0)
        return;
    double mean = 0, variance = 0, best = row->tokens[0].logit, count = (double)row->count;
    for (size_t i = 0; i < row->count; i++)
        mean += row->tokens[i].logit / count;
    for (size_t i = 0; i < row->count; i++)
        variance += pow(row->tokens[i].logit - mean, 2) / count;
    double reach = row->params->top_n_sigma * sqrt(variance);
    size_t within = 0;
    for (size_t i = 0; i < row->count; i++) {
        double gap = best - row->tokens[i].logit;
        row->undecided |= gap > 0 && oracle_too_close(gap, reach);
        within += gap <= reach;
    }
    keep(row, within);
}

static void temperature(oracle_row *row) {
    const tkd_params *params = row->params;
    double chosen = params->temperature;
    if (params->dynatemp_range > 0 && row->count > 1) {
        double low = fmax(0, chosen - params->dynatemp_range);
        double high = chosen + params->dynatemp_range;
        double evenness = oracle_entropy(row) / log((double)row->count);
        chosen = low + (high - low) * pow(evenness, params->dynatemp_exponent);
    }
    if (chosen == 0)
        keep(row, 1);
    else
        row->temperature = chosen;
}

static void top_h(oracle_row *row) {
    if (row->params->top_h == 0)
        return;
    oracle_row best = *row;
    keep(&best, 100);
    oracle_weigh(&best);
    double entropy = oracle_entropy(&best), held = 0;
    size_t count = 0;
    for (; count < best.count; count++) {
        held -= best.tokens[count].weight / best.total * best.tokens[count].logprob;
        row->undecided |= oracle_agrees(held, row->params->top_h * entropy) && count;
        if (held > row->params->top_h * entropy)
            break;
    }
    keep(row, at_least(count, row->params->min_keep));
    oracle_weigh(row);
}

static void top_k(oracle_row *row) {
    const tkd_params *params = row->params;
    if (params->top_k <= 0)
        return;
    size_t count = (size_t)params->top_k;
    if (!oracle_rule(params, TKD_RULE_TOP_K_IGNORES_MIN_KEEP))
        count = at_least(count, params->min_keep);
    if (oracle_rule(params, TKD_RULE_TOP_K_KEEPS_TIES))
        keep_with_ties(row, count);
    else
        keep(row, count);
}

static void top_p(oracle_row *row) {
    const tkd_params *params = row->params;
    if (params->top_p == 1)
        return;
    size_t count = count_holding(row, params->top_p, oracle_rule(params, TKD_RULE_TOP_P_EXCEEDS));
    keep(row, at_least(count, params->min_keep));
}

static void min_p(oracle_row *row) {
    if (row->params->min_p == 0)
        return;
    size_t count = count_as_likely_as(row, row->tokens[0].logprob + log(row->params->min_p));
    keep(row, at_least(count, row->params->min_keep));
}

static int by_distance(const void *first, const void *second) {
    const oracle_token *a = first, *b = second;
    return a->distance != b->distance ? (a->distance > b->distance ? 1 : -1) : a->id - b->id;
}

/* Meister et al., "Locally typical sampling". */
static void typical(oracle_row *row) {
    const tkd_params *params = row->params;
    if (params->typical_p == 1)
        return;
    oracle_token *tokens = row->tokens;
    double entropy = oracle_entropy(row);
    for (size_t i = 0; i < row->count; i++)
        tokens[i].distance = fabs(-tokens[i].logprob - entropy);
    qsort(tokens, row->count, sizeof *tokens, by_distance);
    size_t count =
        count_holding(row, params->typical_p, oracle_rule(params, TKD_RULE_TYPICAL_EXCEEDS));
    while (count < row->count && tokens[count].distance == tokens[count - 1].distance)
        count++;
    size_t all = row->count;
    keep(row, at_least(count, params->min_keep));
    /* Rounding could swap the last token with any other that is about as distant. */
    oracle_token last = tokens[row->count - 1];
    for (size_t i = 0; i < all; i++)
        row->undecided |= tokens[i].logit != last.logit &&
                          oracle_agrees(entropy + tokens[i].distance, entropy + last.distance);
    oracle_sort_by_rank(row);
}

/* Hewitt et al., "Truncation sampling as language model desmoothing". */
static void cut_off_below(oracle_row *row, double cutoff) {
    if (cutoff > 0)
        keep_with_ties(row, at_least(count_as_likely_as(row, log(cutoff)), row->params->min_keep));
}

static void epsilon(oracle_row *row) { cut_off_below(row, row->params->epsilon_cutoff); }

static void eta(oracle_row *row) {
    double cutoff = row->params->eta_cutoff;
    cut_off_below(row, fmin(cutoff, sqrt(cutoff) * exp(-oracle_entropy(row))));
}

static void xtc(oracle_row *row) {
    const tkd_params *params = row->params;
    if (params->xtc_threshold > 0.5 ||
        oracle_uniform(params, ORACLE_XTC_COIN) >= params->xtc_probability)
        return;
    if (params->xtc_threshold * row->total < ORACLE_LIGHTEST)
        row->count = count_as_likely_as(row, log(ORACLE_LIGHTEST / row->total));
    size_t likely = count_as_likely_as(row, log(params->xtc_threshold));
    size_t removed = likely ? likely - 1 : 0;
    if (row->count - removed >= (size_t)params->min_keep) {
        row->tokens += removed;
        row->count -= removed;
    }
}

/* Basu et al., "Mirostat". Surprise is in bits. */
static double current_mu(const tkd_params *params) {
    return params->mirostat_mu != 0 ? params->mirostat_mu : 2.0 * params->mirostat_tau;
}

/* The paper's equations for the exponent of Zipf's law, and for k. */
static double zipf_count(oracle_row *row) {
    double cross = 0, square = 0;
    for (size_t i = 1; i < row->count && i < 100; i++) {
        double t = log1p(1 / (double)i);
        cross += t * (row->tokens[i - 1].logprob - row->tokens[i].logprob);
        square += t * t;
    }
    double s = cross / square;
    double k = exp((log((s - 1) / -expm1((1 - s) * log((double)row->vocab))) +
                    current_mu(row->params) * log(2)) /
                   s);
    row->undecided |= k < (double)row->count && k > 1.5 && oracle_agrees(k, round(k));
    return fmin(k, (double)row->count);
}

static void mirostat(oracle_row *row) {
    if (row->params->mirostat_tau == 0 || row->count == 1)
        return;
    if (row->params->mirostat_version == 1)
        keep(row, (size_t)zipf_count(row));
    else
        keep(row, count_as_likely_as(row, -current_mu(row->params) * log(2)));
}

double oracle_next_mu(const tkd_params *params, double logprob) {
    double surprise = -logprob / log(2);
    return current_mu(params) - params->mirostat_eta * (surprise - params->mirostat_tau);
}

static void late_penalties(oracle_row *row) {
    if (oracle_is_late(row->params, TKD_STEP_PENALTIES))
        oracle_edit_late(row, TKD_STEP_PENALTIES);
}

static void late_dry(oracle_row *row) {
    if (oracle_is_late(row->params, TKD_STEP_DRY))
        oracle_edit_late(row, TKD_STEP_DRY);
}

/* ---- Their order ---- */

static step *const usual_order[] = {top_n_sigma,    temperature, top_h,   top_k, top_p,
                                    min_p,          typical,     epsilon, eta,   xtc,
                                    late_penalties, late_dry,    mirostat};

static step *const by_number[TKD_MAX_ORDER + 1] = {[TKD_STEP_TOP_N_SIGMA] = top_n_sigma,
                                                   [TKD_STEP_TEMPERATURE] = temperature,
                                                   [TKD_STEP_TOP_H] = top_h,
                                                   [TKD_STEP_TOP_K] = top_k,
                                                   [TKD_STEP_TOP_P] = top_p,
                                                   [TKD_STEP_MIN_P] = min_p,
                                                   [TKD_STEP_TYPICAL] = typical,
                                                   [TKD_STEP_EPSILON] = epsilon,
                                                   [TKD_STEP_ETA] = eta,
                                                   [TKD_STEP_XTC] = xtc,
                                                   [TKD_STEP_PENALTIES] = late_penalties,
                                                   [TKD_STEP_DRY] = late_dry};

/* The rules' moves, made in this order. Each puts `moved` straight after `after`. */
static const struct {
    uint32_t rule;
    step *moved, *after;
} moves[] = {
    {TKD_RULE_TOP_P_OF_WHOLE_ROW, top_p, top_h},
    {TKD_RULE_TYPICAL_FIRST, typical, top_k},
    {TKD_RULE_MIN_P_FIRST, min_p, top_k},
    {TKD_RULE_TEMPERATURE_LAST, temperature, xtc},
};

typedef struct {
    step *steps[COUNT(usual_order)];
    size_t count;
} order;

/* With no `after`, `moved` goes to the front. */
static order with_move(order before, step *moved, step *after) {
    order changed = {.steps = {moved}, .count = after ? 0 : 1};
    for (size_t i = 0; i < before.count; i++) {
        if (before.steps[i] != moved)
            changed.steps[changed.count++] = before.steps[i];
        if (before.steps[i] == after)
            changed.steps[changed.count++] = moved;
    }
    return changed;
}

static order order_of(const tkd_params *params) {
    order chosen = {.count = COUNT(usual_order)};
    memcpy(chosen.steps, usual_order, sizeof usual_order);
    for (size_t i = 0; i < COUNT(moves); i++)
        if (oracle_rule(params, moves[i].rule))
            chosen = with_move(chosen, moves[i].moved, moves[i].after);
    /* The caller's steps go to the front, the last first. */
    for (size_t i = TKD_MAX_ORDER; i-- > 0;)
        if (params->order[i])
            chosen = with_move(chosen, by_number[params->order[i]], NULL);
    return chosen;
}

oracle_row oracle_survivors(const tkd_params *params, const float *logits, size_t vocab) {
    const double *edited = oracle_edit(params, oracle_input(params, logits, vocab), vocab, true);
    oracle_row row = oracle_open(params, edited, vocab, 1);
    order chosen = order_of(params);
    for (size_t i = 0; row.count && i < chosen.count; i++) {
        oracle_row before = row;
        chosen.steps[i](&row);
        if (row.count != before.count || row.temperature != before.temperature)
            oracle_weigh(&row);
    }
    return row;
}
