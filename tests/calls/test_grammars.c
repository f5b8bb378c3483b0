/* A lazily asked grammar, against its whole mask. A failure names the seed that replays it. */
#include "npy/npy.h"
#include "support/scenario.h"
#include "support/support.h"

typedef struct {
    const uint32_t *mask;
    uint8_t *times_asked;
    size_t asked, fails_after;
    bool is_misused;
} checker;

static int check_mask(void *state, const int32_t *ids, size_t count, uint8_t *allowed) {
    checker *own = state;
    own->is_misused |= count < 1 || count > 1024;
    for (size_t i = 0; i < count; i++) {
        own->is_misused |= allowed[i] || own->times_asked[ids[i]]++;
        allowed[i] = (uint8_t)((own->mask[ids[i] / 32] >> ids[i] % 32 & 1) * 7);
    }
    own->asked += count;
    return own->asked > own->fails_after;
}

static tkd_grammar grammar_of(const uint32_t *mask, size_t vocab) {
    checker *own = temporary(1, sizeof *own);
    *own = (checker){.mask = mask, .times_asked = temporary(vocab, 1), .fails_after = SIZE_MAX};
    return (tkd_grammar){check_mask, own};
}

/* The mask allows one token in `odds`, or for negative `odds` refuses one in `-odds`. */
static uint32_t *random_mask(uint64_t *random, size_t vocab, int odds) {
    uint32_t *mask = temporary(vocab / 32 + 1, sizeof *mask);
    for (size_t id = 0; id < vocab; id++)
        mask[id / 32] |= (uint32_t)((random_below(random, (size_t)abs(odds)) == 0) == (odds > 0))
                         << id % 32;
    return mask;
}

/* ---- Any call ---- */

/* Often leaves only the filters and outputs that let a row ask its grammar about fewer tokens. */
static void simplify(scenario *made, uint64_t *random) {
    for (tkd_params *params = made->params; params < made->params + made->batch.params_count;
         params++) {
        params->top_n_sigma = params->dynatemp_range = 0;
        params->top_h = 0;
        if (random_below(random, 3))
            continue;
        params->top_p = params->typical_p = 1;
        params->min_p = params->epsilon_cutoff = params->eta_cutoff = params->xtc_probability = 0;
        params->top_k = 0;
        params->mirostat_tau = params->adaptive_target = 0;
        params->presence_penalty = 0;
    }
    if (random_below(random, 2))
        made->outputs = tkd_outputs_of(made->outputs.tokens, made->outputs.status);
}

static void add_to_bitmask(tkd_params *params, const uint32_t *mask, size_t vocab) {
    size_t words = vocab / 32 + 1;
    uint32_t *both = temporary(words, sizeof *both);
    for (size_t i = 0; i < words; i++)
        both[i] = mask[i] & (!params->bitmask            ? ~0u
                             : i < params->bitmask_words ? params->bitmask[i]
                                                         : 0);
    params->bitmask = both;
    params->bitmask_words = words;
}

static void compare(uint64_t seed, size_t vocab) {
    enum { ROWS = 3 };
    static const int odds[] = {1, -50, -5, 2, 5, 50, 1000, -1};
    scenario made;
    chooser from = {.state = seed};
    make_scenario(&made, &from, CALL_SAMPLE, ROWS, vocab);
    if (choose(&from, 4))
        simplify(&made, &from.state);
    const uint32_t *mask = random_mask(&from.state, vocab, odds[choose(&from, COUNT(odds))]);
    uint64_t results[8] = {0};
    for (size_t i = 0; i < backend_count(); i++) {
        tkd_grammar grammars[ROWS];
        for (size_t row = 0; row < ROWS; row++)
            grammars[row] = grammar_of(mask, vocab);
        made.batch.grammars = grammars;
        results[i] = run_scenario(&made, backend(i));
        for (size_t row = 0; row < ROWS; row++)
            ck_assert(!((checker *)grammars[row].state)->is_misused);
    }
    made.batch.grammars = NULL;
    for (size_t set = 0; set < made.batch.params_count; set++)
        add_to_bitmask(&made.params[set], mask, vocab);
    uint64_t expected = run_scenario(&made, reference());
    for (size_t i = 0; i < backend_count(); i++)
        if (results[i] != expected)
            ck_abort_msg("%s differs: seed %llu, %zu tokens", tkd_backend_name(i),
                         (unsigned long long)seed, vocab);
    free_scenario(&made);
    free_temporaries();
}

START_TEST(any_call_gives_what_the_whole_mask_does) {
    for (uint64_t seed = 0; seed < by_effort(200, 1000, 4000); seed++)
        compare(seed, 1 + (size_t)(seed * 7919 % (seed % 8 ? 300 : 5000)));
}
END_TEST

