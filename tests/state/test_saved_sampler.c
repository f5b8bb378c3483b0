/* Saved samplers: damaged, from a later release, and stored in format 1. */
#include "formats/frame.h"
#include "support/support.h"

#include <stdio.h>

#define STORED ROOT "/tests/frozen/sampler-1.txt"

enum { VOCAB = 64, STEPS = 8 };

static const tkd_format format_1 = {.magic = 0x52444b54, .version = 1};

/* These logits are exact in any float mode and on any CPU. */
static const float *logits_at(size_t step) {
    float *logits = temporary(VOCAB, sizeof *logits);
    for (size_t id = 0; id < VOCAB; id++)
        logits[id] = (float)((id * 37 + step * 11) % 29) / 8;
    return logits;
}

/* A sampler with every kind of record: each list, a past to roll back to, and a draw to accept. */
static tkd_sampler *busy_sampler(int32_t *drawn) {
    tkd_params params = seeded_params();
    params.seed = 0x123456789abcdef0;
    params.step = 0x100000000;
    params.stream = 3;
    params.draw = TKD_DRAW_GUMBEL;
    params.rules = rules_of("llama.cpp");
    params.order[0] = TKD_STEP_MIN_P;
    params.min_p = 0.01;
    params.repetition_penalty = 1.25f;
    params.mirostat_tau = 4;
    params.dry_multiplier = 1;
    params.prompt = IDS(1, -1, 2);
    params.bias = (const tkd_bias[]){{3, 1.5f}, {4, NONE}};
    params.bias_count = 2;
    params.allowed = IDS(3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 40, 41, 42, 43, 44, 45);
    params.banned = IDS(5);
    params.bitmask = (const uint32_t[]){0xffffffbf, 0xffffffff};
    params.bitmask_words = 2;
    params.query = IDS(7);
    params.bad_words = (tkd_sequences){IDS(8, 9, 10).ids, IDS(1, 2).ids, 2};
    params.dry_breakers = (tkd_sequences){IDS(11).ids, IDS(1).ids, 1};
    tkd_sampler *sampler = sampler_of(params);
    for (size_t step = 0; step < 3; step++)
        next_token(reference(), sampler, logits_at(step), VOCAB);
    tkd_batch batch = tkd_batch_of(logits_at(3), 1, VOCAB, NULL);
    tkd_outputs outputs = tkd_outputs_of(drawn, NULL);
    ck_assert_int_eq(tkd_draw_next(reference(), &batch, &sampler, &outputs), TKD_OK);
    return sampler;
}

static unsigned char *busy_bytes(size_t *size) {
    int32_t drawn;
    tkd_sampler *sampler = busy_sampler(&drawn);
    unsigned char *bytes = saved_bytes(sampler, size);
    ck_assert_int_eq(tkd_sampler_save(sampler, bytes, *size - 1), TKD_ERR_SAVE_SIZE);
    tkd_sampler_destroy(sampler);
    return bytes;
}

/* A sampler that loads must then be safe to use. */
static tkd_status status_of_loading(const void *bytes, size_t size) {
    tkd_sampler *sampler;
    tkd_status status = tkd_sampler_load(bytes, size, &sampler);
    ck_assert((sampler != NULL) == (status == TKD_OK));
    int32_t token;
    tkd_outputs outputs = tkd_outputs_of(&token, NULL);
    for (size_t back = 0; sampler && back < 3; back++) {
        tkd_batch batch = tkd_batch_of(logits_at(0), 1, VOCAB, NULL);
        ck_assert_int_le(tkd_sample_next(backend(0), &batch, &sampler, &outputs), TKD_ERR_ROWS);
        tkd_sampler_rollback(sampler, 2);
    }
    tkd_sampler_destroy(sampler);
    return status;
}

START_TEST(every_cut_and_flip_is_refused) {
    size_t size;
    unsigned char *bytes = busy_bytes(&size), *longer = temporary(size + 4, 1);
    ck_assert_int_eq(status_of_loading(bytes, size), TKD_OK);
    ck_assert_int_eq(status_of_loading(memcpy(longer, bytes, size), size + 4), TKD_ERR_SAVED);
    ck_assert_int_eq(status_of_loading(NULL, 0), TKD_ERR_SAVED);
    for (size_t at = 0; at < size; at++) {
        ck_assert_int_eq(status_of_loading(bytes, at), TKD_ERR_SAVED);
        for (unsigned bit = 1; bit < 256; bit *= 2) {
            bytes[at] ^= (unsigned char)bit;
            ck_assert_int_eq(status_of_loading(bytes, size),
                             at / TKD_WORD == 1 ? TKD_ERR_SAVED_VERSION : TKD_ERR_SAVED);
            bytes[at] ^= (unsigned char)bit;
        }
    }
}
END_TEST

