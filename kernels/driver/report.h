/* The outputs beside the token: probabilities, the kept set, log-probabilities and ranks. */
#ifndef TKD_REPORT_H
#define TKD_REPORT_H

#include "row/row.h"

tkd_status tkd_report(tkd_row *row, const tkd_outputs *outputs);

#endif
