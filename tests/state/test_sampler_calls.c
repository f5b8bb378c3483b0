/* What a sampler does by default, and with each mistake. */
#include "support/slicing.h"
#include "support/support.h"

#include <pthread.h>

enum { VOCAB = 5000 };
static const float flat[3 * VOCAB];

static tkd_status status_of_step(tkd_sampler *sampler, const tkd_params *step) {
    tkd_batch batch = tkd_batch_of(flat, 1, VOCAB, step);
    int32_t token;
    tkd_status status;
    tkd_outputs outputs = tkd_outputs_of(&token, &status);
    ck_assert_int_le(tkd_sample_next(backend(0), &batch, &sampler, &outputs), TKD_ERR_ROWS);
    ck_assert((token == -1) == (status != TKD_OK));
    return status;
}

/* Packs the sampler's next four tokens into one number, and destroys the sampler. */
static uint64_t text_of(tkd_sampler *sampler) {
    uint64_t text = 0;
    for (int i = 0; i < 4; i++)
        text = text * VOCAB + (uint64_t)next_token(backend(0), sampler, flat, VOCAB);
    tkd_sampler_destroy(sampler);
    return text;
}

static tkd_sampler *clone_of(const tkd_sampler *sampler) {
    tkd_sampler *clone;
    ck_assert_int_eq(tkd_sampler_clone(sampler, &clone), TKD_OK);
    return clone;
}

static tkd_sampler *branch_of(const tkd_sampler *sampler, uint32_t number) {
    tkd_sampler *branch;
    ck_assert_int_eq(tkd_sampler_branch(sampler, number, &branch), TKD_OK);
    return branch;
}

START_TEST(without_a_seed_only_clones_agree) {
    tkd_sampler *sampler = sampler_of(tkd_default_params());
    uint64_t text = text_of(clone_of(sampler));
    ck_assert(text == text_of(sampler) && text != text_of(sampler_of(tkd_default_params())));
}
END_TEST

START_TEST(a_request_resumes_from_its_output) {
    tkd_sampler *sampler = sampler_of(seeded_params());
    tkd_params resumed = seeded_params();
    for (int i = 0; i < 3; i++)
        next_token(backend(0), sampler, flat, VOCAB);
    resumed.output = tkd_sampler_params(sampler).output;
    uint64_t text = text_of(sampler_of(resumed));
    ck_assert(text == text_of(sampler));
}
END_TEST

START_TEST(every_branch_has_its_own_text) {
    tkd_sampler *parent = sampler_of(seeded_params()), *first = branch_of(parent, 0);
    tkd_params neighbour = seeded_params();
    neighbour.stream = 1;
    uint64_t texts[] = {text_of(clone_of(parent)),     text_of(clone_of(first)),
                        text_of(branch_of(parent, 1)), text_of(branch_of(first, 0)),
                        text_of(branch_of(first, 1)),  text_of(sampler_of(neighbour))};
    for (size_t i = 0; i < COUNT(texts); i++)
        for (size_t j = 0; j < i; j++)
            ck_assert(texts[i] != texts[j]);
    ck_assert(text_of(branch_of(parent, 1)) == texts[2]);
    ck_assert_uint_eq(tkd_sampler_params(first).seed,
                      0x8248f1235106ca97); /* a seed's branches never change */
    tkd_sampler_destroy(first);
    tkd_sampler_destroy(parent);
}
END_TEST

START_TEST(it_keeps_no_pointer_of_the_callers) {
    int32_t allowed[] = {1, 2}, prompt[] = {1};
    tkd_params params = seeded_params();
    params.temperature = 0;
    params.presence_penalty = 1;
    params.rules = TKD_RULE_FREQUENCY_COUNTS_PROMPT;
    params.allowed = (tkd_ids){allowed, 2};
    params.prompt = (tkd_ids){prompt, 1};
    tkd_sampler *sampler = sampler_of(params);
    allowed[1] = prompt[0] = 0;
    ck_assert_int_eq(next_token(backend(0), sampler, flat, VOCAB), 2);
    params = tkd_sampler_params(sampler);
    params.banned = params.allowed; /* the same change replaces the list that this points to */
    params.allowed = IDS(1, 2, 7);
    ck_assert_int_eq(tkd_sampler_set(sampler, &params), TKD_OK);
    ck_assert_int_eq(next_token(backend(0), sampler, flat, VOCAB), 7);
    tkd_sampler_destroy(sampler);
}
END_TEST

