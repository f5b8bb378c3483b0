/* tkd_verify: verified tokens follow the target's distribution, and bad drafts are refused. */
#include "support/support.h"

typedef struct {
    int32_t accepted, next, status;
} verdict;

static verdict verify_from(size_t draft_vocab, tkd_context *context, tkd_params params,
                           const float *logits, size_t vocab, tkd_ids draft, const float *probs) {
    verdict got;
    tkd_batch batch = tkd_batch_of(logits, draft.count + 1, vocab, &params);
    tkd_drafts drafts = tkd_drafts_of(1, &(int32_t){(int32_t)draft.count}, draft.ids);
    drafts.probs = probs;
    drafts.draft_vocab = draft_vocab;
    drafts.accepted = &got.accepted;
    drafts.next_tokens = &got.next;
    drafts.status = &got.status;
    ck_assert_int_le(tkd_verify(context, &batch, &drafts), TKD_ERR_ROWS);
    return got;
}

static verdict verify(tkd_context *context, tkd_params params, const float *logits, size_t vocab,
                      tkd_ids draft, const float *probs) {
    return verify_from(0, context, params, logits, vocab, draft, probs);
}

/* Compares the first two tokens, accepted or drawn, with the target's joint distribution. The
 * drafter shares the target's seed and steps, as an engine's would. */
static void assert_follows_target(tkd_context *context, bool drawn, size_t draft_vocab) {
    enum { VOCAB = 6 };
    const float *target = make_rows(3, VOCAB, SHAPE_FLAT, 1),
                *drafter = make_rows(2, draft_vocab, SHAPE_FLAT, 2);
    tkd_params params = seeded_params(), plain = params;
    params.temperature = 1.2f;
    params.top_k = 5;
    params.presence_penalty = 1;
    float *q = temporary(2 * draft_vocab, sizeof *q), joint[VOCAB * VOCAB];
    tkd_batch drafter_batch = tkd_batch_of(drafter, 2, draft_vocab, &plain);
    ck_assert_int_eq(tkd_probs(context, &drafter_batch, q, NULL), TKD_OK);
    const float *first = probs_of(context, params, target, VOCAB);
    for (int32_t a = 0; a < VOCAB; a++) {
        tkd_params after = params;
        after.output = (tkd_ids){&a, 1};
        const float *second = probs_of(context, after, target + VOCAB, VOCAB);
        for (int32_t b = 0; b < VOCAB; b++)
            joint[a * VOCAB + b] = first[a] * second[b];
    }

    size_t seen[VOCAB * VOCAB] = {0}, lengths_seen[3] = {0};
    for (uint64_t seed = 0; seed < by_effort(4000, 4000, 30000); seed++) {
        int32_t tokens[3] = {1, 3};
        params.seed = plain.seed = seed;
        for (plain.step = 0; drawn && plain.step < 2; plain.step++)
            tokens[plain.step] =
                token_of(context, plain, drafter + plain.step * draft_vocab, draft_vocab);
        verdict got = verify_from(draft_vocab, context, params, target, VOCAB, (tkd_ids){tokens, 2},
                                  drawn ? q : NULL);
        tokens[got.accepted] = got.next;
        lengths_seen[got.accepted]++;
        if (got.accepted == 0) {
            tkd_params after = params;
            after.output = (tkd_ids){tokens, 1};
            after.step = 1;
            tokens[1] = token_of(context, after, target + VOCAB, VOCAB);
        }
        seen[tokens[0] * VOCAB + tokens[1]]++;
    }
    ck_assert(lengths_seen[0] && lengths_seen[1] && lengths_seen[2]);
    assert_follows(seen, joint, COUNT(joint));
}

START_TEST(drawn_drafts_follow_the_target) { assert_follows_target(BACKEND, true, 6); }
END_TEST

START_TEST(drafts_from_another_padding_follow_the_target) {
    assert_follows_target(BACKEND, true, 5);
    assert_follows_target(BACKEND, true, 9);
}
END_TEST

START_TEST(chosen_drafts_follow_the_target) { assert_follows_target(BACKEND, false, 6); }
END_TEST

