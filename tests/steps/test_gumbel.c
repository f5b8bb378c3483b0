/* The Gumbel draw: its distribution and its independence. All backends give the same tokens
 * (exactness/test_differential.c), so the statistics use the fastest. */
#include "math/gumbel.h"
#include "support/support.h"

#define MOST_DRAWS TKD_MAX_DRAWS

static tkd_params gumbel_params(uint64_t seed) {
    tkd_params params = seeded_params();
    params.draw = TKD_DRAW_GUMBEL;
    params.seed = seed;
    return params;
}

static int32_t *draws_of(tkd_params params, const float *logits, size_t vocab, uint32_t draws) {
    int32_t *tokens = temporary(draws, sizeof *tokens);
    tkd_batch batch = tkd_batch_of(logits, 1, vocab, &params);
    tkd_outputs outputs = tkd_outputs_of(tokens, NULL);
    outputs.draws = draws;
    ck_assert_int_eq(tkd_sample(backend(0), &batch, &outputs), TKD_OK);
    return tokens;
}

/* Checks many draws of one row, and one draw of many rows, for which top-p has another path. */
static void assert_exact(tkd_params params, const float *logits, size_t vocab) {
    const float *probs = probs_of(reference(), params, logits, vocab);
    uint32_t draws = (uint32_t)by_effort(4000, 10000, MOST_DRAWS);
    const int32_t *tokens = draws_of(params, logits, vocab, draws);
    size_t *together = temporary(vocab, sizeof *together), *apart = temporary(vocab, sizeof *apart);
    for (size_t i = 0; i < draws; i++)
        together[tokens[i]]++;
    size_t rows = draws / 2;
    int32_t *of_rows = temporary(rows, sizeof *of_rows);
    tkd_batch batch = tkd_batch_of(logits, 1, vocab, &params);
    batch.row_indices = temporary(rows, sizeof(int32_t));
    batch.row_index_count = rows;
    params.step = 1;
    tkd_outputs outputs = tkd_outputs_of(of_rows, NULL);
    ck_assert_int_eq(tkd_sample(backend(0), &batch, &outputs), TKD_OK);
    for (size_t i = 0; i < rows; i++)
        apart[of_rows[i]]++;
    assert_follows(together, probs, vocab);
    assert_follows(apart, probs, vocab);
}

START_TEST(within_a_block_and_across_blocks) {
    static const size_t sizes[] = {5, 40, 64, 65, 1000};
    for (size_t i = 0; i < COUNT(sizes); i++)
        assert_exact(gumbel_params(i), make_rows(1, sizes[i], (row_shape)_i, i), sizes[i]);
}
END_TEST

START_TEST(under_each_filter) {
    enum { VOCAB = 700 };
    tkd_params params = gumbel_params((uint64_t)_i);
    params.temperature = 1.3f;
    params.top_k = _i == 0 ? 90 : 0;
    params.top_p = _i == 1 ? 0.8 : 1;
    params.min_p = _i == 2 ? 0.02 : 0;
    params.typical_p = _i == 3 ? 0.6 : 1;
    params.epsilon_cutoff = _i == 4 ? 2e-3 : 0;
    params.eta_cutoff = _i == 5 ? 4e-3 : 0;
    params.top_n_sigma = _i == 6 ? 4 : 0;
    params.xtc_probability = _i == 7;
    params.xtc_threshold = 0.01;
    params.top_h = _i == 8 ? 0.6 : 0;
    params.mirostat_tau = _i == 9 ? 4 : 0;
    params.adaptive_target = _i == 10 ? 0.02f : 0;
    params.dynatemp_range = _i == 11 ? 0.5f : 0;
    assert_exact(params, make_rows(1, VOCAB, SHAPE_FLAT, 1), VOCAB);
}
END_TEST

/* Adding the noise to such logits in floats, or even in doubles, would lose it. */
START_TEST(large_logits_do_not_swallow_the_noise) {
    assert_exact(gumbel_params(1), FLOATS(1e30f, NONE, 1e30f, 1e30f, 0.9e30f));
    assert_exact(gumbel_params(2), FLOATS(16777216, 16777218, 16777214));
}
END_TEST

/* Each token of the tail has a probability of 4e-9, too little for a 24-bit uniform ever to reach.
 * The draws are counted by their eighth of the row. */
START_TEST(the_far_tail_gets_its_mass) {
    enum { VOCAB = 1 << 20, PARTS = 8 };
    float *logits = temporary(VOCAB, sizeof *logits), probs[PARTS + 1];
    logits[0] = by_effort(true, true, false) ? 14 : 19.3f; /* a short run needs a heavier tail */
    double total = exp((double)logits[0]) + VOCAB - 1;
    for (size_t part = 0; part <= PARTS; part++)
        probs[part] =
            (float)((part == PARTS ? exp((double)logits[0]) : (double)VOCAB / PARTS) / total);
    uint32_t draws = (uint32_t)by_effort(300, 300, MOST_DRAWS);
    const int32_t *tokens = draws_of(gumbel_params(3), logits, VOCAB, draws);
    size_t counts[PARTS + 1] = {0};
    for (size_t i = 0; i < draws; i++)
        counts[tokens[i] ? tokens[i] / (VOCAB / PARTS) : PARTS]++;
    assert_follows(counts, probs, PARTS + 1);
}
END_TEST

