/* How a batch of logits is read: sizes, dtypes, padding, and values that are not finite. */
#include "support/support.h"

#include <sys/mman.h>
#include <unistd.h>

START_TEST(smallest_inputs) {
    tkd_params params = seeded_params();
    tkd_batch batch = tkd_batch_of(NULL, 0, 10, &params);
    tkd_outputs outputs = tkd_outputs_of(NULL, NULL);
    ck_assert_int_eq(tkd_sample(BACKEND, &batch, &outputs), TKD_OK);
    ck_assert_int_eq(tkd_probs(BACKEND, &batch, NULL, NULL), TKD_OK);
    ck_assert_int_eq(token_of(BACKEND, params, FLOATS(-3)), 0);
}
END_TEST

static float value_of_half(uint32_t dtype, size_t bits) {
    int width = dtype == TKD_F16 ? 10 : 7, bias = dtype == TKD_F16 ? 15 : 127;
    int exponent = (int)(bits & 0x7fff) >> width, mantissa = (int)bits & ((1 << width) - 1);
    double size = exponent == 2 * bias + 1 ? (mantissa ? NAN : INFINITY)
                  : exponent               ? ldexp(mantissa + (1 << width), exponent - bias - width)
                                           : ldexp(mantissa, 1 - bias - width);
    return (float)(bits >> 15 ? -size : size);
}

START_TEST(every_half_widens_exactly) {
    uint16_t *halves = temporary(65536, sizeof *halves);
    float *widened = temporary(65536, sizeof *widened);
    for (size_t bits = 0; bits < 65536; bits++)
        halves[bits] = (uint16_t)bits;
    tkd_params params = seeded_params();
    tkd_batch batch = tkd_batch_of(halves, 1, 65536, &params);
    for (batch.dtype = TKD_F16; batch.dtype <= TKD_BF16; batch.dtype++) {
        ck_assert_int_eq(tkd_edit_logits(BACKEND, &batch, widened, NULL), TKD_OK);
        for (size_t bits = 0; bits < 65536; bits++) {
            float expected = value_of_half(batch.dtype, bits);
            expected = expected < TKD_LOW_LOGIT ? NONE : expected;
            uint32_t word;
            memcpy(&word, &widened[bits], sizeof word);
            if (isnan(expected) ? word != 0x7fc00000 : widened[bits] != expected)
                ck_abort_msg("dtype %u widens %zx to %g", batch.dtype, bits, widened[bits]);
        }
    }
}
END_TEST

START_TEST(padding_and_row_indices) {
    const float logits[] = {1, 2, 99, 4, 3, 99};
    tkd_params params[4];
    for (size_t row = 0; row < 4; row++) {
        params[row] = seeded_params();
        params[row].temperature = 0;
    }
    params[2].banned = IDS(0);
    tkd_batch batch = tkd_batch_of(logits, 2, 2, params);
    batch.stride = 3;
    batch.row_indices = IDS(1, 0, 1, 2).ids;
    batch.row_index_count = batch.params_count = 4;
    int32_t tokens[4], status[4];
    tkd_outputs outputs = tkd_outputs_of(tokens, status);
    ck_assert_int_eq(tkd_sample(BACKEND, &batch, &outputs), TKD_ERR_ROWS);
    ck_assert_mem_eq(tokens, IDS(0, 1, 1, -1).ids, sizeof tokens);
    ck_assert_int_eq(status[3], TKD_ERR_ROW_INDEX);
}
END_TEST

START_TEST(nothing_is_read_past_a_row) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE), room = (50257 * sizeof(float) / page + 1) * page;
    char *mapping =
        mmap(NULL, room + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ck_assert(mapping != MAP_FAILED && mprotect(mapping + room, page, PROT_NONE) == 0);
    for (size_t round = 0; round < 3 * (size_t)131; round++) {
        uint32_t dtype = (uint32_t)(round % 3);
        size_t vocab = round < 3 ? 50257 : round / 3;
        void *logits = mapping + room - vocab * (dtype == TKD_F32 ? 4 : 2);
        ck_assert_int_eq(mprotect(mapping, room, PROT_READ | PROT_WRITE), 0);
        store_as(dtype, make_rows(1, vocab, SHAPE_FLAT, vocab), vocab, logits);
        ck_assert_int_eq(mprotect(mapping, room, PROT_READ), 0); /* nor is the row written */
        tkd_params params = seeded_params();
        params.top_p = vocab % 2 ? 1 : 0.9;
        params.output = (tkd_ids){&(int32_t){(int32_t)vocab - 1}, 1};
        params.repetition_penalty = vocab % 3 ? 1 : 1.3f;
        tkd_batch batch = tkd_batch_of(logits, 1, vocab, &params);
        batch.dtype = dtype;
        int32_t tokens[2];
        for (size_t i = 0; i < 2; i++) {
            tkd_outputs outputs = tkd_outputs_of(&tokens[i], NULL);
            ck_assert_int_eq(tkd_sample(i ? reference() : BACKEND, &batch, &outputs), TKD_OK);
        }
        ck_assert_int_eq(tokens[0], tokens[1]);
    }
    munmap(mapping, room + page);
}
END_TEST

