/* Begins a call over slices, and ends each round. A row goes on to kernels/shards/route.c. */
#include "split.h"

#include "../formats/hash.h"
#include "../params/defaults.h"
#include "../params/outputs.h"
#include "fingerprint.h"
#include "request/stops.h"
#include "shards/route.h"

#include <stdlib.h>

tkd_status tkd_split_create(tkd_context *context, tkd_split **split) {
    if (split)
        *split = NULL;
    if (!context || !split)
        return TKD_ERR_NULL;
    *split = calloc(1, sizeof **split);
    if (!*split)
        return TKD_ERR_MEMORY;
    (*split)->context = context;
    (*split)->failure = TKD_ERR_NO_CALL;
    return TKD_OK;
}

void tkd_split_destroy(tkd_split *split) {
    if (!split)
        return;
    for (size_t row = 0; row < split->states.bytes / sizeof(tkd_shard_state); row++)
        tkd_free_shard_state(tkd_shard_state_of(split, row));
    tkd_free_buffer(&split->states);
    tkd_free_buffer(&split->samplers);
    tkd_free_buffer(&split->message.words);
    free(split);
}

tkd_status tkd_split_run(tkd_split *split, size_t items, const void *task,
                         tkd_status (*run)(const tkd_work *, size_t, size_t, void *)) {
    tkd_status item_status = TKD_OK;
    tkd_split_work piece = {{.items = items,
                             .vocab = split->call.batch.vocab,
                             .run = run,
                             .status = items == 1 ? &item_status : NULL},
                            split,
                            task};
    tkd_status status = tkd_run(split->context, &piece.work);
    return tkd_split_fail(split, status == TKD_ERR_ROWS ? item_status : status);
}

/* ---- Beginning ---- */

static tkd_status start_params(const tkd_split *split, size_t row, tkd_params *params) {
    const tkd_call *call = &split->call;
    const tkd_outputs *all = &split->outputs;
    if (!call->samplers)
        return tkd_call_params(call, row, all->tokens ? all->draws : 0, params);
    tkd_status status = tkd_call_sampler(call, row, 1, 1, params);
    if (status == TKD_OK && call->samplers[row]->is_unseeded)
        params->seed = TKD_NO_SEED; /* each rank took a different seed from the system */
    return status;
}

static tkd_status start_row(tkd_split *split, size_t row, void *scratch) {
    const tkd_call *call = &split->call;
    const tkd_outputs *all = &split->outputs;
    tkd_shard_state *state = tkd_shard_state_of(split, row);
    tkd_status status = start_params(split, row, &state->params);
    if (status == TKD_OK && tkd_lacks_seed(&state->params, all->tokens != NULL))
        status = TKD_ERR_NO_SEED;
    if (status == TKD_OK)
        status = tkd_check_row_outputs(all, row, &state->params);
    size_t source = tkd_source_row(&call->batch, row);
    if (status == TKD_OK && source >= call->batch.rows)
        status = TKD_ERR_ROW_INDEX;
    split->fingerprint = tkd_mix(tkd_mix(split->fingerprint, source), (uint64_t)status);
    if (status != TKD_OK)
        return status;
    state->outputs = tkd_row_outputs(all, row, call->batch.vocab, &state->params);
    if (call->samplers)
        tkd_ask_for_states(call->samplers[row], &state->outputs);
    split->fingerprint = tkd_fingerprint_row(split->fingerprint, &state->params, &state->outputs);
    tkd_request whole = tkd_whole_row(split, row, scratch);
    status = tkd_settle_position(&whole);
    return status == TKD_OK ? tkd_start_route(state, &whole, call->backend->algorithm) : status;
}

static tkd_status start_rows(const tkd_work *work, size_t item, size_t next, void *scratch) {
    (void)item, (void)next;
    tkd_split *split = ((const tkd_split_work *)work)->split;
    tkd_status status = TKD_OK;
    for (size_t row = 0; row < split->call.rows; row++) {
        tkd_shard_state *state = tkd_shard_state_of(split, row);
        tkd_reset_shard_state(state);
        state->status = start_row(split, row, scratch);
        status = state->status == TKD_ERR_MEMORY ? TKD_ERR_MEMORY : status;
    }
    split->has_outputs = true;
    return status;
}

static tkd_status read_call(tkd_split *split, const tkd_batch *given, const tkd_outputs *outputs) {
    static const float stand_in;
    tkd_batch batch = {0};
    tkd_status status = tkd_read_struct(&batch, sizeof batch, given, TKD_MIN_BATCH);
    if (status != TKD_OK)
        return status;
    batch.size = sizeof batch;
    batch.logits = &stand_in;
    batch.stride = batch.vocab;
    batch.row_pointers = NULL;
    tkd_call *call = &split->call;
    status = tkd_begin_call(call, split->context, &batch);
    if (status == TKD_OK)
        status = tkd_read_outputs(&split->outputs, outputs, call->rows, batch.vocab);
    if (status == TKD_OK && !tkd_make_room(&split->states, call->rows, sizeof(tkd_shard_state)))
        status = TKD_ERR_MEMORY;
    return status;
}

static void start_round(tkd_split *split) {
    split->heard = split->covered = 0;
    split->boundaries = 1;
}

