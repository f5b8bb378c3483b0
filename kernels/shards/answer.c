/* Each side that has a question gets one word: a fault of the row, or what the slice holds. Unless
 * that is a fault or nothing, there follow its maximum, the answer's length in words, and the
 * answer.
 *
 * Where that would be longer, the word is SENDS_LOGITS, and the slice's logits follow, padded to a
 * word. Each rank then works out the answer for itself. A row that is gathered has the logits
 * alone.
 *
 * A slice that is low throughout cannot tell masks from a shifted row. In the first round it sends
 * the one word NEEDS_WHOLE_ROW, and the row is then gathered. */
#include "answer.h"

#include "driver/run.h"
#include "question.h"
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

static void take_logits(const tkd_merging *slice, size_t position) {
    uint32_t dtype = slice->whole->dtype;
    size_t size = tkd_dtype_size(dtype);
    const void *words = tkd_take_words(slice->from, words_of_logits(dtype, slice->count));
    if (words)
        copy_little_endian((char *)slice->ledger->gathered.data + position * size, words,
                           slice->count, size);
}

/* ---- Answering ---- */

const tkd_question tkd_ask_max = {NULL, NULL};

static tkd_holding holding_of(const tkd_view *view, tkd_status status) {
    if (status != TKD_OK)
        return TKD_HOLDS_NOTHING;
    return view->has_infinities ? TKD_HOLDS_INFINITIES : TKD_HOLDS_FINITE;
}

/* `status` is the view's. */
static void put_side(tkd_ledger *ledger, const tkd_side *side, const tkd_view *view,
                     tkd_status status) {
    tkd_writer *to = &ledger->answer;
    tkd_holding holds = holding_of(view, status);
    status = status == TKD_ERR_NO_TOKEN ? TKD_OK : status;
    if (!ledger->is_first_round) {
        if (holds < side->holds)
            holds = TKD_HOLDS_NOTHING;
        bool has_risen = holds > side->holds || (holds && view->max > side->scale.max);
        status = status != TKD_OK || has_risen ? TKD_ERR_CHANGED : TKD_OK;
    }
    size_t start = to->count;
    tkd_put(to, status != TKD_OK ? (uint32_t)status : (uint32_t)holds);
    if (status != TKD_OK || holds == TKD_HOLDS_NOTHING)
        return;
    tkd_put_float(to, view->max);
    tkd_put(to, 0);
    if (side->question->answer && to->status == TKD_OK)
        side->question->answer(&(tkd_answering){ledger, side, view, to});
    tkd_put_at(to, start + 2, (uint32_t)(to->count - start - 3));
    if (to->status == TKD_ERR_CHANGED) {
        to->count = start;
        to->status = TKD_OK;
        tkd_put(to, TKD_ERR_CHANGED);
    }
}

static void put_sides(tkd_ledger *ledger, const tkd_request *slice) {
    bool is_raw = tkd_logprob_kind_of(slice->params) == TKD_RAW;
    bool reports_edits = ledger->reported.question && !is_raw;
    tkd_row_run run;
    tkd_status status = TKD_ERR_NO_TOKEN;
    if (ledger->route == TKD_BY_COUNT && ledger->edited.question)
        status = tkd_run_view(&run, slice, (tkd_output_needs){.reads_view = reports_edits});
    else if (ledger->edited.question || reports_edits)
        status = tkd_run_scan(&run, slice);
    else
        tkd_lay_out_scratch(&run.scratch, slice);
    if (ledger->edited.question)
        put_side(ledger, &ledger->edited, &run.view, status);
    if (!ledger->reported.question)
        return;
    if (is_raw && (status != TKD_OK || !tkd_view_is_input(&run.view)))
        status = tkd_scan_raw(&run.view, slice, &run.scratch, true);
    put_side(ledger, &ledger->reported, &run.view, status);
}

void tkd_answer(tkd_ledger *ledger, const tkd_request *slice) {
    tkd_writer *to = &ledger->answer;
    tkd_rewind(to);
    if (ledger->route != TKD_BY_GATHER) {
        if (ledger->is_first_round && tkd_is_low_throughout(slice)) {
            tkd_put(to, NEEDS_WHOLE_ROW);
            return;
        }
        put_sides(ledger, slice);
        if (to->count <= words_of_logits(slice->dtype, slice->vocab) + 1)
            return;
        tkd_rewind(to);
        tkd_put(to, SENDS_LOGITS);
    }
    put_logits(slice, to);
}

