/* The row pipeline that the scalar and vector backends share. A step that is off does nothing. */
#include "row/row.h"
#include "steps/samplers.h"

/* Greedy is rank 1 whatever the filters, unless one of them can remove the best token first. */
static bool is_plain_greedy(const tkd_params *params) {
    return params->temperature == 0 && params->dynatemp_range == 0 &&
           (!tkd_rule(params, TKD_RULE_TEMPERATURE_LAST) ||
            (params->typical_p == 1 && params->xtc_probability == 0));
}

tkd_status tkd_filter(tkd_row *row) {
    uint32_t rules = row->params->rules;
    tkd_status status = tkd_open(row);
    if (status != TKD_OK)
        return status;
    if (is_plain_greedy(row->params)) {
        tkd_keep_best(row, 1, false);
        return TKD_OK;
    }
    tkd_top_n_sigma(row);
    if (!(rules & TKD_RULE_TEMPERATURE_LAST))
        tkd_temperature(row);
    if (rules & TKD_RULE_TOP_P_OF_WHOLE_ROW)
        tkd_top_p(row);
    tkd_top_k(row);
    if (rules & TKD_RULE_MIN_P_FIRST)
        tkd_min_p(row);
    if (rules & TKD_RULE_TYPICAL_FIRST)
        tkd_typical(row);
    if (!(rules & TKD_RULE_TOP_P_OF_WHOLE_ROW))
        tkd_top_p(row);
    if (!(rules & TKD_RULE_MIN_P_FIRST))
        tkd_min_p(row);
    if (!(rules & TKD_RULE_TYPICAL_FIRST))
        tkd_typical(row);
    tkd_epsilon(row);
    tkd_eta(row);
    tkd_xtc(row);
    if (rules & TKD_RULE_TEMPERATURE_LAST)
        tkd_temperature(row);
    tkd_mirostat(row);
    return TKD_OK;
}

static tkd_status sample(const tkd_request *request, const tkd_outputs *outputs) {
    tkd_row row;
    tkd_row_init(&row, request);
    tkd_status status = tkd_filter(&row);
    if (status != TKD_OK)
        return status;
    tkd_draw(&row, outputs);
    if (row.changed)
        return TKD_ERR_CHANGED;
    tkd_mirostat_learn(&row, outputs);
    return tkd_report(&row, outputs);
}

static void edit(const tkd_request *request, float *edited) {
    tkd_row row;
    tkd_row_init(&row, request);
    tkd_view_edited(&row);
    tkd_copy_view(&row, edited);
}

const tkd_algorithm tkd_pipeline = {tkd_scratch_bytes, sample,         edit,
                                    tkd_verify_token,  tkd_draft_mass, tkd_continue_beam};
