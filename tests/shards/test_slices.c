/* A call over slices against the reference on whole rows, bit for bit; and what it costs. */
#include "support/scenario.h"
#include "support/support.h"

/* Often drops the outputs that need a row gathered, since they would hide the other routes. */
static void ask_for_less(scenario *made, uint64_t *state) {
    tkd_outputs *outputs = &made->outputs;
    if (random_below(state, 4)) {
        outputs->probs = NULL;
        outputs->kept_counts = NULL;
        outputs->kept_width = 0;
    }
    if (random_below(state, 16) == 0) {
        outputs->tokens = outputs->ranks = outputs->finished = NULL;
        outputs->logprobs = outputs->mirostat_mu = outputs->adaptive_mean = NULL;
    }
}

static void compare(uint64_t seed, size_t rows, size_t vocab) {
    scenario made;
    make_scenario(&made, &(chooser){.state = seed}, CALL_SAMPLE, rows, vocab);
    uint64_t state = ~seed;
    ask_for_less(&made, &state);
    uint64_t expected = run_scenario(&made, reference());
    /* The reference only gathers the slices, so one seed in eight tests it well enough. */
    for (size_t i = 0; i < backend_count() - (seed % 8 != 0); i++) {
        slicing cut = random_slices(vocab, &state);
        made.slices = &cut;
        if (run_scenario(&made, backend(i)) != expected || cut.rounds > 4)
            ck_abort_msg("%s differs, or takes %zu rounds: seed %llu, %zu rows of %zu",
                         tkd_backend_name(i), cut.rounds, (unsigned long long)seed, rows, vocab);
    }
    free_scenario(&made);
}

START_TEST(random_calls) {
    for (uint64_t seed = 0; seed < by_effort(400, 800, 4000); seed++) {
        compare(seed, 3, 1 + (size_t)(seed % 200));
        if (seed % 2)
            compare(seed, 2, 200 + (size_t)(seed * 7919 % 6000));
    }
    for (uint64_t seed = 0; seed < by_effort(0, 5, 30); seed++)
        compare(seed, 1, 128256);
}
END_TEST

typedef struct {
    int32_t tokens[3], top_ids[2];
    float logprobs[3], top_logprobs[2];
} results;

static tkd_outputs outputs_into(results *to, bool has_logprobs) {
    *to = (results){0};
    tkd_outputs outputs = tkd_outputs_of(to->tokens, NULL);
    outputs.draws = 3;
    outputs.logprobs = has_logprobs ? to->logprobs : NULL;
    outputs.top_n = has_logprobs ? 2 : 0;
    outputs.top_ids = to->top_ids;
    outputs.top_logprobs = to->top_logprobs;
    return outputs;
}

/* Returns how many rounds the call over slices took. */
static size_t compare_row(tkd_params params, const float *logits, size_t vocab, bool has_logprobs,
                          slicing *cut) {
    results expected, got;
    tkd_batch batch = tkd_batch_of(logits, 1, vocab, &params);
    tkd_outputs whole = outputs_into(&expected, has_logprobs),
                split = outputs_into(&got, has_logprobs);
    ck_assert_int_eq(tkd_sample(backend(0), &batch, &whole), TKD_OK);
    ck_assert_int_eq(sample_in_slices(backend(0), &batch, &split, cut), TKD_OK);
    ck_assert_mem_eq(&got, &expected, sizeof got);
    return cut->rounds;
}

/* Logits as coarse as bf16's, so that the nucleus ends among ties that lie in several slices. With
 * so few survivors, a wrong one would soon be drawn. */
START_TEST(top_p_takes_every_way) {
    enum { VOCAB = 1500 };
    size_t calls_of[5] = {0};
    for (uint64_t seed = 0; seed < by_effort(300, 1500, 6000); seed++) {
        uint64_t state = seed;
        float logits[VOCAB];
        fill_row(logits, VOCAB, seed % 3 ? SHAPE_FLAT : SHAPE_PEAKED, &state);
        for (size_t id = 0; id < VOCAB; id++)
            logits[id] = floorf(logits[id] * 8) / 8;
        tkd_params params = seeded_params();
        params.seed = seed;
        params.draw = seed % 2;
        params.temperature = 0.5f + (float)random_below(&state, 8);
        params.top_p = random_unit(&state);
        slicing cut = random_slices(VOCAB, &state);
        size_t rounds = compare_row(params, logits, VOCAB, seed % 5 == 0, &cut);
        ck_assert_uint_le(rounds, 4);
        calls_of[rounds]++;
    }
    for (size_t rounds = 1; rounds <= 4; rounds++)
        ck_assert_msg(calls_of[rounds] || rounds == 3, "no call took %zu rounds", rounds);
}
END_TEST