/* ---- Merging ---- */

/* The whole row's scan would report a NaN before a +inf, which is also their order as numbers. */
static void note_fault(tkd_ledger *ledger, uint32_t fault, tkd_reader *from) {
    bool is_fault = fault == TKD_ERR_NAN || fault == TKD_ERR_INFINITY || fault == TKD_ERR_CHANGED;
    if (tkd_require(from, is_fault, TKD_ERR_MESSAGE) &&
        (ledger->status == TKD_OK || (tkd_status)fault < ledger->status))
        ledger->status = (tkd_status)fault;
}

/* In the first round, when a slice's infinities leave the earlier slices no weight. */
static void forget_earlier_slices(tkd_ledger *ledger, tkd_side *side) {
    side->scale.max = side->edge = -INFINITY;
    side->listed.count = 0;
    for (uint32_t draw = 0; side->question == &tkd_ask_winners && draw < ledger->outputs.draws;
         draw++)
        ((tkd_drawn *)ledger->drawn.data)[draw].token.id = -1;
}

static void take_side(tkd_merging slice, tkd_side *side) {
    tkd_ledger *ledger = slice.ledger;
    tkd_reader *from = slice.from;
    uint32_t holds = side->question ? tkd_take(from) : TKD_HOLDS_NOTHING;
    if (holds > TKD_HOLDS_INFINITIES)
        note_fault(ledger, holds, from);
    if (holds > TKD_HOLDS_INFINITIES || holds == TKD_HOLDS_NOTHING)
        return;
    slice.side = side;
    slice.max = tkd_take_float(from);
    size_t length = tkd_take(from);
    tkd_reader answer = {tkd_take_words(from, length), length, TKD_OK};
    bool agrees = ledger->is_first_round || (holds == side->holds && slice.max <= side->scale.max);
    if (!tkd_require(from, agrees && isfinite(slice.max), TKD_ERR_MESSAGE) || holds < side->holds)
        return;
    if (holds > side->holds)
        forget_earlier_slices(ledger, side);
    slice.from = &answer;
    if (side->question->merge)
        side->question->merge(&slice);
    tkd_require(&answer, !answer.left, TKD_ERR_MESSAGE);
    tkd_require(from, answer.status == TKD_OK, answer.status);
    side->holds = (tkd_holding)holds;
    side->scale.max = fmaxf(side->scale.max, slice.max);
}

/* With the scalar passes, since every rank must come to the same estimates. */
static tkd_reader answer_for(const tkd_merging *slice) {
    tkd_ledger *ledger = slice->ledger;
    tkd_request request = *slice->whole;
    bool has_room = tkd_make_room(&ledger->gathered, slice->count, tkd_dtype_size(request.dtype));
    tkd_rewind(&ledger->answer);
    if (tkd_require(slice->from, has_room, TKD_ERR_MEMORY))
        take_logits(slice, 0);
    if (slice->from->status != TKD_OK)
        return *slice->from;
    request.logits = request.next_logits = ledger->gathered.data;
    request.first_id = slice->first_id;
    request.later_tokens = request.vocab - slice->first_id - slice->count;
    request.vocab = slice->count;
    request.passes = &tkd_passes_scalar;
    put_sides(ledger, &request);
    return (tkd_reader){ledger->answer.words.data, ledger->answer.count, ledger->answer.status};
}

void tkd_merge(tkd_ledger *ledger, const tkd_request *whole, size_t first_id, size_t count,
               tkd_reader *from) {
    tkd_merging slice = {
        .ledger = ledger, .whole = whole, .first_id = first_id, .count = count, .from = from};
    if (ledger->route == TKD_BY_GATHER) {
        take_logits(&slice, first_id);
        return;
    }
    if (ledger->is_first_round && from->left && tkd_load_word(from->next, 0) == NEEDS_WHOLE_ROW) {
        tkd_take(from);
        ledger->needs_whole_row = true;
        return;
    }
    tkd_reader worked_out;
    if (from->left && tkd_load_word(from->next, 0) == SENDS_LOGITS) {
        tkd_take(from);
        worked_out = answer_for(&slice);
        slice.from = &worked_out;
    }
    take_side(slice, &ledger->edited);
    take_side(slice, &ledger->reported);
    tkd_require(from, slice.from->status == TKD_OK, slice.from->status);
}
