/* What a server relies on: bad values, the steps that are left to the host, and graphs. */
#include "driver/plan.h"
#include "kernels.h"
#include "mirror.h"

enum { VOCAB = 200 };

/* Returns the status of a row with these parameters, in a batch between two valid rows. */
static tkd_status status_on(tkd_context *context, tkd_params params) {
    tkd_params sets[] = {seeded_params(), params, seeded_params()};
    tkd_batch batch = tkd_batch_of(make_rows(3, VOCAB, SHAPE_FLAT, 1), 3, VOCAB, sets);
    batch.params_count = 3;
    int32_t tokens[3], status[3];
    tkd_outputs outputs = tkd_outputs_of(tokens, status);
    mirror.threads = 32;
    tkd_sample(context, &batch, &outputs);
    ck_assert(tokens[0] >= 0 && tokens[2] >= 0 && status[0] == TKD_OK && status[2] == TKD_OK);
    ck_assert((tokens[1] == -1) == (status[1] != TKD_OK));
    return status[1];
}

static bool has_another_step(const tkd_params *params) {
    tkd_params certain = *params;
    certain.xtc_probability = params->xtc_probability > 0;
    certain.xtc_threshold = 0;
    certain.temperature = 1; /* so that no filter is dropped */
    certain.repetition_penalty = 1;
    certain.frequency_penalty = certain.presence_penalty = 0;
    certain.bias_count = certain.banned.count = 0;
    tkd_plan plan;
    tkd_make_plan(&plan, &certain);
    for (size_t i = 0; i < plan.filters.count; i++)
        if (!(TKD_GPU_FILTERS >> plan.filters.steps[i]->number & 1))
            return true;
    return plan.edits.count || params->dynatemp_range > 0 || tkd_reads_history(&certain);
}

static void set_option(tkd_params *params, const tkd_option *option, double value) {
    void *field = (char *)params + option->offset;
    if (option->type == TKD_OPTION_FLOAT)
        *(float *)field = (float)value;
    else if (option->type == TKD_OPTION_DOUBLE)
        *(double *)field = value;
    else
        *(int32_t *)field = isfinite(value) ? (int32_t)value : INT32_MIN;
}

/* A new step fails here until the device either has it or refuses it. */
START_TEST(each_option_is_served_refused_or_left_to_the_host) {
    static const double values[] = {NAN, -INFINITY, INFINITY, -2, 0, 0.5, 1, 3};
    const tkd_option *option;
    for (size_t i = 0; (option = tkd_option_at(i)); i++) {
        for (size_t j = 0; j < COUNT(values); j++) {
            tkd_params params = seeded_params();
            set_option(&params, option, values[j]);
            tkd_status expected = status_on(reference(), params),
                       status = status_on(device(), params);
            if (expected == TKD_OK ? has_another_step(&params) : status == TKD_ERR_NOT_ON_GPU)
                expected = TKD_ERR_NOT_ON_GPU;
            ck_assert_msg(status == expected, "%s = %g gives %d", option->name, values[j], status);
            ck_assert((status == TKD_ERR_NOT_ON_GPU) ==
                      (tkd_cuda_needs(&params) & TKD_CUDA_NEEDS_HOST));
        }
    }
    tkd_params params = seeded_params();
    params.bad_words = (tkd_sequences){IDS(3).ids, IDS(1).ids, 1};
    ck_assert_int_eq(status_on(device(), params), TKD_ERR_NOT_ON_GPU);
    params = seeded_params();
    params.repetition_penalty = 2;
    params.order[0] = TKD_STEP_PENALTIES;
    ck_assert_int_eq(status_on(device(), params), TKD_OK);
    params.order[0] = TKD_STEP_TOP_K;
    params.order[1] = TKD_STEP_PENALTIES;
    ck_assert_int_eq(status_on(device(), params), TKD_ERR_NOT_ON_GPU);
}
END_TEST

enum { FAULTS = 26 };

