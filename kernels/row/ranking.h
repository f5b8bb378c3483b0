/* The candidates in order of rank. The list is not reordered: a ranking holds their positions. */
#ifndef TKD_RANKING_H
#define TKD_RANKING_H

#include "row/row.h"

typedef struct {
    const int32_t *positions; /* in row->list, good until the next ranking or cut */
    size_t count;
} tkd_ranking;

/* The best `count` candidates, or all if they are fewer. A row that is still a view keeps only the
 * tokens that it had to list. */
tkd_ranking tkd_rank_best(tkd_row *row, size_t count);

/* Writes the logits of the best `count`, by rank, and returns how many. It cuts nothing. */
size_t tkd_best_logits(const tkd_row *row, size_t count, float *logits);

/* A token's rank, from 1, or 0 if it is not listed. It takes a pass over the list, which must hold
 * every token that ranks as high. */
int32_t tkd_count_rank(const tkd_row *row, int32_t id, bool counts_ties);

/* As tkd_count_rank, by a search in a ranking of the whole list. */
int32_t tkd_look_up_rank(const tkd_row *row, tkd_ranking all, int32_t id, bool counts_ties);

#endif
