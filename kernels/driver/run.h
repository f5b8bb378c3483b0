/* Runs a plan: its edits make the view, and its filters the candidates. */
#ifndef TKD_RUN_H
#define TKD_RUN_H

#include "driver/plan.h"

/* All that one row needs. Its parts point at each other, so it is never copied. */
typedef struct {
    tkd_plan plan;
    tkd_scratch scratch;
    tkd_view view;
    tkd_row row;
} tkd_row_run;

/* What will follow the filters. */
typedef struct {
    bool estimates;   /* a draw that, from a whole view, starts with an estimate */
    bool reads_view;  /* an output that needs the edited logits of tokens that were cut */
    bool only_winner; /* one Gumbel draw, and no output that needs the other survivors */
} tkd_output_needs;

/* These take the run as far as: a view with its layers; a finished view; one that is the row only
 * as far as the filters can tell; filtered candidates. */
void tkd_run_edits(tkd_row_run *run, const tkd_request *request);
tkd_status tkd_run_scan(tkd_row_run *run, const tkd_request *request);
tkd_status tkd_run_view(tkd_row_run *run, const tkd_request *request, tkd_output_needs needs);
tkd_status tkd_run_filters(tkd_row_run *run, const tkd_request *request, tkd_output_needs needs);

/* For tokens that have been edited elsewhere: they become the candidates that the first cut meets.
 * The list is not empty. */
void tkd_run_from_list(tkd_row_run *run, const tkd_request *request, tkd_list list);
tkd_status tkd_resume_filters(tkd_row_run *run, size_t first, tkd_output_needs needs);

/* A finished view of the input, with no masks or edits. */
tkd_status tkd_scan_raw(tkd_view *view, const tkd_request *request, const tkd_scratch *scratch,
                        bool tolerant);

#endif