START_TEST(bad_options_are_refused_at_once) {
    tkd_params bad[] = {seeded_params(), seeded_params(), seeded_params(), seeded_params(), {0}};
    const tkd_status causes[] = {TKD_ERR_TOP_P, TKD_ERR_ALLOWED, TKD_ERR_SAMPLER_PARAMS,
                                 TKD_ERR_SAMPLER_PARAMS, TKD_ERR_UNINITIALIZED};
    bad[0].top_p = 2;
    bad[1].allowed.count = 0;
    bad[2].uniforms = &(double){0.5};
    bad[3].counts = &(tkd_count){0, 0, 1};
    tkd_sampler *good = sampler_of(seeded_params());
    for (size_t i = 0; i < COUNT(bad); i++) {
        tkd_sampler *made = good;
        ck_assert_int_eq(tkd_sampler_create(&bad[i], &made), causes[i]);
        ck_assert_ptr_null(made);
        bad[i].prompt = tkd_sampler_params(good).prompt;
        bad[i].output = tkd_sampler_params(good).output;
        ck_assert_int_eq(tkd_sampler_set(good, &bad[i]), causes[i]);
    }
    ck_assert(text_of(good) == text_of(sampler_of(seeded_params())));
}
END_TEST

START_TEST(stale_parameters_cannot_set_the_step_back) {
    tkd_sampler *sampler = sampler_of(seeded_params());
    tkd_params fresh = seeded_params(), stale = tkd_sampler_params(sampler);
    ck_assert_int_eq(tkd_sampler_set(sampler, &fresh), TKD_ERR_SAMPLER_PARAMS);
    next_token(backend(0), sampler, flat, VOCAB);
    ck_assert_int_eq(tkd_sampler_set(sampler, &stale), TKD_ERR_SAMPLER_PARAMS);
    ck_assert_uint_eq(tkd_sampler_params(sampler).step, 1);

    int32_t token;
    tkd_batch batch = tkd_batch_of(flat, 1, VOCAB, NULL);
    tkd_outputs outputs = tkd_outputs_of(&token, NULL);
    stale = tkd_sampler_params(sampler);
    ck_assert_int_eq(tkd_draw_next(backend(0), &batch, &sampler, &outputs), TKD_OK);
    ck_assert_int_eq(tkd_sampler_set(sampler, &stale), TKD_ERR_SAMPLER_PARAMS);
    ck_assert_uint_eq(tkd_sampler_params(sampler).step, 2);
    ck_assert_int_eq(tkd_sampler_set_with_state(sampler, &stale), TKD_OK);
    ck_assert_uint_eq(tkd_sampler_params(sampler).step, 1);
    tkd_sampler_destroy(sampler);
}
END_TEST

START_TEST(a_draw_that_was_made_elsewhere_takes_the_step_of_its_token) {
    tkd_params params = seeded_params();
    params.mirostat_tau = params.mirostat_mu = 3;
    tkd_sampler *sampler = sampler_of(params);
    for (size_t draws = 0; draws < 2; draws++)
        ck_assert_int_eq(tkd_sampler_count_draw(sampler), TKD_OK);
    ck_assert_int_eq(tkd_sampler_accept(sampler, IDS(0, 1).ids, 2), TKD_OK);
    ck_assert_uint_eq(tkd_sampler_params(sampler).step, 3);
    ck_assert_float_eq(tkd_sampler_params(sampler).mirostat_mu, 3);
    ck_assert_int_eq(tkd_sampler_rollback(sampler, 2), TKD_OK);
    ck_assert_uint_eq(tkd_sampler_params(sampler).step, 0);
    ck_assert_int_eq(tkd_sampler_count_draw(NULL), TKD_ERR_NULL);
    tkd_sampler_destroy(sampler);
}
END_TEST

START_TEST(a_step_takes_only_what_it_can_heed) {
    tkd_params steps[] = {seeded_params(), tkd_default_params(), tkd_default_params(),
                          tkd_default_params()};
    steps[1].temperature = 0.5f;
    steps[2].output = IDS(1);
    steps[3].rules = TKD_RULE_TOP_P_EXCEEDS;
    tkd_sampler *sampler = sampler_of(seeded_params());
    for (size_t i = 0; i < COUNT(steps); i++) {
        ck_assert_int_eq(status_of_step(sampler, &steps[i]), TKD_ERR_STEP_PARAMS);
        ck_assert_int_eq(tkd_sampler_constrain(sampler, &steps[i]), TKD_ERR_STEP_PARAMS);
    }
    tkd_params step = tkd_default_params();
    step.banned = IDS(VOCAB);
    ck_assert_int_eq(status_of_step(sampler, &step), TKD_ERR_BANNED);
    step.banned = IDS(0);
    step.uniforms = &(double){0};
    ck_assert_int_eq(status_of_step(sampler, &step), TKD_OK);
    tkd_params after = tkd_sampler_params(sampler);
    ck_assert(after.step == 1 && after.output.ids[0] == 1 && !after.banned.count);
    after.draw = TKD_DRAW_GUMBEL;
    ck_assert_int_eq(tkd_sampler_set(sampler, &after), TKD_OK);
    ck_assert_int_eq(status_of_step(sampler, &step), TKD_ERR_DRAW);
    tkd_sampler_destroy(sampler);
}
END_TEST

