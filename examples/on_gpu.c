/* Samples two rows on a GPU, and then on the CPU, which gives the same tokens:
 *
 *     nvcc on_gpu.c $(pkg-config --cflags --libs tokendraw-cuda) */
#include <cuda_runtime_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <tokendraw_cuda.h>

enum { ROWS = 2, VOCAB = 6 };

static void require(int is_good, const char *reason) {
    if (is_good)
        return;
    fprintf(stderr, "%s\n", reason);
    exit(1);
}

static void check(cudaError_t error) { require(error == cudaSuccess, cudaGetErrorString(error)); }

static void *on_device(const void *contents, size_t bytes) {
    void *memory = NULL;
    check(cudaMalloc(&memory, bytes));
    if (contents)
        check(cudaMemcpy(memory, contents, bytes, cudaMemcpyHostToDevice));
    return memory;
}

int main(void) {
    const float logits[ROWS][VOCAB] = {{1.0f, 3.5f, 0.2f, 3.0f, -1.0f, 2.5f},
                                       {4.0f, 0.5f, 3.8f, 0.0f, 1.0f, -2.0f}};
    tkd_params params = tkd_default_params();
    params.top_p = 0.95;
    params.seed = 42;
    int32_t tokens[ROWS], expected[ROWS];
    tkd_status status[ROWS];

    /* A server makes these structs once, and fills the logits and the parameters at each step. */
    size_t bytes = tkd_cuda_workspace_bytes(ROWS, VOCAB);
    tkd_cuda_launch launch = tkd_cuda_launch_of(NULL, on_device(NULL, bytes), bytes);
    tkd_batch batch = tkd_batch_of(on_device(logits, sizeof logits), ROWS, VOCAB,
                                   on_device(&params, sizeof params));
    tkd_outputs outputs =
        tkd_outputs_of(on_device(NULL, sizeof tokens), on_device(NULL, sizeof status));

    tkd_status result = tkd_cuda_sample(&launch, &batch, &outputs);
    require(result != TKD_ERR_CUDA, tkd_cuda_last_error());
    require(result == TKD_OK, tkd_status_message(result));
    check(cudaMemcpy(tokens, outputs.tokens, sizeof tokens, cudaMemcpyDeviceToHost));
    check(cudaMemcpy(status, outputs.status, sizeof status, cudaMemcpyDeviceToHost));

    tkd_context *context;
    batch = tkd_batch_of(logits, ROWS, VOCAB, &params);
    outputs = tkd_outputs_of(expected, NULL);
    result = tkd_context_create(NULL, &context);
    if (result == TKD_OK)
        result = tkd_sample(context, &batch, &outputs);
    tkd_context_destroy(context);
    require(result == TKD_OK, tkd_status_message(result));

    for (int row = 0; row < ROWS; row++) {
        printf("row %d: token %d (%s)\n", row, tokens[row], tkd_status_message(status[row]));
        require(tokens[row] == expected[row], "the CPU drew another token");
    }
    return 0;
}
