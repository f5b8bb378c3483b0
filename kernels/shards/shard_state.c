#include "shard_state.h"

static tkd_distribution empty_distribution(tkd_tokens memory) {
    memory.count = 0;
    return (tkd_distribution){.scale = {-INFINITY, 1},
                              .floor = INFINITY,
                              .best = {1, false},
                              .listed = memory,
                              .edge = -INFINITY};
}

void tkd_reset_shard_state(tkd_shard_state *state) {
    *state = (tkd_shard_state){.is_first_round = true,
                               .edited = empty_distribution(state->edited.listed),
                               .reported = empty_distribution(state->reported.listed),
                               .cut_logit = -INFINITY,
                               .bins = state->bins,
                               .slice_weights = state->slice_weights,
                               .drawn = state->drawn,
                               .queried = state->queried,
                               .gathered = state->gathered,
                               .partial = state->partial};
}

static void free_tokens(tkd_tokens *tokens) {
    tkd_free_buffer(&tokens->ids);
    tkd_free_buffer(&tokens->logits);
    tkd_free_buffer(&tokens->inputs);
}

void tkd_free_shard_state(tkd_shard_state *state) {
    free_tokens(&state->edited.listed);
    free_tokens(&state->reported.listed);
    tkd_free_buffer(&state->bins);
    tkd_free_buffer(&state->slice_weights);
    tkd_free_buffer(&state->drawn);
    tkd_free_buffer(&state->queried);
    tkd_free_buffer(&state->gathered);
    tkd_free_buffer(&state->partial.words);
}

float tkd_reported_logit(const tkd_shard_state *state, tkd_token token) {
    if (tkd_logprob_kind_of(&state->params) != TKD_RAW)
        return token.logit;
    return state->reported.holds == TKD_HOLDS_INFINITIES ? tkd_logit_among_infinities(token.input)
                                                         : token.input;
}

/* With room for a vector past the count, as the passes need. */
bool tkd_make_room_for_tokens(tkd_tokens *tokens, size_t more) {
    size_t count = tokens->count + more + TKD_MAX_LANES;
    return tkd_make_room(&tokens->ids, count, sizeof(int32_t)) &&
           tkd_make_room(&tokens->logits, count, sizeof(float)) &&
           tkd_make_room(&tokens->inputs, count, sizeof(float));
}
