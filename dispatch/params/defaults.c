#include "defaults.h"

#include "options.h"
#include "request/validity.h"

/* Only the fields past `given_size` need their defaults. */
static void set_defaults(tkd_params *params, size_t given_size) {
    memset(params, 0, sizeof *params);
    params->seed = TKD_NO_SEED;
    params->watermark_key = TKD_NO_WATERMARK;
    params->allowed.count = TKD_ALL;
    tkd_set_initial_options(params, given_size);
}

void tkd_params_init(tkd_params *params, size_t size) {
    tkd_params known;
    set_defaults(&known, 0);
    tkd_write_struct(params, size, &known, sizeof known);
}

void tkd_config_init(tkd_config *config, size_t size) {
    tkd_config known = tkd_default_config();
    tkd_write_struct(config, size, &known, sizeof known);
}

void tkd_batch_init(tkd_batch *batch, size_t size, const void *logits, size_t rows, size_t vocab,
                    const tkd_params *params) {
    tkd_batch known = tkd_batch_of(logits, rows, vocab, params);
    uint32_t params_size = sizeof *params;
    if (params)
        memcpy(&params_size, params, sizeof params_size);
    known.params_size = params_size;
    tkd_write_struct(batch, size, &known, sizeof known);
}

void tkd_outputs_init(tkd_outputs *outputs, size_t size, int32_t *tokens, tkd_status *status) {
    tkd_outputs known = tkd_outputs_of(tokens, status);
    tkd_write_struct(outputs, size, &known, sizeof known);
}

void tkd_slice_init(tkd_slice *slice, size_t size, const void *logits, uint32_t first_id,
                    size_t count) {
    tkd_slice known = tkd_slice_of(logits, first_id, count);
    tkd_write_struct(slice, size, &known, sizeof known);
}

void tkd_drafts_init(tkd_drafts *drafts, size_t size, uint32_t requests, const int32_t *lengths,
                     const int32_t *tokens) {
    tkd_drafts known = tkd_drafts_of(requests, lengths, tokens);
    tkd_write_struct(drafts, size, &known, sizeof known);
}

void tkd_beams_init(tkd_beams *step, size_t size, uint32_t beams, size_t width,
                    const float *scores) {
    tkd_beams known = tkd_beams_of(beams, width, scores);
    tkd_write_struct(step, size, &known, sizeof known);
}

tkd_status tkd_read_params(tkd_params *params, const void *given) {
    uint32_t size = 0;
    if (given)
        memcpy(&size, given, sizeof size);
    if (size != sizeof *params)
        set_defaults(params, size);
    tkd_status status = tkd_read_struct(params, sizeof *params, given, TKD_MIN_PARAMS);
    return status == TKD_OK && tkd_sets_reserved(params) ? TKD_ERR_NEWER_STRUCT : status;
}
