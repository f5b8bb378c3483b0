/* tkd_history against counting the tokens afresh. */
#include "support/support.h"

START_TEST(kept_counts_equal_a_recount) {
    enum { STEPS = 1500 };
    static const int32_t windows[] = {0, -1, 1, 9, 200};
    size_t vocab = _i ? 3000 : 12, count = 50;
    uint64_t random = (uint64_t)_i;
    const float *logits = make_rows(1, vocab, SHAPE_FLAT, 1);
    int32_t *tokens = temporary(50 + 8 * STEPS, sizeof *tokens);
    for (size_t i = 0; i < count; i++)
        tokens[i] = (int32_t)random_below(&random, vocab);
    tkd_history *history;
    ck_assert_int_eq(tkd_history_create(tokens, count, &history), TKD_OK);
    tkd_params plain = seeded_params();
    plain.repetition_penalty = 1.5f;
    plain.frequency_penalty = 0.25f;
    plain.prompt = (tkd_ids){tokens, 50};

    for (size_t step = 0; step < STEPS; step++) {
        size_t change = random_below(&random, 9);
        if (random_below(&random, 3) == 0 && change <= count - 50) {
            ck_assert_int_eq(tkd_history_rollback(history, change), TKD_OK);
            count -= change;
        } else {
            for (size_t i = 0; i < change; i++)
                tokens[count + i] = (int32_t)random_below(&random, vocab);
            ck_assert_int_eq(tkd_history_append(history, tokens + count, change), TKD_OK);
            count += change;
        }
        if (step % 400 == 0) {
            tkd_history *original = history;
            ck_assert_int_eq(tkd_history_copy(original, &history), TKD_OK);
            tkd_history_destroy(original);
        }
        if (step % 20 == 0) {
            plain.penalty_window = windows[random_below(&random, COUNT(windows))];
            plain.rules = rules_of(step % 3 ? "llama.cpp" : "sglang");
        }
        if (random_below(&random, 4) == 0)
            continue;
        plain.output = (tkd_ids){tokens + 50, count - 50};
        tkd_params counted = plain;
        ck_assert_int_eq(tkd_history_attach(history, &counted), TKD_OK);
        ck_assert(counted.counts && counted.counts_count <= vocab);
        ck_assert_uint_eq(counted.output.count, plain.output.count);
        ck_assert_mem_eq(edited_of(backend(0), counted, logits, vocab),
                         edited_of(backend(0), plain, logits, vocab), vocab * sizeof(float));
    }
    tkd_history_destroy(history);
}
END_TEST

START_TEST(bad_changes_leave_it_alone) {
    tkd_history *history;
    ck_assert_int_eq(tkd_history_create(IDS(-1).ids, 1, &history), TKD_ERR_PROMPT);
    ck_assert_ptr_null(history);
    ck_assert_int_eq(tkd_history_create(IDS(1).ids, 1, &history), TKD_OK);
    ck_assert_int_eq(tkd_history_append(history, IDS(2).ids, 1), TKD_OK);
    ck_assert_int_eq(tkd_history_append(history, IDS(2, -1).ids, 2), TKD_ERR_OUTPUT);
    ck_assert_int_eq(tkd_history_append(history, IDS(2).ids, TKD_MAX_LIST), TKD_ERR_OUTPUT);
    ck_assert_int_eq(tkd_history_rollback(history, 2), TKD_ERR_OUTPUT);
    tkd_params params = seeded_params();
    ck_assert_int_eq(tkd_history_attach(history, &params), TKD_OK);
    ck_assert(params.prompt.count == 1 && params.output.count == 1 && params.counts_count == 2);
    ck_assert_int_eq(status_of(backend(0), params, FLOATS(0, 0)), TKD_ERR_COUNTS);
    ck_assert_int_eq(tkd_history_attach(history, NULL), TKD_ERR_NULL);
    tkd_history_destroy(history);
}
END_TEST