static tkd_status start_call(tkd_split *split, uint64_t tag) {
    if (split->failure != TKD_OK)
        return split->failure;
    const tkd_call *call = &split->call;
    uint64_t shape = tkd_mix(tkd_mix(tkd_mix(0, call->rows), call->batch.vocab), call->batch.dtype);
    split->fingerprint = tkd_mix(tkd_mix(shape, call->backend->algorithm == &tkd_reference), tag);
    split->first_boundaries = 0;
    start_round(split);
    /* The claim ends here, so that a call which is given up leaves its samplers free. */
    size_t samplers = call->samplers ? call->rows : 0;
    tkd_claim_samplers(call, call->samplers, samplers);
    tkd_status status = tkd_split_run(split, 1, NULL, start_rows);
    tkd_release_samplers(call, call->samplers, samplers);
    return status;
}

tkd_status tkd_split_begin(tkd_split *split, const tkd_batch *batch, const tkd_outputs *outputs,
                           uint64_t tag) {
    if (!split)
        return TKD_ERR_NULL;
    split->has_outputs = false;
    split->failure = read_call(split, batch, outputs);
    if (split->failure == TKD_OK)
        split->failure = tkd_expect_params(&split->call, split->call.rows);
    return start_call(split, tag);
}

static tkd_status take_samplers(tkd_split *split, tkd_sampler *const *samplers) {
    size_t rows = split->call.rows;
    tkd_status status = tkd_expect_samplers(&split->call, samplers, rows);
    if (status == TKD_OK)
        status = tkd_check_sampler_outputs(&split->outputs, rows);
    if (status != TKD_OK || !rows)
        return status;
    if (!tkd_make_room(&split->samplers, rows, sizeof(void *)))
        return TKD_ERR_MEMORY;
    split->call.samplers = memcpy(split->samplers.data, samplers, rows * sizeof(void *));
    return TKD_OK;
}

tkd_status tkd_split_begin_next(tkd_split *split, const tkd_batch *batch,
                                tkd_sampler *const *samplers, const tkd_outputs *outputs,
                                uint64_t tag) {
    if (!split)
        return TKD_ERR_NULL;
    split->has_outputs = false;
    split->failure = read_call(split, batch, outputs);
    if (split->failure == TKD_OK)
        split->failure = take_samplers(split, samplers);
    return start_call(split, tag);
}

/* ---- Ending a round ---- */

/* The work has either one item, for all the rows, or one item for each row. */
static tkd_status advance_rows(const tkd_work *work, size_t item, size_t next, void *scratch) {
    (void)next;
    const tkd_split *split = ((const tkd_split_work *)work)->split;
    for (size_t row = item; row < split->call.rows; row += work->items) {
        tkd_shard_state *state = tkd_shard_state_of(split, row);
        tkd_request whole = tkd_whole_row(split, row, scratch);
        if (state->is_open && tkd_settle_position(&whole) == TKD_OK)
            state->status = tkd_advance(state, &whole, split->call.backend->algorithm);
    }
    return TKD_OK;
}

/* Advances each open row, and returns whether any is still open: in need of another round. */
static bool advance(tkd_split *split) {
    size_t rows = split->call.rows;
    bool gathers = false, is_open = false; /* only a row that was gathered is worth a thread */
    for (size_t row = 0; row < rows; row++)
        gathers |= tkd_shard_state_of(split, row)->is_open &&
                   tkd_shard_state_of(split, row)->route == TKD_BY_GATHER;
    tkd_split_run(split, gathers ? rows : 1, NULL, advance_rows);
    for (size_t row = 0; row < rows; row++) {
        is_open |= tkd_shard_state_of(split, row)->is_open;
        if (tkd_shard_state_of(split, row)->status == TKD_ERR_MEMORY)
            tkd_split_fail(split, TKD_ERR_MEMORY);
    }
    return is_open;
}

static tkd_status end_call(tkd_split *split) {
    tkd_status failure = split->failure, outcome = TKD_OK;
    for (size_t row = 0; split->has_outputs && row < split->call.rows; row++) {
        const tkd_shard_state *state = tkd_shard_state_of(split, row);
        tkd_status status = failure != TKD_OK ? failure : state->status;
        if (status == TKD_OK)
            tkd_report_finish(&(tkd_request){.params = &state->params}, &state->outputs);
        if (status == TKD_OK && split->call.samplers) {
            tkd_note_draw(split->call.samplers[row], &state->outputs);
            status = tkd_sampler_accept(split->call.samplers[row], state->outputs.tokens, 1);
        }
        if (split->outputs.status)
            split->outputs.status[row] = status;
        if (status != TKD_OK) {
            tkd_blank_row(&split->outputs, row, split->call.batch.vocab, &state->params);
            outcome = TKD_ERR_ROWS;
        }
    }
    split->has_outputs = false;
    split->failure = TKD_ERR_NO_CALL;
    return failure != TKD_OK ? failure : outcome;
}

tkd_status tkd_split_end_round(tkd_split *split) {
    if (!split)
        return TKD_ERR_NULL;
    if (split->covered != split->call.batch.vocab ||
        (split->first_boundaries && split->boundaries != split->first_boundaries))
        tkd_split_fail(split, TKD_ERR_SLICES);
    if (split->failure != TKD_OK || !advance(split) || split->failure != TKD_OK)
        return end_call(split);
    split->fingerprint = tkd_mix(split->fingerprint, split->heard);
    split->first_boundaries = split->boundaries;
    start_round(split);
    return TKD_AGAIN;
}
