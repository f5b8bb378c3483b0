/* Every step, the draft chain and the beam merge against the oracle, on seeded random settings. */
#include "oracle/oracle.h"
#include "oracle/settings.h"

#include <stdio.h>

enum { DRAWS = 3, TOP_N = 5, QUERIES = 3, KEPT = 5, MOST_DRAFTED = 4, MOST_BEAMS = 4, WIDTH = 6 };

static struct {
    uint64_t seed;
    size_t backend;
} now;

static void expect(bool holds, const char *what, size_t index, double actual, double expected) {
    if (!holds)
        ck_abort_msg("seed %llu on %s: %s[%zu] is %.9g, and the oracle has %.9g",
                     (unsigned long long)now.seed, tkd_backend_name(now.backend), what, index,
                     actual, expected);
}

static void expect_equal(const char *what, size_t index, double actual, double expected) {
    expect(actual == expected, what, index, actual, expected);
}

static void expect_close(const char *what, size_t index, double actual, double expected) {
    expect(oracle_agrees(actual, expected), what, index, actual, expected);
}

static void expect_prob(const char *what, size_t index, double actual, double expected) {
    double allowed =
        expected > 0 ? expected * ORACLE_ROUNDING * (1 - log(expected)) + ORACLE_LIGHTEST : 0;
    expect(fabs(actual - expected) <= allowed, what, index, actual, expected);
}

static void expect_selected(const char *what, size_t index, const double *masses, size_t vocab,
                            double uniform, int32_t token) {
    if (!oracle_selects(masses, vocab, uniform, token))
        ck_abort_msg("seed %llu on %s: %s[%zu] is %d, which the oracle does not draw at %.9g",
                     (unsigned long long)now.seed, tkd_backend_name(now.backend), what, index,
                     token, uniform);
}

/* `compare` returns false where the oracle cannot decide. Too many such cases would hide faults. */
static void compare_cases(const char *name, bool (*compare)(uint64_t *random), size_t cases) {
    cases /= is_light() ? 10 : 1;
    size_t undecided = 0;
    for (now.seed = 0; now.seed < cases; now.seed++) {
        uint64_t random = now.seed;
        undecided += !compare(&random);
        free_temporaries();
    }
    printf("%s: %zu of %zu undecided\n", name, undecided, cases);
    ck_assert_uint_le(undecided, cases / 100);
}

#define ON_EACH_BACKEND for (now.backend = 0; now.backend < backend_count(); now.backend++)

/* ---- One row ---- */

static float *any_row(uint64_t *random, size_t vocab) {
    float *logits = any_rows(random, 1, vocab);
    if (vocab > 1 && one_in(random, 20))
        logits[random_below(random, vocab)] = one_in(random, 2) ? -8192 : -8193;
    return logits;
}

static bool compare_edits(uint64_t *random) {
    size_t vocab = any_vocab(random);
    const float *logits = any_row(random, vocab);
    tkd_params params = any_params(random, logits, vocab);
    const double *expected =
        oracle_edit(&params, oracle_input(&params, logits, vocab), vocab, false);
    ON_EACH_BACKEND {
        const float *edited = edited_of(backend(now.backend), params, logits, vocab);
        for (size_t id = 0; id < vocab; id++)
            expect_equal("edited", id, edited[id], expected[id]);
    }
    return true;
}

static tkd_outputs every_output(size_t vocab) {
    tkd_outputs outputs =
        tkd_outputs_of(temporary(DRAWS, sizeof(int32_t)), temporary(1, sizeof(tkd_status)));
    outputs.draws = DRAWS;
    outputs.logprobs = temporary(DRAWS, sizeof(float));
    outputs.entropy = temporary(1, sizeof(float));
    outputs.ranks = temporary(DRAWS, sizeof(int32_t));
    outputs.mirostat_mu = temporary(DRAWS, sizeof(float));
    outputs.top_n = TOP_N;
    outputs.top_ids = temporary(TOP_N, sizeof(int32_t));
    outputs.top_logprobs = temporary(TOP_N, sizeof(float));
    outputs.query_width = QUERIES;
    outputs.query_logprobs = temporary(QUERIES, sizeof(float));
    outputs.kept_width = KEPT;
    outputs.kept_ids = temporary(KEPT, sizeof(int32_t));
    outputs.kept_probs = temporary(KEPT, sizeof(float));
    outputs.kept_counts = temporary(1, sizeof(int32_t));
    outputs.probs = temporary(vocab, sizeof(float));
    return outputs;
}