START_TEST(ids_are_held_to_each_vocabulary) {
    tkd_params params = seeded_params();
    params.banned = IDS(VOCAB);
    tkd_sampler *sampler = sampler_of(params);
    ck_assert_int_eq(tkd_sampler_accept(sampler, IDS(-1).ids, 1), TKD_ERR_OUTPUT);
    next_token(backend(0), sampler, flat, VOCAB + 1);
    ck_assert_int_eq(status_of_step(sampler, NULL), TKD_ERR_BANNED);
    params = tkd_sampler_params(sampler);
    params.banned.count = 0;
    ck_assert_int_eq(tkd_sampler_set(sampler, &params), TKD_OK);
    ck_assert_int_eq(status_of_step(sampler, NULL), TKD_OK);
    ck_assert_int_eq(status_of_step(sampler, NULL), TKD_OK);
    ck_assert_int_eq(tkd_sampler_rollback(sampler, 2), TKD_OK);
    ck_assert_int_eq(tkd_sampler_accept(sampler, IDS(VOCAB, 0).ids, 2), TKD_OK);
    ck_assert_int_eq(status_of_step(sampler, NULL), TKD_ERR_OUTPUT);
    ck_assert_int_eq(tkd_sampler_rollback(sampler, 2), TKD_OK);
    ck_assert_int_eq(status_of_step(sampler, NULL), TKD_OK);
    ck_assert_int_eq(tkd_sampler_constrain(sampler, &(tkd_params){0}), TKD_ERR_UNINITIALIZED);
    params = tkd_default_params();
    params.allowed = IDS(VOCAB);
    ck_assert_int_eq(tkd_sampler_constrain(sampler, &params), TKD_OK);
    ck_assert_int_eq(status_of_step(sampler, NULL), TKD_ERR_ALLOWED);
    tkd_sampler_destroy(sampler);
}
END_TEST

START_TEST(each_row_needs_a_sampler_of_its_own) {
    tkd_context *context = new_context(0, 2);
    tkd_sampler *sampler = sampler_of(seeded_params()), *samplers[] = {NULL, sampler, sampler};
    int32_t tokens[3];
    tkd_status status[3];
    tkd_batch batch = tkd_batch_of(flat, 3, VOCAB, NULL);
    tkd_outputs outputs = tkd_outputs_of(tokens, status);
    for (uint64_t step = 1; step < 50; step++) {
        ck_assert_int_eq(tkd_sample_next(context, &batch, samplers, &outputs), TKD_ERR_ROWS);
        ck_assert(status[0] == TKD_ERR_SAMPLER && status[1] == TKD_OK &&
                  status[2] == TKD_ERR_SAMPLER);
        ck_assert_uint_eq(tkd_sampler_params(sampler).step, step);
    }
    ck_assert_int_eq(tkd_sample_next(context, &batch, NULL, &outputs), TKD_ERR_NULL);
    outputs.draws = 2;
    ck_assert_int_eq(tkd_sample_next(context, &batch, samplers, &outputs), TKD_ERR_OUTPUTS);
    outputs = tkd_outputs_of(NULL, status);
    ck_assert_int_eq(tkd_draw_next(context, &batch, samplers, &outputs), TKD_ERR_OUTPUTS);
    batch.rows = 0;
    ck_assert_int_eq(tkd_sample_next(context, &batch, NULL, &outputs), TKD_OK);
    tkd_sampler_destroy(sampler);
    tkd_context_destroy(context);
}
END_TEST

START_TEST(a_full_history_fails_its_row) {
    tkd_params params = seeded_params();
    params.output = (tkd_ids){temporary(TKD_MAX_LIST, sizeof(int32_t)), TKD_MAX_LIST - 1};
    tkd_sampler *sampler = sampler_of(params);
    ck_assert_int_eq(status_of_step(sampler, NULL), TKD_OK);
    ck_assert_int_eq(status_of_step(sampler, NULL), TKD_ERR_OUTPUT);
    ck_assert_uint_eq(tkd_sampler_params(sampler).step, TKD_MAX_LIST);
    tkd_sampler_destroy(sampler);
}
END_TEST