START_TEST(forged_words_do_no_harm) {
    static const uint32_t forgeries[] = {0, 1, 2, 0x7fffffff, 0x7f800000, 0x80000000, 0xffffffff};
    size_t size, refused = 0;
    unsigned char *bytes = busy_bytes(&size);
    for (size_t at = TKD_FRAME_WORDS; at < size / TKD_WORD; at++) {
        uint32_t own = tkd_load_word(bytes, at);
        for (size_t i = 0; i < COUNT(forgeries); i++) {
            tkd_store_word(bytes, at, forgeries[i]);
            tkd_seal_frame(&format_1, bytes, size / TKD_WORD);
            refused += status_of_loading(bytes, size) != TKD_OK;
        }
        tkd_store_word(bytes, at, own);
    }
    ck_assert_uint_gt(refused, size / TKD_WORD * 3);
}
END_TEST

START_TEST(a_later_releases_record_is_not_passed_over) {
    size_t size;
    const unsigned char *bytes = busy_bytes(&size);
    unsigned char *later = memcpy(temporary(size + 8, 1), bytes, size);
    tkd_seal_frame(&format_1, later, size / TKD_WORD + 2);
    ck_assert_int_eq(status_of_loading(later, size + 8), TKD_ERR_SAVED_VERSION);
}
END_TEST

/* TOKENDRAW_WRITE_SAMPLER makes the file anew, which is only ever right for a new version. */
static void write_stored(void) {
    size_t size;
    const unsigned char *bytes = busy_bytes(&size);
    FILE *file = fopen(STORED, "w");
    ck_assert_ptr_nonnull(file);
    for (size_t i = 0; i < size; i++)
        fprintf(file, "%02x%s", bytes[i], i % 48 == 47 || i + 1 == size ? "\n" : "");
    fclose(file);
}

static tkd_sampler *load_stored(void) {
    unsigned char bytes[4096];
    char digits[3];
    size_t size = 0;
    FILE *file = fopen(STORED, "r");
    ck_assert_ptr_nonnull(file);
    while (size < sizeof bytes && fscanf(file, "%2s", digits) == 1)
        bytes[size++] = (unsigned char)strtoul(digits, NULL, 16);
    fclose(file);
    tkd_sampler *sampler;
    ck_assert_int_eq(tkd_sampler_load(bytes, size, &sampler), TKD_OK);
    return sampler;
}

START_TEST(format_1_goes_on_exactly) {
    if (getenv("TOKENDRAW_WRITE_SAMPLER"))
        write_stored();
    int32_t drawn;
    tkd_sampler *fresh = busy_sampler(&drawn), *stored = load_stored();
    size_t size, stored_size;
    const unsigned char *bytes = saved_bytes(fresh, &size),
                        *again = saved_bytes(stored, &stored_size);
    ck_assert(size == stored_size && memcmp(bytes, again, size) == 0);
    ck_assert(!tkd_sampler_accept(fresh, &drawn, 1) && !tkd_sampler_accept(stored, &drawn, 1));
    for (size_t step = 0; step < (size_t)2 * STEPS; step++) {
        if (step == STEPS)
            ck_assert(!tkd_sampler_rollback(fresh, STEPS + 3) &&
                      !tkd_sampler_rollback(stored, STEPS + 3));
        ck_assert_int_eq(next_token(BACKEND, stored, logits_at(step), VOCAB),
                         next_token(reference(), fresh, logits_at(step), VOCAB));
    }
    tkd_sampler_destroy(fresh);
    tkd_sampler_destroy(stored);
}
END_TEST

void add_saved_sampler_tests(TCase *tests) {
    tcase_add_test(tests, every_cut_and_flip_is_refused);
    tcase_add_test(tests, forged_words_do_no_harm);
    tcase_add_test(tests, a_later_releases_record_is_not_passed_over);
    add_backend_test(tests, format_1_goes_on_exactly);
}
