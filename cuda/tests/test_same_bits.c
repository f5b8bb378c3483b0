/* The device against the reference and the release, bit for bit. A failure names its seed. */
#include "mirror.h"
#include "request/request.h"
#include "support/scenario.h"
#include "vectors/vectors.h"

#include <stdio.h>

static uint64_t rounds(uint64_t light, uint64_t emulated, uint64_t on_gpu) {
    return is_light() ? light : IS_EMULATED ? emulated : on_gpu;
}

/* Small blocks are the commonest, since they are the quickest to emulate. */
static void choose_launch(uint64_t seed) {
    static const uint16_t threads[] = {32, 32, 32, 64, 64, 64, 96, 0}, blocks[] = {0, 1, 2, 3, 7};
    mirror.threads = threads[random_below(&seed, COUNT(threads))];
    mirror.blocks_per_row =
        random_below(&seed, 100) ? blocks[random_below(&seed, COUNT(blocks))] : 64;
    mirror.rows_at_once = random_below(&seed, 3);
    mirror.counts_edited_rows = random_below(&seed, 2);
    mirror.lacks_lists = random_below(&seed, 4) == 0;
    pretend_shared_memory(random_below(&seed, 4) ? 99 << 10 : 64 << 10); /* a T4 has 64 KB */
}

static void turn_off_other_steps(tkd_params *params) {
    params->typical_p = 1;
    params->epsilon_cutoff = params->eta_cutoff = params->top_h = params->xtc_probability = 0;
    params->top_n_sigma = params->dynatemp_range = params->dry_multiplier = 0;
    params->mirostat_tau = params->adaptive_target = 0;
    params->no_repeat_ngram_size = 0;
    if (tkd_is_late(params, TKD_STEP_PENALTIES))
        memset(params->order, 0, sizeof params->order);
    params->bad_words = params->dry_breakers = params->stop_sequences =
        (tkd_sequences){NULL, NULL, 0};
    params->stop_ids = params->forced_output = (tkd_ids){NULL, 0};
    params->max_tokens = 0;
    params->thinking_budget = -1;
    params->watermark_key = TKD_NO_WATERMARK;
}

static void compare(uint64_t seed, size_t rows, size_t vocab) {
    scenario made;
    make_scenario(&made, &(chooser){.state = seed}, seed % 11 < 9 ? CALL_SAMPLE : CALL_SCORE, rows,
                  vocab);
    for (size_t set = 0; set < made.batch.params_count; set++)
        turn_off_other_steps(&made.params[set]);
    made.outputs.gradient = NULL;
    made.outputs.logprob_weights = made.outputs.entropy_weights = NULL;
    if (seed % 2)
        made.params->rules &= ~(uint32_t)TKD_RULE_LOGPROBS_RAW;
    if (seed % 5 == 1)
        mask_scenario(&made, seed % 2 ? -1e4f : -1e9f, seed);
    if (seed % 7 == 1)
        lower_scenario(&made, seed);
    choose_launch(seed);
    size_t served = mirror.calls_served;
    if (run_scenario(&made, device()) != run_scenario(&made, reference()))
        ck_abort_msg("it differs: seed %llu, %zu rows of %zu", (unsigned long long)seed, rows,
                     vocab);
    ck_assert_uint_eq(mirror.calls_served, served + 1);
    free_scenario(&made);
    free_temporaries();
}

START_TEST(every_short_length) {
    for (size_t vocab = 1; vocab <= 130; vocab += is_light() ? 16 : 1)
        for (uint64_t round = 0; round < rounds(6, 6, 120); round++)
            compare(vocab * 1000 + round, 3, vocab);
}
END_TEST

/* These lengths pass the sizes at which a list, or a bin, no longer holds a row. */
START_TEST(middling_lengths) {
    for (uint64_t seed = 0; seed < rounds(36, 600, 6000); seed++)
        compare(seed, 3, 131 + (size_t)(seed * 7919 % 12000));
}
END_TEST

START_TEST(real_lengths) {
    static const size_t sizes[] = {151936, 50257, 128256, 262144};
    for (uint64_t seed = 0; seed < rounds(1, 24, 480); seed++)
        compare(seed, 1, sizes[seed % COUNT(sizes)]);
}
END_TEST

