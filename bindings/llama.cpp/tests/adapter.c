/* The adapter in a real llama.cpp chain. No model is needed. */
#include "support.h"

#include <math.h>
#include <pthread.h>

#define VOCAB 50

static llama_token_data_array rising(llama_token_data *data, size_t count) {
    for (llama_token id = 0; id < (llama_token)count; id++)
        data[id] = (llama_token_data){id, (float)id / (float)count, 0};
    return (llama_token_data_array){data, count, -1, false};
}

static llama_token select_token(struct llama_sampler *sampler) {
    llama_token_data data[VOCAB];
    llama_token_data_array candidates = rising(data, VOCAB);
    llama_sampler_apply(sampler, &candidates);
    return candidates.data[candidates.selected].id;
}

static llama_token draw(struct llama_sampler *sampler) {
    llama_token token = select_token(sampler);
    llama_sampler_accept(sampler, token);
    return token;
}

/* Makes a sampler that draws the best token that is not in its history. */
static struct llama_sampler *never_repeating(tkd_ids prompt) {
    tkd_params params = seeded_params();
    params.temperature = 0;
    params.repetition_penalty = 100;
    params.prompt = prompt;
    return tkd_llama_sampler(&params, VOCAB, NULL);
}

START_TEST(it_follows_other_samplers_and_keeps_its_history) {
    tkd_params params = seeded_params();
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

START_TEST(adaptive_p_learns_from_an_accepted_draw) {
    tkd_params params = seeded_params();
    params.adaptive_target = 0.9f;
    struct llama_sampler *sampler = tkd_llama_sampler(&params, VOCAB, NULL);
    llama_sampler_accept(sampler, (select_token(sampler) + 1) % VOCAB);
    ck_assert(tkd_llama_params(sampler)->adaptive_mean == 0);
    draw(sampler);
    float mean = tkd_llama_params(sampler)->adaptive_mean;
    ck_assert(mean > 0.8f && mean < 0.9f);
    llama_sampler_reset(sampler);
    ck_assert(tkd_llama_params(sampler)->adaptive_mean == 0);
    llama_sampler_free(sampler);
}
END_TEST

START_TEST(a_clone_goes_on_alike_and_a_reset_starts_again) {
    tkd_params params = seeded_params();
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

/* A top-k of 300 keeps too many for a sorted list, so its survivors come unsorted. */
START_TEST(it_leaves_what_llama_cpp_leaves) {
    enum { WIDE = 1000 };
    int32_t top_k = _i ? 300 : 10;
    tkd_params params = seeded_params();
    params.top_k = top_k;
    struct llama_sampler *own = tkd_llama_sampler(&params, WIDE, NULL);
    struct llama_sampler *stock = llama_sampler_chain_init(llama_sampler_chain_default_params());
    llama_sampler_chain_add(stock, llama_sampler_init_top_k(top_k));
    llama_sampler_chain_add(stock, llama_sampler_init_dist(1));
    llama_token_data data[2][WIDE];
    llama_token_data_array ours = rising(data[0], WIDE), theirs = rising(data[1], WIDE);
    llama_sampler_apply(own, &ours);
    llama_sampler_apply(stock, &theirs);
    ck_assert(ours.size == theirs.size && ours.selected >= 0 && ours.selected < top_k);
    for (size_t i = 0; i < ours.size; i++) {
        llama_token_data expected = theirs.data[ours.sorted ? i : ours.size - 1 - i];
        ck_assert(ours.data[i].id == expected.id && ours.data[i].logit == expected.logit);
        ck_assert_float_eq_tol(ours.data[i].p, expected.p, 1e-6f);
    }
    llama_sampler_free(own);
    llama_sampler_free(stock);
}
END_TEST

START_TEST(candidates_may_be_out_of_order_late_in_the_row) {
    enum { WIDE = 200 };
    tkd_params params = seeded_params();
    params.top_k = WIDE;
    struct llama_sampler *sampler = tkd_llama_sampler(&params, WIDE, NULL);
    llama_token_data data[WIDE];
    llama_token_data_array candidates = rising(data, WIDE);
    llama_token_data last = data[WIDE - 1];
    data[WIDE - 1] = data[150];
    data[150] = last;
    llama_sampler_apply(sampler, &candidates);
    ck_assert_uint_eq(candidates.size, WIDE);
    for (llama_token i = 0; i < WIDE; i++)
        ck_assert(data[i].id == WIDE - 1 - i && data[i].logit == (float)data[i].id / WIDE);
    llama_sampler_free(sampler);
}
END_TEST

START_TEST(the_history_can_be_reset_replaced_and_padded) {
    struct llama_sampler *sampler = never_repeating((tkd_ids){(int32_t[]){49}, 1});
    ck_assert_int_eq(draw(sampler), 48);
    llama_sampler_accept(sampler, LLAMA_TOKEN_NULL);
    struct llama_sampler *copy = llama_sampler_clone(sampler);
    ck_assert_int_eq(draw(copy), 47);
    ck_assert_int_eq(tkd_llama_status(copy), TKD_OK);
    llama_sampler_reset(copy);
    ck_assert_int_eq(draw(copy), 49);

    int32_t prompt[] = {47, 46};
    tkd_llama_params(sampler)->prompt = (tkd_ids){prompt, 2};
    ck_assert_int_eq(draw(sampler), 49);
    prompt[1] = 0; /* it has been copied */
    ck_assert_int_eq(draw(sampler), 45);
    llama_sampler_free(sampler);
    llama_sampler_free(copy);
}
END_TEST

static void *go_own_way(void *sampler) {
    llama_token mark = (llama_token)tkd_llama_params(sampler)->stream;
    for (int i = 0; i < 500; i++) {
        llama_sampler_accept(sampler, mark);
        if (select_token(sampler) != (mark == 49 ? 48 : 49))
            return sampler;
    }
    return NULL;
}

START_TEST(clones_share_a_history_until_they_part) {
    static const int32_t prompt[32000];
    struct llama_sampler *samplers[3] = {never_repeating((tkd_ids){prompt, 32000})};
    pthread_t threads[3];
    for (size_t i = 1; i < 3; i++) {
        samplers[i] = llama_sampler_clone(samplers[0]);
        ck_assert(tkd_llama_params(samplers[i])->prompt.ids ==
                  tkd_llama_params(samplers[0])->prompt.ids);
    }
    for (uint32_t i = 0; i < 3; i++) {
        tkd_llama_params(samplers[i])->stream = 49 - i;
        ck_assert_int_eq(pthread_create(&threads[i], NULL, go_own_way, samplers[i]), 0);
    }
    for (size_t i = 0; i < 3; i++) {
        void *failed;
        pthread_join(threads[i], &failed);
        ck_assert_ptr_null(failed);
        tkd_ids output = tkd_llama_params(samplers[i])->output;
        ck_assert(output.count == 500 && output.ids[0] == 49 - (int32_t)i);
        llama_sampler_free(samplers[i]);
    }
}
END_TEST

START_TEST(a_failure_is_named_and_selects_no_banned_token) {
    tkd_params params = seeded_params();
    tkd_status status;
    params.top_p = NAN;
    ck_assert_ptr_null(tkd_llama_sampler(&params, VOCAB, &status));
    ck_assert_int_eq(status, TKD_ERR_TOP_P);
    params.top_p = 1;
    params.allowed = (tkd_ids){(int32_t[]){5, 7}, 2};
    struct llama_sampler *sampler = tkd_llama_sampler(&params, VOCAB, &status);

    llama_token_data data[VOCAB];
    llama_token_data_array candidates = rising(data, VOCAB);
    data[7].logit = NAN;
    ck_assert_int_eq(tkd_llama_apply(sampler, &candidates), TKD_ERR_NAN);
    ck_assert(candidates.size == VOCAB && candidates.selected == -1);
    ck_assert(data[20].id == 20 && data[20].logit == 0.4f);
    llama_sampler_apply(sampler, &candidates);
    ck_assert_int_eq(candidates.data[candidates.selected].id, 5);
    ck_assert_int_eq(tkd_llama_status(sampler), TKD_ERR_NAN);

    tkd_llama_params(sampler)->top_p = 7;
    ck_assert_int_eq(draw(sampler), 7);
    ck_assert_int_eq(tkd_llama_status(sampler), TKD_ERR_TOP_P);
    tkd_llama_params(sampler)->top_p = 1;
    tkd_llama_params(sampler)->bitmask = &(uint32_t){0};
    tkd_llama_params(sampler)->bitmask_words = 1;
    ck_assert_int_eq(draw(sampler), LLAMA_TOKEN_NULL);
    ck_assert_int_eq(tkd_llama_status(sampler), TKD_ERR_NO_TOKEN);
    llama_sampler_free(sampler);

    struct llama_sampler *other = llama_sampler_init_top_k(1);
    ck_assert_int_eq(tkd_llama_status(other), TKD_ERR_UNINITIALIZED);
    ck_assert_ptr_null(tkd_llama_params(other));
    llama_sampler_free(other);
}
END_TEST

/* How many tokens can be drawn once the best two are accepted; 0 if the request is refused. */
static size_t survivors(tkd_llama_request request, llama_token *best) {
    const char *cause;
    struct llama_sampler *sampler = tkd_llama_from_request(&request, NULL, &cause);
    ck_assert(!sampler != !cause);
    if (!sampler)
        return 0;
    llama_sampler_accept(sampler, 49);
    for (int i = 0; i < 70; i++)
        llama_sampler_accept(sampler, 48);
    llama_token_data data[VOCAB];
    llama_token_data_array candidates = rising(data, VOCAB);
    llama_sampler_apply(sampler, &candidates);
    llama_sampler_free(sampler);
    *best = data[0].id;
    return candidates.size;
}

#define EXPECT(change, count, token)                                                               \
    do {                                                                                           \
        tkd_llama_request request = tkd_llama_default_request();                                   \
        llama_token best = -1;                                                                     \
        (change);                                                                                  \
        ck_assert_uint_eq(survivors(request, &best), (count));                                     \
        ck_assert_int_eq(best, (token));                                                           \
    } while (0)

START_TEST(a_request_has_llama_cpps_special_values) {
    EXPECT(request.min_keep = 0, 38, 49);
    EXPECT(request.top_p = 1.5f, 40, 49);
    EXPECT(request.temperature = -1, 1, 49);
    EXPECT(request.min_p = 2, 1, 49);
    EXPECT((request.min_p = 2, request.min_keep = 3), 3, 49);
    EXPECT(request.samplers = "t", 50, 49);
    EXPECT((request.samplers = "tm", request.temperature = 0.01f), 2, 49);
    EXPECT((request.temperature = 0, request.repeat_penalty = 9), 1, 49);
    EXPECT((request.temperature = 0, request.repeat_penalty = 9, request.repeat_last_n = -1), 1,
           47);
    EXPECT((request.top_k = 2, request.presence_penalty = -9, request.repeat_last_n = 0), 2, 49);
    EXPECT((request.top_k = 2, request.dry_multiplier = 9, request.dry_base = 0,
            request.dry_sequence_breaker_count = 0),
           2, 49);
    EXPECT(request.repeat_last_n = -2, 0, -1);
    EXPECT((request.top_k = 2, request.dry_multiplier = 9, request.dry_penalty_last_n = 0), 2, 49);
    const llama_logit_bias bias[] = {{-1, 1}, {3, 99}, {900, 1}};
    EXPECT((request.logit_bias = bias, request.logit_bias_count = 3), 1, 3);
    EXPECT(request.mirostat = 3, 0, -1);
    EXPECT((request.samplers = "mk", request.top_k = 7), 7, 49);
    EXPECT(request.samplers = "kmk", 0, -1);
    EXPECT((request.samplers = "ke", request.repeat_penalty = 2), 40, 49);
    EXPECT((request.samplers = "eke", request.repeat_penalty = 2), 0, -1);
    EXPECT(request.samplers = "ka", 40, 49);
    EXPECT(request.samplers = "ki", 0, -1);
    EXPECT(request.repeat_penalty = -1, 0, -1);
}
END_TEST

static uint64_t text_of(struct llama_sampler *sampler) {
    uint64_t text = 0;
    for (int i = 0; i < 11; i++)
        text = text * VOCAB + (uint64_t)draw(sampler);
    llama_sampler_reset(sampler);
    return text;
}

static void refuse_odd_tokens(struct llama_sampler *sampler, llama_token_data_array *candidates) {
    (void)sampler;
    for (size_t i = 0; i < candidates->size; i++)
        if (candidates->data[i].id % 2)
            candidates->data[i].logit = -INFINITY;
}

/* With few survivors, with too many for a sorted list, and with all. */
START_TEST(logits_give_what_their_candidates_do) {
    enum { WIDE = 3000 };
    static llama_token_data filled[WIDE], room[WIDE];
    static float logits[WIDE];
    static tkd_llama_hooks hooks = {.hooks.apply = refuse_odd_tokens};
    struct llama_sampler *grammar = llama_sampler_init(&hooks.hooks, NULL);
    tkd_params params = seeded_params();
    params.top_p = (const double[]){0.01, 0.9, 1}[_i];
    params.xtc_probability = 0.5;
    params.xtc_threshold = 5e-4;
    params.presence_penalty = 1;
    struct llama_sampler *slow = tkd_llama_sampler(&params, WIDE, NULL);
    struct llama_sampler *fast = llama_sampler_clone(slow);
    for (int step = 0; step < 20; step++) {
        llama_token_data_array theirs = rising(filled, WIDE), ours = {.data = room};
        for (size_t id = 0; id < WIDE; id++)
            logits[id] = filled[id].logit;
        llama_sampler_apply(step % 2 ? grammar : NULL, &theirs);
        llama_sampler_apply(slow, &theirs);
        ck_assert_int_eq(
            tkd_llama_apply_to_logits(fast, logits, WIDE, step % 2 ? grammar : NULL, &ours),
            TKD_OK);
        ck_assert_uint_eq(ours.size, theirs.size);
        ck_assert_mem_eq(&room[ours.selected], &filled[theirs.selected], sizeof *room);
        llama_sampler_accept(slow, room[ours.selected].id);
        llama_sampler_accept(fast, room[ours.selected].id);
    }
    ck_assert_int_eq(tkd_llama_apply_to_logits(fast, logits, WIDE - 1, NULL,
                                               &(llama_token_data_array){.data = room}),
                     TKD_ERR_VOCAB);
    llama_sampler_free(slow);
    llama_sampler_free(fast);
    llama_sampler_free(grammar);
}
END_TEST

START_TEST(the_default_seed_is_random) {
    tkd_llama_request request = tkd_llama_default_request();
    request.seed = _i ? 7 : LLAMA_DEFAULT_SEED;
    struct llama_sampler *first = tkd_llama_from_request(&request, NULL, NULL);
    struct llama_sampler *second = tkd_llama_from_request(&request, NULL, NULL);
    uint64_t text = text_of(first);
    ck_assert_int_eq(text_of(second) == text, _i);
    ck_assert_int_eq(text_of(first) == text, _i);
    llama_sampler_free(first);
    llama_sampler_free(second);
}
END_TEST

int main(void) {
    Suite *suite = suite_create("llama.cpp");
    TCase *tests = tcase_create("adapter");
    tcase_add_test(tests, it_follows_other_samplers_and_keeps_its_history);
    tcase_add_test(tests, adaptive_p_learns_from_an_accepted_draw);
    tcase_add_test(tests, a_clone_goes_on_alike_and_a_reset_starts_again);
    tcase_add_loop_test(tests, it_leaves_what_llama_cpp_leaves, 0, 2);
    tcase_add_test(tests, candidates_may_be_out_of_order_late_in_the_row);
    tcase_add_test(tests, the_history_can_be_reset_replaced_and_padded);
    tcase_add_test(tests, clones_share_a_history_until_they_part);
    tcase_add_test(tests, a_failure_is_named_and_selects_no_banned_token);
    tcase_add_test(tests, a_request_has_llama_cpps_special_values);
    tcase_add_loop_test(tests, the_default_seed_is_random, 0, 2);
    tcase_add_loop_test(tests, logits_give_what_their_candidates_do, 0, 3);
    add_model_tests(tests);
    tcase_set_timeout(tests, 120);
    suite_add_tcase(suite, tests);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed != 0;
}
