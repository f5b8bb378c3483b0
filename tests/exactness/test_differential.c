/* Every backend against the reference, bit for bit. A failure names the seed that replays it. */
#include "math/numerics.h"
#include "support/scenario.h"
#include "support/support.h"

static const size_t real_sizes[] = {32000, 50257, 128256, 151936, 262144};

static void compare(uint64_t seed, size_t rows, size_t vocab) {
    scenario made;
    make_scenario(&made, &(chooser){.state = seed}, CALL_ANY, rows, vocab);
    uint64_t expected = run_scenario(&made, reference());
    for (size_t i = 0; i + 1 < backend_count(); i++)
        if (run_scenario(&made, backend(i)) != expected)
            ck_abort_msg("%s differs: seed %llu, %zu rows of %zu", tkd_backend_name(i),
                         (unsigned long long)seed, rows, vocab);
    free_scenario(&made);
}

START_TEST(every_short_length) {
    for (size_t vocab = 1; vocab <= 130; vocab++)
        for (uint64_t round = 0; round < by_effort(40, 100, 600); round++)
            compare(vocab * 1000 + round, 4, vocab);
}
END_TEST

START_TEST(middling_lengths) {
    for (uint64_t seed = 0; seed < by_effort(400, 1000, 8000); seed++)
        compare(seed, 3, 131 + (size_t)(seed * 7919 % 6000));
}
END_TEST

START_TEST(real_lengths) {
    for (size_t size = 0; size < COUNT(real_sizes); size++)
        for (uint64_t round = 0; round < by_effort(10, 16, 300); round++)
            compare(size * 1000 + round, (size_t)by_effort(1, 1, 2), real_sizes[size]);
}
END_TEST

START_TEST(one_to_four_threads) {
    for (uint32_t threads = 1; threads <= 4; threads++) {
        tkd_context *context = new_context((size_t)_i, threads);
        for (uint64_t seed = 0; seed < (is_light() ? 8 : 40); seed++) {
            scenario made;
            make_scenario(&made, &(chooser){.state = seed}, CALL_ANY, 9, 1500);
            ck_assert(run_scenario(&made, context) == run_scenario(&made, reference()));
            free_scenario(&made);
        }
        tkd_context_destroy(context);
    }
}
END_TEST

/* Fills `uniforms` with the edge of some kept tokens' intervals, and the doubles on either side. */
static void find_boundaries(const float *logits, const float *probs, size_t vocab,
                            float temperature, double *uniforms, size_t count) {
    tkd_scale scale = {NONE, temperature};
    for (size_t id = 0; id < vocab; id++)
        scale.max = fmaxf(scale.max, logits[id]);
    uint64_t *running = temporary(vocab, sizeof *running), total = 0, random = vocab;
    for (size_t id = 0; id < vocab; id++)
        running[id] = total += probs[id] > 0 ? tkd_weight(scale, logits[id]) : 0;
    for (size_t i = 0; i < count; i += 3) {
        double edge =
            fmin((double)running[random_below(&random, vocab)] / (double)total, ALMOST_ONE);
        uniforms[i] = edge;
        uniforms[i + 1] = nextafter(edge, 0);
        uniforms[i + 2] = fmin(nextafter(edge, 1), ALMOST_ONE);
    }
}

static void compare_on_boundaries(row_shape shape, size_t vocab, int32_t top_k, double top_p) {
    enum { DRAWS = 18 };
    const float *logits = make_rows(1, vocab, shape, vocab);
    tkd_params params = seeded_params();
    params.temperature = 0.9f;
    params.top_k = top_k;
    params.top_p = top_p;
    double uniforms[DRAWS];
    find_boundaries(logits, probs_of(reference(), params, logits, vocab), vocab, 0.9f, uniforms,
                    DRAWS);
    uniforms[0] = 0;
    uniforms[1] = ALMOST_ONE;
    params.uniforms = uniforms;
    int32_t expected[DRAWS];
    tkd_batch batch = tkd_batch_of(logits, 1, vocab, &params);
    tkd_outputs outputs = tkd_outputs_of(expected, NULL);
    outputs.draws = DRAWS;
    ck_assert_int_eq(tkd_sample(reference(), &batch, &outputs), TKD_OK);
    for (size_t i = 0; i + 1 < backend_count(); i++)
        for (size_t draw = 0; draw < DRAWS; draw++)
            ck_assert_int_eq(token_at(backend(i), params, uniforms[draw], logits, vocab),
                             expected[draw]);
    free_temporaries();
}

START_TEST(uniforms_on_and_beside_boundaries) {
    static const size_t sizes[] = {1, 2, 17, 64, 65, 130, 513, 4099, 50257};
    for (size_t size = 0; size < COUNT(sizes) - is_light(); size++) {
        compare_on_boundaries((row_shape)_i, sizes[size], 0, 1);
        compare_on_boundaries((row_shape)_i, sizes[size], 40, 0.95);
        compare_on_boundaries((row_shape)_i, sizes[size], 0, 0.9);
    }
}
END_TEST

/* The breakers share their first tokens with much of the history, and one long breaker makes each
 * try costly, so the search switches to its suffix array. */
START_TEST(breakers_that_almost_match) {
    enum { VOCAB = 4, LONGEST = 14, BREAKERS = 6, BALLAST = 5000 };
    const float logits[VOCAB] = {0};
    int32_t history[TKD_MAX_MATCH + 9] = {0}, ids[BREAKERS * LONGEST + BALLAST] = {0};
    int32_t lengths[BREAKERS + 1] = {[BREAKERS] = BALLAST};
    for (uint64_t seed = 0; seed < by_effort(100, 300, 1500); seed++) {
        uint64_t random = seed;
        size_t count = seed % 50 ? 1 + random_below(&random, 300) : COUNT(history);
        size_t period = 1 + random_below(&random, 60), total = 0;
        for (size_t i = 0; i < count; i++)
            history[i] = i < period ? (int32_t)random_below(&random, 3) - 1 : history[i - period];
        history[random_below(&random, count)] = 2;
        for (size_t i = 0; i < BREAKERS; i++)
            for (int32_t left = lengths[i] = 3 + (int32_t)random_below(&random, LONGEST - 2); left;
                 left--)
                ids[total++] = (int32_t)random_below(&random, left == lengths[i] - 1 ? 3 : 2);
        tkd_params params = seeded_params();
        params.rules = TKD_RULE_HISTORY_HOLDS_ANY_ID;
        params.output = (tkd_ids){history, count};
        params.dry_multiplier = 1;
        params.dry_base = 1.01f;
        params.dry_breakers = (tkd_sequences){ids, lengths, BREAKERS + 1};
        ck_assert_mem_eq(edited_of(backend(0), params, logits, VOCAB),
                         edited_of(reference(), params, logits, VOCAB), sizeof logits);
    }
}
END_TEST

void add_differential_tests(TCase *tests) {
    tcase_add_test(tests, every_short_length);
    tcase_add_test(tests, middling_lengths);
    tcase_add_test(tests, real_lengths);
    add_backend_test(tests, one_to_four_threads);
    tcase_add_loop_test(tests, uniforms_on_and_beside_boundaries, 0, SHAPE_COUNT);
    tcase_add_test(tests, breakers_that_almost_match);
}