static void assert_same_draws(tkd_params params, const float *logits, size_t vocab) {
    enum { DRAWS = 3, TOP = 5 };
    struct {
        int32_t tokens[DRAWS], ranks[DRAWS], ids[TOP], status;
        float logprobs[DRAWS], top[TOP];
    } results[2];
    tkd_batch batch = tkd_batch_of(logits, 1, vocab, &params);
    for (size_t i = 0; i < 2; i++) {
        tkd_outputs outputs = tkd_outputs_of(results[i].tokens, &results[i].status);
        outputs.draws = DRAWS;
        outputs.ranks = results[i].ranks;
        outputs.logprobs = results[i].logprobs;
        outputs.top_n = TOP;
        outputs.top_ids = results[i].ids;
        outputs.top_logprobs = results[i].top;
        ck_assert_int_eq(tkd_sample(i ? device() : backend(0), &batch, &outputs), TKD_OK);
    }
    ck_assert_mem_eq(&results[0], &results[1], sizeof *results);
}

/* Each shape meets each filter with no edits, both where its shortcut holds and where it fails. */
START_TEST(each_shape_under_each_filter) {
    static const struct {
        int32_t top_k;
        double top_p, min_p;
    } filters[] = {{0, 1, 0},      {40, 0.95, 0}, {3000, 1, 0},  {0, 0.9, 0},
                   {0, 0.9999, 0}, {0, 1, 0.05},  {0, 0.5, 1e-6}};
    size_t vocab = is_light() ? 4500 : 32000;
    const float *logits = make_rows(1, vocab, (row_shape)_i, 1);
    mirror.threads = is_light() ? 64 : 0;
    for (size_t i = 0; i < 2 * COUNT(filters); i++) {
        tkd_params params = seeded_params();
        params.draw = i % 2;
        params.seed = i;
        params.top_k = filters[i / 2].top_k;
        params.top_p = filters[i / 2].top_p;
        params.min_p = filters[i / 2].min_p;
        params.rules = i % 3 ? 0 : TKD_RULE_TOP_K_KEEPS_TIES | TKD_RULE_LOGPROBS_PROCESSED;
        assert_same_draws(params, logits, vocab);
    }
}
END_TEST

/* Equal weights put a boundary on each multiple of 1 / vocab, in a group and between two. */
START_TEST(uniforms_on_and_beside_boundaries) {
    enum { VOCAB = 16384 };
    static const double tokens[] = {1, 63, 64, 8192, VOCAB - 1};
    const float *logits = temporary(VOCAB, sizeof *logits);
    tkd_params params = seeded_params();
    mirror.threads = 64;
    for (size_t i = 0; i < 2 * COUNT(tokens); i++) {
        double edge = tokens[i / 2] / VOCAB,
               uniforms[] = {nextafter(edge, 0), edge, i % 2 ? 0 : ALMOST_ONE};
        params.uniforms = uniforms;
        params.top_k = i % 2 ? 256 : 0;
        assert_same_draws(params, logits, VOCAB);
    }
}
END_TEST

START_TEST(the_frozen_vectors_are_reproduced) {
    const char *text = frozen_vectors();
    mirror = (mirror_settings){.threads = is_light() ? 32 : 0, .falls_back = true};
    vectors_result result = run_vectors(device(), text, strlen(text), stderr);
    ck_assert_msg(!result.failed, "%zu failed, first %s", result.failed, result.first_failure);
    printf("The device served %zu of the %zu frozen vectors. The rest need the host.\n",
           mirror.calls_served, result.passed);
    ck_assert_uint_eq(mirror.calls_served, 265); /* more, once the device has another step */
}
END_TEST

void add_same_bits_tests(TCase *tests) {
    tcase_add_test(tests, every_short_length);
    tcase_add_test(tests, middling_lengths);
    tcase_add_test(tests, real_lengths);
    tcase_add_loop_test(tests, each_shape_under_each_filter, 0, SHAPE_COUNT);
    tcase_add_test(tests, uniforms_on_and_beside_boundaries);
    tcase_add_test(tests, the_frozen_vectors_are_reproduced);
}
