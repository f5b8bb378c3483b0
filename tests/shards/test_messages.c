/* The messages between slices: damaged ones, and stored ones of format 1. */
#include "shards/envelope.h"
#include "support/scenario.h"
#include "support/support.h"

#include <stdio.h>

/* ---- Damage ---- */

static struct {
    size_t round, at;
    enum { CUT, FLIP, FORGE } kind;
    uint64_t random;
    bool was_done;
} damage;

/* A forgery has a good checksum, so it reaches the parsers. */
static void forge(unsigned char *bytes, size_t *length) {
    static const uint32_t odd[] = {0,          1,          2,          35,         511, 0x7f800000,
                                   0xff800000, 0x7fc00000, 0x7f7fffff, 0xff7fffff, ~0u};
    size_t words = *length / TKD_WORD;
    if (words == TKD_HEADER_WORDS)
        return;
    size_t at = TKD_HEADER_WORDS + random_below(&damage.random, words - TKD_HEADER_WORDS);
    uint32_t flipped = tkd_load_word(bytes, at) ^ 1u << random_below(&damage.random, 32);
    size_t way = random_below(&damage.random, 2 * COUNT(odd) + 1);
    tkd_store_word(bytes, at, way < COUNT(odd) ? odd[way] : flipped);
    tkd_header header = tkd_header_of((tkd_message){bytes, *length});
    *length = tkd_seal(bytes, way == COUNT(odd) ? at : words, header).length;
}

static void tamper(unsigned char *bytes, size_t *length, size_t round, size_t slice) {
    if (round != damage.round || slice != 0 || damage.at >= *length)
        return;
    damage.was_done = true;
    if (damage.kind == CUT)
        *length = damage.at;
    else if (damage.kind == FLIP)
        bytes[damage.at] ^= (unsigned char)(1 << damage.at % 7);
    else
        forge(bytes, length);
}

START_TEST(every_cut_and_flip_is_noticed) {
    tkd_params params = seeded_params();
    params.top_k = 5;
    int32_t tokens[2];
    tkd_batch batch = tkd_batch_of(make_rows(2, 600, SHAPE_FLAT, 1), 2, 600, &params);
    tkd_outputs outputs = tkd_outputs_of(tokens, NULL);
    slicing cut = even_slices(2, 600);
    cut.tamper = tamper;
    damage.kind = _i ? FLIP : CUT;
    for (damage.round = damage.at = 0;; damage.at++) {
        damage.was_done = false;
        tkd_status status = sample_in_slices(backend(0), &batch, &outputs, &cut);
        bool is_version = damage.kind == FLIP && damage.at / TKD_WORD == 1;
        ck_assert_int_eq(status, !damage.was_done ? TKD_OK
                                 : is_version     ? TKD_ERR_MESSAGE_VERSION
                                                  : TKD_ERR_MESSAGE);
        if (!damage.was_done)
            break;
    }
    ck_assert_uint_gt(damage.at, 100);
}
END_TEST

START_TEST(forged_messages_do_no_harm) {
    size_t refused = 0;
    damage.kind = FORGE;
    damage.at = 0;
    for (uint64_t seed = 0; seed < (is_light() ? 1500 : 15000); seed++) {
        scenario made;
        size_t vocab = 2 + (size_t)(seed * 7919 % 700);
        make_scenario(&made, &(chooser){.state = seed}, CALL_SAMPLE, 1, vocab);
        made.outputs.probs = NULL;
        slicing cut = even_slices(2, vocab);
        cut.tamper = tamper;
        damage.random = seed;
        damage.round = random_below(&damage.random, 4) * random_below(&damage.random, 2);
        refused +=
            sample_in_slices(backend(0), &made.batch, &made.outputs, &cut) == TKD_ERR_MESSAGE;
        for (size_t draw = 0; draw < made.outputs.draws; draw++)
            if (cut.rounds > 4 ||
                (*made.outputs.status == TKD_OK) != ((uint32_t)made.outputs.tokens[draw] < vocab))
                ck_abort_msg("seed %llu", (unsigned long long)seed);
        free_scenario(&made);
    }
    ck_assert_uint_gt(refused, 50);
}
END_TEST

