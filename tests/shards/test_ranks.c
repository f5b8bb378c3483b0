/* What can go wrong between ranks. Every rank must learn of a failure in the same round. */
#include "support/slicing.h"
#include "support/support.h"

enum { VOCAB = 600, ROWS = 2, RANKS = 2 };

typedef struct {
    tkd_split *split;
    tkd_params params;
    tkd_batch batch;
    tkd_outputs outputs;
    tkd_slice slice;
    uint64_t tag;
    int32_t tokens[ROWS];
    tkd_status status[ROWS];
} rank;

/* Two ranks that agree, on a call of three rounds. */
static rank *two_ranks(void) {
    rank *ranks = temporary(RANKS, sizeof *ranks);
    const float *logits = make_rows(ROWS, VOCAB, SHAPE_FLAT, 1);
    slicing cut = even_slices(RANKS, VOCAB);
    for (size_t i = 0; i < RANKS; i++) {
        rank *own = &ranks[i];
        ck_assert_int_eq(tkd_split_create(backend(0), &own->split), TKD_OK);
        own->params = seeded_params();
        own->batch = tkd_batch_of(logits, ROWS, VOCAB, &own->params);
        own->outputs = tkd_outputs_of(own->tokens, own->status);
        own->slice = slice_at(&cut, i, &own->batch);
    }
    return ranks;
}

static void begin(rank *ranks) {
    for (rank *own = ranks; own < ranks + RANKS; own++)
        tkd_split_begin(own->split, &own->batch, &own->outputs, own->tag);
}

static void expect_round(rank *ranks, tkd_status first, tkd_status second) {
    tkd_message messages[RANKS];
    for (size_t i = 0; i < RANKS; i++)
        tkd_split_write(ranks[i].split, &ranks[i].slice, &messages[i]);
    for (size_t i = 0; i < RANKS; i++) {
        tkd_split_read(ranks[i].split, messages, RANKS);
        ck_assert_int_eq(tkd_split_end_round(ranks[i].split), i ? second : first);
    }
}

static void destroy(rank *ranks) {
    for (size_t i = 0; i < RANKS; i++)
        tkd_split_destroy(ranks[i].split);
}

/* The first round fails on both ranks, and the second rank's rows say so. */
static void expect_failure(rank *ranks, tkd_status first, tkd_status second) {
    begin(ranks);
    expect_round(ranks, first, second);
    for (size_t row = 0; row < ROWS; row++)
        ck_assert(ranks[1].tokens[row] == -1 && ranks[1].status[row] == second);
    destroy(ranks);
}

START_TEST(ranks_that_disagree_all_fail) {
    rank *ranks = two_ranks();
    tkd_params *params = &ranks->params;
    float logprobs[ROWS];
    const void *changes[] = {&ranks->tag,       &params->seed,  &params->step,
                             &params->stream,   &params->rules, &params->draw,
                             &params->top_k,    &params->min_p, &params->temperature,
                             &params->min_keep, params->order,  &ranks->batch.dtype};
    const int32_t ids[] = {3, 4};
    tkd_ids *lists[] = {&params->prompt, &params->output, &params->allowed, &params->banned};
    size_t change = (size_t)_i, list_count = sizeof lists / sizeof(void *);
    if (change < COUNT(changes)) {
        *(unsigned char *)changes[change] ^= 1;
    } else if ((change -= COUNT(changes)) < list_count) {
        *lists[change] = (tkd_ids){ids, 1};
        ranks[1].params = *params;
        lists[change]->ids++;
    } else if (change == list_count) {
        params->bitmask = (const uint32_t *)ids;
        params->bitmask_words = 2;
    } else {
        ranks->outputs.logprobs = logprobs;
    }
    bool is_bad_dtype = ranks->batch.dtype > TKD_BF16; /* on a big-endian machine */
    expect_failure(ranks, is_bad_dtype ? TKD_ERR_DTYPE : TKD_ERR_OTHER_CALL,
                   is_bad_dtype ? TKD_ERR_OTHER_RANK : TKD_ERR_OTHER_CALL);
}
END_TEST

START_TEST(a_rank_that_fails_tells_the_others) {
    rank *ranks = two_ranks();
    ranks->outputs.draws = 0;
    expect_failure(ranks, TKD_ERR_OUTPUTS, TKD_ERR_OTHER_RANK);
    ranks = two_ranks();
    ranks->slice.logits = NULL;
    expect_failure(ranks, TKD_ERR_NULL, TKD_ERR_OTHER_RANK);
    ranks = two_ranks();
    ranks->slice.stride = 1;
    expect_failure(ranks, TKD_ERR_STRIDE, TKD_ERR_OTHER_RANK);
    ranks = two_ranks();
    ranks->slice.first_id = VOCAB - 1;
    expect_failure(ranks, TKD_ERR_SLICES, TKD_ERR_OTHER_RANK);
    ranks = two_ranks();
    ranks->slice = (tkd_slice){0};
    expect_failure(ranks, TKD_ERR_UNINITIALIZED, TKD_ERR_OTHER_RANK);
}
END_TEST

