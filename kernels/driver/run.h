/* Runs a plan: its edits make the view, and its filters the candidates. */
#ifndef TKD_RUN_H
#define TKD_RUN_H

#include "driver/plan.h"

/* All that one row needs. Its parts point at each other, so it is never copied. */
typedef struct {
    tkd_plan plan;
    tkd_scratch scratch;
    tkd_view view, spare_view;
    tkd_row row;
} tkd_row_run;

/* What the outputs will need after the filters. */
typedef struct {
    bool estimates;  /* a draw or a verdict that, from a whole view, starts with an estimate */
    bool reads_view; /* an output that needs the edited logits of tokens that were cut */
    bool only_token; /* one draw, and no output that needs the other survivors */
} tkd_output_needs;

/* Makes the plan, and a view with its masks and edits that is not yet scanned. */
void tkd_run_edits(tkd_row_run *run, const tkd_request *request);

/* Makes the plan and a finished view of the whole row. */
tkd_status tkd_run_scan(tkd_row_run *run, const tkd_request *request);

/* As tkd_run_scan, but the view may hold only the contenders, or have rough sums. */
tkd_status tkd_run_view(tkd_row_run *run, const tkd_request *request, tkd_output_needs needs);

/* tkd_run_view, and then every filter. run->row is left with the survivors. */
tkd_status tkd_run_filters(tkd_row_run *run, const tkd_request *request, tkd_output_needs needs);

/* For tokens that have been edited elsewhere: they become the candidates that the first cut meets.
 * The list is not empty. */
void tkd_run_from_list(tkd_row_run *run, const tkd_request *request, tkd_list list);

/* Runs the filters from index `first` on, over a run->row that has been started. */
tkd_status tkd_resume_filters(tkd_row_run *run, size_t first, tkd_output_needs needs);

/* A finished view of the input, with no masks or edits. */
tkd_status tkd_scan_raw(tkd_view *view, const tkd_request *request, const tkd_scratch *scratch,
                        bool tolerant);

#endif
