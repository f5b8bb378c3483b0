/* tkd_why_no_token: lifts a row's constraints, the last first, until a token is left. */
#include "call.h"

typedef struct {
    tkd_call call;
    size_t row;
    tkd_status status;
    tkd_fault fault;
} inquiry;

typedef struct {
    tkd_fault fault;
    size_t offset; /* of the fields that go back to their defaults */
    size_t size;
} constraint;

#define LEFT_NONE(name, last)                                                                      \
    {                                                                                              \
        {#name, "no token is left to draw: " #name " removed the last one"},                       \
            offsetof(tkd_params, name),                                                            \
            offsetof(tkd_params, last) + sizeof((tkd_params *)0)->last -                           \
                offsetof(tkd_params, name)                                                         \
    }

static const constraint constraints[] = {
    LEFT_NONE(min_tokens, min_tokens),
    LEFT_NONE(bad_words, bad_words),
    LEFT_NONE(no_repeat_ngram_size, no_repeat_ngram_size),
    LEFT_NONE(banned, banned),
    LEFT_NONE(allowed, allowed),
    LEFT_NONE(bitmask, bitmask_words),
    LEFT_NONE(bias, bias_count),
    LEFT_NONE(dry_multiplier, dry_multiplier), /* these can overflow to -inf */
    LEFT_NONE(presence_penalty, presence_penalty),
    LEFT_NONE(frequency_penalty, frequency_penalty),
    LEFT_NONE(repetition_penalty, repetition_penalty),
};

static tkd_fault find_cause(const tkd_algorithm *algorithm, tkd_request request) {
    tkd_params lifted = *request.params, defaults = tkd_default_params();
    request.params = &lifted;
    for (size_t i = 0; i < sizeof constraints / sizeof *constraints; i++) {
        char *field = (char *)&lifted + constraints[i].offset;
        const char *off = (const char *)&defaults + constraints[i].offset;
        if (memcmp(field, off, constraints[i].size) == 0)
            continue;
        memcpy(field, off, constraints[i].size);
        if (algorithm->check(&request) != TKD_ERR_NO_TOKEN)
            return constraints[i].fault;
    }
    return (tkd_fault){"logits", "no token is left to draw: every logit is -inf or a finite mask"};
}

static tkd_status inquire(const tkd_work *work, size_t item, size_t next, void *scratch) {
    (void)item, (void)next;
    inquiry *asked = (inquiry *)work;
    const tkd_call *call = &asked->call;
    tkd_params params;
    tkd_request request;
    tkd_status status = call->samplers ? tkd_call_sampler(call, asked->row, 0, 0, &params)
                                       : tkd_call_params(call, asked->row, 0, &params);
    if (status == TKD_OK)
        status = tkd_call_request(call, asked->row, &params, scratch, &request);
    if (status != TKD_OK || request.is_forced)
        return status;
    if (call->backend->algorithm->check(&request) == TKD_ERR_NO_TOKEN)
        asked->fault = find_cause(call->backend->algorithm, request);
    else if (call->batch.grammars && call->batch.grammars[asked->row].check)
        asked->fault =
            (tkd_fault){"grammars", "no token is left to draw: the grammar removed the last one"};
    return asked->fault.field ? TKD_ERR_NO_TOKEN : TKD_OK;
}

tkd_status tkd_why_no_token(tkd_context *context, const tkd_batch *batch,
                            tkd_sampler *const *samplers, size_t row, tkd_fault *fault) {
    inquiry asked = {.row = row};
    tkd_call *call = &asked.call;
    tkd_status status = fault ? tkd_begin_sampling(call, context, batch) : TKD_ERR_NULL;
    if (status == TKD_OK)
        status = samplers ? tkd_expect_samplers(call, samplers, call->rows)
                          : tkd_expect_params(call, call->rows);
    if (status != TKD_OK || row >= call->rows)
        return status != TKD_OK ? status : TKD_ERR_ROW_INDEX;
    call->work.items = 1;
    call->work.run = inquire;
    call->work.status = &asked.status;
    size_t claimed = samplers ? call->rows : 0;
    tkd_claim_samplers(call, samplers, claimed);
    status = tkd_run(context, &call->work);
    tkd_release_samplers(call, samplers, claimed);
    if (asked.status == TKD_ERR_NO_TOKEN)
        *fault = asked.fault;
    return status == TKD_ERR_ROWS ? asked.status : status;
}