/* The estimate must not settle a nucleus whose target lies within its error of a token's end. */
START_TEST(top_p_at_the_end_of_a_token) {
    enum { VOCAB = 20000 };
    const float *logits = make_rows(1, VOCAB, SHAPE_PEAKED, 1);
    tkd_params params = seeded_params();
    params.rules = TKD_RULE_LOGPROBS_PROCESSED;
    params.temperature = 1.5f;
    int32_t count;
    tkd_batch batch = tkd_batch_of(logits, 1, VOCAB, &params);
    tkd_outputs outputs = tkd_outputs_of(NULL, NULL);
    outputs.kept_counts = &count;
    for (int32_t kept = 1; kept < 9; kept++) {
        double ends[] = {0, 1}; /* of top_p: [0] keeps at most `kept` tokens, and [1] more */
        for (int halving = 0; halving < 53; halving++) {
            params.top_p = (ends[0] + ends[1]) / 2;
            tkd_sample(backend(0), &batch, &outputs);
            ends[count > kept] = params.top_p;
        }
        for (size_t end = 0; end < 2; end++) {
            params.top_p = ends[end];
            slicing cut = even_slices(3, VOCAB);
            ck_assert_uint_eq(compare_row(params, logits, VOCAB, true, &cut), 2);
        }
    }
}
END_TEST

/* In so narrow a row, min-p's floor lies just under the first list's edge, and most tokens of a
 * block have a chance in the Gumbel draw. */
START_TEST(narrow_rows) {
    for (uint64_t seed = 0; seed < by_effort(600, 1500, 6000); seed++) {
        uint64_t state = seed;
        float logits[600];
        size_t vocab = 100 + random_below(&state, COUNT(logits) - 100);
        size_t levels = random_below(&state, 2) ? 3 : 1000;
        for (size_t id = 0; id < vocab; id++)
            logits[id] = (float)random_below(&state, levels) / (float)levels;
        tkd_params params = seeded_params();
        params.seed = seed;
        params.draw = seed % 2;
        params.top_p = random_below(&state, 2) ? random_unit(&state) : 1;
        params.min_p = random_below(&state, 2) ? random_unit(&state) : 0;
        params.min_keep = random_below(&state, 2) ? 60 : 0;
        slicing cut = random_slices(vocab, &state);
        ck_assert_uint_le(compare_row(params, logits, vocab, false, &cut), 4);
    }
}
END_TEST

START_TEST(min_keep_reaches_past_a_nucleus_of_ties) {
    static const float logits[2000];
    tkd_params params = seeded_params();
    params.top_p = 0.001;
    params.min_keep = 60;
    slicing cut = even_slices(2, COUNT(logits));
    ck_assert_uint_eq(compare_row(params, logits, COUNT(logits), false, &cut), 3);
}
END_TEST

START_TEST(a_draw_at_the_first_point_of_a_slice) {
    static const float logits[256];
    tkd_params params = seeded_params();
    params.uniforms = (const double[]){0.25, 0.5, 0.75};
    slicing cut = {.count = 4, .ends = {64, 128, 192, 256}};
    ck_assert_uint_eq(compare_row(params, logits, COUNT(logits), false, &cut), 3);
}
END_TEST

