/* The draw that replaces a rejected draft token: from max(p - q, 0), or from p without that token.
 */
#ifndef TKD_RESIDUAL_H
#define TKD_RESIDUAL_H

#include "row/bracket.h"
#include "row/row.h"

/* Draws from the list, which has been weighed, and overwrites its weights. */
tkd_status tkd_draw_listed_residual(tkd_row *row, const tkd_proposal *proposal, int32_t *token);

/* Draws from the view, whose fine estimate has just given `total`. `weight` is the draft token's.
 * False if the estimates cannot settle the draw. */
bool tkd_draw_estimated_residual(const tkd_row *row, const tkd_proposal *proposal, uint64_t weight,
                                 tkd_bracket total, int32_t *token);

#endif
