/* Rows made for the pipeline's shortcuts, against the reference. Each test also counts calls of the
 * passes, to show that the shortcut and its fallback were both taken. */
#include "runtime/context.h"
#include "support/watch.h"

static tkd_params any_first_cut(uint64_t *random) {
    static const uint32_t rules[] = {0, TKD_RULE_LOGPROBS_PROCESSED, TKD_RULE_LOGPROBS_UNTRUNCATED,
                                     TKD_RULE_TOP_K_KEEPS_TIES | TKD_RULE_LOGPROBS_PROCESSED};
    tkd_params params = seeded_params();
    params.seed = next_random(random);
    params.rules = rules[random_below(random, COUNT(rules))];
    params.temperature = (float)random_below(random, 5) / 2;
    params.min_keep = (int32_t)random_below(random, 3) * 15;
    size_t cut = random_below(random, 4);
    params.top_k = cut < 2 ? 1 + (int32_t)random_below(random, 80) : 0;
    params.min_p = cut == 2 ? exp(-8 * random_unit(random)) : 0;
    params.top_h = cut == 3 ? 0.9f : 0;
    return params;
}

/* As in real text, the history holds many of the best tokens, so their order changes. */
START_TEST(edits_of_the_contenders_alone) {
    enum { VOCAB = 40000, LONGEST = 6000 };
    size_t at_once = 0, on_a_later_try = 0, gave_up = 0;
    for (uint64_t seed = 0; seed < by_effort(72, 72, 200); seed++) {
        uint64_t random = seed;
        const float *logits = make_rows(
            1, VOCAB, seed % 8 ? (row_shape)(seed / 2 % 2) : (row_shape)(seed / 8 % SHAPE_COUNT),
            seed);
        int32_t history[LONGEST];
        size_t count = 0;
        float floor =
            20 - (seed / 2 % 2 ? 8.0f : 16.0f) * (float)(0.6 + 0.3 * random_unit(&random));
        for (int32_t id = 0; id < VOCAB && count < LONGEST; id++)
            if (random_below(&random, 100) < (logits[id] > floor ? 97 : 6))
                history[count++] = id;
        tkd_params params = any_first_cut(&random);
        params.output = (tkd_ids){history, count};
        params.repetition_penalty = 1 + (float)random_below(&random, 3) / 20;
        params.presence_penalty = (float)random_unit(&random) * (seed / 2 % 2 ? 4.0f : 8.0f);
        params.banned = (tkd_ids){history, random_below(&random, 2) * count / 2};
        tkd_history *kept = NULL;
        if (seed % 2)
            ck_assert(!tkd_history_create(history, count, &kept) &&
                      !tkd_history_attach(kept, &params));
        params.frequency_penalty = 0.1f;

        compare_watched((size_t)_i, &params, logits, VOCAB, true);
        compare_watched((size_t)_i, &params, logits, VOCAB, false);
        at_once += !seen.masked_scans && seen.gathers == 1;
        on_a_later_try += !seen.masked_scans && seen.gathers > 1;
        gave_up += seen.scans == 2;
        tkd_history_destroy(kept);
        free_temporaries();
    }
    ck_assert_msg(at_once >= 5 && on_a_later_try >= 5 && gave_up >= 1, "only %zu, %zu and %zu",
                  at_once, on_a_later_try, gave_up);
}
END_TEST

START_TEST(a_top_k_lists_few_of_its_ties) {
    enum { VOCAB = 20000, K = 40 };
    for (uint64_t seed = 0; seed < 20; seed++) {
        float *logits = make_rows(1, VOCAB, seed % 2 ? SHAPE_TIED : SHAPE_CONSTANT, seed);
        for (size_t i = 0; i < seed; i++)
            logits[VOCAB - 1 - 900 * i] = 1.75f;
        tkd_params params = seeded_params();
        params.top_k = K;
        params.seed = seed;
        compare_watched((size_t)_i, &params, logits, VOCAB, false);
        ck_assert_uint_le(seen.longest_list, K + TKD_BLOCK + seed);
        params.rules = TKD_RULE_TOP_K_KEEPS_TIES;
        compare_watched((size_t)_i, &params, logits, VOCAB, false);
        ck_assert_uint_gt(seen.longest_list, VOCAB / 10);
    }
}
END_TEST

/* Rough sums take their anchor from the row's start. Here the start is masked, or far below the
 * rest, or the whole row is so far from 0 that there can be no rough sums. */