START_TEST(greedy_drafts) {
    const float logits[] = {0, 2, 1, 0, 2, 1, 5, 0, 0};
    tkd_params params = seeded_params();
    params.temperature = 0;
    verdict got = verify(BACKEND, params, logits, 3, IDS(1, 1), NULL);
    ck_assert(got.accepted == 2 && got.next == 0);
    got = verify(BACKEND, params, logits, 3, IDS(2, 1), NULL);
    ck_assert(got.accepted == 0 && got.next == 1);
    params.presence_penalty = 1.5f;
    got = verify(BACKEND, params, logits, 3, IDS(1, 1), NULL);
    ck_assert(got.accepted == 1 && got.next == 2);
}
END_TEST

START_TEST(a_draft_moves_the_window_of_kept_counts) {
    const float logits[] = {0, 0, 9, 3, 1, 0};
    tkd_params params = seeded_params();
    params.temperature = 0;
    params.presence_penalty = 5;
    params.penalty_window = 1;
    tkd_history *history;
    ck_assert_int_eq(tkd_history_create(NULL, 0, &history), TKD_OK);
    ck_assert_int_eq(tkd_history_append(history, IDS(0).ids, 1), TKD_OK);
    ck_assert_int_eq(tkd_history_attach(history, &params), TKD_OK);
    verdict got = verify(BACKEND, params, logits, 3, IDS(2), NULL);
    ck_assert(got.accepted == 1 && got.next == 0);
    params.output.count = 0;
    ck_assert_int_eq(verify(BACKEND, params, logits, 3, IDS(2), NULL).status, TKD_ERR_DRAFT_PARAMS);
    tkd_history_destroy(history);
}
END_TEST

/* tkd_sample leaves the history unread when it has counts, but a moving window needs it. */
START_TEST(a_draft_checks_the_history_behind_kept_counts) {
    const float logits[6] = {0};
    tkd_params params = seeded_params();
    params.presence_penalty = 1;
    params.penalty_window = 4;
    params.counts = &(tkd_count){.id = 0, .in_output = 1};
    params.counts_count = 1;
    params.output = IDS(3, 0);
    ck_assert_int_eq(status_of(BACKEND, params, logits, 3), TKD_OK);
    ck_assert_int_eq(verify(BACKEND, params, logits, 3, IDS(1), NULL).status, TKD_ERR_OUTPUT);
    params.prompt = IDS(-1);
    params.output = IDS(0);
    ck_assert_int_eq(verify(BACKEND, params, logits, 3, IDS(1), NULL).status, TKD_ERR_PROMPT);
}
END_TEST

START_TEST(bad_drafts) {
    const float logits[] = {0, 0, NONE, 0, 0, 0};
    tkd_params params = seeded_params();
    verdict got = verify(BACKEND, params, logits, 3, IDS(3), NULL);
    ck_assert(got.status == TKD_ERR_DRAFT && got.accepted == 0 && got.next == -1);
    got = verify(BACKEND, params, logits, 3, IDS(0), (const float[]){NAN, 0, 0});
    ck_assert_int_eq(got.status, TKD_ERR_DRAFT_PROBS);
    got = verify(BACKEND, params, logits, 3, IDS(2), (const float[]){0, -1, 1});
    ck_assert_int_eq(got.status, TKD_ERR_DRAFT_PROBS);
    params.mirostat_tau = 1;
    ck_assert_int_eq(verify(BACKEND, params, logits, 3, IDS(0), NULL).status, TKD_ERR_DRAFT_PARAMS);

    tkd_batch batch = tkd_batch_of(logits, 2, 3, &params);
    tkd_drafts drafts = tkd_drafts_of(1, IDS(2).ids, IDS(0, 0).ids);
    drafts.accepted = &got.accepted;
    drafts.next_tokens = &got.next;
    ck_assert_int_eq(tkd_verify(BACKEND, &batch, &drafts), TKD_ERR_DRAFT_LAYOUT);
}
END_TEST

START_TEST(many_requests_find_their_rows) {
    enum { REQUESTS = 700, VOCAB = 32 };
    int32_t lengths[REQUESTS], tokens[3 * REQUESTS], accepted[REQUESTS], next[REQUESTS];
    uint32_t masks[4 * REQUESTS];
    size_t rows = 0, count = 0;
    for (size_t i = 0; i < REQUESTS; i++) {
        lengths[i] = (int32_t)(i % 4);
        for (int32_t position = 0; position <= lengths[i]; position++, rows++) {
            masks[rows] = 1u << (i + (size_t)position) % VOCAB;
            if (position < lengths[i])
                tokens[count++] = (int32_t)((i + (size_t)position) % VOCAB);
        }
    }
    tkd_params params = seeded_params();
    tkd_batch batch = tkd_batch_of(make_rows(rows, VOCAB, SHAPE_FLAT, 1), rows, VOCAB, &params);
    tkd_drafts drafts = tkd_drafts_of(REQUESTS, lengths, tokens);
    drafts.bitmasks = masks;
    drafts.bitmask_words = 1;
    drafts.accepted = accepted;
    drafts.next_tokens = next;
    ck_assert_int_eq(tkd_verify(BACKEND, &batch, &drafts), TKD_OK);
    for (int32_t i = 0; i < REQUESTS; i++)
        ck_assert(accepted[i] == lengths[i] && next[i] == (i + lengths[i]) % VOCAB);
}
END_TEST

