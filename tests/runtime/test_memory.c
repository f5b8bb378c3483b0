/* Failed allocations, leaks and growth. The linker sends all allocations through this file. */
#include "support/scenario.h"
#include "support/support.h"

#include <stdio.h>

static _Atomic bool watching;
static _Atomic long attempts, failing_attempt, outstanding;

static bool may_allocate(void) {
    if (!watching)
        return true;
    bool allowed = ++attempts != failing_attempt;
    outstanding += allowed;
    return allowed;
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names. */
void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void __real_free(void *memory);

void *__wrap_malloc(size_t size) { return may_allocate() ? __real_malloc(size) : NULL; }

void *__wrap_calloc(size_t count, size_t size) {
    return may_allocate() ? __real_calloc(count, size) : NULL;
}

void __wrap_free(void *memory) {
    outstanding -= watching && memory;
    __real_free(memory);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void watch(long failing) {
    attempts = outstanding = 0;
    failing_attempt = failing;
    watching = true;
}

/* A step that runs out of memory must say so, and work when tried again. */
#define RETRY(call)                                                                                \
    do {                                                                                           \
        tkd_status status = (call);                                                                \
        *failures += status == TKD_ERR_MEMORY;                                                     \
        good &= (status == TKD_ERR_MEMORY ? (call) : status) == TKD_OK;                            \
    } while (0)

static bool use_everything(size_t index, const float *logits, int32_t tokens[4], int *failures) {
    static const int32_t ids[100] = {1, 2, 3};
    bool good = true;
    tkd_config config = tkd_default_config();
    config.backend = tkd_backend_name(index);
    config.threads = 2;
    config.force_threads = 1;
    tkd_context *context;
    tkd_history *history;
    tkd_params params = seeded_params();
    params.frequency_penalty = 1;
    tkd_outputs outputs = tkd_outputs_of(tokens, NULL);
    RETRY(tkd_context_create(&config, &context));
    RETRY(tkd_history_create(ids, 10, &history));
    RETRY(tkd_history_append(history, ids, 100));
    tkd_history *copy;
    RETRY(tkd_history_copy(history, &copy));
    tkd_history_destroy(copy);
    RETRY(tkd_history_attach(history, &params));
    *failures += !params.counts; /* without counts, the call counts the history itself */
    for (size_t rows = 1; rows <= 4; rows++) {
        tkd_batch batch = tkd_batch_of(logits, rows, 500 * rows, &params);
        RETRY(tkd_sample(context, &batch, &outputs));
    }
    tkd_history_destroy(history);
    tkd_context_destroy(context);
    return good;
}

START_TEST(each_allocation_can_fail) {
    const float *logits = make_rows(4, 2000, SHAPE_FLAT, 1);
    int32_t expected[4], tokens[4];
    long allocations = 0;
    for (long failing = 0; failing <= allocations; failing++) {
        int failures = 0;
        watch(failing);
        bool good = use_everything((size_t)_i, logits, failing ? tokens : expected, &failures);
        watching = false;
        allocations = failing ? allocations : attempts;
        ck_assert(good && outstanding == 0 && failures == (failing > 0));
        ck_assert(!failing || memcmp(tokens, expected, sizeof tokens) == 0);
    }
    ck_assert_int_eq(allocations, 10);
}
END_TEST

/* Between them, these rows use all the memory that a shard's state can hold. */
static tkd_status sample_by_slices(tkd_context *context, const float *logits, int32_t tokens[4]) {
    tkd_params params[4];
    for (size_t row = 0; row < 4; row++)
        params[row] = seeded_params();
    params[0].top_k = 5;
    params[1].top_p = 0.9;
    params[2].typical_p = 0.5;
    float logprobs[4];
    tkd_batch batch = tkd_batch_of(logits, 4, 2000, params);
    batch.params_count = 4;
    tkd_outputs outputs = tkd_outputs_of(tokens, NULL);
    outputs.logprobs = logprobs;
    slicing cut = even_slices(2, 2000);
    cut.as_tiles = true;
    return sample_in_slices(context, &batch, &outputs, &cut);
}

START_TEST(each_allocation_of_a_split_can_fail) {
    const float *logits = make_rows(4, 2000, SHAPE_FLAT, 1);
    int32_t expected[4], tokens[4];
    ck_assert_int_eq(sample_by_slices(backend(0), logits, expected), TKD_OK);
    long failures = 0;
    for (long failing = 1; failing == 1 || failing <= attempts + 1; failing++) {
        watch(failing);
        tkd_status status = sample_by_slices(backend(0), logits, tokens);
        watching = false;
        failures += status == TKD_ERR_MEMORY;
        ck_assert_int_eq(outstanding, 0);
        ck_assert(status == TKD_ERR_MEMORY ||
                  (status == TKD_OK && memcmp(tokens, expected, sizeof tokens) == 0));
    }
    ck_assert_int_gt(failures, 20);
}
END_TEST

static tkd_status step_with_bans(tkd_sampler *sampler, const float *logits, int32_t *token) {
    tkd_params step = tkd_default_params();
    step.banned = IDS(1);
    step.allowed = IDS(1, 2, 3, 4, 5);
    tkd_status status = TKD_OK;
    tkd_batch batch = tkd_batch_of(logits, 1, 2000, &step);
    tkd_outputs outputs = tkd_outputs_of(token, &status);
    tkd_status outcome = tkd_sample_next(backend(0), &batch, &sampler, &outputs);
    return outcome == TKD_ERR_ROWS ? status : outcome;
}

static bool use_samplers(const float *logits, int32_t tokens[3], int *failures) {
    static unsigned char bytes[2000];
    bool good = true;
    tkd_params params = seeded_params();
    params.mirostat_tau = 5;
    params.presence_penalty = 1;
    params.banned = IDS(2);
    params.allowed = IDS(2, 3, 4, 5, 6);
    tkd_sampler *sampler, *branch, *loaded;
    RETRY(tkd_sampler_create(&params, &sampler));
    RETRY(step_with_bans(sampler, logits, &tokens[0]));
    RETRY(tkd_sampler_branch(sampler, 1, &branch));
    RETRY(tkd_sampler_accept(branch, IDS(3, 4).ids, 2));
    params = tkd_sampler_params(branch);
    params.banned = IDS(6);
    params.query = IDS(6);
    RETRY(tkd_sampler_set(branch, &params));
    RETRY(step_with_bans(branch, logits, &tokens[1]));
    size_t size = tkd_sampler_saved_size(branch);
    good &= size <= sizeof bytes && tkd_sampler_save(branch, bytes, size) == TKD_OK;
    RETRY(tkd_sampler_load(bytes, size, &loaded));
    RETRY(step_with_bans(loaded, logits, &tokens[2]));
    tkd_sampler_destroy(sampler);
    tkd_sampler_destroy(branch);
    tkd_sampler_destroy(loaded);
    return good;
}

START_TEST(each_allocation_of_a_sampler_can_fail) {
    const float *logits = make_rows(1, 2000, SHAPE_FLAT, 1);
    int32_t expected[3], tokens[3];
    int failures = 0;
    ck_assert(use_samplers(logits, expected, &failures));
    for (long failing = 1; failing == 1 || failing <= attempts + 1; failing++) {
        watch(failing);
        bool good = use_samplers(logits, tokens, &failures);
        watching = false;
        ck_assert(good && outstanding == 0 && memcmp(tokens, expected, sizeof tokens) == 0);
    }
    ck_assert_int_gt(failures, 20);
}
END_TEST

START_TEST(a_clone_copies_no_history_and_a_step_seldom_allocates) {
    enum { LENGTH = 100000 };
    const float *logits = make_rows(1, 100, SHAPE_FLAT, 1);
    tkd_params params = seeded_params();
    params.repetition_penalty = 1.5f;
    params.prompt = params.banned = (tkd_ids){temporary(LENGTH, sizeof(int32_t)), LENGTH};
    tkd_sampler *sampler = sampler_of(params), *clone;
    next_token(backend(0), sampler, logits, 100);
    watch(0);
    tkd_status status = tkd_sampler_clone(sampler, &clone);
    watching = false;
    ck_assert(status == TKD_OK && attempts == 2);
    ck_assert(tkd_sampler_params(clone).prompt.ids == tkd_sampler_params(sampler).prompt.ids);
    tkd_sampler_destroy(clone);
    int32_t token;
    tkd_batch batch = tkd_batch_of(logits, 1, 100, NULL);
    tkd_outputs outputs = tkd_outputs_of(&token, NULL);
    watch(0);
    for (int step = 0; step < 200; step++)
        status |= tkd_sample_next(backend(0), &batch, &sampler, &outputs);
    watching = false;
    ck_assert(status == TKD_OK && attempts <= 2);
    tkd_sampler_destroy(sampler);
}
END_TEST

START_TEST(a_warm_context_allocates_nothing) {
    tkd_context *context = new_context((size_t)_i, 2);
    for (uint64_t seed = 0; seed < 100; seed++) {
        scenario made;
        make_scenario(&made, &(chooser){.state = seed}, CALL_ANY, 4, 2000 - (size_t)seed * 19);
        watch(0);
        run_scenario(&made, context);
        watching = false;
        ck_assert_int_eq(attempts, seed == 0);
        free_scenario(&made);
    }
    tkd_context_destroy(context);
}
END_TEST

static long resident_pages(void) {
    char text[128] = "";
    FILE *file = fopen("/proc/self/statm", "r");
    ck_assert(file && fgets(text, sizeof text, file));
    fclose(file);
    return strtol(strchr(text, ' '), NULL, 10);
}

/* Resident memory also shows what OpenMP and SLEEF might keep. */
START_TEST(memory_is_flat_over_ten_million_rows) {
    enum { ROWS = 100, VOCAB = 100, CALLS = 100000 };
    tkd_context *context = new_context(0, 2);
    tkd_params params = seeded_params();
    params.top_k = 10;
    params.output = IDS(1, 2, 3);
    params.repetition_penalty = 1.1f;
    tkd_batch batch = tkd_batch_of(make_rows(ROWS, VOCAB, SHAPE_FLAT, 1), ROWS, VOCAB, &params);
    tkd_outputs outputs = tkd_outputs_of(temporary(ROWS, sizeof(int32_t)), NULL);
    long before = 0, failed = 0;
    for (params.step = 0; params.step < CALLS; params.step++) {
        failed += tkd_sample(context, &batch, &outputs) != TKD_OK;
        before = params.step == 100 ? resident_pages() : before;
    }
    ck_assert_int_eq(failed, 0);
    ck_assert_int_le(resident_pages() - before, 64); /* under 3 bytes a call */
    tkd_context_destroy(context);
}
END_TEST

START_TEST(scratch_is_as_documented) {
    for (size_t vocab = 16000; vocab <= 1024000; vocab *= 4) {
        tkd_context *context = new_context((size_t)_i, 1);
        tkd_params params = seeded_params();
        tkd_batch batch = tkd_batch_of(temporary(vocab, 3 * sizeof(float)), 3, vocab, &params);
        tkd_outputs outputs = tkd_outputs_of(NULL, NULL);
        ck_assert_int_eq(tkd_sample(context, &batch, &outputs), TKD_OK);
        ck_assert_uint_le(tkd_context_scratch_bytes(context), 32 * vocab + (size_t)70 * 1024);
        tkd_context_destroy(context);
    }
}
END_TEST

void add_memory_tests(TCase *tests) {
    add_backend_test(tests, each_allocation_can_fail);
    tcase_add_test(tests, each_allocation_of_a_split_can_fail);
    tcase_add_test(tests, each_allocation_of_a_sampler_can_fail);
    tcase_add_test(tests, a_clone_copies_no_history_and_a_step_seldom_allocates);
    add_backend_test(tests, a_warm_context_allocates_nothing);
    if (by_effort(false, false, true))
        tcase_add_test(tests, memory_is_flat_over_ten_million_rows);
    tcase_add_loop_test(tests, scratch_is_as_documented, 0, (int)backend_count() - 1);
}
