/* The outputs beside the token: probabilities, the kept set, log-probabilities and ranks. */
#ifndef TKD_REPORT_H
#define TKD_REPORT_H

#include "row/row.h"

static inline bool tkd_wants_distribution(const tkd_outputs *outputs) {
    return outputs->probs || outputs->kept_counts || outputs->kept_width;
}

/* Whether a row that wants log-probabilities needs its total weight. Ranks alone do not. */
static inline bool tkd_wants_total(const tkd_outputs *outputs) {
    return outputs->logprobs || outputs->query_width || outputs->top_n || outputs->entropy;
}

/* Writes the probabilities and the kept set. It comes before the draw, which can then reuse the
 * weights. */
void tkd_report_distribution(tkd_row *row, const tkd_outputs *outputs);

/* Whether tkd_report_distribution is likely to weigh a row that no filter has cut. */
bool tkd_report_weighs(const tkd_params *params, const tkd_outputs *outputs);

/* Whether an output needs all the tokens that survive the filters, and not only the drawn one. */
bool tkd_report_needs_survivors(const tkd_params *params, const tkd_outputs *outputs);

/* Writes the log-probabilities and ranks, after the draw. The row's candidates are lost. */
tkd_status tkd_report_logprobs(tkd_row *row, const tkd_outputs *outputs);

#endif