START_TEST(padding_ends_a_draft) {
    const float logits[] = {2, 1, 0, 0, 1, 2, NAN, NAN, NAN, NAN, NAN, NAN};
    const float probs[] = {1, 0, 0, NAN, NAN, NAN, NAN, NAN, NAN};
    tkd_params params = seeded_params();
    params.temperature = 0;
    verdict got = verify(BACKEND, params, logits, 3, IDS(0, -1, 99), probs);
    ck_assert(got.status == TKD_OK && got.accepted == 1 && got.next == 2);
    got = verify_from(8, BACKEND, params, logits, 3, IDS(7), NULL);
    ck_assert(got.status == TKD_OK && got.accepted == 0 && got.next == 0);
    ck_assert_int_eq(verify(BACKEND, params, logits, 3, IDS(-2), NULL).status, TKD_ERR_DRAFT);

    const tkd_ids too_long = {temporary(TKD_MAX_DRAFT + 1, sizeof(int32_t)), TKD_MAX_DRAFT + 1};
    got = verify(BACKEND, params, temporary(TKD_MAX_DRAFT + 2, sizeof(float)), 1, too_long, NULL);
    ck_assert_int_eq(got.status, TKD_ERR_DRAFT);
}
END_TEST

/* The draft is always token 1, which none of these distributions can explain. */
START_TEST(probabilities_that_are_wrong) {
    static const float wrong[][3] = {{0, 0, 1}, {0, 0, 0},         {0.1f, 0.1f, 0.1f},
                                     {1, 1, 1}, {0.5f, 0.5f, NAN}, {0, NAN, 0}};
    const float logits[] = {1, 0, 0.5f, 0, 0, 0};
    tkd_params params = seeded_params();
    params.rules = TKD_RULE_TOLERATE_NON_FINITE;
    for (size_t i = 0; i < COUNT(wrong); i++) {
        size_t seen[3] = {0}, accepted = 0;
        for (params.seed = 0; params.seed < 2000; params.seed++) {
            verdict got = verify(BACKEND, params, logits, 3, IDS(1), wrong[i]);
            seen[got.accepted ? 1 : got.next]++;
            accepted += (size_t)got.accepted;
        }
        assert_follows(seen, probs_of(BACKEND, params, logits, 3), 3);
        ck_assert_uint_eq(accepted, wrong[i][1] == 0 ? 0 : seen[1]);
    }
    params.temperature = 0; /* engines leave a greedy request's probabilities at 0 */
    ck_assert_int_eq(verify(BACKEND, params, logits, 3, IDS(0), wrong[1]).accepted, 1);
}
END_TEST

static void assert_status_for_any_seed(tkd_context *context, tkd_params params, const float *logits,
                                       tkd_ids draft, const float *probs, tkd_status expected) {
    for (params.seed = 0; params.seed < 60; params.seed++)
        ck_assert_int_eq(verify(context, params, logits, 3, draft, probs).status, expected);
}

