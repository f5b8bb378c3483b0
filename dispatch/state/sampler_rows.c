#include "sampler_rows.h"

#include "../params/constraints.h"
#include "../params/validate.h"

void tkd_claim_samplers(const void *call, tkd_sampler *const *samplers, size_t count) {
    for (size_t row = 0; row < count; row++) {
        const void *none = NULL;
        if (samplers[row] && atomic_compare_exchange_strong(&samplers[row]->call, &none, call))
            samplers[row]->row = row;
    }
}

tkd_sampler *tkd_claimed_sampler(const void *call, tkd_sampler *const *samplers, size_t row) {
    tkd_sampler *sampler = samplers[row];
    return sampler && sampler->call == call && sampler->row == row ? sampler : NULL;
}

void tkd_release_samplers(const void *call, tkd_sampler *const *samplers, size_t count) {
    for (size_t row = 0; row < count; row++)
        if (tkd_claimed_sampler(call, samplers, row))
            atomic_store_explicit(&samplers[row]->call, NULL, memory_order_release);
}

/* Under the same vocabulary as before, only the new tokens need checking. */
static tkd_status check_ids(tkd_sampler *sampler, const tkd_params *params, size_t vocab) {
    tkd_ids added = {params->output.ids + sampler->checked_output,
                     params->output.count - sampler->checked_output};
    tkd_status status = TKD_OK;
    if (sampler->checked_vocab != vocab)
        status = tkd_validate(params, vocab, 0);
    else if (!tkd_valid_history_ids(added, vocab, params->rules))
        status = TKD_ERR_OUTPUT;
    if (status == TKD_OK) {
        sampler->checked_vocab = vocab;
        sampler->checked_output = params->output.count;
    }
    return status;
}

tkd_status tkd_sampler_row(tkd_sampler *sampler, const tkd_params *step, size_t vocab,
                           size_t accepts, tkd_params *params) {
    /* Where `counts` is not NULL, a history that no step reads is not walked. */
    static const tkd_count no_counts;
    tkd_status status = accepts ? tkd_reserve_accept(sampler, accepts) : TKD_OK;
    tkd_next_params(sampler, params);
    if (status == TKD_OK)
        status = check_ids(sampler, params, vocab);
    if (status == TKD_OK && step)
        status = tkd_add_constraints(params, step, sampler->joined);
    if (status != TKD_OK)
        return status;
    /* The watermark would give the same token again, so a second draw is the seed's. */
    if (sampler->timeline.draws && params->watermark_key != TKD_KEY_NOT_SAVED)
        params->watermark_key = TKD_NO_WATERMARK;
    if (tkd_has_penalties(params))
        tkd_attach_counts(sampler->history, params);
    else
        params->counts = &no_counts;
    return tkd_valid_draw(params) ? TKD_OK : TKD_ERR_DRAW;
}

static float *state_output(const tkd_outputs *outputs, size_t state) {
    return *(float *const *)((const char *)outputs + tkd_stateful_steps[state]->state.in_outputs);
}

void tkd_ask_for_states(tkd_sampler *sampler, tkd_outputs *outputs) {
    /* A step that is off writes nothing. */
    memcpy(sampler->learnt, sampler->timeline.now.states, sizeof sampler->learnt);
    for (size_t i = 0; i < TKD_STATE_COUNT; i++)
        if (!state_output(outputs, i))
            *(float **)((char *)outputs + tkd_stateful_steps[i]->state.in_outputs) =
                &sampler->learnt[i];
}

void tkd_note_draw(tkd_sampler *sampler, const tkd_outputs *outputs) {
    tkd_timeline *timeline = &sampler->timeline;
    timeline->draws++;
    timeline->drawn = *outputs->tokens;
    for (size_t i = 0; i < TKD_STATE_COUNT; i++)
        memcpy(&timeline->learnt[i], state_output(outputs, i), sizeof(float));
}