static void spoil(tkd_params *params, size_t fault) {
    static const int32_t outside[] = {1, VOCAB}, below[] = {INT32_MIN};
    static const tkd_bias biases[] = {{VOCAB, 1}, {1, INFINITY}, {1, NAN}};
    static const tkd_count counts[] = {{-1, 1, 1}, {1, TKD_MAX_LIST + 1, 0}, {1, 0, UINT32_MAX}};
    static const double uniforms[] = {1, NAN, 0.5};
    tkd_ids *lists[] = {&params->prompt, &params->output, &params->allowed, &params->banned,
                        &params->query};
    const tkd_ids bad_lists[] = {{outside, 2}, {below, 1}, {NULL, 1}, {outside, TKD_MAX_LIST + 1}};
    if (fault < 10) {
        *lists[fault % 5] = bad_lists[fault % 4];
    } else if (fault < 13) {
        params->bias = biases + fault % 3;
        params->bias_count = 1;
    } else if (fault < 16) {
        params->counts = counts + fault % 3;
        params->counts_count = 1;
    } else if (fault < 19) {
        params->uniforms = uniforms + fault % 3;
        params->draw = *params->uniforms == 0.5;
    }
    params->allowed.count = fault == 19 ? 0 : params->allowed.count;
    params->bitmask_words += fault == 20;
    params->rules |= fault == 21 ? 1u << 31 : 0;
    params->order[fault == 22] |= fault == 22 ? TKD_STEP_TOP_K : fault == 23 ? 200 : 0;
    params->reserved += fault == 24;
    params->top_p = fault == 25 ? 2 : params->top_p;
}

START_TEST(two_faults_give_the_hosts_status) {
    for (size_t second = (size_t)_i; second < FAULTS; second += is_light() ? FAULTS : 1) {
        tkd_params params = seeded_params();
        params.presence_penalty = 1;
        spoil(&params, (size_t)_i);
        spoil(&params, second);
        tkd_status expected = status_on(reference(), params);
        ck_assert_int_ne(expected, TKD_OK);
        ck_assert_int_eq(status_on(device(), params), expected);
    }
}
END_TEST

START_TEST(a_misaligned_list_fails_its_row) {
    const int32_t *odd = (const int32_t *)((const char *)temporary(4, sizeof *odd) + 1);
    tkd_params params = seeded_params();
    params.banned = (tkd_ids){odd, 1};
    ck_assert_int_eq(status_on(device(), params), TKD_ERR_BANNED);
    params = seeded_params();
    params.bitmask = (const uint32_t *)odd;
    params.bitmask_words = 1;
    ck_assert_int_eq(status_on(device(), params), TKD_ERR_BITMASK);
}
END_TEST

START_TEST(counts_saturate) {
    tkd_count counts[300];
    for (size_t i = 0; i < COUNT(counts); i++)
        counts[i] = (tkd_count){0, 0, TKD_MAX_LIST};
    tkd_params params = seeded_params();
    params.counts = counts;
    params.counts_count = COUNT(counts);
    params.frequency_penalty = 0x1p-26f;
    ck_assert_mem_eq(probs_of(device(), params, FLOATS(0, 0)),
                     probs_of(reference(), params, FLOATS(0, 0)), 2 * sizeof(float));
}
END_TEST

START_TEST(structs_of_other_releases_and_rows_that_are_not_there) {
    struct {
        tkd_params known;
        uint64_t later;
    } given = {seeded_params(), 0};
    given.known.temperature = 0;
    const void *rows[] = {(const float[]){1, 3, 2}, NULL};
    tkd_batch batch = tkd_batch_of(NULL, 2, 3, &given.known);
    batch.row_pointers = rows;
    batch.row_indices = IDS(0, 1, 2, -1).ids;
    batch.row_index_count = 4;
    const size_t sizes[] = {offsetof(tkd_params, prompt), sizeof given, sizeof given, sizeof given};
    for (size_t i = 0; i < COUNT(sizes); i++) {
        batch.params_size = sizes[i];
        given.known.size = i == 3 ? 0 : (uint32_t)sizes[i];
        given.known.banned = i == 0 ? IDS(1) : (tkd_ids){NULL, 0}; /* past the struct's end */
        given.later = i == 2;
        int32_t results[2][8];
        for (size_t run = 0; run < 2; run++) {
            tkd_outputs outputs = tkd_outputs_of(results[run], results[run] + 4);
            tkd_sample(run ? device() : reference(), &batch, &outputs);
        }
        ck_assert_mem_eq(results[0], results[1], sizeof *results);
        ck_assert_int_eq(results[1][0], i < 2 ? 1 : -1);
    }
}
END_TEST

/* Past 128 rows, one block weighs each row. Past 1,024, a batch with fewer copies than rows goes in
 * sub-batches. */
