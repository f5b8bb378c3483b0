/* Programs built against another release's header still work. tests/frozen/abi.txt pins the symbols
 * and the offsets. */
#include "support/support.h"

static const float logits[] = {1, 3, 2, 5, 0, 0};

START_TEST(shorter_structs_work) {
    size_t size = offsetof(tkd_params, prompt);
    char *params = temporary(2, size);
    for (size_t row = 0; row < 2; row++) {
        tkd_params_init((tkd_params *)(params + row * size), size);
        memcpy(params + row * size + offsetof(tkd_params, top_k), &(int32_t){1}, sizeof(int32_t));
    }
    int32_t tokens[2];
    tkd_batch batch = tkd_batch_of(logits, 2, 3, (tkd_params *)params);
    batch.params_count = 2;
    batch.params_size = size;
    batch.size = offsetof(tkd_batch, row_pointers);
    tkd_outputs outputs = tkd_outputs_of(tokens, NULL);
    outputs.size = offsetof(tkd_outputs, logprobs);
    /* Copies of exactly that size, so that a sanitizer sees a read past them. */
    void *short_batch = memcpy(temporary(1, batch.size), &batch, batch.size);
    void *short_outputs = memcpy(temporary(1, outputs.size), &outputs, outputs.size);
    ck_assert_int_eq(tkd_sample(backend(0), short_batch, short_outputs), TKD_OK);
    ck_assert(tokens[0] == 1 && tokens[1] == 0);
    batch.size = offsetof(tkd_batch, row_index_count);
    ck_assert_int_eq(tkd_sample(backend(0), &batch, short_outputs), TKD_ERR_UNINITIALIZED);
}
END_TEST

START_TEST(longer_structs_work_until_they_use_the_tail) {
    struct {
        tkd_params known;
        uint64_t tail;
    } params;
    tkd_params_init(&params.known, sizeof params);
    tkd_status status;
    struct {
        tkd_batch known;
        size_t tail;
    } batch = {tkd_batch_of(logits, 1, 3, &params.known), 0};
    struct {
        tkd_outputs known;
        size_t tail;
    } outputs = {tkd_outputs_of(NULL, &status), 0};
    batch.known.size = sizeof batch;
    batch.known.params_size = sizeof params;
    outputs.known.size = sizeof outputs;
    ck_assert_int_eq(tkd_sample(backend(0), &batch.known, &outputs.known), TKD_OK);

    params.tail = 1;
    ck_assert_int_eq(tkd_sample(backend(0), &batch.known, &outputs.known), TKD_ERR_ROWS);
    ck_assert_int_eq(status, TKD_ERR_NEWER_STRUCT);
    params.tail = 0;
    params.known.reserved = 1;
    ck_assert_int_eq(tkd_sample(backend(0), &batch.known, &outputs.known), TKD_ERR_ROWS);
    outputs.tail = 1;
    ck_assert_int_eq(tkd_sample(backend(0), &batch.known, &outputs.known), TKD_ERR_NEWER_STRUCT);
    outputs.tail = 0;
    batch.tail = 1;
    ck_assert_int_eq(tkd_sample(backend(0), &batch.known, &outputs.known), TKD_ERR_NEWER_STRUCT);

    struct {
        tkd_config known;
        size_t tail;
    } config = {tkd_default_config(), 1};
    config.known.size = sizeof config;
    tkd_context *context;
    ck_assert_int_eq(tkd_context_create(&config.known, &context), TKD_ERR_NEWER_STRUCT);
}
END_TEST

/* Padding would be an unknown tail, of any value, to an older library. */
START_TEST(params_have_no_padding) {
    size_t end = offsetof(tkd_params, watermark_key) + sizeof(uint64_t); /* which is no option */
    for (size_t i = 0; tkd_option_at(i); i++) {
        const tkd_option *option = tkd_option_at(i);
        size_t own_end = option->offset + (option->type == TKD_OPTION_DOUBLE ? 8 : 4);
        end = own_end > end ? own_end : end;
    }
    ck_assert_uint_eq(end, sizeof(tkd_params));
}
END_TEST

/* Calls `init` with the struct's size in this header, in an older one, where it ends early, and in
 * a newer one, where its tail must be 0. */
