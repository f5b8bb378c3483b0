/* Each distribution that has a reduction gets one word: a fault of the row, or what the slice
 * holds. Unless that is a fault or nothing, there follow the slice's maximum, the partial result's
 * length in words, and the partial result.
 *
 * Where all that would be longer than the logits, the word is SENDS_LOGITS, and the slice's logits
 * follow, padded to a word. Each rank then works out the partial results for itself. A row that is
 * gathered has the logits alone.
 *
 * A slice whose logits are all low (tkd_is_low_throughout) cannot tell masks from a shifted row. In
 * the first round it sends the one word NEEDS_WHOLE_ROW, and the row is then gathered. */
#include "partial.h"

#include "driver/run.h"
#include "reduction.h"
#include "row/layers.h"

#define SENDS_LOGITS 3
#define NEEDS_WHOLE_ROW 4

/* ---- The logits themselves ---- */

static size_t words_of_logits(uint32_t dtype, size_t count) {
    return dtype == TKD_F32 ? count : (count + 1) / 2;
}

static void copy_little_endian(void *to, const void *from, size_t count, size_t size) {
    if (tkd_little_endian(1) == 1) {
        memcpy(to, from, count * size);
        return;
    }
    for (size_t i = 0; i < count * size; i++)
        ((char *)to)[i] = ((const char *)from)[i ^ (size - 1)];
}

static void put_logits(const tkd_request *slice, tkd_writer *to) {
    size_t count = words_of_logits(slice->dtype, slice->vocab);
    void *words = tkd_put_words(to, count);
    if (!words)
        return;
    tkd_store_word(words, count - 1, 0);
    copy_little_endian(words, slice->logits, slice->vocab, tkd_dtype_size(slice->dtype));
}

static void take_logits(const tkd_merged_slice *slice, size_t position) {
    uint32_t dtype = slice->whole->dtype;
    size_t size = tkd_dtype_size(dtype);
    const void *words = tkd_take_words(slice->from, words_of_logits(dtype, slice->count));
    if (words)
        copy_little_endian((char *)slice->state->gathered.data + position * size, words,
                           slice->count, size);
}

/* ---- Writing ---- */

const tkd_reduction tkd_reduce_max = {NULL, NULL};

static tkd_holding holding_of(const tkd_view *view, tkd_status status) {
    if (status != TKD_OK)
        return TKD_HOLDS_NOTHING;
    return view->has_infinities ? TKD_HOLDS_INFINITIES : TKD_HOLDS_FINITE;
}

/* `status` is the view's. */
static void put_distribution(tkd_shard_state *state, const tkd_distribution *distribution,
                             const tkd_view *view, tkd_status status) {
    tkd_writer *to = &state->partial;
    tkd_holding holds = holding_of(view, status);
    status = status == TKD_ERR_NO_TOKEN ? TKD_OK : status;
    if (!state->is_first_round) {
        if (holds < distribution->holds)
            holds = TKD_HOLDS_NOTHING;
        bool has_risen =
            holds > distribution->holds || (holds && view->max > distribution->scale.max);
        status = status != TKD_OK || has_risen ? TKD_ERR_CHANGED : TKD_OK;
    }
    size_t start = to->count;
    tkd_put(to, status != TKD_OK ? (uint32_t)status : (uint32_t)holds);
    if (status != TKD_OK || holds == TKD_HOLDS_NOTHING)
        return;
    tkd_put_float(to, view->max);
    tkd_put(to, 0);
    if (distribution->reduction->write && to->status == TKD_OK)
        distribution->reduction->write(&(tkd_own_slice){state, distribution, view, to});
    tkd_put_at(to, start + 2, (uint32_t)(to->count - start - 3));
    if (to->status == TKD_ERR_CHANGED) {
        to->count = start;
        to->status = TKD_OK;
        tkd_put(to, TKD_ERR_CHANGED);
    }
}

static void put_distributions(tkd_shard_state *state, const tkd_request *slice) {
    bool is_raw = tkd_logprob_kind_of(slice->params) == TKD_RAW;
    bool reports_edits = state->reported.reduction && !is_raw;
    tkd_row_run run;
    tkd_status status = TKD_ERR_NO_TOKEN;
    if (state->route == TKD_BY_COUNT && state->edited.reduction)
        status = tkd_run_view(&run, slice, (tkd_output_needs){.reads_view = reports_edits});
    else if (state->edited.reduction || reports_edits)
        status = tkd_run_scan(&run, slice);
    else
        tkd_lay_out_scratch(&run.scratch, slice);
    if (state->edited.reduction)
        put_distribution(state, &state->edited, &run.view, status);
    if (!state->reported.reduction)
        return;
    if (is_raw && (status != TKD_OK || !tkd_view_is_input(&run.view)))
        status = tkd_scan_raw(&run.view, slice, &run.scratch, true);
    put_distribution(state, &state->reported, &run.view, status);
}

