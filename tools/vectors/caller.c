#include "caller.h"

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

static tkd_outputs make_outputs(vector_case *called, size_t rows) {
    tkd_outputs outputs = tkd_outputs_of(output(called, OUT_TOKENS, rows, called->draws), NULL);
    if (called->call != CALL_VERIFY) {
        outputs.status = output(called, OUT_STATUS, rows, 1);
        outputs.finished = output(called, OUT_FINISHED, rows, called->draws);
    }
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
    outputs.adaptive_mean = output(called, OUT_ADAPTIVE_MEAN, rows, called->draws);
    outputs.entropy = output(called, OUT_ENTROPY, rows, 1);
    outputs.top_wanted = (const uint32_t *)called->top_wanted.ids;
    outputs.gradient_width = called->gradient_width;
    outputs.gradient = output(called, OUT_GRADIENT, rows, called->gradient_width);
    outputs.logprob_weights = called->logprob_weights.values;
    outputs.entropy_weights = called->entropy_weights.values;
    return outputs;
}

/* ---- A sampler's loop ---- */

static size_t draws_of_loop(const vector_case *called) {
    size_t count = 0;
    for (size_t i = 0; i < called->action_count; i++)
        count += called->actions[i].kind <= ACT_DRAW;
    return count;
}

/* Draws into outputs of one row, and copies them to row `draw` of the case's outputs. */
static tkd_status draw_in_loop(tkd_context *context, vector_case *called, tkd_batch batch,
                               tkd_sampler *sampler, bool accepts, size_t draw) {
    vector_case one = *called;
    one.blocks = NULL;
    tkd_outputs outputs = make_outputs(&one, 1);
    int32_t row = (int32_t)(draw % called->row_count);
    batch.params = NULL;
    batch.row_indices = &row;
    batch.row_index_count = 1;
    tkd_status status =
        (accepts ? tkd_sample_next : tkd_draw_next)(context, &batch, &sampler, &outputs);
    for (size_t name = OUT_STATUS; name < OUT_COUNT; name++) {
        size_t bytes = one.expected[name].count * sizeof(uint32_t);
        if (called->expected[name].actual)
            memcpy((char *)called->expected[name].actual + draw * bytes, one.expected[name].actual,
                   bytes);
    }
    free_case(&one);
    return status == TKD_ERR_ROWS ? TKD_OK : status;
}

/* Replaces the sampler with a clone, a branch or a reloaded copy. */
static tkd_status replace_sampler(vector_case *called, loop_action action, tkd_sampler **sampler) {
    tkd_sampler *old = *sampler;
    tkd_status status;
    if (action.kind == ACT_RELOAD) {
        size_t size = tkd_sampler_saved_size(old);
        void *bytes = case_memory(called, size, 1);
        tkd_sampler_save(old, bytes, size);
        status = tkd_sampler_load(bytes, size, sampler);
    } else {
        status = action.kind == ACT_CLONE ? tkd_sampler_clone(old, sampler)
                                          : tkd_sampler_branch(old, action.number, sampler);
    }
    tkd_sampler_destroy(old);
    return status;
}

static tkd_status loop(tkd_context *context, vector_case *called, const tkd_batch *batch,
                       size_t rows) {
    const int32_t *tokens = make_outputs(called, rows).tokens;
    tkd_sampler *sampler;
    tkd_status status = tkd_sampler_create(called->params, &sampler);
    for (size_t i = 0, draws = 0; status == TKD_OK && i < called->action_count; i++) {
        loop_action action = called->actions[i];
        int32_t token = (int32_t)action.number;
        if (action.kind <= ACT_DRAW)
            status =
                draw_in_loop(context, called, *batch, sampler, action.kind == ACT_NEXT, draws++);
        else if (action.kind == ACT_ACCEPT)
            status =
                tkd_sampler_accept(sampler, token == -1 && draws ? &tokens[draws - 1] : &token, 1);
        else if (action.kind == ACT_FORCE)
            status = tkd_sampler_force(sampler, &token, 1);
        else if (action.kind == ACT_ROLLBACK)
            status = tkd_sampler_rollback(sampler, action.number);
        else
            status = replace_sampler(called, action, &sampler);
    }
    tkd_sampler_destroy(sampler);
    return status;
}

