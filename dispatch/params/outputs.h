/* A call's tkd_outputs, and each row's part of them. */
#ifndef TKD_OUTPUTS_H
#define TKD_OUTPUTS_H

#include "request/validity.h"

/* Reads and checks the caller's struct. */
tkd_status tkd_read_outputs(tkd_outputs *outputs, const tkd_outputs *given, size_t rows,
                            size_t vocab);
/* As tkd_read_outputs, for tkd_score: one draw, no state outputs, and `tokens` may be NULL. */
tkd_status tkd_read_score_outputs(tkd_outputs *outputs, const tkd_outputs *given, size_t rows,
                                  size_t vocab);
/* Checks that outputs which have been read suit a sampler: one draw, with `tokens`. */
tkd_status tkd_check_sampler_outputs(const tkd_outputs *outputs, size_t rows);

/* Whether [rows, width] is within the limits, and has its arrays. */
bool tkd_valid_width(size_t width, size_t rows, bool has_arrays);

/* Returns the row's entries, filled as those of a failed row. `probs` is left unfilled: it is too
 * long to fill twice. */
tkd_outputs tkd_row_outputs(const tkd_outputs *all, size_t row, size_t vocab,
                            const tkd_params *params);

/* Fills all the row's entries, `probs` included, as those of a failed row. */
void tkd_blank_row(const tkd_outputs *all, size_t row, size_t vocab, const tkd_params *params);

#endif
