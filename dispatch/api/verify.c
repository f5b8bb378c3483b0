/* tkd_verify and tkd_verify_next: find and check each request's draft. chain.c then walks it. */
#include "../formats/structs.h"
#include "../params/outputs.h"
#include "../params/validate.h"
#include "chain.h"
#include "request/stops.h"
#include "steps/table.h"

/* A request's first row is the sum of the lengths before it. Keeping that sum at every
 * `group`-th request avoids both an allocation and a walk from the start for each. */
#define MARKS 256

typedef struct {
    tkd_call call;
    tkd_drafts drafts;
    tkd_outputs outputs; /* if drafts.outputs is given */
    size_t group;
    uint32_t tokens_before[MARKS];
} verify_call;

static size_t tokens_before(const verify_call *verifying, size_t index) {
    size_t tokens = verifying->tokens_before[index / verifying->group];
    for (size_t i = index - index % verifying->group; i < index; i++)
        tokens += (size_t)verifying->drafts.lengths[i];
    return tokens;
}

static size_t unpadded_length(const int32_t *tokens, size_t length) {
    size_t count = 0;
    while (count < length && tokens[count] != -1)
        count++;
    return count;
}

static tkd_status validate_chain(const tkd_chain *chain) {
    const tkd_params *params = &chain->params;
    size_t vocab = chain->call->batch.vocab;
    if (chain->tokens.count > TKD_MAX_DRAFT ||
        !tkd_valid_ids(chain->tokens, tkd_max_size(vocab, chain->drafts->draft_vocab)))
        return TKD_ERR_DRAFT;
    for (size_t i = 0; chain->parents && i < chain->tokens.count; i++)
        if (chain->parents[i] < -1 || chain->parents[i] >= (int32_t)i)
            return TKD_ERR_DRAFT;
    if (params->uniforms || tkd_has_state(params))
        return TKD_ERR_DRAFT_PARAMS;
    if (chain->call->samplers || !params->counts || tkd_penalty_window(params) == SIZE_MAX)
        return TKD_OK;
    if (params->counts_count && !params->prompt.count && !params->output.count)
        return TKD_ERR_DRAFT_PARAMS;
    return tkd_validate_history(params, vocab);
}

static tkd_status chain_params(tkd_chain *chain, size_t index) {
    const tkd_call *call = chain->call;
    if (!call->samplers) {
        tkd_status status = tkd_call_params(call, index, 0, &chain->params);
        return status == TKD_OK ? tkd_supply_seed(&chain->params, true) : status;
    }
    size_t most_accepted = tkd_min_size(chain->tokens.count, TKD_MAX_DRAFT) + 1;
    tkd_status status = tkd_call_sampler(call, index, 0, most_accepted, &chain->params);
    if (status != TKD_OK || !chain->drafts->bitmasks || !chain->params.bitmask)
        return status;
    tkd_buffer *room = &call->samplers[index]->position_mask;
    if (!tkd_make_room(room, chain->params.bitmask_words, sizeof(uint32_t)))
        return TKD_ERR_MEMORY;
    chain->position_mask = room->data;
    return TKD_OK;
}

static tkd_status find_chain(const verify_call *verifying, size_t index, tkd_chain *chain) {
    const tkd_drafts *drafts = &verifying->drafts;
    size_t first = tokens_before(verifying, index), length = (size_t)drafts->lengths[index];
    const int32_t *tokens = length ? drafts->tokens + first : NULL;
    chain->call = &verifying->call;
    chain->drafts = drafts;
    chain->first_row = first + index;
    chain->tokens = (tkd_ids){tokens, unpadded_length(tokens, length)};
    chain->probs = drafts->probs ? drafts->probs + first * drafts->probs_stride : NULL;
    chain->parents = drafts->parents ? drafts->parents + first : NULL;
    tkd_status status = chain_params(chain, index);
    return status == TKD_OK ? validate_chain(chain) : status;
}

/* `rows` counts all the rows that the request owns, padding included. */
static tkd_status report(const tkd_outputs *all, const tkd_chain *chain, size_t rows,
                         tkd_status status, const tkd_path *path) {
    size_t vocab = chain->call->batch.vocab, first = chain->first_row;
    for (size_t i = 0; status == TKD_OK && i < rows; i++)
        status = tkd_check_row_outputs(all, first + i, &chain->params);
    for (size_t depth = 0; status == TKD_OK && depth <= path->count; depth++) {
        tkd_outputs outputs =
            tkd_row_outputs(all, first + tkd_row_on(path, depth), vocab, &chain->params);
        status = tkd_report_path(chain, path, depth, &outputs);
    }
    for (size_t i = 0, depth = 0; i < rows; i++) {
        if (status == TKD_OK && depth <= path->count && i == tkd_row_on(path, depth))
            depth++;
        else
            tkd_blank_row(all, first + i, vocab, &chain->params);
    }
    for (size_t i = 0; all->status && i < rows; i++)
        all->status[first + i] = status;
    return status;
}

/* The walk counts as one draw, which changes no state of Mirostat or adaptive-p. */
static tkd_status accept_path(tkd_sampler *sampler, const tkd_path *path) {
    int32_t no_token = -1;
    tkd_outputs drawn = tkd_outputs_of(&no_token, NULL);
    tkd_ask_for_states(sampler, &drawn);
    tkd_note_draw(sampler, &drawn);
    return tkd_sampler_accept(sampler, path->tokens, path->count + 1);
}