START_TEST(rounds_and_bytes_on_a_peaked_row) {
    enum { VOCAB = 128256 };
    static const struct {
        double top_p, min_p;
        float temperature;
        int32_t top_k;
        uint32_t draw, rounds;
    } cases[] = {{1, 0, 0, 0, TKD_DRAW_CDF, 1},       {0.95, 0, 0.8f, 40, TKD_DRAW_CDF, 1},
                 {1, 0.05, 1, 0, TKD_DRAW_CDF, 1},    {0.9, 0, 1, VOCAB, TKD_DRAW_CDF, 1},
                 {0.9, 0, 1.5f, 0, TKD_DRAW_CDF, 3},  {0.9, 0, 1.7f, 0, TKD_DRAW_GUMBEL, 4},
                 {1, 0, 0.8f, 0, TKD_DRAW_GUMBEL, 1}, {1, 0, 0.8f, 0, TKD_DRAW_CDF, 3}};
    const float *logits = make_rows(1, VOCAB, SHAPE_PEAKED, 1);
    for (size_t i = 0; i < COUNT(cases); i++) {
        tkd_params params = seeded_params();
        params.temperature = cases[i].temperature;
        params.top_k = cases[i].top_k;
        params.top_p = cases[i].top_p;
        params.min_p = cases[i].min_p;
        params.draw = cases[i].draw;
        for (size_t ranks = 2; ranks <= 4; ranks++) {
            slicing cut = even_slices(ranks, VOCAB);
            ck_assert_uint_eq(compare_row(params, logits, VOCAB, false, &cut), cases[i].rounds);
            ck_assert_uint_lt(cut.bytes,
                              (cases[i].rounds < 4 ? 2 : 4) * sizeof(float) * VOCAB / 100);
            ck_assert_uint_eq(compare_row(params, logits, VOCAB, true, &cut),
                              cases[i].rounds > 2 ? cases[i].rounds : 2);
        }
    }
}
END_TEST

/* Each rank has its own split, backend, threads and outputs, and reuses them in every call. */
START_TEST(ranks_of_different_kinds_agree) {
    enum { RANKS = 3, VOCAB = 3000 };
    tkd_context *contexts[RANKS];
    tkd_split *splits[RANKS];
    for (size_t rank = 0; rank < RANKS; rank++) {
        contexts[rank] = new_context(rank % (backend_count() - 1), (uint32_t)rank + 1);
        ck_assert_int_eq(tkd_split_create(contexts[rank], &splits[rank]), TKD_OK);
    }
    const slicing cut = {.count = RANKS, .ends = {701, 2560, VOCAB}};
    for (uint64_t seed = 0; seed < (is_light() ? 16 : 160); seed++) {
        scenario made[RANKS + 1];
        for (size_t i = 0; i <= RANKS; i++) {
            make_scenario(&made[i], &(chooser){.state = seed}, CALL_SAMPLE, (size_t)(1 + seed % 6),
                          VOCAB);
            made[i].outputs.probs = NULL;
        }
        tkd_status status = TKD_AGAIN;
        for (size_t rank = 0; status == TKD_AGAIN && rank < RANKS; rank++)
            tkd_split_begin(splits[rank], &made[rank].batch, &made[rank].outputs, seed);
        while (status == TKD_AGAIN) {
            tkd_message messages[RANKS];
            for (size_t rank = 0; rank < RANKS; rank++) {
                tkd_slice slice = slice_at(&cut, rank, &made[rank].batch);
                tkd_split_write(splits[rank], &slice, &messages[rank]);
            }
            for (size_t rank = 0; rank < RANKS; rank++) {
                tkd_split_read(splits[rank], messages, RANKS);
                tkd_status own = tkd_split_end_round(splits[rank]);
                ck_assert(rank == 0 || own == status);
                status = own;
            }
        }
        ck_assert_int_eq(tkd_sample(reference(), &made[RANKS].batch, &made[RANKS].outputs), status);
        for (size_t rank = 0; rank <= RANKS; rank++) {
            for (size_t i = 0; i < made[rank].result_count; i++)
                ck_assert(memcmp(made[rank].results[i].words, made[RANKS].results[i].words,
                                 4 * made[rank].results[i].count) == 0);
            free_scenario(&made[rank]);
        }
    }
    for (size_t rank = 0; rank < RANKS; rank++) {
        tkd_split_destroy(splits[rank]);
        tkd_context_destroy(contexts[rank]);
    }
}
END_TEST

void add_slices_tests(TCase *tests) {
    tcase_add_test(tests, random_calls);
    tcase_add_test(tests, top_p_takes_every_way);
    tcase_add_test(tests, top_p_at_the_end_of_a_token);
    tcase_add_test(tests, narrow_rows);
    tcase_add_test(tests, min_keep_reaches_past_a_nucleus_of_ties);
    tcase_add_test(tests, a_draw_at_the_first_point_of_a_slice);
    tcase_add_test(tests, rounds_and_bytes_on_a_peaked_row);
    tcase_add_test(tests, ranks_of_different_kinds_agree);
}
