/* A draw straight from a row of logits, which leaves the survivors as the candidates. */
#ifndef TKD_LLAMA_LOGITS_H
#define TKD_LLAMA_LOGITS_H

#include "candidates.h"

#define MOST_CHECKED_IDS 1024 /* in one call of a tkd_check, as tokendraw.h promises */

static int ask_grammar(void *grammar, const int32_t *ids, size_t count, uint8_t *allowed) {
    llama_token_data data[MOST_CHECKED_IDS];
    for (size_t i = 0; i < count; i++)
        data[i] = (llama_token_data){ids[i], 0, 0};
    llama_sampler_apply(grammar, &(llama_token_data_array){data, count, -1, false});
    for (size_t i = 0; i < count; i++)
        allowed[i] = data[i].logit > -INFINITY;
    return 0;
}

static bool is_likely_to_keep_few(const tkd_params *params, size_t vocab) {
    return keeps_few(params, vocab) || params->top_p < 1 || params->min_p > 0;
}

/* Where too many survive for a sorted list, the same step is drawn again. */
static tkd_status draw_few_or_many(const workspace *space, sampler_state *state,
                                   const float *logits, row_draw *draw,
                                   llama_token_data_array *candidates) {
    tkd_status status = prepare_row(state, draw);
    if (status == TKD_OK && is_likely_to_keep_few(&state->params, state->vocab)) {
        status = draw_few(space, logits, state->vocab, draw, candidates);
        if (status != TKD_OK || draw->kept_count <= MOST_SORTED)
            return status;
        status = prepare_row(state, draw);
    }
    return status == TKD_OK ? draw_many(space, logits, state->vocab, draw, candidates) : status;
}

static tkd_status draw_from_logits(sampler_state *state, const float *logits, int32_t vocab,
                                   row_draw *draw, llama_token_data_array *candidates) {
    if (state->open_vocab && vocab > (int32_t)state->vocab && vocab <= TKD_MAX_VOCAB)
        state->vocab = (size_t)vocab;
    if (vocab != (int32_t)state->vocab)
        return TKD_ERR_VOCAB;
    workspace *space;
    tkd_status status = take_workspace(state, state->vocab, &space);
    if (status == TKD_OK)
        status = draw_few_or_many(space, state, logits, draw, candidates);
    return_workspace(state, space);
    return status;
}

#endif