START_TEST(over_slices_it_needs_a_seed) {
    tkd_params greedy = tkd_default_params();
    greedy.temperature = 0;
    tkd_sampler *samplers[] = {sampler_of(tkd_default_params()), sampler_of(greedy)};
    int32_t tokens[2];
    tkd_status status[2];
    tkd_batch batch = tkd_batch_of(flat, 2, VOCAB, NULL);
    tkd_outputs outputs = tkd_outputs_of(tokens, status);
    slicing cut = even_slices(2, VOCAB);
    cut.samplers = samplers;
    ck_assert_int_eq(sample_in_slices(backend(0), &batch, &outputs, &cut), TKD_ERR_ROWS);
    ck_assert(status[0] == TKD_ERR_NO_SEED && status[1] == TKD_OK);
    tkd_params seeded = tkd_sampler_params(samplers[0]);
    seeded.seed = 1;
    ck_assert_int_eq(tkd_sampler_set(samplers[0], &seeded), TKD_OK);
    ck_assert_int_eq(sample_in_slices(backend(0), &batch, &outputs, &cut), TKD_OK);
    cut.ends[1]--; /* a call that fails as a whole moves no sampler */
    ck_assert_int_eq(sample_in_slices(backend(0), &batch, &outputs, &cut), TKD_ERR_SLICES);
    ck_assert(tkd_sampler_params(samplers[0]).step == 1 &&
              tkd_sampler_params(samplers[1]).step == 2);
    tkd_sampler_destroy(samplers[0]);
    tkd_sampler_destroy(samplers[1]);
}
END_TEST

typedef struct {
    tkd_context *context;
    tkd_sampler *sampler;
    int32_t tokens[200];
} job;

static void *clone_and_draw(void *argument) {
    job *own = argument;
    tkd_batch batch = tkd_batch_of(flat, 1, 50, NULL);
    for (size_t i = 0; i < COUNT(own->tokens); i++) {
        tkd_sampler *old = own->sampler;
        tkd_outputs outputs = tkd_outputs_of(&own->tokens[i], NULL);
        tkd_sample_next(own->context, &batch, &own->sampler, &outputs);
        tkd_sampler_clone(old, &own->sampler);
        tkd_sampler_destroy(old);
    }
    tkd_sampler_destroy(own->sampler);
    tkd_context_destroy(own->context);
    return NULL;
}

START_TEST(clones_can_be_on_different_threads) {
    tkd_params params = seeded_params();
    params.frequency_penalty = 1;
    params.mirostat_tau = 3;
    params.banned = IDS(4);
    job jobs[3] = {{new_context(0, 1), sampler_of(params), {0}}};
    next_token(backend(0), jobs[0].sampler, flat, 50);
    pthread_t threads[COUNT(jobs)];
    for (size_t i = 1; i < COUNT(jobs); i++)
        jobs[i] = (job){new_context(0, 1), clone_of(jobs[0].sampler), {0}};
    for (size_t i = 0; i < COUNT(jobs); i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, clone_and_draw, &jobs[i]), 0);
    for (size_t i = 0; i < COUNT(jobs); i++) {
        pthread_join(threads[i], NULL);
        ck_assert_mem_eq(jobs[i].tokens, jobs[0].tokens, sizeof jobs[0].tokens);
    }
}
END_TEST

void add_sampler_calls_tests(TCase *tests) {
    tcase_add_test(tests, without_a_seed_only_clones_agree);
    tcase_add_test(tests, a_request_resumes_from_its_output);
    tcase_add_test(tests, every_branch_has_its_own_text);
    tcase_add_test(tests, it_keeps_no_pointer_of_the_callers);
    tcase_add_test(tests, bad_options_are_refused_at_once);
    tcase_add_test(tests, stale_parameters_cannot_set_the_step_back);
    tcase_add_test(tests, a_draw_that_was_made_elsewhere_takes_the_step_of_its_token);
    tcase_add_test(tests, a_step_takes_only_what_it_can_heed);
    tcase_add_test(tests, ids_are_held_to_each_vocabulary);
    tcase_add_test(tests, each_row_needs_a_sampler_of_its_own);
    tcase_add_test(tests, a_full_history_fails_its_row);
    tcase_add_test(tests, over_slices_it_needs_a_seed);
    tcase_add_test(tests, clones_can_be_on_different_threads);
}