START_TEST(only_the_rows_with_edits_take_a_copy) {
    size_t rows = _i && !is_light() ? 1100 : 130;
    tkd_params *sets = temporary(rows, sizeof *sets);
    int32_t *ids = temporary(rows, sizeof *ids);
    for (size_t row = 0; row < rows; row++) {
        sets[row] = seeded_params();
        sets[row].top_p = 0.9;
        ids[row] = (int32_t)(row % VOCAB);
        sets[row].output = (tkd_ids){row % 9 ? NULL : ids + row, row % 9 == 0};
        sets[row].frequency_penalty = row % 9 ? 0 : -3;
    }
    tkd_batch batch = tkd_batch_of(make_rows(rows, VOCAB, SHAPE_FLAT, 1), rows, VOCAB, sets);
    batch.params_count = rows;
    int32_t *tokens = temporary(2 * rows, sizeof *tokens),
            *status = temporary(rows, sizeof *status);
    tkd_outputs ours = tkd_outputs_of(tokens, status), theirs = tkd_outputs_of(tokens + rows, NULL);
    mirror = (mirror_settings){.threads = 32, .counts_edited_rows = true, .missing_copies = !_i};
    tkd_sample(device(), &batch, &ours);
    ck_assert_int_eq(tkd_sample(reference(), &batch, &theirs), TKD_OK);
    for (size_t row = 0; row < rows; row++) {
        bool lacks_copy = !_i && row == 126;
        ck_assert_int_eq(status[row], lacks_copy ? TKD_ERR_WORKSPACE : TKD_OK);
        ck_assert_int_eq(tokens[row], lacks_copy ? -1 : tokens[rows + row]);
    }
}
END_TEST

START_TEST(the_workspace_follows_the_rows) {
    const size_t rows = 256, vocab = 128256, row_bytes = vocab * sizeof(float);
    size_t least = tkd_cuda_workspace_bytes_for(rows, 0, false, vocab);
    size_t lists = tkd_cuda_workspace_bytes_for(rows, 0, true, vocab) - least;
    ck_assert(least < rows * row_bytes / 14 && lists > 0 && lists < least);
    ck_assert_uint_eq(tkd_cuda_workspace_bytes_for(rows, 3, false, vocab), least + 3 * row_bytes);
    ck_assert_uint_eq(tkd_cuda_workspace_bytes(rows, vocab), least + lists + rows * row_bytes);
    tkd_params params = seeded_params();
    ck_assert_uint_eq(tkd_cuda_needs(&params), 0);
    params.top_p = 0.9;
    ck_assert_uint_eq(tkd_cuda_needs(&params), TKD_CUDA_NEEDS_LIST);
    params.top_k = 40;
    ck_assert_uint_eq(tkd_cuda_needs(&params), 0);
}
END_TEST

/* ---- Calls made as a server makes them ---- */

typedef struct {
    tkd_params params;
    const float *logits;
    tkd_cuda_launch launch;
    tkd_batch batch;
    tkd_outputs outputs;
} server;

static server new_server(void) {
    server own = {.params = seeded_params(), .logits = make_rows(1, VOCAB, SHAPE_FLAT, 1)};
    size_t bytes = tkd_cuda_workspace_bytes(1, VOCAB);
    own.params.top_p = 0.99;
    own.launch = tkd_cuda_launch_of(NULL, new_on_device(bytes), bytes);
    own.batch = tkd_batch_of(on_device(own.logits, VOCAB * sizeof(float)), 1, VOCAB,
                             on_device(&own.params, sizeof own.params));
    own.outputs = tkd_outputs_of(new_on_device(sizeof(int32_t)), NULL);
    return own;
}

static tkd_status call(server own) {
    return tkd_cuda_sample(&own.launch, &own.batch, &own.outputs);
}

typedef struct {
    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t ready;
} captured;

static captured capture(server own) {
    captured made;
    CUDA(cudaStreamCreate(&made.stream));
    own.launch.stream = made.stream;
    CUDA(cudaStreamBeginCapture(made.stream, cudaStreamCaptureModeGlobal));
    ck_assert_int_eq(call(own), TKD_OK);
    CUDA(cudaStreamEndCapture(made.stream, &made.graph));
    CUDA(cudaGraphInstantiateWithFlags(&made.ready, made.graph, 0));
    return made;
}

static void replay(captured made) {
    CUDA(cudaGraphLaunch(made.ready, made.stream));
    CUDA(cudaStreamSynchronize(made.stream));
}

