/* One position of speculative decoding: accept the draft token with probability min(1, p / q), or
 * else draw from max(p - q, 0). The token that stands then follows p. */
#include "random.h"
#include "samplers/samplers.h"

tkd_status tkd_judge(const tkd_request *request, tkd_proposal *proposal) {
    tkd_row row;
    tkd_row_init(&row, request);
    tkd_status status = tkd_filter(&row);
    if (status != TKD_OK)
        return status;
    uint64_t total = tkd_weigh(&row);
    if (row.changed)
        return TKD_ERR_CHANGED;
    tkd_list *list = &row.list;
    size_t drafted = tkd_position_of(list, proposal->token);
    float p = drafted < list->count ? tkd_probability(list->weight[drafted], total) : 0;
    float q = proposal->probs ? tkd_draft_probability(proposal, (size_t)proposal->token) : 1;
    proposal->accepted = tkd_random(row.params, TKD_RANDOM_ACCEPT) * q < p;
    if (proposal->accepted)
        return TKD_OK;

    const float *weights = list->weight;
    if (proposal->probs) {
        float *residual = list->logit; /* the logits have served */
        for (size_t i = 0; i < list->count; i++)
            residual[i] = tkd_draft_probability(proposal, (size_t)list->id[i]);
        if (!row.passes->residual(list->weight, list->count, total, residual))
            return TKD_ERR_DRAFT_PROBS;
        /* Rounding, or a q that sums to more than 1, can leave nothing: then p itself serves. */
        if (row.passes->sum(residual, list->count, row.scratch.running))
            weights = residual;
    } else if (drafted < list->count) {
        list->weight[drafted] = 0;
    }
    total = row.passes->sum(weights, list->count, row.scratch.running);
    double uniform = tkd_random(row.params, TKD_RANDOM_REPLACE);
    proposal->token = list->id[tkd_draw_from(&row, weights, total, uniform)];
    return TKD_OK;
}