/* ---- Version 1 ---- */

#define STORED ROOT "/tests/frozen/messages-1.txt"

static FILE *stored;

/* TOKENDRAW_WRITE_MESSAGES makes the file anew, which is only ever right for a new version. */
static void take_stored(unsigned char *bytes, size_t *length, size_t round, size_t slice) {
    if (getenv("TOKENDRAW_WRITE_MESSAGES")) {
        fprintf(stored, "round %zu slice %zu bytes %zu", round, slice, *length);
        for (size_t i = 0; i < *length; i++)
            fprintf(stored, "%s%02x", i % 48 ? "" : "\n", bytes[i]);
        fputc('\n', stored);
        return;
    }
    char heading[64], line[128];
    snprintf(heading, sizeof heading, "round %zu slice %zu bytes %zu\n", round, slice, *length);
    ck_assert_pstr_eq(fgets(line, sizeof line, stored), heading);
    for (size_t i = 0; i < *length; i++) {
        ck_assert(i % 48 || fgets(line, sizeof line, stored));
        const char digits[] = {line[i % 48 * 2], line[i % 48 * 2 + 1], 0};
        bytes[i] = (unsigned char)strtoul(digits, NULL, 16);
    }
}

/* Between them, the rows use every reduction. */
START_TEST(stored_messages_give_the_same_results) {
    enum { KINDS = 7, SIZE = 401 };
    tkd_params params[KINDS];
    for (size_t row = 0; row < KINDS; row++) {
        params[row] = seeded_params();
        params[row].seed = row;
        params[row].rules = row % 2 ? TKD_RULE_SKIP_LOGPROBS : 0;
    }
    params[0].top_k = 3;
    params[0].query = IDS(400, 7);
    params[1].top_p = params[3].top_p = 0.97;
    params[2].draw = params[3].draw = TKD_DRAW_GUMBEL;
    params[4].output = IDS(1, 2, 300);
    params[4].repetition_penalty = 1.5f;
    params[5].typical_p = 0.5;
    params[6].min_p = 0.1;
    uint16_t *logits = temporary((size_t)KINDS * SIZE, sizeof *logits);
    store_as(TKD_BF16, make_rows(KINDS, SIZE, SHAPE_FLAT, 1), (size_t)KINDS * SIZE, logits);
    tkd_batch batch = tkd_batch_of(logits, KINDS, SIZE, params);
    batch.dtype = TKD_BF16;
    batch.params_count = KINDS;

    struct {
        int32_t tokens[KINDS], ranks[KINDS], top_ids[KINDS];
        float logprobs[KINDS], top_logprobs[KINDS], queried[2 * KINDS];
    } got, expected;
    tkd_outputs outputs = tkd_outputs_of(got.tokens, NULL);
    outputs.ranks = got.ranks;
    outputs.logprobs = got.logprobs;
    outputs.top_n = 1;
    outputs.top_ids = got.top_ids;
    outputs.top_logprobs = got.top_logprobs;
    outputs.query_width = 2;
    outputs.query_logprobs = got.queried;
    ck_assert_int_eq(tkd_sample(reference(), &batch, &outputs), TKD_OK);
    expected = got;
    memset(&got, 0, sizeof got);

    stored = fopen(STORED, getenv("TOKENDRAW_WRITE_MESSAGES") ? "w" : "r");
    ck_assert_ptr_nonnull(stored);
    slicing cut = {.count = 3, .ends = {5, 133, SIZE}, .tamper = take_stored};
    ck_assert_int_eq(sample_in_slices(BACKEND, &batch, &outputs, &cut), TKD_OK);
    fclose(stored);
    ck_assert_uint_eq(cut.rounds, 4);
    ck_assert_mem_eq(&got, &expected, sizeof got);
}
END_TEST

void add_messages_tests(TCase *tests) {
    tcase_add_loop_test(tests, every_cut_and_flip_is_noticed, 0, 2);
    tcase_add_test(tests, forged_messages_do_no_harm);
    tcase_add_loop_test(tests, stored_messages_give_the_same_results, 0, (int)backend_count() - 1);
}
