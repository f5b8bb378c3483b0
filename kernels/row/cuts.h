/* The usual ways to shorten the candidates. On a view, each gathers only what can survive. */
#ifndef TKD_CUTS_H
#define TKD_CUTS_H

#include "row/row.h"

/* Keeps the tokens whose logit is at least `floor`. It does not heed min_keep. */
void tkd_keep_from(tkd_row *row, float floor);
void tkd_keep_best(tkd_row *row, size_t count, bool with_ties);

/* Keeps the tokens whose weight reaches `weight` or, if they are too few, the best `at_least`. */
void tkd_keep_reaching(tkd_row *row, double weight, size_t at_least, bool with_ties);
size_t tkd_count_reaching(tkd_row *row, double weight);

/* A weight that the same candidates reach as reach `probability` times their total. A step that
 * calls this should set wants_rough_sums. */
double tkd_weight_of_probability(tkd_row *row, double probability);

#endif
