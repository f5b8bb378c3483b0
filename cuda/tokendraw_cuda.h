/* tokendraw for logits on an NVIDIA GPU, with the tokens that tkd_sample gives on a CPU.
 *
 *     tkd_cuda_launch launch =
 *         tkd_cuda_launch_of(stream, workspace, tkd_cuda_workspace_bytes(rows, vocab));
 *     tkd_batch batch = tkd_batch_of(logits, rows, vocab, params);
 *     tkd_outputs outputs = tkd_outputs_of(tokens, status);
 *     tkd_cuda_sample(&launch, &batch, &outputs);
 *
 * Those three structs are on the host, and are not needed after the call returns. All that they
 * point at is on the current device: the logits, the tkd_params and their lists, and the outputs.
 * It must stay as it is until the stream has done the work.
 *
 * A call only puts kernels on the stream. It allocates nothing and never waits, so a CUDA graph can
 * capture it. But CUDA loads them in the first call on a device: make that one beforehand. In a
 * graph, a row that draws at random needs a seed or uniforms, or it fails with TKD_ERR_NO_SEED.
 * docs/gpu.md lists the steps that a GPU has. */
#ifndef TOKENDRAW_CUDA_H
#define TOKENDRAW_CUDA_H

#include "tokendraw.h"

#ifdef __cplusplus
extern "C" {
#endif

#define TKD_CUDA_MAX_BLOCKS_PER_ROW 64
#define TKD_CUDA_MAX_THREADS 512

typedef struct tkd_cuda_launch {
    uint32_t size;
    /* The launch's shape, for tests and tuning. It changes no result, and 0 lets the library
     * choose. `threads` in a block are a multiple of 32. */
    uint16_t blocks_per_row, threads;
    void *stream; /* a cudaStream_t; NULL is the legacy default stream */
    /* On the device, aligned to 16 bytes. It may hold anything, and serves one call at a time. If
     * it has room for only some of the rows, they go in turns. */
    void *workspace;
    size_t workspace_bytes;
} tkd_cuda_launch;

/* Writes what tkd_cuda_launch_of returns into a struct of `size` bytes. For other languages. */
TKD_API void tkd_cuda_launch_init(tkd_cuda_launch *launch, size_t size, void *stream,
                                  void *workspace, size_t workspace_bytes);

static inline tkd_cuda_launch tkd_cuda_launch_of(void *stream, void *workspace,
                                                 size_t workspace_bytes) {
    tkd_cuda_launch launch;
    tkd_cuda_launch_init(&launch, sizeof launch, stream, workspace, workspace_bytes);
    return launch;
}

/* For so many rows at once: a little over 8 bytes for each logit. 0 past the limits. */
TKD_API size_t tkd_cuda_workspace_bytes(size_t rows, size_t vocab);

/* As tkd_sample and tkd_score, but TKD_OK means only that the work is on the stream: read each
 * row's status. A row that asks for a step which the GPU lacks has TKD_ERR_NOT_ON_GPU. A list that
 * is not aligned to its entries fails its row. After TKD_ERR_CUDA, the outputs may be half written.
 */
TKD_API tkd_status tkd_cuda_sample(const tkd_cuda_launch *launch, const tkd_batch *batch,
                                   const tkd_outputs *outputs);
TKD_API tkd_status tkd_cuda_score(const tkd_cuda_launch *launch, const tkd_batch *batch,
                                  const int32_t *tokens, const tkd_outputs *outputs);

/* CUDA's own words for this thread's latest TKD_ERR_CUDA, or "". They are static. */
TKD_API const char *tkd_cuda_last_error(void);

#ifdef __cplusplus
}
#endif

#endif
