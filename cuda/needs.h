/* What a row's parameters ask of a GPU. The host and the kernels must agree on it. */
#ifndef TKD_GPU_NEEDS_H
#define TKD_GPU_NEEDS_H

#include "params/defaults.h"
#include "request/validity.h"

TKD_HOST_DEVICE bool tkd_asks_for_another_step(const tkd_params *params) {
    return params->typical_p < 1 || params->epsilon_cutoff > 0 || params->eta_cutoff > 0 ||
           params->top_h > 0 || params->top_n_sigma > 0 || params->dynatemp_range > 0 ||
           params->xtc_probability > 0 || params->mirostat_tau > 0 || params->adaptive_target > 0 ||
           params->no_repeat_ngram_size > 0 || params->bad_words.count > 0 ||
           params->dry_multiplier > 0 || params->dry_breakers.count > 0 || tkd_has_stops(params) ||
           tkd_has_watermark(params) || params->forced_output.count > 0 ||
           params->thinking_budget >= 0 ||
           (tkd_has_penalties(params) && tkd_is_late(params, TKD_STEP_PENALTIES));
}

/* Whether the row has edits, and so needs a copy of its logits. Nothing past params->size is read:
 * a struct that ends among the edits' fields is taken to have edits. */
TKD_HOST_DEVICE bool tkd_needs_copy(const tkd_params *params) {
    if (params->size < offsetof(tkd_params, query))
        return params->size > TKD_MIN_PARAMS;
    return params->bias_count || params->banned.count || params->allowed.count != TKD_ALL ||
           params->bitmask || tkd_has_penalties(params);
}

/* A top-k past V is off, and V is unknown here, so only a short one counts. */
TKD_HOST_DEVICE bool tkd_needs_list(const tkd_params *params) {
    bool follows_top_k = params->top_k > 0 && tkd_top_k_count(params) <= 4096 &&
                         !tkd_rule(params, TKD_RULE_TOP_P_OF_WHOLE_ROW) && !params->order[0];
    return params->top_p < 1 && !tkd_is_greedy(params) && !follows_top_k;
}

#endif
