/* Top-h: of the best 100 tokens, keeps the longest prefix whose entropy is at most a given fraction
 * of the entropy of all 100. */
#include "row/cuts.h"
#include "row/ranking.h"
#include "steps/step.h"

#define CONSIDERED 100

static const tkd_option options[] = {
    TKD_OPTION(top_h, TKD_ERR_TOP_H, TKD_ZERO_TO_ONE, 0,
               "keep the best tokens that hold X of the entropy"),
};

static bool is_on(const tkd_params *params) { return params->top_h > 0; }

static void filter(tkd_row *row) {
    float logits[CONSIDERED + TKD_MAX_LANES] = {0}, weights[CONSIDERED + TKD_MAX_LANES];
    size_t count = tkd_best_logits(row, CONSIDERED, logits);
    row->passes->weigh(logits, count, row->scale, weights);

    /* A prefix's entropy, times the total, is its surprisal + its weight * ln(total / 2^40). */
    uint64_t weight[CONSIDERED + 1] = {0}, surprisal[CONSIDERED + 1] = {0};
    for (size_t i = 0; i < count; i++) {
        weight[i + 1] = weight[i] + (uint64_t)weights[i];
        surprisal[i + 1] =
            surprisal[i] + (uint64_t)(weights[i] * -tkd_clamped_exponent(row->scale, logits[i]));
    }
    double log_total = tkd_log_total(weight[count]);
    double limit =
        row->params->top_h * ((double)surprisal[count] + (double)weight[count] * log_total);
    while (count && (double)surprisal[count] + (double)weight[count] * log_total > limit)
        count--;
    tkd_keep_best(row, tkd_max_size(count, tkd_min_keep(row->params)), false);
}

static float floor_of(const tkd_row *row) { return tkd_floor_of_best(row->view, CONSIDERED); }

static tkd_best reads_best(const tkd_params *params) {
    return (tkd_best){tkd_max_size(CONSIDERED, tkd_min_keep(params)), false};
}

const tkd_step tkd_top_h_step = {
    .number = TKD_STEP_TOP_H,
    .name = "top_h",
    .options = TKD_OPTIONS(options),
    .is_on = is_on,
    .filter = filter,
    .keeps_prefix = true,
    .floor = floor_of,
    .reads_best = reads_best,
};
