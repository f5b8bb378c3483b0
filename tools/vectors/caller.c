/* Makes the call that a case describes. */
#include "case.h"

/* Exact for the values that the format allows. */
static uint16_t narrowed(float value, uint32_t dtype) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    if (dtype == TKD_BF16)
        return (uint16_t)(bits >> 16);
    uint32_t sign = bits >> 16 & 0x8000, magnitude = bits & 0x7fffffff;
    if (magnitude >= 0x7f800000)
        return (uint16_t)(sign | (magnitude == 0x7f800000 ? 0x7c00 : 0x7e00));
    float size = sign ? -value : value;
    if (size < 0x1p-14f)
        return (uint16_t)(sign | (uint32_t)(size * 0x1p24f));
    return (uint16_t)(sign | ((magnitude >> 13) - ((127 - 15) << 10)));
}

static tkd_batch make_batch(vector_case *called) {
    size_t stride = called->stride, size = called->dtype == TKD_F32 ? 4 : 2;
    void *logits = case_memory(called, called->row_count * stride, size);
    for (size_t row = 0, at = 0; row < called->row_count; row++) {
        for (size_t token = 0; token < stride; token++, at++) {
            if (called->dtype == TKD_F32)
                ((float *)logits)[at] = called->rows[row][token];
            else
                ((uint16_t *)logits)[at] = narrowed(called->rows[row][token], called->dtype);
        }
    }
    tkd_batch batch = tkd_batch_of(logits, called->row_count, called->vocab, called->params);
    batch.dtype = called->dtype;
    batch.stride = stride;
    batch.params_count = called->params_count;
    batch.row_indices = called->row_indices.ids;
    batch.row_index_count = called->row_indices.ids ? called->row_indices.count : TKD_ALL;
    return batch;
}

/* NULL unless the case names this output. It starts as rubbish, so a skipped entry shows. */
static void *output(vector_case *called, case_output name, size_t rows, size_t width) {
    expectation *expected = &called->expected[name];
    if (!expected->wanted)
        return NULL;
    expected->actual = case_memory(called, rows, (width ? width : 1) * sizeof(uint32_t));
    expected->count = rows * width;
    return memset(expected->actual, 0x5a, expected->count * sizeof(uint32_t));
}

static tkd_status sample(tkd_context *context, vector_case *called, const tkd_batch *batch,
                         size_t rows) {
    tkd_outputs outputs = tkd_outputs_of(output(called, OUT_TOKENS, rows, called->draws),
                                         output(called, OUT_STATUS, rows, 1));
    outputs.draws = called->draws;
    outputs.logprobs = output(called, OUT_LOGPROBS, rows, called->draws);
    outputs.ranks = output(called, OUT_RANKS, rows, called->draws);
    outputs.top_n = called->top_n;
    outputs.top_ids = output(called, OUT_TOP_IDS, rows, called->top_n);
    outputs.top_logprobs = output(called, OUT_TOP_LOGPROBS, rows, called->top_n);
    outputs.query_width = called->query_width;
    outputs.query_logprobs = output(called, OUT_QUERY_LOGPROBS, rows, called->query_width);
    outputs.kept_width = called->kept_width;
    outputs.kept_ids = output(called, OUT_KEPT_IDS, rows, called->kept_width);
    outputs.kept_probs = output(called, OUT_KEPT_PROBS, rows, called->kept_width);
    outputs.kept_counts = output(called, OUT_KEPT_COUNTS, rows, 1);
    outputs.probs = output(called, OUT_PROBS, rows, called->vocab);
    outputs.mirostat_mu = output(called, OUT_MIROSTAT_MU, rows, called->draws);
    return tkd_sample(context, batch, &outputs);
}

static tkd_status verify(tkd_context *context, vector_case *called, const tkd_batch *batch,
                         size_t rows) {
    size_t requests = called->draft_lengths.count;
    tkd_drafts drafts =
        tkd_drafts_of((uint32_t)requests, called->draft_lengths.ids, called->draft_tokens.ids);
    drafts.probs = called->draft_probs.values;
    drafts.bitmasks = (const uint32_t *)called->draft_bitmasks.ids;
    drafts.bitmask_words = called->draft_bitmasks.count / rows;
    drafts.accepted = output(called, OUT_ACCEPTED, requests, 1);
    drafts.next_tokens = output(called, OUT_NEXT_TOKENS, requests, 1);
    drafts.status = output(called, OUT_STATUS, requests, 1);
    return tkd_verify(context, batch, &drafts);
}

static tkd_status beam_step(tkd_context *context, vector_case *called, const tkd_batch *batch,
                            size_t rows) {
    size_t requests = rows / called->beams;
    tkd_beams beams = tkd_beams_of(called->beams, called->width, called->scores.values);
    beams.next_beams = output(called, OUT_NEXT_BEAMS, requests, called->width);
    beams.next_tokens = output(called, OUT_NEXT_TOKENS, requests, called->width);
    beams.next_scores = output(called, OUT_NEXT_SCORES, requests, called->width);
    beams.status = output(called, OUT_STATUS, requests, 1);
    return tkd_beam_step(context, batch, &beams);
}

static tkd_status call(tkd_context *context, vector_case *called, size_t rows) {
    tkd_batch batch = make_batch(called);
    switch (called->call) {
    case CALL_PROBS:
        return tkd_probs(context, &batch, output(called, OUT_PROBS, rows, called->vocab),
                         output(called, OUT_STATUS, rows, 1));
    case CALL_EDIT_LOGITS:
        return tkd_edit_logits(context, &batch, output(called, OUT_EDITED, rows, called->vocab),
                               output(called, OUT_STATUS, rows, 1));
    case CALL_VERIFY:
        return verify(context, called, &batch, rows);
    case CALL_BEAM_STEP:
        return beam_step(context, called, &batch, rows);
    default:
        return sample(context, called, &batch, rows);
    }
}

/* The lengths that the library has to take on trust. */
static bool inputs_fit(const vector_case *called, size_t rows) {
    size_t uniforms = called->draws * (called->params_count == 1 ? rows : 1);
    for (size_t i = 0; i < called->params_count; i++)
        if (called->params[i].uniforms && called->uniform_counts[i] != uniforms)
            return false;
    size_t drafted = called->draft_tokens.count;
    if (called->call == CALL_VERIFY)
        return drafted + called->draft_lengths.count == rows &&
               (!called->draft_probs.values ||
                called->draft_probs.count == drafted * called->vocab);
    return called->call != CALL_BEAM_STEP || (called->beams && called->scores.count == rows);
}

bool call_case(tkd_context *context, vector_case *called) {
    size_t rows = called->row_indices.ids ? called->row_indices.count : called->row_count;
    if (!rows || !inputs_fit(called, rows))
        return false;
    tkd_status *returned = output(called, OUT_RETURNED, 1, 1);
    if (returned)
        *returned = call(context, called, rows);
    return returned != NULL;
}