static void expect_survivors(const tkd_outputs *outputs, const oracle_row *row) {
    const double *probs = oracle_probs(row);
    size_t drawable = 0;
    for (size_t id = 0; id < row->vocab; id++)
        expect_prob("probs", id, outputs->probs[id], probs[id]);
    while (drawable < row->count && row->tokens[drawable].weight >= ORACLE_LIGHTEST)
        drawable++;
    expect_equal("kept_counts", 0, outputs->kept_counts[0], (double)drawable);
    for (size_t i = 0; i < KEPT; i++) {
        int32_t id = i < drawable ? row->tokens[i].id : -1;
        expect_equal("kept_ids", i, outputs->kept_ids[i], id);
        expect_prob("kept_probs", i, outputs->kept_probs[i], id < 0 ? 0 : probs[id]);
    }
    for (uint32_t i = 0; i < DRAWS; i++) {
        int32_t token = outputs->tokens[i];
        expect_selected("tokens", i, probs, row->vocab, oracle_uniform(row->params, i), token);
        if (row->params->mirostat_tau > 0)
            expect_close("mirostat_mu", i, outputs->mirostat_mu[i],
                         oracle_next_mu(row->params, log(probs[token])));
    }
}

static void expect_reported(const tkd_outputs *outputs, const oracle_row *row) {
    const double *logprobs = oracle_logprobs(row);
    expect_close("entropy", 0, *outputs->entropy, oracle_entropy(row));
    for (size_t i = 0; i < DRAWS; i++) {
        expect_close("logprobs", i, outputs->logprobs[i], logprobs[outputs->tokens[i]]);
        expect_equal("ranks", i, outputs->ranks[i], oracle_rank(row, outputs->tokens[i]));
    }
    for (size_t i = 0; i < TOP_N; i++) {
        int32_t id = i < row->count ? row->tokens[i].id : -1;
        expect_equal("top_ids", i, outputs->top_ids[i], id);
        expect_close("top_logprobs", i, outputs->top_logprobs[i], id < 0 ? NONE : logprobs[id]);
    }
    for (size_t i = 0; i < QUERIES; i++)
        expect_close("query_logprobs", i, outputs->query_logprobs[i],
                     logprobs[row->params->query.ids[i]]);
}

static bool compare_sampling(uint64_t *random) {
    size_t vocab = any_vocab(random);
    const float *logits = any_row(random, vocab);
    tkd_params params = any_params(random, logits, vocab);
    oracle_row survivors = oracle_survivors(&params, logits, vocab);
    if (survivors.undecided)
        return false;
    oracle_row reported = oracle_reported(&survivors, logits);
    tkd_batch batch = tkd_batch_of(logits, 1, vocab, &params);
    ON_EACH_BACKEND {
        tkd_outputs outputs = every_output(vocab);
        tkd_status returned = tkd_sample(backend(now.backend), &batch, &outputs);
        expect_equal("returned", 0, returned, survivors.count ? TKD_OK : TKD_ERR_ROWS);
        expect_equal("status", 0, *outputs.status, survivors.count ? TKD_OK : TKD_ERR_NO_TOKEN);
        if (!survivors.count)
            continue;
        expect_survivors(&outputs, &survivors);
        expect_reported(&outputs, &reported);
        /* A call that asks only for the token takes other paths. */
        expect_equal("lone token", 0, token_of(backend(now.backend), params, logits, vocab),
                     outputs.tokens[0]);
    }
    return true;
}

static bool compare_adaptive_p(uint64_t *random) {
    const double steepest = 10 / 0.3; /* the curve magnifies a probability's rounding this much */
    size_t vocab = any_vocab(random);
    const float *logits = any_row(random, vocab);
    tkd_params params = any_params(random, logits, vocab);
    params.mirostat_tau = 0;
    params.adaptive_target = (float)(0.01 + 0.99 * random_unit(random));
    params.adaptive_decay = (float)(0.99 * random_unit(random));
    params.adaptive_mean = one_in(random, 3) ? 0 : (float)random_unit(random);
    oracle_row survivors = oracle_survivors(&params, logits, vocab);
    if (survivors.undecided || !survivors.count)
        return !survivors.undecided;
    const double *before = oracle_probs(&survivors), *after = oracle_adaptive_probs(&survivors);
    tkd_batch batch = tkd_batch_of(logits, 1, vocab, &params);
    ON_EACH_BACKEND {
        tkd_outputs outputs = every_output(vocab);
        outputs.adaptive_mean = temporary(DRAWS, sizeof(float));
        expect_equal("returned", 0, tkd_sample(backend(now.backend), &batch, &outputs), TKD_OK);
        for (size_t id = 0; id < vocab; id++)
            expect_close("probs / steepest", id, outputs.probs[id] / steepest,
                         after[id] / steepest);
        for (size_t i = 0; i < DRAWS; i++)
            expect_close("adaptive_mean", i, outputs.adaptive_mean[i],
                         oracle_next_mean(&params, before[outputs.tokens[i]]));
    }
    return true;
}

/* ---- Drafts ---- */

/* Draws a draft from the target's rows at another temperature, so that much of it is accepted. */
static float *draw_draft(uint64_t *random, const float *logits, size_t vocab, int32_t *tokens,
                         size_t count) {
    float *probs = temporary(count * vocab, sizeof *probs);
    tkd_params drafter = seeded_params();
    drafter.temperature = 0.6f;
    for (size_t i = 0; i < count; i++) {
        drafter.seed = next_random(random);
        tokens[i] = token_of(backend(0), drafter, logits + i * vocab, vocab);
        memcpy(probs + i * vocab, probs_of(backend(0), drafter, logits + i * vocab, vocab),
               vocab * sizeof *probs);
    }
    return probs;
}

