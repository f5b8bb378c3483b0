/* One position of speculative decoding: accept the draft token with probability min(1, p / q), or
 * else draw from max(p - q, 0). The token that stands then follows p. */
#include "random.h"
#include "steps/samplers.h"

tkd_status tkd_verify_token(const tkd_request *request, const tkd_proposal *proposal,
                            tkd_verdict *verdict) {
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
    uint64_t weight = drafted < list->count ? (uint64_t)list->weight[drafted] : 0;
    *verdict = tkd_verdict_of(proposal, tkd_random(row.params, TKD_RANDOM_ACCEPT), weight, total);
    if (verdict->accepted)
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
    } else if (proposal->chance > 0 && drafted < list->count) {
        list->weight[drafted] = 0;
    }
    total = row.passes->sum(weights, list->count, row.scratch.running);
    double uniform = tkd_random(row.params, TKD_RANDOM_REPLACE);
    verdict->replacement = list->id[tkd_draw_from(&row, weights, total, uniform)];
    return TKD_OK;
}

bool tkd_draft_mass(const tkd_passes *passes, const float *probs, size_t count, uint64_t *mass) {
    /* The pass works in whole vectors, and must not read past the caller's row. */
    size_t whole = count - count % TKD_MAX_LANES;
    float tail[TKD_MAX_LANES] = {0};
    memcpy(tail, probs + whole, (count - whole) * sizeof *tail);
    *mass = 0;
    return passes->add_mass(probs, whole, mass) && passes->add_mass(tail, TKD_MAX_LANES, mass);
}
