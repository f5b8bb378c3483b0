/* The part of the pipeline that a split row also uses. request/request.h declares tkd_pipeline. */
#ifndef TKD_PIPELINE_H
#define TKD_PIPELINE_H

#include "driver/run.h"

/* After the filters: writes every output but the log-probabilities. */
tkd_status tkd_draw_survivors(tkd_row_run *run, const tkd_outputs *outputs);

#endif
