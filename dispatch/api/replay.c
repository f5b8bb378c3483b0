/* tkd_replay. The rows are cut into runs, so that one long output has work for every thread. A run
 * clones the output's sampler, and has it accept the tokens that come before the run. */
#include "score.h"

#define RUNS_PER_THREAD 16

typedef struct {
    tkd_score_call scoring;
    tkd_ids lengths;
} replay_call;

/* One output, as far as it has been replayed. */
typedef struct {
    tkd_sampler *sampler;
    tkd_status failure; /* of every row from here on */
    bool needs_history, has_state, has_begun;
} follower;

static follower follow(const tkd_sampler *sampler) {
    follower output = {.failure = TKD_ERR_SAMPLER};
    if (!sampler)
        return output;
    tkd_params params;
    tkd_next_params(sampler, &params);
    output.has_state = tkd_has_state(&params);
    output.needs_history = output.has_state || tkd_has_penalties(&params) ||
                           tkd_reads_history(&params) || tkd_tosses_xtc_coin(&params);
    output.failure = tkd_sampler_clone(sampler, &output.sampler);
    return output;
}

static void move_past(follower *output, int32_t token, size_t vocab) {
    if (output->failure != TKD_OK || (tkd_skips_row(token) && !output->has_begun))
        return;
    output->has_begun = true;
    if (tkd_is_token(token, vocab))
        output->failure = tkd_sampler_accept(output->sampler, &token, 1);
    else if (output->needs_history)
        output->failure = tkd_sampler_finished(output->sampler) ? TKD_ERR_FINISHED : TKD_ERR_GAP;
}

static tkd_status replay_row(const tkd_score_call *scoring, size_t row, follower *output,
                             void *scratch) {
    bool skips = tkd_skips_row(scoring->tokens[row]);
    tkd_status status = skips ? TKD_OK : output->failure;
    tkd_params params;
    if (status == TKD_OK && !skips)
        status = tkd_call_with_sampler(&scoring->call, row, output->sampler, 0, 0, &params);
    if (status == TKD_OK && !skips)
        status = tkd_score_token(scoring, row, &params, output->sampler, scratch);
    if (status != TKD_OK || skips)
        tkd_blank_score(scoring, row, status);
    if (scoring->outputs.status)
        scoring->outputs.status[row] = status;
    move_past(output, scoring->tokens[row], scoring->call.batch.vocab);
    if (status != TKD_OK && output->has_state && output->failure == TKD_OK)
        output->failure = TKD_ERR_GAP; /* the state has missed a token */
    return status;
}

typedef struct {
    size_t first, end;
} row_range;

/* State needs each row in turn, so the run that has such an output's first row takes them all. */
static tkd_status replay_output(const tkd_score_call *scoring, size_t index, row_range rows,
                                row_range run, void *scratch) {
    follower output = follow(scoring->call.samplers[index]);
    if (output.has_state)
        run.end = rows.first >= run.first ? rows.end : rows.first;
    tkd_status outcome = TKD_OK;
    for (size_t row = rows.first; row < tkd_min_size(rows.end, run.end); row++) {
        if (row < run.first)
            move_past(&output, scoring->tokens[row], scoring->call.batch.vocab);
        else if (replay_row(scoring, row, &output, scratch) != TKD_OK)
            outcome = TKD_ERR_ROWS;
    }
    tkd_sampler_destroy(output.sampler);
    return outcome;
}

static tkd_status replay_run(const tkd_work *work, size_t item, size_t next, void *scratch) {
    (void)next;
    const replay_call *replaying = (const replay_call *)work;
    uint64_t all = replaying->scoring.call.rows;
    row_range run = {(size_t)(all * item / work->items), (size_t)(all * (item + 1) / work->items)};
    row_range rows = {0, 0};
    tkd_status outcome = TKD_OK;
    for (size_t index = 0; rows.end < run.end; index++) {
        rows = (row_range){rows.end, rows.end + (size_t)replaying->lengths.ids[index]};
        if (rows.end > run.first &&
            replay_output(&replaying->scoring, index, rows, run, scratch) != TKD_OK)
            outcome = TKD_ERR_ROWS;
    }
    return outcome;
}

static bool add_up_to(tkd_ids lengths, size_t rows) {
    if (!tkd_valid_list(lengths.ids, lengths.count))
        return false;
    for (size_t i = 0; i < lengths.count; rows -= (size_t)lengths.ids[i++])
        if ((uint32_t)lengths.ids[i] > rows)
            return false;
    return rows == 0;
}

tkd_status tkd_replay(tkd_context *context, const tkd_batch *batch, tkd_sampler *const *samplers,
                      tkd_ids lengths, const int32_t *tokens, const tkd_outputs *outputs) {
    replay_call replaying = {.lengths = lengths};
    tkd_call *call = &replaying.scoring.call;
    tkd_status status = tkd_begin_call(call, context, batch);
    if (status == TKD_OK)
        status = tkd_expect_samplers(call, samplers, call->rows);
    if (status == TKD_OK)
        status = add_up_to(lengths, call->rows)
                     ? tkd_read_scoring(&replaying.scoring, tokens, outputs)
                     : TKD_ERR_LENGTHS;
    if (status != TKD_OK)
        return status;
    call->work.items = tkd_min_size(call->rows, (size_t)context->threads * RUNS_PER_THREAD);
    call->work.run = replay_run;
    return tkd_run(context, &call->work);
}