void tkd_write_partial(tkd_shard_state *state, const tkd_request *slice) {
    tkd_writer *to = &state->partial;
    tkd_rewind(to);
    if (state->route != TKD_BY_GATHER) {
        if (state->is_first_round && tkd_is_low_throughout(slice)) {
            tkd_put(to, NEEDS_WHOLE_ROW);
            return;
        }
        put_distributions(state, slice);
        if (to->count <= words_of_logits(slice->dtype, slice->vocab) + 1)
            return;
        tkd_rewind(to);
        tkd_put(to, SENDS_LOGITS);
    }
    put_logits(slice, to);
}

/* ---- Merging ---- */

/* The whole row's scan would report a NaN before a +inf, which is also their order as numbers. */
static void note_fault(tkd_shard_state *state, uint32_t fault, tkd_reader *from) {
    bool is_fault = fault == TKD_ERR_NAN || fault == TKD_ERR_INFINITY || fault == TKD_ERR_CHANGED;
    if (tkd_require(from, is_fault, TKD_ERR_MESSAGE) &&
        (state->status == TKD_OK || (tkd_status)fault < state->status))
        state->status = (tkd_status)fault;
}

/* In the first round, when a slice's +inf tokens leave the earlier slices no weight. */
static void forget_earlier_slices(tkd_shard_state *state, tkd_distribution *distribution) {
    distribution->scale.max = distribution->edge = -INFINITY;
    distribution->listed.count = 0;
    for (uint32_t draw = 0;
         distribution->reduction == &tkd_reduce_winners && draw < state->outputs.draws; draw++)
        ((tkd_drawn *)state->drawn.data)[draw].token.id = -1;
}

static void take_distribution(tkd_merged_slice slice, tkd_distribution *distribution) {
    tkd_shard_state *state = slice.state;
    tkd_reader *from = slice.from;
    uint32_t holds = distribution->reduction ? tkd_take(from) : TKD_HOLDS_NOTHING;
    if (holds > TKD_HOLDS_INFINITIES)
        note_fault(state, holds, from);
    if (holds > TKD_HOLDS_INFINITIES || holds == TKD_HOLDS_NOTHING)
        return;
    slice.distribution = distribution;
    slice.max = tkd_take_float(from);
    size_t length = tkd_take(from);
    tkd_reader partial = {tkd_take_words(from, length), length, TKD_OK};
    bool agrees = state->is_first_round ||
                  (holds == distribution->holds && slice.max <= distribution->scale.max);
    if (!tkd_require(from, agrees && isfinite(slice.max), TKD_ERR_MESSAGE) ||
        holds < distribution->holds)
        return;
    if (holds > distribution->holds)
        forget_earlier_slices(state, distribution);
    slice.from = &partial;
    if (distribution->reduction->merge)
        distribution->reduction->merge(&slice);
    tkd_require(&partial, !partial.left, TKD_ERR_MESSAGE);
    tkd_require(from, partial.status == TKD_OK, partial.status);
    distribution->holds = (tkd_holding)holds;
    distribution->scale.max = fmaxf(distribution->scale.max, slice.max);
}

/* With the scalar passes, since every rank must come to the same estimates. */
static tkd_reader partial_from_logits(const tkd_merged_slice *slice) {
    tkd_shard_state *state = slice->state;
    tkd_request request = *slice->whole;
    bool has_room = tkd_make_room(&state->gathered, slice->count, tkd_dtype_size(request.dtype));
    tkd_rewind(&state->partial);
    if (tkd_require(slice->from, has_room, TKD_ERR_MEMORY))
        take_logits(slice, 0);
    if (slice->from->status != TKD_OK)
        return *slice->from;
    request.logits = request.next_logits = state->gathered.data;
    request.first_id = slice->first_id;
    request.later_tokens = request.vocab - slice->first_id - slice->count;
    request.vocab = slice->count;
    request.passes = &tkd_passes_scalar;
    put_distributions(state, &request);
    return (tkd_reader){state->partial.words.data, state->partial.count, state->partial.status};
}

void tkd_merge_partial(tkd_shard_state *state, const tkd_request *whole, size_t first_id,
                       size_t count, tkd_reader *from) {
    tkd_merged_slice slice = {
        .state = state, .whole = whole, .first_id = first_id, .count = count, .from = from};
    if (state->route == TKD_BY_GATHER) {
        take_logits(&slice, first_id);
        return;
    }
    if (state->is_first_round && from->left && tkd_load_word(from->next, 0) == NEEDS_WHOLE_ROW) {
        tkd_take(from);
        state->needs_whole_row = true;
        return;
    }
    tkd_reader worked_out;
    if (from->left && tkd_load_word(from->next, 0) == SENDS_LOGITS) {
        tkd_take(from);
        worked_out = partial_from_logits(&slice);
        slice.from = &worked_out;
    }
    take_distribution(slice, &state->edited);
    take_distribution(slice, &state->reported);
    tkd_require(from, slice.from->status == TKD_OK, slice.from->status);
}
