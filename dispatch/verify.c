/* tkd_verify: walks each request's chain of draft tokens. */
#include "call.h"
#include "structs.h"
#include "validate.h"

/* A request's first row is the sum of the lengths before it. Keeping that sum at every
 * `group`-th request avoids both an allocation and a walk from the start for each. */
#define MARKS 256

typedef struct {
    tkd_call call;
    tkd_drafts drafts;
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

static tkd_status validate_request(const tkd_params *params, tkd_ids draft, const float *probs,
                                   const tkd_drafts *drafts, size_t vocab) {
    if (draft.count > TKD_MAX_DRAFT ||
        !tkd_valid_ids(draft, tkd_max_size(vocab, drafts->draft_vocab)))
        return TKD_ERR_DRAFT;
    for (size_t i = 0; probs && i < draft.count; i++) {
        size_t id = (size_t)draft.ids[i];
        float q = id < drafts->draft_vocab ? probs[i * drafts->probs_stride + id] : 0;
        if (!(q >= 0 && q <= 1))
            return TKD_ERR_DRAFT_PROBS;
    }
    if (params->uniforms || params->mirostat_tau > 0)
        return TKD_ERR_DRAFT_PARAMS;
    if (!params->counts || tkd_penalty_window(params) == SIZE_MAX)
        return TKD_OK;
    if (params->counts_count && !params->prompt.count && !params->output.count)
        return TKD_ERR_DRAFT_PARAMS;
    return tkd_validate_history(params, vocab);
}

static tkd_status verify_chain(const verify_call *verifying, size_t index, void *scratch,
                               int32_t *accepted, int32_t *next_token) {
    const tkd_call *call = &verifying->call;
    const tkd_drafts *drafts = &verifying->drafts;
    size_t vocab = call->batch.vocab, first = tokens_before(verifying, index);
    size_t length = (size_t)drafts->lengths[index], stride = drafts->probs_stride;
    const int32_t *tokens = length ? drafts->tokens + first : NULL;
    const float *probs = drafts->probs ? drafts->probs + first * stride : NULL;
    length = unpadded_length(tokens, length);
    tkd_params params;
    tkd_status status = tkd_call_params(call, index, 0, &params);
    if (status == TKD_OK)
        status = validate_request(&params, (tkd_ids){tokens, length}, probs, drafts, vocab);

    for (size_t position = 0; status == TKD_OK; position++, params.step++) {
        size_t row = first + index + position;
        if (drafts->bitmasks) {
            params.bitmask = drafts->bitmasks + row * drafts->bitmask_words;
            params.bitmask_words = drafts->bitmask_words;
        }
        tkd_request request;
        status = tkd_call_request(call, row, &params, scratch, &request);
        if (status != TKD_OK)
            break;
        request.draft = (tkd_ids){tokens, position};
        *accepted = (int32_t)position;
        if (position == length) {
            tkd_outputs bonus = tkd_outputs_of(next_token, NULL);
            return call->backend->algorithm->sample(&request, &bonus);
        }
        tkd_proposal proposal = {tokens[position], probs ? probs + position * stride : NULL,
                                 drafts->draft_vocab, false};
        status = call->backend->algorithm->judge(&request, &proposal);
        *next_token = proposal.token;
        if (!proposal.accepted)
            break;
    }
    return status;
}

static tkd_status verify_request(const tkd_work *work, size_t index, size_t next, void *scratch) {
    (void)next;
    const verify_call *verifying = (const verify_call *)work;
    int32_t accepted = 0, next_token = -1;
    tkd_status status = verify_chain(verifying, index, scratch, &accepted, &next_token);
    verifying->drafts.accepted[index] = status == TKD_OK ? accepted : 0;
    verifying->drafts.next_tokens[index] = status == TKD_OK ? next_token : -1;
    return status;
}

/* A wrong length misplaces every later request, so it fails the whole call. */
static tkd_status lay_out_requests(verify_call *verifying) {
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

tkd_status tkd_verify(tkd_context *context, const tkd_batch *batch, const tkd_drafts *drafts) {
    verify_call verifying = {.group = 1};
    tkd_call *call = &verifying.call;
    tkd_status status = tkd_begin_call(call, context, batch);
    if (status == TKD_OK)
        status = tkd_read_struct(&verifying.drafts, sizeof verifying.drafts, drafts,
                                 offsetof(tkd_drafts, status));
    if (status == TKD_OK)
        status = lay_out_requests(&verifying);
    if (status == TKD_OK)
        status = tkd_expect_params(call, verifying.drafts.requests);
    if (status != TKD_OK)
        return status;
    call->work.items = verifying.drafts.requests;
    call->work.run = verify_request;
    call->work.status = verifying.drafts.status;
    return tkd_run(context, &call->work);
}
