/* Rows without a seed draw afresh. Each test fails by chance less than once in 10^12 runs. */
#include "support/slicing.h"
#include "support/support.h"

#include <sys/wait.h>
#include <unistd.h>

enum { ROWS = 8, VOCAB = 4096 };

typedef struct {
    int32_t tokens[ROWS];
} drawn;

static tkd_batch flat_batch(const tkd_params *params, size_t sets) {
    tkd_batch batch = tkd_batch_of(temporary(ROWS, VOCAB * sizeof(float)), ROWS, VOCAB, params);
    batch.params_count = sets;
    return batch;
}

static drawn sampled(tkd_context *context, tkd_batch batch) {
    drawn result;
    tkd_outputs outputs = tkd_outputs_of(result.tokens, NULL);
    ck_assert_int_eq(tkd_sample(context, &batch, &outputs), TKD_OK);
    return result;
}

static void assert_unrelated(drawn first, drawn second) {
    ck_assert_mem_ne(first.tokens, first.tokens + 1, (ROWS - 1) * sizeof *first.tokens);
    ck_assert_mem_ne(&first, &second, sizeof first);
}

START_TEST(each_row_and_call_is_fresh) {
    tkd_params params[ROWS];
    for (uint64_t draw = TKD_DRAW_CDF; draw <= TKD_DRAW_GUMBEL; draw++) {
        for (size_t row = 0; row < ROWS; row++) {
            params[row] = tkd_default_params();
            params[row].draw = draw;
        }
        tkd_batch each = flat_batch(params, ROWS), shared = flat_batch(params, 1);
        assert_unrelated(sampled(BACKEND, each), sampled(BACKEND, each));
        assert_unrelated(sampled(BACKEND, shared), sampled(BACKEND, shared));
    }
}
END_TEST

START_TEST(a_forked_child_does_not_repeat_its_parent) {
    tkd_params params = tkd_default_params();
    tkd_batch batch = flat_batch(&params, 1);
    drawn theirs = sampled(backend(0), batch);
    int ends[2];
    ck_assert_int_eq(pipe(ends), 0);
    if (fork() == 0) {
        theirs = sampled(backend(0), batch);
        _exit(write(ends[1], &theirs, sizeof theirs) < 0);
    }
    ck_assert_int_eq(read(ends[0], &theirs, sizeof theirs), sizeof theirs);
    wait(NULL);
    close(ends[0]);
    close(ends[1]);
    assert_unrelated(theirs, sampled(backend(0), batch));
}
END_TEST

START_TEST(drafts_are_verified_afresh) {
    tkd_params params = tkd_default_params();
    tkd_batch batch = flat_batch(&params, 1);
    int32_t lengths[ROWS] = {0}, accepted[ROWS];
    drawn results[2];
    for (size_t i = 0; i < 2; i++) {
        tkd_drafts drafts = tkd_drafts_of(ROWS, lengths, NULL);
        drafts.accepted = accepted;
        drafts.next_tokens = results[i].tokens;
        ck_assert_int_eq(tkd_verify(backend(0), &batch, &drafts), TKD_OK);
    }
    assert_unrelated(results[0], results[1]);
}
END_TEST

START_TEST(a_greedy_row_tosses_a_fresh_xtc_coin) {
    tkd_params params = tkd_default_params();
    params.temperature = 0;
    params.order[0] = TKD_STEP_XTC;
    params.xtc_probability = 0.5;
    unsigned seen = 0;
    for (int call = 0; call < 64; call++)
        seen |= 1u << token_of(backend(0), params, FLOATS(1, 0.9f));
    ck_assert_uint_eq(seen, 3);
}
END_TEST

START_TEST(over_slices_only_a_row_that_needs_a_seed_fails) {
    tkd_params params[ROWS];
    for (size_t row = 0; row < ROWS; row++)
        params[row] = row < 3 ? tkd_default_params() : seeded_params();
    params[1].temperature = 0;
    params[2].uniforms = (const double[]){0.5};
    int32_t tokens[ROWS];
    tkd_status status[ROWS];
    tkd_batch batch = flat_batch(params, ROWS);
    tkd_outputs outputs = tkd_outputs_of(tokens, status);
    slicing cut = even_slices(2, VOCAB);
    ck_assert_int_eq(sample_in_slices(backend(0), &batch, &outputs, &cut), TKD_ERR_ROWS);
    for (size_t row = 0; row < ROWS; row++)
        ck_assert_int_eq(status[row], row ? TKD_OK : TKD_ERR_NO_SEED);
    ck_assert(tokens[0] == -1 && tokens[1] == 0 && tokens[2] == VOCAB / 2);
}
END_TEST

START_TEST(a_loaded_sampler_is_still_refused_over_slices) {
    tkd_sampler *sampler = sampler_of(tkd_default_params()), *loaded;
    size_t size;
    const unsigned char *bytes = saved_bytes(sampler, &size);
    ck_assert_int_eq(tkd_sampler_load(bytes, size, &loaded), TKD_OK);
    tkd_split *split;
    ck_assert_int_eq(tkd_split_create(backend(0), &split), TKD_OK);
    int32_t token;
    tkd_status status;
    tkd_batch batch = tkd_batch_of(NULL, 1, 2, NULL);
    tkd_outputs outputs = tkd_outputs_of(&token, &status);
    tkd_slice slice = tkd_slice_of((const float[]){0, 0}, 0, 2);
    tkd_message message;
    tkd_split_begin_next(split, &batch, &loaded, &outputs, 0);
    tkd_split_write(split, &slice, &message);
    tkd_split_read(split, &message, 1);
    ck_assert_int_eq(tkd_split_end_round(split), TKD_ERR_ROWS);
    ck_assert_int_eq(status, TKD_ERR_NO_SEED);
    tkd_split_destroy(split);
    tkd_sampler_destroy(loaded);
    tkd_sampler_destroy(sampler);
}
END_TEST

void add_unseeded_tests(TCase *tests) {
    add_backend_test(tests, each_row_and_call_is_fresh);
    tcase_add_test(tests, a_forked_child_does_not_repeat_its_parent);
    tcase_add_test(tests, drafts_are_verified_afresh);
    tcase_add_test(tests, a_greedy_row_tosses_a_fresh_xtc_coin);
    tcase_add_test(tests, a_loaded_sampler_is_still_refused_over_slices);
    tcase_add_test(tests, over_slices_only_a_row_that_needs_a_seed_fails);
}
