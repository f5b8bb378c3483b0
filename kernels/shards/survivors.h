/* The two ways to draw, once the first cut is known. */
#ifndef TKD_SURVIVORS_H
#define TKD_SURVIVORS_H

#include "driver/run.h"
#include "ledger.h"

/* Starts a run from the edited side's list. False if it lacks the row's best token. */
bool tkd_run_from_ledger(tkd_row_run *run, const tkd_ledger *ledger, const tkd_request *whole);

/* Asks the slices for a new list. */
void tkd_ask_from(tkd_ledger *ledger, float floor);

/* From such a run, every rank makes the draw itself, after the filters from `first_filter` on. */
tkd_status tkd_draw_local(tkd_ledger *ledger, tkd_row_run *run, size_t first_filter);

/* Asks the slices to draw. The inverse CDF needs the weight of each one's survivors. */
tkd_status tkd_draw_on_owner(tkd_ledger *ledger);
tkd_status tkd_take_owners_draw(tkd_ledger *ledger);

#endif
