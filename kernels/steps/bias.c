/* Adds to the logits of given tokens. */
#include "steps/step.h"

static bool is_on(const tkd_params *params) { return params->bias_count > 0; }

static void add_bias(tkd_edits *edits) {
    for (size_t i = 0; i < edits->params->bias_count; i++) {
        tkd_bias bias = edits->params->bias[i];
        float *logit = tkd_logit_to_edit(edits, bias.id);
        *logit = tkd_add_bias(*logit, bias.value);
    }
}

const tkd_step tkd_bias_step = {
    .is_on = is_on,
    .edit = add_bias,
};