static bool compare_verifying(uint64_t *random) {
    size_t vocab = any_vocab(random), count = random_below(random, MOST_DRAFTED + 1);
    const float *logits = any_rows(random, count + 1, vocab);
    tkd_params params = any_params(random, logits, vocab);
    params.mirostat_tau = 0;
    int32_t tokens[MOST_DRAFTED], length = (int32_t)count, accepted, next, status;
    tkd_drafts drafts = tkd_drafts_of(1, &length, tokens);
    const float *probs = draw_draft(random, logits, vocab, tokens, count);
    drafts.probs = one_in(random, 3) ? NULL : probs;
    drafts.accepted = &accepted;
    drafts.next_tokens = &next;
    drafts.status = &status;
    oracle_verdict verdict =
        oracle_verify(&params, logits, vocab, (tkd_ids){tokens, count}, drafts.probs);
    if (verdict.undecided)
        return false;
    tkd_batch batch = tkd_batch_of(logits, count + 1, vocab, &params);
    ON_EACH_BACKEND {
        tkd_status returned = tkd_verify(backend(now.backend), &batch, &drafts);
        expect_equal("returned", 0, returned, verdict.runs_dry ? TKD_ERR_ROWS : TKD_OK);
        expect_equal("status", 0, status, verdict.runs_dry ? TKD_ERR_NO_TOKEN : TKD_OK);
        if (verdict.runs_dry)
            continue;
        expect_equal("accepted", 0, accepted, verdict.accepted);
        expect_selected("next_tokens", 0, verdict.masses, vocab, verdict.uniform, next);
    }
    return true;
}

/* ---- Beams ---- */

static bool compare_beams(uint64_t *random) {
    size_t vocab = any_vocab(random), beams = 1 + random_below(random, MOST_BEAMS);
    const float *logits = any_rows(random, beams, vocab);
    tkd_params params[MOST_BEAMS];
    float scores[MOST_BEAMS], next_scores[WIDTH];
    for (size_t beam = 0; beam < beams; beam++) {
        params[beam] = any_params(random, logits + beam * vocab, vocab);
        scores[beam] = one_in(random, 2) ? -1 : (float)(-3 * random_unit(random));
        if (one_in(random, 10))
            scores[beam] = NONE;
    }
    const oracle_continuation *best = oracle_continuations(params, logits, vocab, scores, beams);
    for (size_t i = 0; i + 1 < beams * vocab && (i < WIDTH || best[i].score == best[i - 1].score);
         i++)
        if (oracle_too_close(best[i].score, best[i + 1].score))
            return false;

    int32_t next_beams[WIDTH], next_tokens[WIDTH];
    tkd_batch batch = tkd_batch_of(logits, beams, vocab, params);
    batch.params_count = beams;
    tkd_beams step = tkd_beams_of((uint32_t)beams, WIDTH, scores);
    step.next_beams = next_beams;
    step.next_tokens = next_tokens;
    step.next_scores = next_scores;
    ON_EACH_BACKEND {
        tkd_status returned = tkd_beam_step(backend(now.backend), &batch, &step);
        expect_equal("returned", 0, returned, best[0].score == NONE ? TKD_ERR_ROWS : TKD_OK);
        for (size_t i = 0; i < WIDTH; i++) {
            bool used = i < beams * vocab && best[i].score != NONE;
            expect_equal("next_beams", i, next_beams[i], used ? best[i].beam : -1);
            expect_equal("next_tokens", i, next_tokens[i], used ? best[i].token : -1);
            expect_close("next_scores", i, next_scores[i], used ? best[i].score : NONE);
        }
    }
    return true;
}

START_TEST(edits_match_the_oracle) { compare_cases("edits", compare_edits, 4000); }
END_TEST

START_TEST(sampling_matches_the_oracle) { compare_cases("sampling", compare_sampling, 6000); }
END_TEST

START_TEST(adaptive_p_matches_the_oracle) { compare_cases("adaptive-p", compare_adaptive_p, 1000); }
END_TEST

START_TEST(verifying_matches_the_oracle) { compare_cases("verifying", compare_verifying, 2000); }
END_TEST

START_TEST(beams_match_the_oracle) { compare_cases("beams", compare_beams, 1500); }
END_TEST

void add_oracle_steps_tests(TCase *tests) {
    tcase_add_test(tests, edits_match_the_oracle);
    tcase_add_test(tests, sampling_matches_the_oracle);
    tcase_add_test(tests, adaptive_p_matches_the_oracle);
    tcase_add_test(tests, verifying_matches_the_oracle);
    tcase_add_test(tests, beams_match_the_oracle);
}
