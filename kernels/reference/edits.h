/* The reference's bias, penalties and masks. */
#ifndef TKD_REFERENCE_EDITS_H
#define TKD_REFERENCE_EDITS_H

#include "ranking.h"

/* Changes row->logits. */
void tkd_ref_edit(ref_row *row);

/* Changes the survivors' logits, and leaves them unsorted. */
void tkd_ref_edit_late(ref_row *row, uint8_t step);

#endif