static void destroy(captured made) {
    CUDA(cudaGraphExecDestroy(made.ready));
    CUDA(cudaGraphDestroy(made.graph));
    CUDA(cudaStreamDestroy(made.stream));
}

START_TEST(a_graph_replays_the_call_with_new_parameters) {
    server own = new_server();
    captured graph = capture(own);
    for (own.params.step = 0; own.params.step < 6; own.params.step++) {
        int32_t token;
        own.params.top_k = (int32_t)own.params.step * 20;
        CUDA(cudaMemcpy((void *)own.batch.params, &own.params, sizeof own.params,
                        cudaMemcpyHostToDevice));
        replay(graph);
        CUDA(cudaMemcpy(&token, own.outputs.tokens, sizeof token, cudaMemcpyDeviceToHost));
        ck_assert_int_eq(token, token_of(reference(), own.params, own.logits, VOCAB));
    }
    destroy(graph);
}
END_TEST

START_TEST(one_set_can_go_with_the_launch_and_tokens_can_be_wide) {
    server own = new_server();
    own.launch.params = &own.params;
    own.launch.wide_tokens = new_on_device(sizeof(int64_t));
    ck_assert_int_eq(call(own), TKD_ERR_PARAMS_COUNT);
    own.batch.params = NULL;
    for (own.params.step = 0; own.params.step < 4; own.params.step++) {
        int64_t token;
        own.params.top_p = own.params.step < 3 ? 0.99 : 2;
        ck_assert_int_eq(call(own), TKD_OK);
        CUDA(cudaMemcpy(&token, own.launch.wide_tokens, sizeof token, cudaMemcpyDeviceToHost));
        ck_assert_int_eq(
            token, own.params.step < 3 ? token_of(reference(), own.params, own.logits, VOCAB) : -1);
    }
    own.params.size = 0;
    ck_assert_int_eq(call(own), TKD_ERR_UNINITIALIZED);
}
END_TEST

START_TEST(a_launch_of_the_first_release_is_served) {
    server own = new_server();
    int32_t token;
    own.launch.size = offsetof(tkd_cuda_launch, edited_rows);
    own.launch.params = &own.params; /* past its end */
    ck_assert_int_eq(call(own), TKD_OK);
    CUDA(cudaMemcpy(&token, own.outputs.tokens, sizeof token, cudaMemcpyDeviceToHost));
    ck_assert_int_eq(token, token_of(reference(), own.params, own.logits, VOCAB));
}
END_TEST

START_TEST(a_row_without_a_seed_is_fresh_in_each_call) {
    enum { ROWS = 8 };
    tkd_params params[ROWS];
    for (size_t row = 0; row < ROWS; row++)
        params[row] = tkd_default_params();
    tkd_batch batch = tkd_batch_of(temporary(ROWS, VOCAB * sizeof(float)), ROWS, VOCAB, params);
    batch.params_count = ROWS;
    int32_t tokens[2][ROWS];
    for (size_t i = 0; i < 2; i++) {
        tkd_outputs outputs = tkd_outputs_of(tokens[i], NULL);
        ck_assert_int_eq(tkd_sample(device(), &batch, &outputs), TKD_OK);
    }
    ck_assert_mem_ne(tokens[0], tokens[0] + 1, (ROWS - 1) * sizeof **tokens);
    ck_assert_mem_ne(tokens[0], tokens[1], sizeof *tokens);
}
END_TEST

START_TEST(in_a_graph_only_a_greedy_row_can_do_without_a_seed) {
    server own = new_server();
    tkd_params params = tkd_default_params();
    params.temperature = (float)_i;
    own.batch.params = on_device(&params, sizeof params);
    own.outputs.status = new_on_device(sizeof(tkd_status));
    captured graph = capture(own);
    replay(graph);
    tkd_status status;
    CUDA(cudaMemcpy(&status, own.outputs.status, sizeof status, cudaMemcpyDeviceToHost));
    ck_assert_int_eq(status, _i ? TKD_ERR_NO_SEED : TKD_OK);
    destroy(graph);
}
END_TEST

/* CUDA refuses the legacy stream while another is being captured. */
START_TEST(a_launch_that_fails_says_why) {
    server own = new_server();
    cudaStream_t stream;
    cudaGraph_t graph;
    CUDA(cudaStreamCreate(&stream));
    CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    ck_assert_int_eq(call(own), TKD_ERR_CUDA);
    ck_assert_str_eq(tkd_cuda_last_error(), cudaGetErrorString(cudaErrorStreamCaptureImplicit));
    ck_assert_int_eq(cudaStreamEndCapture(stream, &graph), cudaErrorStreamCaptureInvalidated);
    CUDA(cudaStreamDestroy(stream));
}
END_TEST

