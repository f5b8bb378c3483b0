#include "filters.h"

#include "edits.h"
#include "math/random.h"
#include "steering.h"

static size_t count_to_reach(const ref_row *row, tkd_scale scale, uint64_t target) {
    size_t count = 0;
    for (uint64_t reached = 0; reached < target; count++)
        reached += tkd_weight(scale, row->tokens[count].logit);
    return count;
}

static size_t with_ties(const ref_row *row, size_t count) {
    while (count < row->count && row->tokens[count].key == row->tokens[count - 1].key)
        count++;
    return count;
}

static size_t at_least_min_keep(const ref_row *row, size_t count) {
    return tkd_min_size(tkd_max_size(count, tkd_min_keep(row->params)), row->count);
}

static void top_n_sigma(ref_row *row) {
    tkd_span span = tkd_span_of(row->tokens[row->count - 1].logit, row->tokens[0].logit);
    if (row->params->top_n_sigma <= 0 || span.range == 0)
        return;
    uint64_t gaps = 0, squares = 0;
    for (size_t i = 0; i < row->count; i++)
        gaps += (uint64_t)(tkd_gap(span, row->tokens[i].logit) * TKD_BEST_WEIGHT);
    float mean = (float)tkd_fixed_mean(gaps, row->count);
    for (size_t i = 0; i < row->count; i++) {
        float deviation = tkd_gap(span, row->tokens[i].logit) - mean;
        squares += (uint64_t)(deviation * deviation * TKD_BEST_WEIGHT);
    }
    double variance = tkd_fixed_mean(squares, row->count);
    float floor = tkd_sigma_floor(span, row->params->top_n_sigma, variance);
    while (row->tokens[row->count - 1].logit < floor)
        row->count--;
}

static void temperature(ref_row *row) {
    float value = row->params->temperature;
    if (row->params->dynatemp_range > 0)
        value = tkd_dynamic_temperature(row->params, tkd_ref_entropy(row), row->count);
    if (value == 0)
        row->count = 1;
    else
        row->temperature = value;
}

/* The sum of -p ln p over the first `count` tokens, times `total`, where p is weight / total. */
static double partial_entropy(ref_row row, size_t count, uint64_t total) {
    row.count = count;
    return (double)tkd_ref_surprisal(&row) + (double)tkd_ref_total(&row) * tkd_log_total(total);
}

static void top_h(ref_row *row) {
    if (row->params->top_h == 0)
        return;
    ref_row best = *row;
    best.count = tkd_min_size(row->count, 100);
    uint64_t total = tkd_ref_total(&best);
    double limit = row->params->top_h * partial_entropy(best, best.count, total);
    size_t kept = 0;
    while (kept < best.count && partial_entropy(best, kept + 1, total) <= limit)
        kept++;
    row->count = at_least_min_keep(row, kept);
}

static void top_k(ref_row *row) {
    if (row->params->top_k <= 0)
        return;
    size_t count = tkd_min_size(tkd_top_k_count(row->params), row->count);
    row->count = tkd_rule(row->params, TKD_RULE_TOP_K_KEEPS_TIES) ? with_ties(row, count) : count;
}

static void top_p(ref_row *row) {
    if (row->params->top_p == 1)
        return;
    bool exceed = tkd_rule(row->params, TKD_RULE_TOP_P_EXCEEDS);
    uint64_t target = tkd_fraction_target(row->params->top_p, tkd_ref_total(row), exceed);
    row->count = at_least_min_keep(row, count_to_reach(row, ref_scale(row), target));
}

static void min_p(ref_row *row) {
    if (row->params->min_p > 0)
        row->count = at_least_min_keep(
            row, tkd_ref_count_reaching(row, row->params->min_p * TKD_BEST_WEIGHT));
}

