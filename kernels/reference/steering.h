/* The reference's last steps, which steer by a state that each draw changes. */
#ifndef TKD_REFERENCE_STEERING_H
#define TKD_REFERENCE_STEERING_H

#include "ranking.h"

void tkd_ref_mirostat(ref_row *row);
void tkd_ref_adaptive_p(ref_row *row);

/* Writes the state after a draw. row->numbers holds the weights that were drawn from. */
void tkd_ref_learn(const ref_row *row, uint64_t total, const tkd_outputs *outputs, uint32_t draw);

#endif
