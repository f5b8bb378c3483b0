/* Compares samplers whose state stays on the device with the host's samplers. */
#include "mirror.h"

enum { ROWS = 3, VOCAB = 200, WORDS = (VOCAB + 31) / 32, ROOM = 6 };

typedef struct {
    tkd_sampler *on_host[ROWS];
    tkd_cuda_sampler *on_device[ROWS];
    const float *logits;
    tkd_cuda_launch launch;
    tkd_batch batch;
    tkd_cuda_step step;
    tkd_outputs outputs;
} requests;

static requests new_requests(void) {
    requests own = {.logits = make_rows(ROWS, VOCAB, SHAPE_FLAT, 1)};
    for (size_t row = 0; row < ROWS; row++) {
        tkd_params params = seeded_params();
        params.seed = row;
        params.step = 10 * row;
        params.top_k = 3;
        params.frequency_penalty = (float)row;
        ck_assert_int_eq(tkd_sampler_create(&params, &own.on_host[row]), TKD_OK);
        tkd_cuda_sampler sampler = {.step = params.step,
                                    .output = new_on_device(ROOM * sizeof(int32_t)),
                                    .output_room = ROOM,
                                    .params = params};
        own.on_device[row] = on_device(&sampler, sizeof sampler);
    }
    size_t bytes = tkd_cuda_workspace_bytes(ROWS, VOCAB);
    own.launch = tkd_cuda_launch_of(NULL, new_on_device(bytes), bytes);
    own.launch.threads = 32;
    own.batch = tkd_batch_of(on_device(own.logits, sizeof(float[ROWS][VOCAB])), ROWS, VOCAB, NULL);
    own.step = tkd_cuda_step_of(on_device(own.on_device, sizeof own.on_device));
    own.outputs =
        tkd_outputs_of(new_on_device(sizeof(int32_t[ROWS])), new_on_device(sizeof(int32_t[ROWS])));
    return own;
}

static void free_requests(const requests *own) {
    for (size_t row = 0; row < ROWS; row++)
        tkd_sampler_destroy(own->on_host[row]);
}

static tkd_status call(requests own) {
    return tkd_cuda_sample_next(&own.launch, &own.batch, &own.step, &own.outputs);
}

static int32_t *from_device(const int32_t *by_row) {
    int32_t *copy = temporary(ROWS, sizeof *copy);
    CUDA(cudaMemcpy(copy, by_row, ROWS * sizeof *copy, cudaMemcpyDeviceToHost));
    return copy;
}

static tkd_cuda_sampler state_of(const requests *own, size_t row) {
    tkd_cuda_sampler sampler;
    CUDA(cudaMemcpy(&sampler, own->on_device[row], sizeof sampler, cudaMemcpyDeviceToHost));
    return sampler;
}

static void assert_same_step(const requests *own, const tkd_params *step) {
    int32_t tokens[ROWS];
    tkd_batch batch = tkd_batch_of(own->logits, ROWS, VOCAB, step);
    tkd_outputs outputs = tkd_outputs_of(tokens, NULL);
    ck_assert_int_eq(tkd_sample_next(reference(), &batch, own->on_host, &outputs), TKD_OK);
    ck_assert_mem_eq(from_device(own->outputs.tokens), tokens, sizeof tokens);
}

START_TEST(each_replay_of_a_graph_takes_a_step_until_the_room_is_used) {
    requests own = new_requests();
    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t ready;
    ck_assert_int_eq(tkd_cuda_prepare(), TKD_OK);
    CUDA(cudaStreamCreate(&stream));
    own.launch.stream = stream;
    CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    ck_assert_int_eq(call(own), TKD_OK);
    CUDA(cudaStreamEndCapture(stream, &graph));
    CUDA(cudaGraphInstantiateWithFlags(&ready, graph, 0));
    for (size_t step = 0; step <= ROOM; step++) {
        CUDA(cudaGraphLaunch(ready, stream));
        CUDA(cudaStreamSynchronize(stream));
        if (step < ROOM)
            assert_same_step(&own, NULL);
    }
    ck_assert_int_eq(from_device(own.outputs.status)[1], TKD_ERR_NO_ROOM);
    ck_assert(state_of(&own, 1).step == 10 + ROOM && state_of(&own, 1).output_count == ROOM);
    CUDA(cudaGraphExecDestroy(ready));
    CUDA(cudaGraphDestroy(graph));
    CUDA(cudaStreamDestroy(stream));
    free_requests(&own);
}
END_TEST

START_TEST(a_step_has_a_bitmask_and_may_only_draw) {
    requests own = new_requests();
    tkd_params masked = tkd_default_params();
    masked.bitmask = (const uint32_t[WORDS]){0, 0xf0f0, 0, 0x11};
    masked.bitmask_words = own.step.bitmask_words = WORDS;
    own.step.bitmasks = on_device(masked.bitmask, sizeof(uint32_t[WORDS]));
    for (size_t step = 0; step < 6; step++) {
        own.step.only_draws = step % 2 == 0;
        ck_assert_int_eq(call(own), TKD_OK);
        if (!own.step.only_draws)
            assert_same_step(&own, &masked);
    }
    free_requests(&own);
}
END_TEST