START_TEST(any_id_by_rule) {
    tkd_params params = seeded_params();
    params.rules = TKD_RULE_HISTORY_HOLDS_ANY_ID;
    params.repetition_penalty = 2;
    tkd_history *first, *history;
    ck_assert_int_eq(tkd_history_create_with_rules(IDS(0, -200, 9).ids, 3, params.rules, &first),
                     TKD_OK);
    ck_assert_int_eq(tkd_history_copy(first, &history), TKD_OK);
    tkd_history_destroy(first);
    for (int32_t i = 0; i < 100; i++)
        ck_assert_int_eq(tkd_history_append(history, IDS(-i - 1, INT32_MAX - i).ids, 2), TKD_OK);
    ck_assert_int_eq(tkd_history_append(history, IDS(2).ids, 1), TKD_OK);
    ck_assert_int_eq(tkd_history_attach(history, &params), TKD_OK);
    assert_close(edited_of(BACKEND, params, FLOATS(8, 8, 8)), FLOATS(4, 8, 4));
    params.penalty_window = 2;
    ck_assert_int_eq(tkd_history_attach(history, &params), TKD_OK);
    assert_close(edited_of(BACKEND, params, FLOATS(8, 8, 8)), FLOATS(8, 8, 4));
    params.rules = 0;
    ck_assert_int_eq(status_of(BACKEND, params, FLOATS(8, 8, 8)), TKD_ERR_COUNTS);
    tkd_history_destroy(history);
}
END_TEST

/* These ids fall in one tree of the index, which a moving window builds up and takes down. */
START_TEST(ids_that_share_their_low_bits) {
    enum { COUNT = 2000, KINDS = 300, SHIFT = 13, WINDOW = 150 };
    int32_t *ids = temporary(COUNT, sizeof *ids);
    uint64_t random = 1;
    tkd_params params = seeded_params();
    params.penalty_window = WINDOW;
    tkd_history *history;
    ck_assert_int_eq(tkd_history_create(NULL, 0, &history), TKD_OK);
    int due[KINDS] = {0};
    for (size_t i = 0; i < COUNT; i++) {
        ids[i] = (int32_t)random_below(&random, KINDS) << SHIFT;
        due[ids[i] >> SHIFT]++;
        if (i >= WINDOW)
            due[ids[i - WINDOW] >> SHIFT]--;
        ck_assert(!tkd_history_append(history, &ids[i], 1) &&
                  !tkd_history_attach(history, &params));
        int counted[KINDS] = {0};
        for (size_t entry = 0; entry < params.counts_count; entry++)
            counted[params.counts[entry].id >> SHIFT] = (int)params.counts[entry].in_output;
        ck_assert_mem_eq(counted, due, sizeof due);
    }
    tkd_history_destroy(history);
}
END_TEST

/* Each token is the number of the copy that appended it, so a leak from another copy shows. */
START_TEST(copies_go_their_own_ways) {
    enum { COPIES = 4, STEPS = 4000 };
    tkd_history *histories[COPIES];
    int32_t(*expected)[STEPS] = temporary(COPIES, sizeof *expected);
    size_t counts[COPIES] = {0};
    uint64_t random = 1;
    for (size_t i = 0; i < COPIES; i++)
        ck_assert_int_eq(tkd_history_create(NULL, 0, &histories[i]), TKD_OK);
    for (size_t step = 0; step < STEPS; step++) {
        size_t own = random_below(&random, COPIES), other = random_below(&random, COPIES);
        size_t action = random_below(&random, 8);
        if (action == 0 && own != other) {
            tkd_history_destroy(histories[own]);
            ck_assert_int_eq(tkd_history_copy(histories[other], &histories[own]), TKD_OK);
            memcpy(expected[own], expected[other], sizeof *expected);
            counts[own] = counts[other];
        } else if (action <= 2 && counts[own]) {
            ck_assert_int_eq(tkd_history_rollback(histories[own], 1), TKD_OK);
            counts[own]--;
        } else {
            int32_t token = expected[own][counts[own]++] = (int32_t)own;
            ck_assert_int_eq(tkd_history_append(histories[own], &token, 1), TKD_OK);
        }
        tkd_params params = seeded_params();
        ck_assert_int_eq(tkd_history_attach(histories[other], &params), TKD_OK);
        ck_assert_uint_eq(params.output.count, counts[other]);
        ck_assert_mem_eq(params.output.ids, expected[other], counts[other] * sizeof(int32_t));
        uint32_t due[COPIES] = {0}, counted[COPIES] = {0};
        for (size_t i = 0; i < counts[other]; i++)
            due[expected[other][i]]++;
        for (size_t i = 0; i < params.counts_count; i++)
            counted[params.counts[i].id] = params.counts[i].in_output;
        ck_assert_mem_eq(counted, due, sizeof due);
    }
    for (size_t i = 0; i < COPIES; i++)
        tkd_history_destroy(histories[i]);
}
END_TEST

void add_history_tests(TCase *tests) {
    tcase_add_test(tests, copies_go_their_own_ways);
    tcase_add_loop_test(tests, kept_counts_equal_a_recount, 0, 2);
    tcase_add_test(tests, bad_changes_leave_it_alone);
    add_backend_test(tests, any_id_by_rule);
    tcase_add_test(tests, ids_that_share_their_low_bits);
}
