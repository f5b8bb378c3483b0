/* The watermark and its detector. tests/engines compares both with vLLM's. */
#include "math/watermark.h"
#include "support/support.h"

enum { VOCAB = 300, LENGTH = 60 };

#define KEY UINT64_C(0x0123456789abcdef)

static tkd_params with_key(uint64_t key) {
    tkd_params params = seeded_params();
    params.watermark_key = key;
    return params;
}

static const int32_t *text_of(tkd_context *context, tkd_params params) {
    int32_t *tokens = temporary(LENGTH, sizeof *tokens);
    tkd_sampler *sampler = sampler_of(params);
    for (size_t i = 0; i < LENGTH; i++)
        tokens[i] = next_token(context, sampler, make_rows(1, VOCAB, SHAPE_FLAT, i), VOCAB);
    tkd_sampler_destroy(sampler);
    return tokens;
}

static tkd_detection detected(const int32_t *tokens, size_t count, uint64_t key) {
    tkd_detection found;
    ck_assert_int_eq(tkd_watermark_detect(tokens, count, key, TKD_WATERMARK_WIDTH, &found), TKD_OK);
    return found;
}

START_TEST(only_its_key_finds_it_under_any_filter) {
    for (int filter = 0; filter < 5; filter++) {
        tkd_params params = with_key(KEY);
        params.top_k = filter == 1 ? 20 : 0;
        params.top_p = filter == 2 ? 0.8 : 1;
        params.typical_p = filter == 3 ? 0.5 : 1;
        params.mirostat_tau = filter == 4 ? 7 : 0;
        const int32_t *tokens = text_of(BACKEND, params);
        ck_assert(detected(tokens, LENGTH, KEY).p_value < 1e-9);
        ck_assert(detected(tokens + 20, LENGTH - 20, KEY).p_value < 1e-5);
        ck_assert(detected(tokens, LENGTH, KEY + 1).p_value > 1e-4);
    }
}
END_TEST

START_TEST(over_keys_a_token_follows_its_distribution) {
    const float *logits = make_rows(1, 12, SHAPE_FLAT, 3);
    tkd_params params = with_key(0);
    params.output = IDS(1, 2, 3, 4);
    params.temperature = 0.8f;
    params.top_p = 0.9;
    size_t seen[12] = {0};
    for (; params.watermark_key < 8000; params.watermark_key++)
        seen[token_of(BACKEND, params, logits, 12)]++;
    assert_follows(seen, probs_of(BACKEND, params, logits, 12), 12);
}
END_TEST

START_TEST(without_the_key_the_p_value_is_uniform) {
    size_t seen[10] = {0};
    const int32_t *tokens = text_of(backend(0), seeded_params());
    for (uint64_t key = 0; key < 4000; key++)
        seen[(size_t)(detected(tokens, (size_t)(1 + key % LENGTH), key).p_value * 9.999999)]++;
    assert_follows(seen, FLOATS(0.1f, 0.1f, 0.1f, 0.1f, 0.1f, 0.1f, 0.1f, 0.1f, 0.1f, 0.1f));
    tkd_detection loop = detected(temporary(5000, sizeof(int32_t)), 5000, KEY);
    ck_assert_uint_eq(loop.scored_tokens, 5);
    ck_assert(detected(NULL, 0, KEY).p_value == 1);
}
END_TEST

static bool follows_the_seed(tkd_ids output) {
    tkd_params marked = with_key(KEY), plain = seeded_params();
    marked.prompt = IDS(1, 2, 3, 4, 5);
    marked.output = output;
    const float *logits = make_rows(1, VOCAB, SHAPE_FLAT, 0);
    bool does = true;
    for (; plain.seed < 8; marked.seed = ++plain.seed)
        does &= token_of(backend(0), marked, logits, VOCAB) ==
                token_of(backend(0), plain, logits, VOCAB);
    return does;
}

START_TEST(a_short_or_repeated_context_leaves_the_draw_to_the_seed) {
    ck_assert(follows_the_seed(IDS(1, 2, 3)));
    ck_assert(!follows_the_seed(IDS(1, 2, 3, 4)));
    ck_assert(follows_the_seed(IDS(1, 1, 1, 1, 1)));
    int32_t *output = temporary(8197, sizeof *output);
    for (size_t length = 8196; length <= 8197; length++) {
        memcpy(output, IDS(1, 2, 3, 4).ids, 16);
        memcpy(output + length - 4, output, 16);
        ck_assert(follows_the_seed((tkd_ids){output, length}) == (length == 8196));
    }
}
END_TEST

