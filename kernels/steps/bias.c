/* Adds to the logits of given tokens. */
#include "steps/lists.h"
#include "steps/step.h"

static const char *field_at_fault(const tkd_params *params, size_t vocab) {
    if (!tkd_valid_list(params->bias, params->bias_count))
        return "bias";
    for (size_t i = 0; i < params->bias_count; i++)
        if (!tkd_valid_bias(params->bias[i], vocab))
            return "bias";
    return NULL;
}

static bool is_on(const tkd_params *params) { return params->bias_count > 0; }

static bool only_lowers(const tkd_params *params) {
    for (size_t i = 0; i < params->bias_count; i++)
        if (params->bias[i].value > 0)
            return false;
    return true;
}

static void add_bias(tkd_edits *edits) {
    for (size_t i = 0; i < edits->params->bias_count; i++) {
        tkd_bias bias = edits->params->bias[i];
        int32_t id = tkd_local_id(edits->request->first_id, bias.id);
        if (!tkd_is_token(id, edits->request->vocab))
            continue;
        float *logit = tkd_logit_to_edit(edits, id);
        *logit = tkd_add_bias(*logit, bias.value);
    }
}

const tkd_step tkd_bias_step = {
    .field_at_fault = field_at_fault,
    .status = TKD_ERR_BIAS,
    .message = "the logit bias must be at most 16777216 ids, all in the vocabulary, with values "
               "that are finite or -inf",
    .is_on = is_on,
    .edit = add_bias,
    .only_lowers = only_lowers,
};
