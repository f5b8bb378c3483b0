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
 * That memory must stay as it is until the stream has done the work.
 *
 * A call only puts kernels on the stream. It allocates nothing and never waits, so a CUDA graph can
 * capture it. In a graph, a row that draws at random needs a seed or uniforms, or it fails with
 * TKD_ERR_NO_SEED. docs/gpu.md lists the steps that a GPU has. */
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
     * it has room for only some of the rows, they go in sub-batches. */
    void *workspace;
    size_t workspace_bytes;
    /* At most so many rows have TKD_CUDA_NEEDS_COPY, so that the workspace can be smaller. A
     * further one may fail with TKD_ERR_WORKSPACE. Default TKD_ALL */
    size_t edited_rows;
    /* If not NULL, one set of parameters on the host for all rows, passed as a kernel argument to
     * spare a copy. Its lists are on the device, and batch->params must be NULL. */
    const tkd_params *params;
    /* If not NULL, [rows, draws]: the tokens once more, for an embedding that takes 64 bits. */
    int64_t *wide_tokens;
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

/* Loads the kernels on the current device, which the first call would otherwise do, and which may
 * wait. TKD_ERR_CUDA if the device cannot run them, as where the build has no code for it. */
TKD_API tkd_status tkd_cuda_prepare(void);

#define TKD_CUDA_NEEDS_HOST 1u /* the row asks for a step that the GPU lacks */
#define TKD_CUDA_NEEDS_COPY 2u /* the row has penalties, bias, a bitmask, `allowed` or `banned` */
#define TKD_CUDA_NEEDS_LIST 4u /* top-p may meet the whole row */

/* The TKD_CUDA_NEEDS_ bits of a row. `params` is on the host, and none of its lists is read. */
TKD_API uint32_t tkd_cuda_needs(const tkd_params *params);

/* The workspace for `rows` rows at once, of which at most `edited_rows` need a copy. `with_lists`
 * is not 0 if any needs a list: without one, its result is the same and takes longer. 0 if `rows`
 * or `vocab` is past the limits. */
TKD_API size_t tkd_cuda_workspace_bytes_for(size_t rows, size_t edited_rows, uint32_t with_lists,
                                            size_t vocab);
/* The workspace for `rows` rows at once, whatever they need. 0 past the limits. */
TKD_API size_t tkd_cuda_workspace_bytes(size_t rows, size_t vocab);

/* As tkd_sample, but TKD_OK means only that the work is on the stream: read each row's status. A
 * row that asks for a step which the GPU lacks has TKD_ERR_NOT_ON_GPU. A list that is not aligned
 * to its entries fails its row. After TKD_ERR_CUDA, the outputs may be half written. */
TKD_API tkd_status tkd_cuda_sample(const tkd_cuda_launch *launch, const tkd_batch *batch,
                                   const tkd_outputs *outputs);
/* As tkd_score, with the same differences as tkd_cuda_sample. `tokens` is on the device. */
TKD_API tkd_status tkd_cuda_score(const tkd_cuda_launch *launch, const tkd_batch *batch,
                                  const int32_t *tokens, const tkd_outputs *outputs);

/* ---- Requests whose state stays on the device, and moves on there ---- */

/* One request. The struct is on the device, in memory of yours. */
typedef struct tkd_cuda_sampler {
    /* The kernels change the first four fields. */
    uint64_t step;
    size_t output_count;
    /* A vocabulary that the history is known to fit. Set it to 0 if you write a token yourself. */
    uint32_t checked_vocab;
    tkd_status failure; /* the latest error in a step with `has_failed`, until you clear it */
    /* The kernels only read the rest, so you can change it without knowing the request's step. */
    int32_t *output;
    size_t output_room; /* in tokens. Without room for one more, the row has TKD_ERR_NO_ROOM */
    tkd_params params;  /* without `counts`; params.step and params.output are not read */
} tkd_cuda_sampler;

/* One step of some samplers. The struct is on the host, and all it points at is on the device. */
typedef struct tkd_cuda_step {
    uint32_t size;
    uint32_t only_draws; /* if not 0, the samplers stay as they are */
    /* [rows]. A sampler may be in one row only. A row whose entry is NULL has TKD_ERR_SAMPLER. */
    tkd_cuda_sampler *const *samplers;
    /* If not NULL, row i has bitmasks + i * bitmask_stride beside its own constraints, and so needs
     * a copy. Both sizes are in words, and a stride of 0 gives all rows one mask. */
    const uint32_t *bitmasks;
    size_t bitmask_words, bitmask_stride;
    /* If not NULL, a row that fails writes 1 here, and its status to its sampler. In pinned memory
     * of the host, this shows a failure without a wait. */
    uint32_t *has_failed;
    /* Each that is not NULL is [rows], and replaces the rows' own value for this step. */
    const float *temperature;
    const int32_t *top_k;
    const double *top_p, *min_p;
    /* The step leaves so much of each output's room unused, for steps that are taken beside a
     * graph's replays. */
    size_t spare_room;
} tkd_cuda_step;

static inline tkd_cuda_step tkd_cuda_step_of(tkd_cuda_sampler *const *samplers) {
    tkd_cuda_step step = {sizeof step, 0, samplers, NULL, 0, 0, NULL, NULL, NULL, NULL, NULL, 0};
    return step;
}

/* As tkd_sample_next: each sampler appends its token and takes a step, unless its row fails.
 * batch->params is NULL, or takes the place of the samplers' `params` for this step. */
TKD_API tkd_status tkd_cuda_sample_next(const tkd_cuda_launch *launch, const tkd_batch *batch,
                                        const tkd_cuda_step *step, const tkd_outputs *outputs);

/* CUDA's own words for this thread's latest TKD_ERR_CUDA, or "". The string is static. */
TKD_API const char *tkd_cuda_last_error(void);

#ifdef __cplusplus
}
#endif

#endif