START_TEST(a_draft_changes_no_token) {
    const int32_t *due = text_of(BACKEND, with_key(KEY));
    tkd_sampler *sampler = sampler_of(with_key(KEY));
    for (size_t done = 0; done + 3 <= LENGTH;) {
        float *logits = temporary(3, VOCAB * sizeof *logits);
        for (size_t i = 0; i < 3; i++)
            memcpy(logits + i * VOCAB, make_rows(1, VOCAB, SHAPE_FLAT, done + i),
                   VOCAB * sizeof *logits);
        int32_t accepted, next;
        tkd_batch batch = tkd_batch_of(logits, 3, VOCAB, NULL);
        tkd_drafts drafts =
            tkd_drafts_of(1, IDS(2).ids, IDS(due[done], done % 4 ? due[done + 1] : 0).ids);
        drafts.accepted = &accepted;
        drafts.next_tokens = &next;
        ck_assert_int_eq(tkd_verify_next(BACKEND, &batch, &sampler, &drafts), TKD_OK);
        ck_assert_int_ge(accepted, 1);
        done += (size_t)accepted;
        ck_assert_int_eq(next, due[done++]);
    }
    tkd_sampler_destroy(sampler);
}
END_TEST

START_TEST(saved_bytes_do_not_depend_on_the_key) {
    tkd_sampler *one = sampler_of(with_key(KEY)), *other = sampler_of(with_key(~KEY)), *loaded;
    size_t size;
    const unsigned char *bytes = saved_bytes(one, &size);
    ck_assert_mem_eq(bytes, saved_bytes(other, &(size_t){0}), size);
    ck_assert_int_eq(tkd_sampler_load(bytes, size, &loaded), TKD_OK);
    ck_assert_int_eq(status_of(backend(0), tkd_sampler_params(loaded), FOUR_TOKENS),
                     TKD_ERR_NO_KEY);
    ck_assert_mem_eq(bytes, saved_bytes(loaded, &(size_t){0}), size);
    tkd_sampler_destroy(one);
    tkd_sampler_destroy(other);
    tkd_sampler_destroy(loaded);
}
END_TEST

START_TEST(what_cannot_carry_it_is_refused) {
    tkd_params params = with_key(KEY);
    int32_t tokens[2], status;
    tkd_batch batch = tkd_batch_of((float[]){0, 1}, 1, 2, &params);
    tkd_outputs outputs = tkd_outputs_of(tokens, &status);
    outputs.draws = 2;
    ck_assert(tkd_sample(backend(0), &batch, &outputs) == TKD_ERR_ROWS &&
              status == TKD_ERR_WATERMARK);
    tkd_beams beams = tkd_beams_of(1, 1, (float[]){0});
    beams.next_beams = tokens;
    beams.next_tokens = tokens + 1;
    beams.next_scores = (float[]){0};
    ck_assert_int_eq(tkd_beam_step(backend(0), &batch, &beams), TKD_ERR_ROWS);
    params.uniforms = (double[]){0.5};
    ck_assert_int_eq(status_of(backend(0), params, FOUR_TOKENS), TKD_ERR_WATERMARK);
    tkd_detection found;
    ck_assert_int_eq(tkd_watermark_detect(tokens, 0, TKD_NO_WATERMARK, 4, &found),
                     TKD_ERR_WATERMARK);
    ck_assert_int_eq(tkd_watermark_detect(tokens, 0, KEY, 0, &found), TKD_ERR_WATERMARK);
    ck_assert_int_eq(tkd_watermark_detect(IDS(-1).ids, 1, KEY, 4, &found), TKD_ERR_OUTPUT);
}
END_TEST

START_TEST(every_word_is_within_its_bounds) {
    uint32_t stride = (uint32_t)by_effort(4099, 67, 1);
    for (uint32_t lack = 0; lack < 1u << 24; lack += lack < 4096 ? 1 : stride) {
        uint32_t word = ~(lack << 8);
        double noise = tkd_watermark_gumbel(word);
        if (!(noise <= TKD_MOST_WATERMARK_NOISE && noise <= tkd_bound_of_watermark(word) &&
              noise <= tkd_bound_of_block(tkd_leading_of_watermark(word))))
            ck_abort_msg("the word %#x has noise %g", word, noise);
    }
}
END_TEST

void add_watermark_tests(TCase *tests) {
    add_backend_test(tests, only_its_key_finds_it_under_any_filter);
    add_backend_test(tests, over_keys_a_token_follows_its_distribution);
    tcase_add_test(tests, without_the_key_the_p_value_is_uniform);
    tcase_add_test(tests, a_short_or_repeated_context_leaves_the_draw_to_the_seed);
    add_backend_test(tests, a_draft_changes_no_token);
    tcase_add_test(tests, saved_bytes_do_not_depend_on_the_key);
    tcase_add_test(tests, what_cannot_carry_it_is_refused);
    tcase_add_test(tests, every_word_is_within_its_bounds);
}
