/* Accepts the draft token with probability min(1, p / q), or else draws from max(p - q, 0). Either
 * way, the token that results follows p. */
#include "driver/speculative.h"

#include "driver/residual.h"
#include "driver/run.h"
#include "math/random.h"

/* A token's chance only falls as the total grows. So a verdict that holds at both ends of a bracket
 * on the total needs no exact weights. */
static bool settle_in_view(const tkd_row *row, const tkd_proposal *proposal, double uniform,
                           tkd_verdict *verdict) {
    const tkd_view *view = row->view;
    bool is_token = tkd_is_token(proposal->token, view->request->vocab);
    float logit = is_token ? tkd_view_logit(view, proposal->token) : -INFINITY;
    if (!(logit <= row->scale.max))
        return false; /* the logit has changed since the scan */
    uint64_t weight = tkd_weight(row->scale, logit);
    if (view->rough_temperature == row->scale.temperature && proposal->chance > 0) {
        uint64_t most = tkd_rough_total(view, &(tkd_list){0}, 0).high;
        *verdict = tkd_verdict_of(proposal, uniform, weight, most);
        if (verdict->accepted)
            return true;
    }
    if (!tkd_can_estimate(row->scale.temperature) || tkd_view_is_sparse(view))
        return false;
    tkd_estimate_finely(view, row->scale, INFINITY);
    tkd_bracket total = tkd_bracket_of(view, TKD_FINE, 0, tkd_segments(view));
    if (total.high < (uint64_t)TKD_BEST_WEIGHT)
        return false; /* the best token has gone */
    *verdict = tkd_verdict_of(proposal, uniform, weight, total.high);
    if (verdict->accepted && proposal->chance > 0)
        return true;
    return weight < total.low && !tkd_verdict_of(proposal, uniform, weight, total.low).accepted &&
           tkd_draw_estimated_residual(row, proposal, weight, total, &verdict->replacement);
}

tkd_status tkd_verify_token(const tkd_request *request, const tkd_proposal *proposal,
                            tkd_verdict *verdict) {
    tkd_row_run run;
    tkd_row *row = &run.row;
    tkd_status status = tkd_run_filters(&run, request, (tkd_output_needs){.estimates = true});
    double uniform = tkd_random(request->params, TKD_RANDOM_ACCEPT);
    if (status != TKD_OK ||
        (!tkd_is_listed(row) && settle_in_view(row, proposal, uniform, verdict)))
        return status;
    uint64_t total = tkd_weigh(row);
    size_t drafted = tkd_position_of(&row->list, proposal->token);
    uint64_t weight = drafted < row->list.count ? (uint64_t)row->list.weight[drafted] : 0;
    *verdict = tkd_verdict_of(proposal, uniform, weight, total);
    return verdict->accepted ? tkd_row_status(row)
                             : tkd_draw_listed_residual(row, proposal, &verdict->replacement);
}

bool tkd_draft_mass(const tkd_passes *passes, const float *probs, size_t count, uint64_t *mass) {
    /* The pass works in whole vectors, and must not read past the caller's row. */
    size_t whole = count - count % TKD_MAX_LANES;
    float tail[TKD_MAX_LANES] = {0};
    memcpy(tail, probs + whole, (count - whole) * sizeof *tail);
    *mass = 0;
    return passes->add_mass(probs, whole, mass) && passes->add_mass(tail, TKD_MAX_LANES, mass);
}