START_TEST(rough_sums_from_any_anchor) {
    enum { VOCAB = 9000, START = 700, DRAWS = 20 };
    static const struct {
        float start, shift;
        size_t scans, rough_scans;
    } cases[] = {{0, 0, 1, 1},    {0, -5000, 1, 1}, {-100, 0, 1, 1},
                 {-130, 0, 2, 2}, {NONE, 0, 2, 1},  {0, 1e5f, 1, 0}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        float *logits = make_rows(1, VOCAB, SHAPE_PEAKED, i);
        for (size_t id = 0; id < VOCAB; id++)
            logits[id] += cases[i].shift + (id < START ? cases[i].start : 0);
        size_t estimates = 0;
        for (uint64_t seed = 0; seed < DRAWS; seed++) {
            tkd_params params = seeded_params();
            params.seed = seed;
            params.top_p = seed % 2 ? 1 : 0.5 + 0.02 * (double)seed;
            const tkd_bias bias = {(int32_t)(START + seed * 400), (float)seed};
            params.bias = &bias;
            params.bias_count = seed % 3 == 0;
            compare_watched((size_t)_i, &params, logits, VOCAB, false);
            ck_assert(seen.scans == cases[i].scans && seen.rough_scans == cases[i].rough_scans);
            estimates += seen.estimates;
        }
        ck_assert(cases[i].rough_scans ? estimates <= DRAWS / 4 : estimates == DRAWS);
    }
}
END_TEST

/* The second try's floor is only just below the first's. The penalty drops all but a few contenders
 * just under the first floor, and below an unedited token that was not a contender. */
START_TEST(contenders_that_only_just_fall_short) {
    enum { VOCAB = 40000, HIGH = 300, HISTORY = 3000, UNTOUCHED = 77 };
    float *logits = temporary(VOCAB, sizeof *logits);
    int32_t history[HISTORY];
    for (int32_t i = 0; i < HISTORY; i++)
        history[i] = i % HIGH * TKD_BLOCK;
    for (size_t i = 0; i < HIGH; i++)
        logits[history[i]] = 10;
    logits[UNTOUCHED] = 9.999f;
    tkd_params params = seeded_params();
    params.temperature = 0;
    params.output = (tkd_ids){history, HISTORY};
    params.presence_penalty = 0.002f;
    logits[0] = 10.0001f;
    compare_watched((size_t)_i, &params, logits, VOCAB, false);
    ck_assert(seen.scans == 1 && seen.gathers == 2);
    ck_assert_int_eq(token_of(BACKEND, params, logits, VOCAB), UNTOUCHED);
}
END_TEST

/* A few heavy tokens over a long tail, so that the rough sums seldom place the nucleus's edge. They
 * settle a point well inside a heavy token, unless the nucleus is very long. One at either end of
 * it needs the edge. */
START_TEST(a_token_is_settled_where_the_edge_is_not) {
    enum { VOCAB = 9000 };
    size_t heavy = 0, settled = 0, unsettled = 0;
    for (uint64_t seed = 0; seed < by_effort(4, 12, 60); seed++) {
        uint64_t random = seed;
        float *logits = make_rows(1, VOCAB, SHAPE_FLAT, seed);
        for (size_t id = 0; id < VOCAB; id++)
            logits[id] = logits[id] > 18 ? logits[id] + 3
                         : seed % 2      ? logits[id]
                                         : roundf(logits[id] * 8) / 8;
        tkd_params params = seeded_params();
        params.top_p = 0.9 + 0.09 * random_unit(&random);
        float *probs = temporary(VOCAB, sizeof *probs);
        tkd_batch batch = tkd_batch_of(logits, 1, VOCAB, &params);
        ck_assert_int_eq(tkd_probs(reference(), &batch, probs, NULL), TKD_OK);
        double start = 0;
        for (size_t id = 0; id < VOCAB; start += probs[id++]) {
            if (probs[id] < 0.15)
                continue;
            double ends[] = {start, start + probs[id]};
            for (size_t i = 0; i < 4; i++) {
                params.uniforms =
                    &(double){fmin(fmax(ends[i / 2] + (i % 2 ? 1e-6 : -1e-6), 0), ALMOST_ONE)};
                compare_watched((size_t)_i, &params, logits, VOCAB, false);
                unsettled += seen.estimates > 0;
            }
            params.uniforms = &(double){start + probs[id] / 2};
            compare_watched((size_t)_i, &params, logits, VOCAB, false);
            settled += seen.estimates == 0;
            heavy++;
        }
        free_temporaries();
    }
    ck_assert_msg(heavy >= 4 && 10 * settled >= 9 * heavy && unsettled >= 3 * heavy,
                  "%zu and %zu, for %zu", settled, unsettled, heavy);
}
END_TEST

