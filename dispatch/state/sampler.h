/* A request's state. sampler_rows.c takes it through a call, and saved_sampler.c writes it out. */
#ifndef TKD_SAMPLER_H
#define TKD_SAMPLER_H

#include "../params/param_lists.h"
#include "bytes/buffer.h"
#include "history.h"
#include "timeline.h"

struct tkd_sampler {
    /* The lists of `options` point into `lists`. Its history, step and states are not used. */
    tkd_params options;
    tkd_shared_array lists[TKD_LIST_COUNT];
    bool is_unseeded; /* options.seed came from the system */
    tkd_history *history;
    tkd_timeline timeline;

    /* The lists, the prompt and the first `checked_output` tokens of the output are known to fit a
     * vocabulary of `checked_vocab`, which is 0 if nothing is known. */
    size_t checked_vocab, checked_output;

    /* For the call that has claimed the sampler. A clone inherits none of these fields. */
    _Atomic(const void *) call;
    size_t row;
    float learnt[TKD_STATE_COUNT]; /* takes the state outputs that the caller did not ask for */
    tkd_buffer joined[TKD_LIST_COUNT], position_mask;
};

/* The parameters of the next draw, without counts. */
void tkd_next_params(const tkd_sampler *sampler, tkd_params *params);

/* Makes sure that an accept of this many valid tokens cannot fail. */
tkd_status tkd_reserve_accept(tkd_sampler *sampler, size_t count);

#endif
