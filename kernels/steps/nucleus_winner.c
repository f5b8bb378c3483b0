#include "steps/nucleus_winner.h"

#include "row/winner.h"

#define TRIES 3

typedef enum { INSIDE, OUTSIDE, UNDECIDED } membership;

/* A token is inside if those that rank before it weigh less than the target. */
static membership membership_by_list(const tkd_row *row, float logit, tkd_bracket total) {
    tkd_order order = tkd_weighted_by_rank(&row->list);
    tkd_tally tally = row->passes->tally(&order, logit);
    if (tally.above.weight >= tkd_nucleus_target(row, total.high))
        return OUTSIDE;
    uint64_t with_ties = tally.at_least.weight - tkd_weight(row->scale, logit);
    return with_ties < tkd_nucleus_target(row, total.low) ? INSIDE : UNDECIDED;
}

static tkd_bracket weight_below(const tkd_row *row, float ceiling) {
    tkd_estimate_finely(row->view, row->scale, ceiling);
    return tkd_bracket_of(row->view, TKD_FINE, 0, tkd_segments(row->view));
}

static membership membership_by_tail(const tkd_row *row, float logit, tkd_bracket total) {
    if (row->total >= tkd_nucleus_target(row, total.high))
        return OUTSIDE;
    double fraction = 1 - row->params->top_p;
    double most_outside = fraction * (double)total.high + TKD_TARGET_ROUNDING;
    double least_outside = fraction * (double)total.low - TKD_TARGET_ROUNDING;
    tkd_bracket below = weight_below(row, logit);
    if ((double)below.low > most_outside)
        return INSIDE;
    /* The second pass adds the token and its ties. */
    return (double)below.high < least_outside &&
                   (double)weight_below(row, nextafterf(logit, INFINITY)).high < least_outside
               ? OUTSIDE
               : UNDECIDED;
}

bool tkd_keep_nucleus_winner(tkd_row *row, float floor, tkd_bracket total) {
    float lowest = -FLT_MAX;
    for (int try = 0; try < TRIES; try++) {
        int32_t id = tkd_winner_in_view(row, lowest);
        if (!tkd_is_token(id, row->view->request->vocab))
            return false;
        float logit = tkd_view_logit(row->view, id);
        if (!(logit >= lowest && logit <= row->scale.max))
            return false; /* the logit has changed since the scan */
        membership found = logit >= floor ? membership_by_list(row, logit, total)
                                          : membership_by_tail(row, logit, total);
        if (found == INSIDE)
            tkd_list_one(row, id, logit);
        if (found != OUTSIDE)
            return found == INSIDE;
        lowest = nextafterf(logit, INFINITY);
    }
    return false;
}
