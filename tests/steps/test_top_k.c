/* The tokens that top-k keeps among ties, and with another k in each row. */
#include "support/support.h"

START_TEST(top_k_among_ties) {
    tkd_params params = seeded_params();
    params.top_k = 100;
    ck_assert_uint_eq(count_kept(BACKEND, params, make_rows(1, 65, SHAPE_FLAT, 1), 65), 65);
    params.top_k = 2;
    ck_assert_uint_eq(kept_set(BACKEND, params, FLOATS(2, 1, 1, 1)), 0x3);
    params.rules = TKD_RULE_TOP_K_KEEPS_TIES;
    ck_assert_uint_eq(kept_set(BACKEND, params, FLOATS(2, 1, 1, 1)), 0xf);
}
END_TEST

START_TEST(top_k_differs_by_row) {
    const int32_t top_k[] = {0, 2, 5, INT32_MAX, INT32_MIN}, expected[] = {4, 2, 4, 4, 4};
    tkd_params params[5];
    for (size_t row = 0; row < 5; row++) {
        params[row] = seeded_params();
        params[row].top_k = top_k[row];
    }
    tkd_batch batch = tkd_batch_of(make_rows(5, 4, SHAPE_FLAT, 1), 5, 4, params);
    batch.params_count = 5;
    int32_t kept[5];
    tkd_outputs outputs = tkd_outputs_of(NULL, NULL);
    outputs.kept_counts = kept;
    ck_assert_int_eq(tkd_sample(BACKEND, &batch, &outputs), TKD_OK);
    ck_assert_mem_eq(kept, expected, sizeof kept);
}
END_TEST

void add_top_k_tests(TCase *tests) {
    add_backend_test(tests, top_k_among_ties);
    add_backend_test(tests, top_k_differs_by_row);
}