/* Counts pairs of tokens from neighbouring seeds, steps, streams and draws. */
START_TEST(draws_are_independent) {
    enum { VOCAB = 200, KINDS = 5 };
    static const int32_t ids[KINDS] = {0, 1, 63, 64, 199};
    float logits[VOCAB], pairs[KINDS * KINDS];
    size_t kind_of[VOCAB], counts[KINDS * KINDS] = {0};
    for (size_t id = 0; id < VOCAB; id++)
        logits[id] = NONE;
    for (size_t kind = 0; kind < KINDS; kind++) {
        logits[ids[kind]] = (float)kind / 2;
        kind_of[ids[kind]] = kind;
    }
    const float *probs = probs_of(reference(), gumbel_params(0), logits, VOCAB);
    for (size_t i = 0; i < COUNT(pairs); i++)
        pairs[i] = probs[ids[i / KINDS]] * probs[ids[i % KINDS]];
    uint32_t draws = (uint32_t)by_effort(4000, 10000, MOST_DRAWS);
    int32_t *tokens = draws_of(gumbel_params(5), logits, VOCAB, draws);
    for (uint32_t i = 0; _i < 3 && i < draws; i++) {
        tkd_params params = gumbel_params(_i == 0 ? i : 5);
        params.step = _i == 1 ? i : 0;
        params.stream = _i == 2 ? i : 0;
        tokens[i] = token_of(backend(0), params, logits, VOCAB);
    }
    for (size_t i = 0; i < draws; i += 2)
        counts[kind_of[tokens[i]] * KINDS + kind_of[tokens[i + 1]]]++;
    assert_follows(counts, pairs, COUNT(pairs));
}
END_TEST

START_TEST(the_logarithms_and_their_bounds) {
    uint64_t random = 1;
    for (int i = 0; i < (is_light() ? 10000 : 1000000); i++) {
        uint32_t leading = (uint32_t)next_random(&random) >> random_below(&random, 32);
        tkd_block_noise block = {(leading + random_unit(&random) / 2 + 0x1p-21) * 0x1p-32, 0};
        double uniform = i % 2 ? 0 : random_unit(&random), gumbel = tkd_gumbel(block, uniform);
        if (fabs(gumbel + log(-log1p(-block.uniform) / 64 - log1p(-uniform))) > 2e-14 ||
            gumbel > tkd_bound_of_block(leading) - TKD_BOUND_MARGIN / 2)
            ck_abort_msg("%a and %a give %a", block.uniform, uniform, gumbel);
    }
}
END_TEST

/* A token's noise depends on its id alone: not on V, the maximum or the other tokens. */
START_TEST(a_winner_stays_one_among_fewer) {
    enum { VOCAB = 5000 };
    for (uint64_t seed = 0; seed < 30; seed++) {
        float *logits = make_rows(1, VOCAB, SHAPE_FLAT, seed);
        int32_t winner = token_of(BACKEND, gumbel_params(seed), logits, VOCAB);
        for (int32_t id = 0; id < winner; id++)
            logits[id] = logits[id] > logits[winner] ? NONE : logits[id];
        ck_assert_int_eq(token_of(BACKEND, gumbel_params(seed), logits, (size_t)winner + 1),
                         winner);
    }
}
END_TEST

START_TEST(uniforms_and_unknown_draws_are_refused) {
    tkd_params params = gumbel_params(0);
    params.uniforms = &(double){0.5};
    ck_assert_int_eq(status_of(BACKEND, params, FLOATS(0, 1)), TKD_ERR_DRAW);
    params = gumbel_params(0);
    params.draw = 2;
    ck_assert_int_eq(status_of(BACKEND, params, FLOATS(0, 1)), TKD_ERR_DRAW);
}
END_TEST

/* Long rows, where the winner is often beyond the shortlist, or outside the nucleus. */
START_TEST(top_p_by_winners_in_turn) {
    enum { VOCAB = 12000 };
    for (uint64_t seed = 0; seed < by_effort(20, 80, 300); seed++) {
        float *logits = make_rows(1, VOCAB, SHAPE_FLAT, seed);
        for (size_t id = 0; seed % 2 && id < VOCAB; id++)
            logits[id] = roundf(logits[id] * 4) / 4;
        tkd_params params = gumbel_params(seed);
        params.top_p = 0.3 + (double)(seed % 7) / 10;
        int32_t expected = token_of(reference(), params, logits, VOCAB);
        for (size_t i = 0; i + 1 < backend_count(); i++)
            ck_assert_int_eq(token_of(backend(i), params, logits, VOCAB), expected);
        free_temporaries();
    }
}
END_TEST

void add_gumbel_tests(TCase *tests) {
    tcase_add_loop_test(tests, within_a_block_and_across_blocks, 0, SHAPE_SPARSE);
    tcase_add_loop_test(tests, under_each_filter, 0, 12);
    tcase_add_test(tests, large_logits_do_not_swallow_the_noise);
    tcase_add_test(tests, the_far_tail_gets_its_mass);
    tcase_add_loop_test(tests, draws_are_independent, 0, 4);
    tcase_add_test(tests, the_logarithms_and_their_bounds);
    add_backend_test(tests, a_winner_stays_one_among_fewer);
    add_backend_test(tests, uniforms_and_unknown_draws_are_refused);
    tcase_add_test(tests, top_p_by_winners_in_turn);
}