/* Three tokens tie, and the rough sums cannot tell whether one or two of them are inside. */
START_TEST(an_edge_among_ties_settles_none_of_them) {
    enum { VOCAB = 9000, DRAWS = 60 };
    float *logits = temporary(VOCAB, sizeof *logits);
    for (size_t id = 0; id < VOCAB - 1; id++)
        logits[id] = id % 3000 ? -9 : logf(0.2f);
    tkd_params params = seeded_params();
    params.top_p = 1.199 / (1.6 + (VOCAB - 4) * exp(-9));
    for (size_t draw = 0; draw < DRAWS; draw++) {
        params.uniforms = &(double){(double)draw / DRAWS};
        compare_watched((size_t)_i, &params, logits, VOCAB, false);
    }
}
END_TEST

/* XTC finds nothing to cut, and leaves the view weighed at a temperature that then changes. */
START_TEST(a_total_does_not_outlive_its_temperature) {
    enum { VOCAB = 3000 };
    const float *logits = make_rows(1, VOCAB, SHAPE_FLAT, 1);
    tkd_params params = seeded_params();
    params.rules = TKD_RULE_TEMPERATURE_LAST | TKD_RULE_LOGPROBS_PROCESSED;
    params.temperature = 0.7f;
    params.xtc_probability = 1;
    params.xtc_threshold = 0.4;
    compare_watched((size_t)_i, &params, logits, VOCAB, true);
}
END_TEST

START_TEST(an_even_row_is_drawn_from_without_a_list) {
    enum { VOCAB = 20000 };
    tkd_params params = seeded_params();
    compare_watched((size_t)_i, &params, make_rows(1, VOCAB, SHAPE_CONSTANT, 1), VOCAB, false);
    ck_assert_uint_eq(seen.gathers, 0);
}
END_TEST

/* Every pair of 16-bit patterns would take too long, so each is paired with a few that matter. */
START_TEST(the_maximum_of_every_half) {
    enum { VOCAB = 4096 };
    static const uint16_t others[] = {0x0000, 0x8000, 0x0001, 0x8001, 0x3f80, 0xbf80, 0xfbff};
    const tkd_passes *passes = backend((size_t)_i)->backend->passes;
    uint16_t halves[VOCAB];
    float block_max[VOCAB / TKD_BLOCK];
    size_t faults = 0;
    for (uint32_t dtype = TKD_F16; dtype <= TKD_BF16; dtype++) {
        tkd_blocks view = {halves, dtype, VOCAB / TKD_BLOCK, VOCAB / TKD_BLOCK,
                           .block_max = block_max};
        for (uint32_t bits = 0; bits <= UINT16_MAX;
             bits += bits % 128 ? (uint32_t)by_effort(127, 127, 1) : 1) {
            size_t at = bits * 67 % VOCAB;
            for (size_t i = 0; i < VOCAB; i++)
                halves[i] = others[bits % COUNT(others)];
            halves[at] = (uint16_t)bits;
            float one = tkd_load_logit(halves, dtype, at),
                  rest = tkd_load_logit(halves, dtype, at ^ 1);
            float max = passes->scan(&view, NULL);
            bool agrees = max == fmaxf(one, rest) && block_max[at / TKD_BLOCK] == max;
            if (isnan(one) ? !isnan(max) : !agrees)
                faults++;
        }
    }
    ck_assert_uint_eq(faults, 0);
}
END_TEST

void add_shortcuts_tests(TCase *tests) {
    int fast_backends = (int)backend_count() - 1;
    tcase_add_loop_test(tests, edits_of_the_contenders_alone, 0, fast_backends);
    tcase_add_loop_test(tests, a_top_k_lists_few_of_its_ties, 0, fast_backends);
    tcase_add_loop_test(tests, rough_sums_from_any_anchor, 0, fast_backends);
    tcase_add_loop_test(tests, contenders_that_only_just_fall_short, 0, fast_backends);
    tcase_add_loop_test(tests, a_token_is_settled_where_the_edge_is_not, 0, fast_backends);
    tcase_add_loop_test(tests, an_edge_among_ties_settles_none_of_them, 0, fast_backends);
    tcase_add_loop_test(tests, a_total_does_not_outlive_its_temperature, 0, fast_backends);
    tcase_add_loop_test(tests, an_even_row_is_drawn_from_without_a_list, 0, fast_backends);
    tcase_add_loop_test(tests, the_maximum_of_every_half, 0, fast_backends);
}