static tkd_status verify_request(const tkd_work *work, size_t index, size_t next, void *scratch) {
    (void)next;
    const verify_call *verifying = (const verify_call *)work;
    const tkd_drafts *drafts = &verifying->drafts;
    size_t length = (size_t)drafts->lengths[index];
    tkd_chain chain = {.scratch = scratch};
    tkd_path path;
    path.count = 0;
    path.tokens[0] = -1;
    tkd_status status = find_chain(verifying, index, &chain);
    if (status == TKD_OK)
        status = tkd_walk_draft(&chain, &path);
    if (drafts->outputs)
        status = report(&verifying->outputs, &chain, length + 1, status, &path);
    if (drafts->finished) {
        tkd_request after = {.params = &chain.params, .draft = {path.tokens, path.count + 1}};
        drafts->finished[index] = status == TKD_OK ? tkd_finish_of(&after) : 0;
    }
    if (status == TKD_OK && verifying->call.samplers)
        status = accept_path(verifying->call.samplers[index], &path);
    size_t accepted = status == TKD_OK ? path.count : 0;
    drafts->accepted[index] = (int32_t)accepted;
    drafts->next_tokens[index] = status == TKD_OK ? path.tokens[accepted] : -1;
    for (size_t i = 0; drafts->path && i < length; i++)
        drafts->path[chain.first_row - index + i] = i < accepted ? path.indices[i] : -1;
    return status;
}

/* A wrong length misplaces every later request, so it fails the whole call. */
static tkd_status locate_requests(verify_call *verifying) {
    tkd_drafts *drafts = &verifying->drafts;
    size_t rows = verifying->call.rows, tokens = 0;
    drafts->draft_vocab = drafts->draft_vocab ? drafts->draft_vocab : verifying->call.batch.vocab;
    drafts->probs_stride = drafts->probs_stride ? drafts->probs_stride : drafts->draft_vocab;
    if (drafts->requests > rows || drafts->draft_vocab > TKD_MAX_VOCAB ||
        drafts->probs_stride < drafts->draft_vocab ||
        (drafts->probs && rows > PTRDIFF_MAX / sizeof(float) / drafts->probs_stride))
        return TKD_ERR_DRAFT_LAYOUT;
    if (drafts->requests && (!drafts->lengths || !drafts->accepted || !drafts->next_tokens))
        return TKD_ERR_NULL;
    verifying->group = drafts->requests / MARKS + 1;
    for (size_t i = 0; i < drafts->requests; i++) {
        if (drafts->lengths[i] < 0 || tokens > rows)
            return TKD_ERR_DRAFT_LAYOUT;
        if (i % verifying->group == 0)
            verifying->tokens_before[i / verifying->group] = (uint32_t)tokens;
        tokens += (size_t)drafts->lengths[i];
    }
    if (tokens + drafts->requests != rows)
        return TKD_ERR_DRAFT_LAYOUT;
    if (!tkd_valid_bitmask(drafts->bitmasks, drafts->bitmask_words))
        return TKD_ERR_DRAFT_LAYOUT;
    return tokens && !drafts->tokens ? TKD_ERR_NULL : TKD_OK;
}

static tkd_status read_outputs(verify_call *verifying) {
    const tkd_call *call = &verifying->call;
    tkd_status status = tkd_read_outputs(&verifying->outputs, verifying->drafts.outputs, call->rows,
                                         call->batch.vocab);
    return status == TKD_OK && verifying->outputs.draws != 1 ? TKD_ERR_OUTPUTS : status;
}

static tkd_status read_drafts(verify_call *verifying, const tkd_context *context,
                              const tkd_batch *batch, const tkd_drafts *drafts) {
    tkd_status status = tkd_begin_call(&verifying->call, context, batch);
    if (status == TKD_OK)
        status = tkd_read_struct(&verifying->drafts, sizeof verifying->drafts, drafts,
                                 TKD_SIZE_UP_TO(tkd_drafts, path));
    return status == TKD_OK ? locate_requests(verifying) : status;
}

static tkd_status run_verification(verify_call *verifying, tkd_context *context) {
    tkd_status status = verifying->drafts.outputs ? read_outputs(verifying) : TKD_OK;
    tkd_work *work = &verifying->call.work;
    work->items = verifying->drafts.requests;
    work->run = verify_request;
    work->status = verifying->drafts.status;
    return status == TKD_OK ? tkd_run_call(context, &verifying->call) : status;
}

tkd_status tkd_verify(tkd_context *context, const tkd_batch *batch, const tkd_drafts *drafts) {
    verify_call verifying = {.group = 1};
    tkd_status status = read_drafts(&verifying, context, batch, drafts);
    if (status == TKD_OK)
        status = tkd_expect_params(&verifying.call, verifying.drafts.requests);
    return status == TKD_OK ? run_verification(&verifying, context) : status;
}

tkd_status tkd_verify_next(tkd_context *context, const tkd_batch *batch,
                           tkd_sampler *const *samplers, const tkd_drafts *drafts) {
    verify_call verifying = {.group = 1};
    tkd_status status = read_drafts(&verifying, context, batch, drafts);
    if (status == TKD_OK)
        status = tkd_expect_samplers(&verifying.call, samplers, verifying.drafts.requests);
    return status == TKD_OK ? run_verification(&verifying, context) : status;
}
