/* The allow list, the ban list, the bitmask, the n-gram ban and bad words. */
#include "support/support.h"

#include <sys/mman.h>
#include <unistd.h>

START_TEST(allow_lists) {
    const float *logits = make_rows(1, 50000, SHAPE_FLAT, 1);
    tkd_params params = seeded_params();
    params.allowed = IDS(49999, 0, 5, 64, 63, 1000, 1001, 20000, 7, 31, 32);
    ck_assert_uint_eq(count_kept(BACKEND, params, logits, 50000), 11);
    params.allowed.count = 0;
    ck_assert_int_eq(status_of(BACKEND, params, logits, 50000), TKD_ERR_ALLOWED);
    params.allowed.ids = NULL;
    ck_assert_int_eq(status_of(BACKEND, params, logits, 50000), TKD_ERR_ALLOWED);
}
END_TEST

START_TEST(a_narrow_bitmask_forbids_the_rest) {
    float logits[70] = {[66] = 50};
    tkd_params params = seeded_params();
    params.bitmask = (const uint32_t[]){1 << 3, 0};
    params.bitmask_words = 2;
    ck_assert_int_eq(token_of(BACKEND, params, logits, 70), 3);
}
END_TEST

START_TEST(constraints_combine) {
    const float logits[] = {NAN, INFINITY, 9, 5, 5, 1};
    tkd_params params = seeded_params();
    params.allowed = IDS(5, 4, 3, 2, 1, 4);
    params.banned = IDS(1);
    params.bitmask = &(uint32_t){~4u}; /* with its spare bits set */
    params.bitmask_words = 1;
    ck_assert_uint_eq(kept_set(BACKEND, params, logits, 6), 0x38);
    params.temperature = 0;
    ck_assert_int_eq(token_of(BACKEND, params, logits, 6), 3);
    params.banned = params.allowed;
    ck_assert_int_eq(status_of(BACKEND, params, logits, 6), TKD_ERR_NO_TOKEN);
}
END_TEST

/* Only the first page of the row can be read. The reference copies the row, so it sits this out. */
START_TEST(a_short_allow_list_reads_only_its_tokens) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE), vocab = 1 << 20;
    float *logits =
        mmap(NULL, vocab * sizeof *logits, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ck_assert(logits != MAP_FAILED && mprotect(logits, page, PROT_READ) == 0);
    tkd_params params = seeded_params();
    params.allowed = IDS(10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0);
    ck_assert_int_eq(token_at(BACKEND, params, 0.5, logits, vocab), 5);
    munmap(logits, vocab * sizeof *logits);
}
END_TEST

START_TEST(sequence_bans) {
    tkd_params params = seeded_params();
    params.prompt = IDS(0, 1, 2, 3);
    params.output = IDS(1, 3, 0, 1);
    const uint64_t kept[] = {0x1f, 0x10, 0x13, 0x1b, 0x1f};
    for (int32_t size = 0; size < 5; size++) {
        params.no_repeat_ngram_size = size;
        ck_assert_uint_eq(kept_set(BACKEND, params, FLOATS(0, 0, 0, 0, 0)), kept[size]);
    }
    params.bad_words = (tkd_sequences){IDS(4, 0, 1, 2, 3, 1, 0).ids, IDS(1, 3, 3).ids, 3};
    ck_assert_uint_eq(kept_set(BACKEND, params, FLOATS(0, 0, 0, 0, 0)), 0x0b);
    params.prompt = IDS(0);
    params.output = IDS(1);
    ck_assert_uint_eq(kept_set(BACKEND, params, FLOATS(0, 0, 0, 0, 0)), 0x0b);
    params.rules = rules_of("vllm");
    ck_assert_uint_eq(kept_set(BACKEND, params, FLOATS(0, 0, 0, 0, 0)), 0x0f);
}
END_TEST

void add_masks_tests(TCase *tests) {
    add_backend_test(tests, allow_lists);
    add_backend_test(tests, a_narrow_bitmask_forbids_the_rest);
    add_backend_test(tests, constraints_combine);
    tcase_add_loop_test(tests, a_short_allow_list_reads_only_its_tokens, 0,
                        (int)backend_count() - 1);
    add_backend_test(tests, sequence_bans);
}