/* ---- One row ---- */

static tkd_status sample_under(tkd_context *context, tkd_params params, tkd_grammar grammar,
                               const float *logits, size_t vocab, int32_t *token) {
    tkd_status status;
    tkd_batch batch = tkd_batch_of(logits, 1, vocab, &params);
    tkd_outputs outputs = tkd_outputs_of(token, &status);
    batch.grammars = &grammar;
    ck_assert_int_le(tkd_sample(context, &batch, &outputs), TKD_ERR_ROWS);
    return status;
}

static size_t count_asked(tkd_params params, const uint32_t *mask, const float *logits,
                          size_t vocab) {
    tkd_grammar grammar = grammar_of(mask, vocab);
    int32_t token;
    ck_assert_int_eq(sample_under(backend(0), params, grammar, logits, vocab, &token), TKD_OK);
    add_to_bitmask(&params, mask, vocab);
    ck_assert_int_eq(token, token_of(backend(0), params, logits, vocab));
    return ((checker *)grammar.state)->asked;
}

static int by_size(const void *a, const void *b) {
    return (*(const size_t *)a > *(const size_t *)b) - (*(const size_t *)a < *(const size_t *)b);
}

static size_t median_asked(tkd_params params, int odds) {
    npy_logits real;
    ck_assert(npy_load(ROOT "/data/gpt2.npy", &real));
    uint64_t random = 1;
    const uint32_t *mask = random_mask(&random, real.vocab, odds);
    size_t *asked = temporary(real.rows, sizeof *asked);
    for (size_t row = 0; row < real.rows; row++, params.step++)
        asked[row] = count_asked(params, mask, (float *)real.data + row * real.vocab, real.vocab);
    free(real.data);
    qsort(asked, real.rows, sizeof *asked, by_size);
    return asked[real.rows / 2];
}

START_TEST(real_rows_ask_about_few_tokens) {
    tkd_params plain = seeded_params(), greedy = plain, top_k = plain, llama = plain,
               gumbel = plain;
    greedy.temperature = 0;
    top_k.top_k = llama.top_k = 40;
    llama.rules = rules_of("llama.cpp");
    llama.top_p = 0.95;
    llama.min_p = 0.05;
    llama.temperature = plain.temperature = 0.8f;
    gumbel.draw = TKD_DRAW_GUMBEL;
    ck_assert_uint_eq(median_asked(greedy, 1), 1);
    ck_assert_uint_eq(median_asked(top_k, 1), 40);
    ck_assert_uint_le(median_asked(llama, 2), 200);
    ck_assert_uint_le(median_asked(gumbel, 2), 200);
    ck_assert_uint_le(median_asked(plain, 2), 2000);
}
END_TEST

/* The best two tokens are allowed. Whether the second best is in the nucleus depends on whether the
 * many light tokens are allowed too. */
START_TEST(light_tokens_can_move_the_nucleus) {
    enum { VOCAB = 1024 };
    float *logits = temporary(VOCAB, sizeof *logits);
    logits[0] = logf(3 * VOCAB);
    logits[1] = logf(VOCAB);
    tkd_params params = seeded_params();
    params.top_p = 0.7;
    params.uniforms = &(double){0.99};
    uint32_t mask[VOCAB / 32] = {3};
    int32_t token;
    sample_under(BACKEND, params, grammar_of(mask, VOCAB), logits, VOCAB, &token);
    ck_assert_int_eq(token, 0);
    memset(mask, 0xff, sizeof mask);
    sample_under(BACKEND, params, grammar_of(mask, VOCAB), logits, VOCAB, &token);
    ck_assert_int_eq(token, 1);
}
END_TEST

/* Without token 2, top-k ends on the many ties, whose weight brings token 1 into the nucleus. */
START_TEST(ties_at_the_edge_of_top_k_can_too) {
    enum { VOCAB = 256 };
    float *logits = temporary(VOCAB, sizeof *logits);
    logits[0] = logf(600);
    logits[1] = logf(200);
    logits[2] = 0.1f;
    tkd_params params = seeded_params();
    params.rules = TKD_RULE_TOP_K_KEEPS_TIES;
    params.top_k = 3;
    params.top_p = 0.7;
    params.uniforms = &(double){0.99};
    uint32_t mask[VOCAB / 32];
    memset(mask, 0xff, sizeof mask);
    mask[0] &= ~4u;
    int32_t token;
    sample_under(BACKEND, params, grammar_of(mask, VOCAB), logits, VOCAB, &token);
    ck_assert_int_eq(token, 1);
}
END_TEST

