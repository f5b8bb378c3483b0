/* Accepts the draft token with probability min(1, p / q), or else draws from max(p - q, 0). Either
 * way, the token that results follows p. */
#include "driver/speculative.h"

#include "driver/draw.h"
#include "driver/run.h"
#include "math/random.h"
#include "row/bracket.h"

/* Makes the candidates' weights those of max(p - q, 0). False if a q is outside [0, 1]. */
static bool subtract_draft(const tkd_row *row, const tkd_proposal *proposal) {
    const tkd_list *list = &row->list;
    _Alignas(64) float segment[TKD_SEGMENT];
    for (size_t first = 0; first < list->count; first += TKD_SEGMENT) {
        size_t count = tkd_min_size(TKD_SEGMENT, list->count - first);
        for (size_t i = 0; i < count; i++)
            segment[i] = tkd_draft_probability(proposal, (size_t)list->id[first + i]);
        if (!row->passes->residual(list->weight + first, count, row->total, segment))
            return false;
        memcpy(list->weight + first, segment, count * sizeof *segment);
    }
    return true;
}

/* A token's chance only falls as the total grows. So if it is accepted at the most that the rough
 * sums allow, the row need not be weighed. */
static bool is_surely_accepted(const tkd_row *row, const tkd_proposal *proposal, double uniform,
                               tkd_verdict *verdict) {
    const tkd_view *view = row->view;
    if (tkd_is_listed(row) || view->rough_temperature != row->scale.temperature ||
        proposal->chance == 0 || !tkd_is_token(proposal->token, view->request->vocab))
        return false;
    float logit = tkd_view_logit(view, proposal->token);
    if (!(logit <= row->scale.max))
        return false; /* the logit has changed since the scan */
    uint64_t most = tkd_rough_total(view, &(tkd_list){0}, 0).high;
    *verdict = tkd_verdict_of(proposal, uniform, tkd_weight(row->scale, logit), most);
    return verdict->accepted;
}

tkd_status tkd_verify_token(const tkd_request *request, const tkd_proposal *proposal,
                            tkd_verdict *verdict) {
    tkd_row_run run;
    tkd_row *row = &run.row;
    tkd_status status = tkd_run_filters(&run, request, (tkd_output_needs){.estimates = true});
    double uniform = tkd_random(request->params, TKD_RANDOM_ACCEPT);
    if (status != TKD_OK || is_surely_accepted(row, proposal, uniform, verdict))
        return status;
    uint64_t total = tkd_weigh(row);
    size_t drafted = tkd_position_of(&row->list, proposal->token);
    uint64_t weight = drafted < row->list.count ? (uint64_t)row->list.weight[drafted] : 0;
    *verdict = tkd_verdict_of(proposal, uniform, weight, total);
    if (verdict->accepted)
        return tkd_row_status(row);

    if (proposal->probs && !subtract_draft(row, proposal))
        return TKD_ERR_DRAFT_PROBS;
    if (!proposal->probs && proposal->chance > 0 && weight)
        row->list.weight[drafted] = 0;
    tkd_commit_weights(row); /* rounding can leave nothing: then p itself serves */
    verdict->replacement = tkd_draw_listed(row, tkd_random(row->params, TKD_RANDOM_REPLACE));
    return tkd_row_status(row);
}

bool tkd_draft_mass(const tkd_passes *passes, const float *probs, size_t count, uint64_t *mass) {
    /* The pass works in whole vectors, and must not read past the caller's row. */
    size_t whole = count - count % TKD_MAX_LANES;
    float tail[TKD_MAX_LANES] = {0};
    memcpy(tail, probs + whole, (count - whole) * sizeof *tail);
    *mass = 0;
    return passes->add_mass(probs, whole, mass) && passes->add_mass(tail, TKD_MAX_LANES, mass);
}