START_TEST(slices_must_cover_the_row_once) {
    for (size_t which = 0; which < RANKS; which++) {
        rank *ranks = two_ranks();
        ranks[which].slice.count--;
        expect_failure(ranks, TKD_ERR_SLICES, TKD_ERR_SLICES);
    }
    rank *ranks = two_ranks();
    ranks->slice.count++;
    expect_failure(ranks, TKD_ERR_SLICES, TKD_ERR_SLICES);
    ranks = two_ranks();
    ranks[1].slice = ranks->slice;
    expect_failure(ranks, TKD_ERR_SLICES, TKD_ERR_SLICES);

    ranks = two_ranks();
    begin(ranks);
    expect_round(ranks, TKD_AGAIN, TKD_AGAIN);
    ranks[0].slice.count = VOCAB;
    ranks[1].slice.count = 0;
    expect_round(ranks, TKD_ERR_SLICES, TKD_ERR_SLICES);
    destroy(ranks);
}
END_TEST

START_TEST(a_message_of_another_round_is_refused) {
    rank *ranks = two_ranks();
    begin(ranks);
    expect_round(ranks, TKD_AGAIN, TKD_AGAIN);
    tkd_split_begin(ranks->split, &ranks->batch, &ranks->outputs, ranks->tag);
    expect_round(ranks, TKD_ERR_OTHER_CALL, TKD_ERR_OTHER_CALL);
    expect_round(ranks, TKD_ERR_NO_CALL, TKD_ERR_NO_CALL);
    begin(ranks);
    expect_round(ranks, TKD_AGAIN, TKD_AGAIN);
    expect_round(ranks, TKD_AGAIN, TKD_AGAIN);
    expect_round(ranks, TKD_OK, TKD_OK);
    destroy(ranks);
}
END_TEST

START_TEST(a_bad_row_fails_everywhere_and_alone) {
    rank *ranks = two_ranks();
    float *logits = (float *)ranks->batch.logits;
    logits[0] = INFINITY;
    logits[VOCAB - 1] = NAN;
    begin(ranks);
    expect_round(ranks, TKD_AGAIN, TKD_AGAIN);
    expect_round(ranks, TKD_AGAIN, TKD_AGAIN);
    expect_round(ranks, TKD_ERR_ROWS, TKD_ERR_ROWS);
    ranks->params.stream = 1;
    int32_t token = token_of(reference(), ranks->params, logits + VOCAB, VOCAB);
    for (rank *own = ranks; own < ranks + RANKS; own++)
        ck_assert(own->status[0] == TKD_ERR_NAN && own->tokens[0] == -1 && own->tokens[1] == token);
    destroy(ranks);
}
END_TEST

START_TEST(null_arguments) {
    tkd_split *split;
    tkd_message message;
    ck_assert_int_eq(tkd_split_create(NULL, &split), TKD_ERR_NULL);
    ck_assert_int_eq(tkd_split_create(backend(0), NULL), TKD_ERR_NULL);
    ck_assert_int_eq(tkd_split_begin(split, NULL, NULL, 0), TKD_ERR_NULL);
    ck_assert_int_eq(tkd_split_write(split, NULL, &message), TKD_ERR_NULL);
    ck_assert_int_eq(tkd_split_read(split, &message, 1), TKD_ERR_NULL);
    ck_assert_int_eq(tkd_split_end_round(split), TKD_ERR_NULL);
    tkd_split_destroy(split);
    rank *ranks = two_ranks();
    begin(ranks);
    ck_assert_int_eq(tkd_split_write(ranks[0].split, &ranks->slice, NULL), TKD_ERR_NULL);
    ck_assert_int_eq(tkd_split_read(ranks[1].split, NULL, 1), TKD_ERR_NULL);
    destroy(ranks);
}
END_TEST

void add_ranks_tests(TCase *tests) {
    tcase_add_loop_test(tests, ranks_that_disagree_all_fail, 0, 18);
    tcase_add_test(tests, a_rank_that_fails_tells_the_others);
    tcase_add_test(tests, slices_must_cover_the_row_once);
    tcase_add_test(tests, a_message_of_another_round_is_refused);
    tcase_add_test(tests, a_bad_row_fails_everywhere_and_alone);
    tcase_add_test(tests, null_arguments);
}