START_TEST(a_tight_grammar_is_asked_down_to_its_best_token) {
    enum { VOCAB = 50000, BEST = 3000 };
    float *logits = temporary(VOCAB, sizeof *logits);
    for (size_t id = 0; id < VOCAB; id++)
        logits[id] = -1e-3f * (float)id;
    uint32_t *mask = temporary(VOCAB / 32 + 1, sizeof *mask);
    mask[BEST / 32] = 1u << BEST % 32;
    tkd_params params = seeded_params();
    params.temperature = 0;
    ck_assert_uint_le(count_asked(params, mask, logits, VOCAB), (size_t)4 * BEST);
}
END_TEST

START_TEST(a_masked_token_is_not_asked_about) {
    tkd_params params = seeded_params();
    params.top_n_sigma = 1;
    params.allowed = IDS(1, 2, 3, 4);
    params.banned = IDS(4);
    ck_assert_uint_eq(count_asked(params, (uint32_t[]){0xff}, FLOATS(0, 1, NONE, 2, 3, 4)), 2);
}
END_TEST

START_TEST(a_grammar_that_fails_fails_its_row_alone) {
    const uint32_t mask[] = {2};
    tkd_grammar grammars[] = {grammar_of(mask, 2), grammar_of(mask, 2), {NULL, NULL}};
    ((checker *)grammars[0].state)->fails_after = 0;
    tkd_params params = seeded_params();
    params.temperature = 0;
    tkd_sampler *samplers[] = {sampler_of(params), sampler_of(params), sampler_of(params)};
    tkd_batch batch = tkd_batch_of((const float[]){1, 0, 1, 0, 1, 0}, 3, 2, NULL);
    batch.grammars = grammars;
    int32_t tokens[3];
    tkd_status status[3];
    tkd_outputs outputs = tkd_outputs_of(tokens, status);
    ck_assert_int_eq(tkd_sample_next(BACKEND, &batch, samplers, &outputs), TKD_ERR_ROWS);
    ck_assert_int_eq(status[0], TKD_ERR_GRAMMAR);
    ck_assert_mem_eq(tokens, IDS(-1, 1, 0).ids, sizeof tokens);
    for (size_t row = 0; row < 3; row++) {
        ck_assert_uint_eq(tkd_sampler_params(samplers[row]).output.count, row > 0);
        tkd_sampler_destroy(samplers[row]);
    }
}
END_TEST

START_TEST(other_calls_refuse_grammars) {
    tkd_params params = seeded_params();
    tkd_grammar grammar = grammar_of((uint32_t[]){2}, 2);
    tkd_batch batch = tkd_batch_of((const float[]){1, 0}, 1, 2, &params);
    batch.grammars = &grammar;
    float row[2];
    int32_t token = 0;
    tkd_outputs outputs = tkd_outputs_of(&token, NULL);
    tkd_drafts drafts = tkd_drafts_of(1, &token, NULL);
    tkd_beams beams = tkd_beams_of(1, 1, row);
    tkd_split *split;
    ck_assert_int_eq(tkd_split_create(backend(0), &split), TKD_OK);
    ck_assert_int_eq(tkd_split_begin(split, &batch, &outputs, 0), TKD_ERR_NO_GRAMMARS);
    tkd_split_destroy(split);
    ck_assert_int_eq(tkd_score(backend(0), &batch, &token, &outputs), TKD_ERR_NO_GRAMMARS);
    ck_assert_int_eq(tkd_edit_logits(backend(0), &batch, row, NULL), TKD_ERR_NO_GRAMMARS);
    ck_assert_int_eq(tkd_verify(backend(0), &batch, &drafts), TKD_ERR_NO_GRAMMARS);
    ck_assert_int_eq(tkd_beam_step(backend(0), &batch, &beams), TKD_ERR_NO_GRAMMARS);
    ck_assert_int_eq(tkd_probs(backend(0), &batch, row, NULL), TKD_OK);
    assert_close(row, FLOATS(0, 1));
}
END_TEST

void add_grammars_tests(TCase *tests) {
    tcase_add_test(tests, any_call_gives_what_the_whole_mask_does);
    tcase_add_test(tests, real_rows_ask_about_few_tokens);
    add_backend_test(tests, light_tokens_can_move_the_nucleus);
    add_backend_test(tests, ties_at_the_edge_of_top_k_can_too);
    tcase_add_test(tests, a_tight_grammar_is_asked_down_to_its_best_token);
    tcase_add_test(tests, a_masked_token_is_not_asked_about);
    add_backend_test(tests, a_grammar_that_fails_fails_its_row_alone);
    tcase_add_test(tests, other_calls_refuse_grammars);
}