static void typical(ref_row *row) {
    if (row->params->typical_p == 1)
        return;
    tkd_scale scale = ref_scale(row);
    uint64_t total = tkd_ref_total(row);
    float offset = tkd_typical_offset(scale, total, tkd_ref_surprisal(row));
    for (size_t i = 0; i < row->count; i++)
        row->tokens[i].key = -fabsf(row->tokens[i].logit - scale.max - offset);
    tkd_ref_sort_by_key(row);
    bool exceed = tkd_rule(row->params, TKD_RULE_TYPICAL_EXCEEDS);
    uint64_t target = tkd_fraction_target(row->params->typical_p, total, exceed);
    row->count = at_least_min_keep(row, with_ties(row, count_to_reach(row, scale, target)));
    tkd_ref_sort_by_rank(row);
}

static void cut_off(ref_row *row, double fraction) {
    size_t likely = tkd_ref_count_reaching(row, fraction * (double)tkd_ref_total(row));
    row->count = with_ties(row, at_least_min_keep(row, likely));
}

static void xtc(ref_row *row) {
    const tkd_params *params = row->params;
    if (tkd_random(params, TKD_RANDOM_XTC) >= params->xtc_probability ||
        params->xtc_threshold > 0.5)
        return;
    double weight = params->xtc_threshold * (double)tkd_ref_total(row);
    if (weight < 1)
        row->count = tkd_ref_count_reaching(row, 1);
    size_t likely = tkd_ref_count_reaching(row, weight);
    if (likely < 2 || row->count - (likely - 1) < tkd_min_keep(params))
        return;
    row->count -= likely - 1;
    memmove(row->tokens, row->tokens + likely - 1, row->count * sizeof *row->tokens);
}

static void epsilon(ref_row *row) {
    if (row->params->epsilon_cutoff > 0)
        cut_off(row, row->params->epsilon_cutoff);
}

static void eta(ref_row *row) {
    if (row->params->eta_cutoff > 0)
        cut_off(row, tkd_eta_threshold(row->params->eta_cutoff, tkd_ref_entropy(row)));
}

static void late_penalties(ref_row *row) {
    tkd_ref_edit_late(row, TKD_STEP_PENALTIES);
    tkd_ref_sort_by_rank(row);
}

static void late_dry(ref_row *row) {
    tkd_ref_edit_late(row, TKD_STEP_DRY);
    tkd_ref_sort_by_rank(row);
}

/* A step runs the first time that it is named. */
static void run_once(ref_row *row, uint8_t step) {
    static void (*const steps[])(ref_row *) = {
        [TKD_STEP_TOP_N_SIGMA] = top_n_sigma,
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
        [TKD_STEP_DRY] = late_dry,
    };
    if (!row->has_run[step])
        steps[step](row);
    row->has_run[step] = true;
}

void tkd_ref_filter(ref_row *row) {
    const tkd_params *params = row->params;
    for (size_t i = tkd_early_edits(params); i < TKD_MAX_ORDER && params->order[i]; i++)
        run_once(row, params->order[i]);
    run_once(row, TKD_STEP_TOP_N_SIGMA);
    if (!tkd_rule(params, TKD_RULE_TEMPERATURE_LAST))
        run_once(row, TKD_STEP_TEMPERATURE);
    run_once(row, TKD_STEP_TOP_H);
    if (tkd_rule(params, TKD_RULE_TOP_P_OF_WHOLE_ROW))
        run_once(row, TKD_STEP_TOP_P);
    run_once(row, TKD_STEP_TOP_K);
    if (tkd_rule(params, TKD_RULE_MIN_P_FIRST))
        run_once(row, TKD_STEP_MIN_P);
    if (tkd_rule(params, TKD_RULE_TYPICAL_FIRST))
        run_once(row, TKD_STEP_TYPICAL);
    run_once(row, TKD_STEP_TOP_P);
    run_once(row, TKD_STEP_MIN_P);
    run_once(row, TKD_STEP_TYPICAL);
    run_once(row, TKD_STEP_EPSILON);
    run_once(row, TKD_STEP_ETA);
    run_once(row, TKD_STEP_XTC);
    run_once(row, TKD_STEP_TEMPERATURE);
    tkd_ref_mirostat(row);
    tkd_ref_adaptive_p(row);
}