#define ASSERT_REFUSED(change, status)                                                             \
    do {                                                                                           \
        server own = good;                                                                         \
        (change);                                                                                  \
        ck_assert_int_eq(call(own), status);                                                       \
    } while (0)

START_TEST(the_host_refuses_what_it_can_see) {
    server good = new_server();
    ASSERT_REFUSED(own.launch.workspace_bytes =
                       tkd_cuda_workspace_bytes_for(1, 1, false, VOCAB) - 1,
                   TKD_ERR_WORKSPACE);
    ASSERT_REFUSED(own.launch.workspace = NULL, TKD_ERR_WORKSPACE);
    ASSERT_REFUSED(own.launch.workspace = (char *)own.launch.workspace + 8, TKD_ERR_WORKSPACE);
    ASSERT_REFUSED(own.launch.threads = 48, TKD_ERR_LAUNCH_SHAPE);
    ASSERT_REFUSED(own.launch.threads = 1024, TKD_ERR_LAUNCH_SHAPE);
    ASSERT_REFUSED(own.launch.blocks_per_row = 65, TKD_ERR_LAUNCH_SHAPE);
    ASSERT_REFUSED(own.launch.size = 0, TKD_ERR_UNINITIALIZED);
    ASSERT_REFUSED(own.batch.dtype = 3, TKD_ERR_DTYPE);
    ASSERT_REFUSED(own.batch.params_count = 2, TKD_ERR_PARAMS_COUNT);
    ASSERT_REFUSED(own.outputs.top_n = 1, TKD_ERR_OUTPUTS);
    ASSERT_REFUSED(own.outputs.tokens = (int32_t *)((char *)own.outputs.tokens + 2),
                   TKD_ERR_ALIGNMENT);
    ASSERT_REFUSED(own.batch.rows = own.launch.workspace_bytes = 0, TKD_OK);
    ck_assert_int_eq(tkd_cuda_sample(NULL, &good.batch, &good.outputs), TKD_ERR_NULL);
    ck_assert_int_eq(tkd_cuda_score(&good.launch, &good.batch, NULL, &good.outputs), TKD_ERR_NULL);
    ck_assert_uint_eq(tkd_cuda_workspace_bytes(1, TKD_MAX_VOCAB + 1), 0);
}
END_TEST

_Static_assert(offsetof(tkd_cuda_launch, blocks_per_row) == 4 &&
                   offsetof(tkd_cuda_launch, threads) == 6 &&
                   offsetof(tkd_cuda_launch, stream) == 8 &&
                   offsetof(tkd_cuda_launch, workspace) == 16 &&
                   offsetof(tkd_cuda_launch, workspace_bytes) == 24 &&
                   offsetof(tkd_cuda_launch, edited_rows) == 32 &&
                   offsetof(tkd_cuda_launch, params) == 40 &&
                   offsetof(tkd_cuda_launch, wide_tokens) == 48,
               "a release may append fields, and may move none");

void add_call_tests(TCase *tests) {
    tcase_add_test(tests, each_option_is_served_refused_or_left_to_the_host);
    tcase_add_loop_test(tests, two_faults_give_the_hosts_status, 0, FAULTS);
    tcase_add_test(tests, a_misaligned_list_fails_its_row);
    tcase_add_test(tests, counts_saturate);
    tcase_add_test(tests, structs_of_other_releases_and_rows_that_are_not_there);
    tcase_add_loop_test(tests, only_the_rows_with_edits_take_a_copy, 0, 2);
    tcase_add_test(tests, the_workspace_follows_the_rows);
    tcase_add_test(tests, one_set_can_go_with_the_launch_and_tokens_can_be_wide);
    tcase_add_test(tests, a_launch_of_the_first_release_is_served);
    tcase_add_test(tests, a_graph_replays_the_call_with_new_parameters);
    tcase_add_test(tests, a_row_without_a_seed_is_fresh_in_each_call);
    tcase_add_loop_test(tests, in_a_graph_only_a_greedy_row_can_do_without_a_seed, 0, 2);
    tcase_add_test(tests, a_launch_that_fails_says_why);
    tcase_add_test(tests, the_host_refuses_what_it_can_see);
}
