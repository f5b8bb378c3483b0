/* Mirostat: cuts the row by its state mu, and steers mu so that the draws' surprisal nears tau. */
#include "row/cuts.h"
#include "row/ranking.h"
#include "steps/step.h"

#define FITTED 100 /* the best tokens, to which version 1 fits Zipf's law */

static const tkd_option options[] = {
    TKD_OPTION(mirostat_tau, TKD_ERR_MIROSTAT, TKD_FINITE_FROM(0), 0,
               "Mirostat's target, in bits of surprisal"),
    TKD_OPTION(mirostat_eta, TKD_ERR_MIROSTAT, TKD_FINITE_FROM(0), 0.1, "its learning rate"),
    TKD_OPTION(mirostat_mu, TKD_ERR_MIROSTAT, TKD_FINITE, 0,
               "its state; 0 starts at twice the target"),
    TKD_OPTION(mirostat_version, TKD_ERR_MIROSTAT, TKD_RANGE(0, 2, "1 or 2"), 0,
               "1, or by default 2"),
};

static bool is_on(const tkd_params *params) { return params->mirostat_tau > 0; }

/* Version 1 fits Zipf's law to the best tokens, and works out the top-k whose surprisal is mu. */
static void keep_by_zipfs_law(tkd_row *row) {
    float logits[FITTED];
    size_t count = tkd_best_logits(row, FITTED, logits), vocab = row->view->request->vocab;
    if (count < 2)
        return;
    double products = 0, squares = 0;
    for (size_t i = 0; i + 1 < count; i++) {
        double rank_step = tkd_log((double)(i + 2) / (double)(i + 1));
        products += rank_step * (((double)logits[i] - logits[i + 1]) / row->scale.temperature);
        squares += rank_step * rank_step;
    }
    double zipf = products / squares, excess = zipf - 1;
    double factor = fabs(excess) < 1e-9 ? 1 / tkd_log((double)vocab)
                                        : excess / (1 - tkd_pow((double)vocab, -excess));
    double k = tkd_pow(factor * tkd_pow(2, tkd_mirostat_mu(row->params)), 1 / zipf);
    tkd_keep_best(row, (size_t)fmin(fmax(k, 1), (double)vocab), false);
}

/* Version 2 keeps the tokens of at most mu bits of surprisal. */
static void keep_by_surprisal(tkd_row *row) {
    /* Above 0 even where the threshold underflows, so that a weight of 0 never passes. */
    double weight = fmax(tkd_weight_of_probability(row, tkd_mirostat_threshold(row->params)), 1);
    tkd_keep_reaching(row, weight, 1, false);
}

static bool is_version_2(const tkd_params *params) { return params->mirostat_version != 1; }

static void filter(tkd_row *row) {
    if (is_version_2(row->params))
        keep_by_surprisal(row);
    else
        keep_by_zipfs_law(row);
}

static void learn(tkd_row *row, const tkd_outputs *outputs) {
    for (uint32_t draw = 0; outputs->mirostat_mu && draw < outputs->draws; draw++) {
        uint64_t total = tkd_weigh(row);
        float weight = row->list.weight[tkd_position_of(&row->list, outputs->tokens[draw])];
        outputs->mirostat_mu[draw] = tkd_mirostat_update(row->params, weight, total);
    }
}

const tkd_step tkd_mirostat_step = {
    .options = TKD_OPTIONS(options),
    .status = TKD_ERR_MIROSTAT,
    .message = "mirostat_tau and mirostat_eta must be finite and at least 0, mirostat_mu finite, "
               "and mirostat_version 1 or 2",
    .is_on = is_on,
    .filter = filter,
    .keeps_prefix = true,
    .wants_rough_sums = is_version_2,
    .state = TKD_STATE(mirostat_mu),
    .learn = learn,
};
