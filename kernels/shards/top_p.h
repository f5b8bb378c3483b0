/* Top-p as the first cut of a split row, in at most four rounds. */
#ifndef TKD_SLICES_TOP_P_H
#define TKD_SLICES_TOP_P_H

#include "driver/plan.h"
#include "ledger.h"

void tkd_start_top_p(tkd_ledger *ledger, const tkd_plan *plan);
tkd_status tkd_advance_top_p(tkd_ledger *ledger, const tkd_request *whole);

#endif