START_TEST(failure_does_not_depend_on_the_seed) {
    const float good[9] = {0}, late_nan[] = {0, 0, NONE, 0, 0, NONE, 0, NAN, 0};
    tkd_params params = seeded_params();
    const float first[] = {0.5f, NAN, 0}, second[] = {1, 0, 0, 0.5f, 0.5f, -1};
    assert_status_for_any_seed(BACKEND, params, good, IDS(0), first, TKD_ERR_DRAFT_PROBS);
    assert_status_for_any_seed(BACKEND, params, good, IDS(0, 0), second, TKD_ERR_DRAFT_PROBS);
    assert_status_for_any_seed(BACKEND, params, late_nan, IDS(0, 1), NULL, TKD_ERR_NAN);
    assert_status_for_any_seed(BACKEND, params, late_nan, IDS(0, 2), NULL, TKD_OK);
    params.no_repeat_ngram_size = 1; /* the draft itself bans the last tokens */
    params.banned = IDS(2);
    assert_status_for_any_seed(BACKEND, params, good, IDS(0, 1), NULL, TKD_ERR_NO_TOKEN);

    params = seeded_params();
    params.xtc_probability = 0.5; /* one outcome of XTC's coin removes token 0 */
    assert_status_for_any_seed(BACKEND, params, late_nan, IDS(0, 0), NULL, TKD_ERR_NAN);
    params.xtc_probability = 1;
    assert_status_for_any_seed(BACKEND, params, late_nan, IDS(0, 0), NULL, TKD_OK);
}
END_TEST

START_TEST(a_verified_token_has_the_logprob_of_a_drawn_one) {
    const float logits[] = {0, 2, 1, 0, 2, 1, 5, 0, 0};
    tkd_params params = seeded_params();
    params.temperature = 0;
    params.presence_penalty = 1.5f;
    params.rules = TKD_RULE_LOGPROBS_UNTRUNCATED;
    int32_t tokens[3], ranks[3], top_ids[3], status[3], accepted, next;
    float logprobs[3], top_logprobs[3];
    tkd_outputs outputs = tkd_outputs_of(tokens, status);
    outputs.logprobs = logprobs;
    outputs.ranks = ranks;
    outputs.top_n = 1;
    outputs.top_ids = top_ids;
    outputs.top_logprobs = top_logprobs;
    tkd_batch batch = tkd_batch_of(logits, 3, 3, &params);
    tkd_drafts drafts = tkd_drafts_of(1, IDS(2).ids, IDS(1, 1).ids);
    drafts.accepted = &accepted;
    drafts.next_tokens = &next;
    drafts.outputs = &outputs;
    ck_assert_int_eq(tkd_verify(BACKEND, &batch, &drafts), TKD_OK);
    ck_assert_mem_eq(tokens, IDS(1, 2, -1).ids, sizeof tokens);
    ck_assert_mem_eq(top_ids, tokens, sizeof tokens);
    ck_assert_mem_eq(ranks, IDS(1, 1, 0).ids, sizeof ranks);
    assert_close(logprobs,
                 FLOATS(2 - logf(1 + expf(2) + expf(1)), 1 - logf(1 + expf(0.5f) + expf(1)), NONE));

    params.top_p = 7;
    ck_assert_int_eq(tkd_verify(BACKEND, &batch, &drafts), TKD_ERR_ROWS);
    ck_assert(tokens[0] == -1 && logprobs[0] == NONE && status[2] == TKD_ERR_TOP_P);
    outputs.draws = 2;
    ck_assert_int_eq(tkd_verify(BACKEND, &batch, &drafts), TKD_ERR_OUTPUTS);
}
END_TEST

START_TEST(a_drafter_that_drops_its_tail_leaves_the_targets) {
    const float logits[] = {logf(0.992f), logf(0.008f), 0, 0};
    tkd_params params = seeded_params();
    size_t rare = 0;
    for (params.seed = 0; params.seed < 5000; params.seed++)
        rare += !verify(BACKEND, params, logits, 2, IDS(0), (const float[]){0.991f, 0}).accepted;
    ck_assert(rare > 15 && rare < 75); /* 40 are expected */
}
END_TEST

void add_drafts_tests(TCase *tests) {
    add_backend_test(tests, drawn_drafts_follow_the_target);
    add_backend_test(tests, drafts_from_another_padding_follow_the_target);
    add_backend_test(tests, chosen_drafts_follow_the_target);
    add_backend_test(tests, greedy_drafts);
    add_backend_test(tests, a_draft_moves_the_window_of_kept_counts);
    add_backend_test(tests, a_draft_checks_the_history_behind_kept_counts);
    add_backend_test(tests, bad_drafts);
    add_backend_test(tests, many_requests_find_their_rows);
    add_backend_test(tests, padding_ends_a_draft);
    add_backend_test(tests, probabilities_that_are_wrong);
    add_backend_test(tests, failure_does_not_depend_on_the_seed);
    add_backend_test(tests, a_verified_token_has_the_logprob_of_a_drawn_one);
    add_backend_test(tests, a_drafter_that_drops_its_tail_leaves_the_targets);
}