#define ASSERT_STARTS_AS(type, expected, init, ...)                                                \
    do {                                                                                           \
        for (size_t size = sizeof(type) - 8; size <= sizeof(type) + 8; size += 8) {                \
            struct {                                                                               \
                type known;                                                                        \
                uint64_t tail;                                                                     \
            } wanted;                                                                              \
            memset(&wanted, 0, sizeof wanted);                                                     \
            wanted.known = expected;                                                               \
            wanted.known.size = (uint32_t)size;                                                    \
            void *made = memset(temporary(1, size), 0x5a, size);                                   \
            init(made, __VA_ARGS__);                                                               \
            ck_assert_mem_eq(made, &wanted, size);                                                 \
        }                                                                                          \
    } while (0)

START_TEST(each_initialiser_writes_what_its_counterpart_returns) {
    tkd_params params = tkd_default_params();
    int32_t ids[2] = {0};
    ASSERT_STARTS_AS(tkd_config, tkd_default_config(), tkd_config_init, size);
    ASSERT_STARTS_AS(tkd_batch, tkd_batch_of(logits, 2, 3, &params), tkd_batch_init, size, logits,
                     2, 3, &params);
    ASSERT_STARTS_AS(tkd_outputs, tkd_outputs_of(ids, ids + 1), tkd_outputs_init, size, ids,
                     ids + 1);
    ASSERT_STARTS_AS(tkd_slice, tkd_slice_of(logits, 4, 5), tkd_slice_init, size, logits, 4, 5);
    ASSERT_STARTS_AS(tkd_drafts, tkd_drafts_of(2, ids, ids + 1), tkd_drafts_init, size, 2, ids,
                     ids + 1);
    ASSERT_STARTS_AS(tkd_beams, tkd_beams_of(2, 3, logits), tkd_beams_init, size, 2, 3, logits);
    tkd_batch_init(NULL, sizeof(tkd_batch), NULL, 0, 0, NULL);
}
END_TEST

START_TEST(rows_by_their_pointers) {
    tkd_params params = tkd_default_params();
    params.temperature = 0;
    const void *pointers[] = {logits + 3, NULL, logits, (const char *)logits + 1};
    tkd_batch batch = tkd_batch_of(NULL, 4, 3, &params);
    batch.stride = 0;
    batch.row_pointers = pointers;
    batch.row_indices = IDS(2, 0, 1, 3, 4).ids;
    batch.row_index_count = 5;
    int32_t tokens[5], status[5];
    tkd_outputs outputs = tkd_outputs_of(tokens, status);
    ck_assert_int_eq(tkd_sample(backend(0), &batch, &outputs), TKD_ERR_ROWS);
    ck_assert(memcmp(tokens, IDS(1, 0, -1, -1, -1).ids, sizeof tokens) == 0);
    ck_assert(status[2] == TKD_ERR_ROW_POINTER && status[3] == TKD_ERR_ROW_POINTER &&
              status[4] == TKD_ERR_ROW_INDEX);

    tkd_split *split;
    ck_assert_int_eq(tkd_split_create(backend(0), &split), TKD_OK);
    for (batch.row_index_count = 2; batch.row_index_count <= 3; batch.row_index_count++) {
        tkd_slice slice = tkd_slice_of(NULL, 0, 3);
        slice.row_pointers = pointers;
        tkd_message message;
        tkd_split_begin(split, &batch, &outputs, 0);
        tkd_split_write(split, &slice, &message);
        tkd_split_read(split, &message, 1);
        bool is_good = batch.row_index_count == 2;
        ck_assert_int_eq(tkd_split_end_round(split), is_good ? TKD_OK : TKD_ERR_ROW_POINTER);
        ck_assert_int_eq(tokens[0], is_good ? 1 : -1);
    }
    tkd_split_destroy(split);
}
END_TEST

void add_structs_tests(TCase *tests) {
    tcase_add_test(tests, each_initialiser_writes_what_its_counterpart_returns);
    tcase_add_test(tests, rows_by_their_pointers);
    tcase_add_test(tests, shorter_structs_work);
    tcase_add_test(tests, longer_structs_work_until_they_use_the_tail);
    tcase_add_test(tests, params_have_no_padding);
}
