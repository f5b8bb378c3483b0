/* tkd_why_no_token names what removed the last token. */
#include "support/support.h"

static const char *cause_of(tkd_context *context, tkd_params params, const float *logits,
                            size_t vocab) {
    tkd_fault fault = {"", ""}, of_sampler = fault;
    tkd_batch batch = tkd_batch_of(logits, 1, vocab, &params);
    tkd_status status = tkd_why_no_token(context, &batch, NULL, 0, &fault);
    ck_assert_int_eq(status, status_of(context, params, logits, vocab));
    ck_assert_int_eq(tkd_why_no_token(context, &batch, NULL, 1, &fault), TKD_ERR_ROW_INDEX);
    tkd_sampler *sampler = sampler_of(params);
    batch.params = NULL;
    ck_assert_int_eq(tkd_why_no_token(context, &batch, &sampler, 0, &of_sampler), status);
    ck_assert_str_eq(fault.message, of_sampler.message);
    tkd_sampler_destroy(sampler);
    return fault.field;
}

START_TEST(each_constraint_is_named_once_it_is_the_last) {
    float logits[] = {0, 0, 0, 0, 0, 0, 0, NONE};
    tkd_params params = seeded_params();
    params.output = IDS(2);
    params.stop_ids = IDS(0);
    params.min_tokens = 5;
    params.bad_words = (tkd_sequences){IDS(1).ids, IDS(1).ids, 1};
    params.no_repeat_ngram_size = 1;
    params.banned = IDS(3);
    params.allowed = IDS(0, 1, 2, 3, 5, 6);
    params.bitmask = &(uint32_t){~(1u << 5)};
    params.bitmask_words = 1;
    params.bias = &(tkd_bias){6, NONE};
    params.bias_count = 1;
    static const char *const fields[] = {"min_tokens", "bad_words", "no_repeat_ngram_size",
                                         "banned",     "allowed",   "bitmask",
                                         "bias",       "logits"};
    for (size_t i = 0; i < COUNT(fields); logits[i++] = NONE)
        ck_assert_str_eq(cause_of(BACKEND, params, logits, COUNT(logits)), fields[i]);
    ck_assert_str_eq(cause_of(BACKEND, seeded_params(), FOUR_TOKENS), "");
}
END_TEST

void add_no_token_tests(TCase *tests) {
    add_backend_test(tests, each_constraint_is_named_once_it_is_the_last);
}
