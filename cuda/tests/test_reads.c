/* How much the kernels read, which the emulation counts, in units of the row's own bytes. */
#include "mirror.h"
#include "npy/npy.h"

#include <stdio.h>
#include <stdlib.h>

#ifdef TKD_CUDA_IS_EMULATED

typedef struct {
    double in_all, by_a_block;
} reads;

static reads reads_for(tkd_params params, const float *logits, size_t vocab) {
    mirror.counts_edited_rows = true;
    reads_so_far = (emulated_reads){0, 0};
    ck_assert_int_eq(token_of(device(), params, logits, vocab),
                     token_of(reference(), params, logits, vocab));
    double row = (double)(vocab * sizeof *logits);
    ck_assert_double_ge((double)reads_so_far.in_all, row);
    return (reads){(double)reads_so_far.in_all / row, (double)reads_so_far.most_by_a_block / row};
}

static reads most_on_real_rows(tkd_params params) {
    npy_logits real;
    ck_assert(npy_load(ROOT "/data/gpt2.npy", &real));
    reads most = {0, 0};
    for (size_t row = 0; row < real.rows; row += is_light() ? 6 : 1) {
        reads own = reads_for(params, (const float *)real.data + row * real.vocab, real.vocab);
        most = (reads){fmax(most.in_all, own.in_all), fmax(most.by_a_block, own.by_a_block)};
    }
    free(real.data);
    printf("Top-k %d, top-p %g on GPT-2's rows: at most %.2f reads, and %.2f by one block.\n",
           params.top_k, params.top_p, most.in_all, most.by_a_block);
    return most;
}

START_TEST(top_k_reads_a_real_row_little_more_than_once) {
    tkd_params params = seeded_params();
    params.temperature = 0.8f;
    params.top_k = 40;
    params.top_p = 0.95;
    reads most = most_on_real_rows(params);
    ck_assert_double_le(most.in_all, 1.5);
    ck_assert_double_le(most.by_a_block, 0.25);
}
END_TEST

/* At 0.95, the nuclei have from 3 to 5,517 tokens. */
START_TEST(top_p_reads_a_real_row_little_more_than_twice) {
    tkd_params params = seeded_params();
    params.top_p = _i ? 0.95 : 0.9;
    params.draw = _i == 2;
    reads most = most_on_real_rows(params);
    ck_assert_double_le(most.in_all, 2.5);
    ck_assert_double_le(most.by_a_block, 0.5);
}
END_TEST

/* This nucleus ends in an even tail, below what the weighing lists. One block must find its end and
 * list it. From then on the list stays in shared memory, however many draws there are. */
START_TEST(any_nucleus_that_fits_is_listed) {
    enum { VOCAB = 32000, DRAWS = 8 };
    float *logits = temporary(VOCAB, sizeof *logits);
    for (size_t id = 0; id < VOCAB; id++)
        logits[id] = id ? 10 - (float)(id * 7919 % VOCAB) / VOCAB : 21;
    tkd_params params = seeded_params();
    params.top_p = 0.78;
    int32_t tokens[DRAWS], kept;
    tkd_batch batch = tkd_batch_of(logits, 1, VOCAB, &params);
    tkd_outputs outputs = tkd_outputs_of(tokens, NULL);
    outputs.draws = DRAWS;
    outputs.kept_counts = &kept;
    reads_so_far = (emulated_reads){0, 0};
    ck_assert_int_eq(tkd_sample(device(), &batch, &outputs), TKD_OK);
    ck_assert(kept > 2000 && kept < 8192);
    ck_assert_double_le((double)reads_so_far.in_all / sizeof(float[VOCAB]), 5.5);
}
END_TEST

/* The history is read once for its check, and once for each 8,192 tokens of the row. */
START_TEST(a_history_is_walked_once_for_each_tile) {
    enum { VOCAB = 32768 };
    tkd_params params = seeded_params();
    params.top_k = 40;
    params.repetition_penalty = 1.1f;
    const float *logits = make_rows(1, VOCAB, SHAPE_FLAT, 1);
    double without = reads_for(params, logits, VOCAB).in_all;
    params.output = (tkd_ids){temporary(VOCAB, sizeof(int32_t)), VOCAB};
    ck_assert_double_le(without, 1.5);
    ck_assert_double_eq_tol(reads_for(params, logits, VOCAB).in_all - without, 5, 0.01);
}
END_TEST

void add_read_tests(TCase *tests) {
    tcase_add_test(tests, top_k_reads_a_real_row_little_more_than_once);
    tcase_add_loop_test(tests, top_p_reads_a_real_row_little_more_than_twice, 0, 3);
    tcase_add_test(tests, any_nucleus_that_fits_is_listed);
    tcase_add_test(tests, a_history_is_walked_once_for_each_tile);
}

#else

void add_read_tests(TCase *tests) { (void)tests; }

#endif