START_TEST(a_step_has_numbers_of_its_own_and_may_spare_room) {
    requests own = new_requests();
    const float temperature[ROWS] = {3, 0, 2};
    const int32_t top_k[ROWS] = {0, 5, 90};
    const double top_p[ROWS] = {0.99, 1, 1}, min_p[ROWS] = {0, 0, 0.2};
    own.step.temperature = on_device(temperature, sizeof temperature);
    own.step.top_k = on_device(top_k, sizeof top_k);
    own.step.top_p = on_device(top_p, sizeof top_p);
    own.step.min_p = on_device(min_p, sizeof min_p);
    own.step.spare_room = 2;
    for (size_t row = 0; row < ROWS; row++) {
        tkd_params params = state_of(&own, row).params;
        params.temperature = temperature[row];
        params.top_k = top_k[row];
        params.top_p = top_p[row];
        params.min_p = min_p[row];
        tkd_sampler_destroy(own.on_host[row]);
        ck_assert_int_eq(tkd_sampler_create(&params, &own.on_host[row]), TKD_OK);
    }
    for (size_t taken = 0; taken < ROOM - 2; taken++) {
        ck_assert_int_eq(call(own), TKD_OK);
        assert_same_step(&own, NULL);
    }
    ck_assert_int_eq(call(own), TKD_OK);
    ck_assert_int_eq(from_device(own.outputs.status)[0], TKD_ERR_NO_ROOM);
    ck_assert_int_eq(state_of(&own, 0).params.top_k, 3);
    free_requests(&own);
}
END_TEST

START_TEST(a_row_that_fails_stays_where_it_was_and_says_so) {
    requests own = new_requests();
    tkd_cuda_sampler spoilt = state_of(&own, 2);
    spoilt.params.prompt = (tkd_ids){on_device(&(int32_t){VOCAB}, sizeof(int32_t)), 1};
    tkd_cuda_sampler *samplers[] = {own.on_device[0], NULL, on_device(&spoilt, sizeof spoilt)};
    own.on_device[2] = samplers[2];
    own.step.samplers = on_device(samplers, sizeof samplers);
    own.step.has_failed = on_device(IDS(0, 0, 0).ids, sizeof(int32_t[ROWS]));
    for (size_t step = 0; step < 2; step++) {
        ck_assert_int_eq(call(own), TKD_OK);
        const int32_t *status = from_device(own.outputs.status);
        ck_assert(!status[0] && status[1] == TKD_ERR_SAMPLER && status[2] == TKD_ERR_PROMPT);
    }
    ck_assert_int_eq(*from_device((const int32_t *)own.step.has_failed), 1);
    ck_assert(state_of(&own, 0).failure == TKD_OK && state_of(&own, 2).failure == TKD_ERR_PROMPT);
    ck_assert(state_of(&own, 0).step == 2 && state_of(&own, 2).step == 20);
    free_requests(&own);
}
END_TEST

START_TEST(the_host_refuses_a_bad_step) {
    requests good = new_requests(), own[] = {good, good, good, good, good};
    tkd_params params = seeded_params();
    own[0].step.samplers = NULL;
    own[1].step.size = 0;
    own[2].step.bitmask_words = 1;
    own[3].outputs.draws = 2;
    own[4].launch.params = &params;
    const tkd_status expected[] = {TKD_ERR_NULL, TKD_ERR_UNINITIALIZED, TKD_ERR_BITMASK,
                                   TKD_ERR_OUTPUTS, TKD_ERR_PARAMS_COUNT};
    for (size_t i = 0; i < COUNT(own); i++)
        ck_assert_int_eq(call(own[i]), expected[i]);
    free_requests(&good);
}
END_TEST

_Static_assert(offsetof(tkd_cuda_sampler, output) == 24 &&
                   offsetof(tkd_cuda_sampler, params) == 40 &&
                   offsetof(tkd_cuda_step, samplers) == 8 &&
                   offsetof(tkd_cuda_step, has_failed) == 40,
               "a release may append fields, and may move none");

void add_sampler_tests(TCase *tests) {
    tcase_add_test(tests, each_replay_of_a_graph_takes_a_step_until_the_room_is_used);
    tcase_add_test(tests, a_step_has_a_bitmask_and_may_only_draw);
    tcase_add_test(tests, a_step_has_numbers_of_its_own_and_may_spare_room);
    tcase_add_test(tests, a_row_that_fails_stays_where_it_was_and_says_so);
    tcase_add_test(tests, the_host_refuses_a_bad_step);
}
