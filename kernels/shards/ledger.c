#include "ledger.h"

static tkd_side empty_side(tkd_tokens memory) {
    memory.count = 0;
    return (tkd_side){.scale = {-INFINITY, 1},
                      .floor = INFINITY,
                      .best = {1, false},
                      .listed = memory,
                      .edge = -INFINITY};
}

void tkd_reset_ledger(tkd_ledger *ledger) {
    *ledger = (tkd_ledger){.is_first_round = true,
                           .edited = empty_side(ledger->edited.listed),
                           .reported = empty_side(ledger->reported.listed),
                           .cut_logit = -INFINITY,
                           .bins = ledger->bins,
                           .slice_weights = ledger->slice_weights,
                           .drawn = ledger->drawn,
                           .queried = ledger->queried,
                           .gathered = ledger->gathered,
                           .answer = ledger->answer};
}

static void free_tokens(tkd_tokens *tokens) {
    tkd_free_buffer(&tokens->ids);
    tkd_free_buffer(&tokens->logits);
    tkd_free_buffer(&tokens->inputs);
}

void tkd_free_ledger(tkd_ledger *ledger) {
    free_tokens(&ledger->edited.listed);
    free_tokens(&ledger->reported.listed);
    tkd_free_buffer(&ledger->bins);
    tkd_free_buffer(&ledger->slice_weights);
    tkd_free_buffer(&ledger->drawn);
    tkd_free_buffer(&ledger->queried);
    tkd_free_buffer(&ledger->gathered);
    tkd_free_buffer(&ledger->answer.words);
}

float tkd_reported_logit(const tkd_ledger *ledger, tkd_token token) {
    if (tkd_logprob_kind_of(&ledger->params) != TKD_RAW)
        return token.logit;
    return ledger->reported.holds == TKD_HOLDS_INFINITIES ? tkd_logit_among_infinities(token.input)
                                                          : token.input;
}

/* With room for a vector past the count, as the passes need. */
bool tkd_make_room_for_tokens(tkd_tokens *tokens, size_t more) {
    size_t count = tokens->count + more + TKD_MAX_LANES;
    return tkd_make_room(&tokens->ids, count, sizeof(int32_t)) &&
           tkd_make_room(&tokens->logits, count, sizeof(float)) &&
           tkd_make_room(&tokens->inputs, count, sizeof(float));
}