static tkd_status replay(tkd_context *context, vector_case *called, tkd_batch batch, size_t rows) {
    tkd_outputs outputs = make_outputs(called, rows);
    tkd_sampler *sampler;
    tkd_status status = tkd_sampler_create(called->params, &sampler);
    batch.params = NULL;
    if (status == TKD_OK)
        status = tkd_replay(context, &batch, &sampler, (tkd_ids){&(int32_t){(int32_t)rows}, 1},
                            called->given_tokens.ids, &outputs);
    tkd_sampler_destroy(sampler);
    return status;
}

/* ---- The other calls ---- */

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
    drafts.finished = output(called, OUT_FINISHED, requests, 1);
    drafts.draft_vocab = called->draft_vocab;
    drafts.parents = called->draft_parents.ids;
    drafts.path = output(called, OUT_PATH, called->draft_tokens.count, 1);
    tkd_outputs outputs = make_outputs(called, rows);
    drafts.outputs = outputs.tokens ? &outputs : NULL;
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
    case CALL_LOOP:
        return loop(context, called, &batch, rows);
    case CALL_REPLAY:
        return replay(context, called, batch, rows);
    default: {
        tkd_outputs outputs = make_outputs(called, rows);
        return called->call == CALL_SCORE
                   ? tkd_score(context, &batch, called->given_tokens.ids, &outputs)
                   : tkd_sample(context, &batch, &outputs);
    }
    }
}

/* Checks the lengths that the library has to take on trust. */
static bool inputs_fit(const vector_case *called, size_t rows) {
    size_t uniforms = called->draws * (called->params_count == 1 ? rows : 1);
    for (size_t i = 0; i < called->params_count; i++)
        if (called->params[i].uniforms && called->uniform_counts[i] != uniforms)
            return false;
    if ((called->top_wanted.ids && called->top_wanted.count != rows) ||
        (called->logprob_weights.values && called->logprob_weights.count != rows) ||
        (called->entropy_weights.values && called->entropy_weights.count != rows))
        return false;
    size_t drafted = called->draft_tokens.count;
    size_t width = called->draft_vocab ? called->draft_vocab : called->vocab;
    if (called->call == CALL_VERIFY)
        return drafted + called->draft_lengths.count == rows &&
               (!called->draft_parents.ids || called->draft_parents.count == drafted) &&
               (!called->draft_probs.values || called->draft_probs.count == drafted * width);
    if (called->call == CALL_SCORE || called->call == CALL_REPLAY)
        return called->given_tokens.count == rows;
    if (called->call == CALL_LOOP)
        return called->row_count && called->expected[OUT_TOKENS].wanted;
    return called->call != CALL_BEAM_STEP || (called->beams && called->scores.count == rows);
}

bool call_case(tkd_context *context, vector_case *called) {
    size_t rows = called->row_indices.ids ? called->row_indices.count : called->row_count;
    if (called->call == CALL_LOOP)
        rows = draws_of_loop(called);
    if (!rows || !inputs_fit(called, rows))
        return false;
    tkd_status *returned = output(called, OUT_RETURNED, 1, 1);
    if (returned)
        *returned = call(context, called, rows);
    return returned != NULL;
}

uint32_t output_bits(const expectation *output, size_t index) {
    uint32_t bits;
    memcpy(&bits, (const char *)output->actual + index * sizeof bits, sizeof bits);
    return bits;
}

uint32_t output_digest(const expectation *output, size_t start, size_t length) {
    uint32_t hash = 2166136261u;
    for (size_t i = start; i < start + length && i < output->count; i++) {
        hash = (hash ^ output_bits(output, i)) * 16777619u;
        hash ^= hash >> 15;
    }
    return hash;
}
