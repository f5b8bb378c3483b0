/* The outputs beside the token: probabilities, the kept set, log-probabilities and ranks. */
#ifndef TKD_REPORT_H
#define TKD_REPORT_H

#include "row/row.h"

static inline bool tkd_wants_distribution(const tkd_outputs *outputs) {
    return outputs->probs || outputs->kept_counts || outputs->kept_width;
}

/* Of a row that wants log-probabilities. Ranks alone need no weights. */
static inline bool tkd_wants_total(const tkd_outputs *outputs) {
    return outputs->logprobs || outputs->query_width || outputs->top_n || outputs->entropy;
}

/* Before the draw, which can then use whatever these outputs have had weighed. */
void tkd_report_distribution(tkd_row *row, const tkd_outputs *outputs);

/* Whether that is likely to weigh a row that no filter has cut. */
bool tkd_report_weighs(const tkd_params *params, const tkd_outputs *outputs);

bool tkd_report_needs_survivors(const tkd_params *params, const tkd_outputs *outputs);

/* After the draw. The row's candidates are lost. */
tkd_status tkd_report_logprobs(tkd_row *row, const tkd_outputs *outputs);

#endif