#if SIZE_MAX > UINT32_MAX
START_TEST(offsets_past_32_bits) {
    enum { ROWS = 8193, VOCAB = 262144 };
    size_t bytes = (size_t)ROWS * VOCAB * sizeof(float);
    float *logits = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    ck_assert(logits != MAP_FAILED);
    logits[(size_t)(ROWS - 1) * VOCAB + 12345] = 1;
    tkd_params params = seeded_params();
    params.temperature = 0;
    tkd_batch batch = tkd_batch_of(logits, ROWS, VOCAB, &params);
    /* The offset is worked out before a backend is chosen, so only the fastest reads all 8 GB. */
    const int32_t ends[] = {0, ROWS - 1};
    if (_i > 0 || by_effort(true, true, false)) {
        batch.row_indices = ends;
        batch.row_index_count = 2;
    }
    int32_t *tokens = temporary(ROWS, sizeof *tokens);
    tkd_outputs outputs = tkd_outputs_of(tokens, NULL);
    ck_assert_int_eq(tkd_sample(BACKEND, &batch, &outputs), TKD_OK);
    ck_assert_int_eq(tokens[0], 0);
    ck_assert_int_eq(tokens[batch.row_indices ? 1 : ROWS - 1], 12345);
    munmap(logits, bytes);
}
END_TEST
#endif

START_TEST(nan_and_infinity_anywhere) {
    static const size_t sizes[] = {67, 1100}; /* 1100 reaches the scan's unrolled loop */
    for (size_t size = 0; size < COUNT(sizes); size++) {
        size_t vocab = sizes[size];
        float *logits = make_rows(1, vocab, SHAPE_FLAT, 1);
        for (size_t id = 0; id < vocab; id++) {
            logits[id] = id % 2 ? NAN : -NAN;
            ck_assert_int_eq(status_of(BACKEND, seeded_params(), logits, vocab), TKD_ERR_NAN);
            logits[id] = INFINITY;
            ck_assert_int_eq(status_of(BACKEND, seeded_params(), logits, vocab), TKD_ERR_INFINITY);
            logits[id] = 0;
        }
    }
}
END_TEST

START_TEST(non_finite_logits_can_be_tolerated) {
    tkd_params params = seeded_params();
    params.rules = TKD_RULE_TOLERATE_NON_FINITE;
    assert_close(probs_of(BACKEND, params, FLOATS(NAN, 1, 1)), FLOATS(0, 0.5f, 0.5f));
    assert_close(probs_of(BACKEND, params, FLOATS(INFINITY, NAN, 3e38f, INFINITY)),
                 FLOATS(0.5f, 0, 0, 0.5f));
    ck_assert_int_eq(status_of(BACKEND, params, FLOATS(NAN, NONE)), TKD_ERR_NO_TOKEN);
}
END_TEST

START_TEST(a_row_is_independent_of_its_batch) {
    enum { VOCAB = 700, ROWS = 65 };
    static const size_t sizes[] = {1, 2, ROWS};
    float *logits = make_rows(ROWS, VOCAB, SHAPE_FLAT, 1);
    const float *own = make_rows(1, VOCAB, SHAPE_FLAT, 2);
    tkd_params *params = temporary(ROWS, sizeof *params), seeded = seeded_params();
    seeded.seed = 77;
    int32_t expected = token_of(reference(), seeded, own, VOCAB), tokens[ROWS];
    for (uint32_t threads = 1; threads <= 4; threads++) {
        tkd_context *context = new_context((size_t)_i, threads);
        for (size_t round = 0; round < 9; round++) {
            size_t rows = sizes[round % 3], index = round * 13 % rows;
            for (size_t row = 0; row < rows; row++)
                params[row] = row == index ? seeded : seeded_params();
            memcpy(logits + index * VOCAB, own, VOCAB * sizeof *own);
            tkd_batch batch = tkd_batch_of(logits, rows, VOCAB, params);
            batch.params_count = rows;
            tkd_outputs outputs = tkd_outputs_of(tokens, NULL);
            ck_assert_int_eq(tkd_sample(context, &batch, &outputs), TKD_OK);
            ck_assert_int_eq(tokens[index], expected);
        }
        tkd_context_destroy(context);
    }
}
END_TEST

void add_logits_tests(TCase *tests) {
    add_backend_test(tests, smallest_inputs);
    add_backend_test(tests, every_half_widens_exactly);
    add_backend_test(tests, padding_and_row_indices);
    add_backend_test(tests, nothing_is_read_past_a_row);
#if SIZE_MAX > UINT32_MAX
    add_backend_test(tests, offsets_past_32_bits);
#endif
    add_backend_test(tests, nan_and_infinity_anywhere);
    add_backend_test(tests, non_finite_logits_can_be_tolerated);
    add_backend_test(tests, a_row_is_independent_of_its_batch);
}
