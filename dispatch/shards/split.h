/* A call over slices. split.c begins and ends its rounds, and split_messages.c fills them. */
#ifndef TKD_SPLIT_H
#define TKD_SPLIT_H

#include "../api/call.h"
#include "envelope.h"
#include "shards/shard_state.h"

struct tkd_split {
    tkd_context *context;
    tkd_call call; /* of whole rows, with a stand-in for their logits */
    tkd_outputs outputs;
    bool has_outputs;    /* `outputs` has been checked, and the call has not ended */
    tkd_status failure;  /* the call's first failure; TKD_ERR_NO_CALL between calls */
    tkd_buffer states;   /* a tkd_shard_state for each row */
    tkd_buffer samplers; /* a copy of the caller's array, for call.samplers */

    uint64_t fingerprint; /* of the call, and of every message of its earlier rounds */
    uint64_t heard;       /* a hash of this round's messages */
    size_t covered;       /* the tokens in this round's slices so far */
    /* Hashes of where the slices end, in this round and in the first. `first_boundaries` is 0 until
     * the first round has ended. */
    uint64_t boundaries, first_boundaries;

    tkd_writer message;
    uint32_t refusal[TKD_HEADER_WORDS]; /* the message of a failure, which needs no memory */
};

/* A piece of a call, for tkd_run. */
typedef struct {
    tkd_work work;
    tkd_split *split;
    const void *task;
} tkd_split_work;

/* Runs items in the library's float mode and with scratch. An item that returns an error fails the
 * call, and so must be the only one. Returns the call's failure. */
tkd_status tkd_split_run(tkd_split *split, size_t items, const void *task,
                         tkd_status (*run)(const tkd_work *, size_t, size_t, void *));

static inline tkd_status tkd_split_fail(tkd_split *split, tkd_status status) {
    return split->failure = split->failure != TKD_OK ? split->failure : status;
}

static inline tkd_shard_state *tkd_shard_state_of(const tkd_split *split, size_t row) {
    return (tkd_shard_state *)split->states.data + row;
}

static inline tkd_request tkd_whole_row(const tkd_split *split, size_t row, void *scratch) {
    return (tkd_request){.dtype = split->call.batch.dtype,
                         .mask_limit = TKD_LOW_LOGIT,
                         .vocab = split->call.batch.vocab,
                         .params = &tkd_shard_state_of(split, row)->params,
                         .passes = split->call.backend->passes,
                         .scratch = scratch};
}

#endif
