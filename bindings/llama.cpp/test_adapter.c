/* The adapter in a real llama.cpp chain. No model is needed. */
#include "tokendraw_llama.h"

#include <check.h>
#include <math.h>

#define VOCAB 50

static llama_token draw(struct llama_sampler *sampler) {
    llama_token_data data[VOCAB];
    for (llama_token id = 0; id < VOCAB; id++)
        data[id] = (llama_token_data){id, (float)id / 50, 0};
    llama_token_data_array candidates = {data, VOCAB, -1, false};
    llama_sampler_apply(sampler, &candidates);
    llama_token token = candidates.data[candidates.selected].id;
    llama_sampler_accept(sampler, token);
    return token;
}

START_TEST(it_follows_other_samplers_and_keeps_its_history) {
    tkd_params params = tkd_default_params();
    params.temperature = 0;
    params.frequency_penalty = 1;
    struct llama_sampler *chain = llama_sampler_chain_init(llama_sampler_chain_default_params());
    llama_sampler_chain_add(chain, llama_sampler_init_top_k(3));
    llama_sampler_chain_add(chain, tkd_llama_sampler(&params, VOCAB, NULL));
    for (int i = 0; i < 7; i++)
        ck_assert_int_eq(draw(chain), VOCAB - 1 - i % 3);
    llama_sampler_free(chain);
}
END_TEST

START_TEST(a_clone_goes_on_alike_and_a_reset_starts_again) {
    tkd_params params = tkd_default_params();
    params.presence_penalty = 1;
    params.mirostat_tau = 4;
    params.mirostat_mu = 8;
    struct llama_sampler *sampler = tkd_llama_sampler(&params, VOCAB, NULL);
    llama_token tokens[20];
    for (size_t i = 0; i < 10; i++)
        tokens[i] = draw(sampler);
    ck_assert(tkd_llama_params(sampler)->mirostat_mu < 8);
    struct llama_sampler *copy = llama_sampler_clone(sampler);
    for (size_t i = 10; i < 20; i++)
        ck_assert_int_eq(draw(copy), tokens[i] = draw(sampler));
    llama_sampler_reset(copy);
    for (size_t i = 0; i < 20; i++)
        ck_assert_int_eq(draw(copy), tokens[i]);
    llama_sampler_free(sampler);
    llama_sampler_free(copy);
}
END_TEST

START_TEST(failures_are_named) {
    tkd_params params = tkd_default_params();
    tkd_status status;
    params.top_p = NAN;
    ck_assert_ptr_null(tkd_llama_sampler(&params, VOCAB, &status));
    ck_assert_int_eq(status, TKD_ERR_TOP_P);
    params.top_p = 1;
    struct llama_sampler *sampler = tkd_llama_sampler(&params, VOCAB, &status);
    tkd_llama_params(sampler)->bitmask = &(uint32_t){0};
    tkd_llama_params(sampler)->bitmask_words = 1;
    ck_assert_int_eq(draw(sampler), 0);
    ck_assert_int_eq(tkd_llama_status(sampler), TKD_ERR_NO_TOKEN);
    llama_sampler_free(sampler);
}
END_TEST

int main(void) {
    Suite *suite = suite_create("llama.cpp");
    TCase *tests = tcase_create("adapter");
    tcase_add_test(tests, it_follows_other_samplers_and_keeps_its_history);
    tcase_add_test(tests, a_clone_goes_on_alike_and_a_reset_starts_again);
    tcase_add_test(tests, failures_are_named);
    suite_add_tcase(suite, tests);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed != 0;
}
