/* What the host hands to the kernels, by value. */
#ifndef TKD_GPU_KERNELS_H
#define TKD_GPU_KERNELS_H

#include "tokendraw_cuda.h"

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Some consecutive rows of a call that has been checked. Each row has a part of the workspace. */
typedef struct {
    tkd_batch batch;
    tkd_outputs outputs;
    int64_t *wide_tokens;
    const int32_t *scored; /* for tkd_cuda_score, and otherwise NULL */
    tkd_cuda_step step;    /* for tkd_cuda_sample_next, and otherwise zeros */
    uint64_t fresh_seed;   /* for rows that have none; TKD_NO_SEED in a graph */
    size_t first_row;
    uint32_t rows, copies; /* the workspace has room for `copies` edited rows */
    bool has_lists;        /* and for top-p's lists */
    void *workspace;
    /* tkd_gpu_enqueue chooses how many blocks scan a row, and how many tokens a list holds. */
    uint32_t scanned_parts, most_listed;
} tkd_gpu_sub_batch;

#define TKD_GPU_MOST_OPTIONS 48
#define TKD_GPU_MOST_SLOTS 12

typedef struct {
    uint16_t offset, type;
    tkd_status status;
    double least, most;
} tkd_gpu_option;

typedef struct {
    uint32_t step, when, unless;
} tkd_gpu_step_slot;

/* The CPU's tables, without their pointers: every option, and the slots of the GPU's filters. */
typedef struct {
    tkd_params params; /* those of the launch, or else the defaults */
    tkd_gpu_option options[TKD_GPU_MOST_OPTIONS];
    tkd_gpu_step_slot slots[TKD_GPU_MOST_SLOTS];
    uint32_t option_count, slot_count, last_step;
} tkd_gpu_tables;

#define TKD_GPU_FILTERS                                                                            \
    (1u << TKD_STEP_TEMPERATURE | 1u << TKD_STEP_TOP_K | 1u << TKD_STEP_TOP_P |                    \
     1u << TKD_STEP_MIN_P)

size_t tkd_gpu_workspace_bytes(size_t rows, size_t copies, bool with_lists, size_t vocab);

/* False while a graph captures the stream's work. */
bool tkd_gpu_runs_once(void *stream);

/* Loads the kernels on the current device. Returns NULL, or CUDA's reason for a refusal. */
const char *tkd_gpu_load(void);

/* Puts a sub-batch's kernels on the stream. Returns NULL, or CUDA's reason for a refusal. */
const char *tkd_gpu_enqueue(const tkd_cuda_launch *launch, const tkd_gpu_tables *tables,
                            tkd_gpu_sub_batch sub_batch);

#ifdef __cplusplus
}
#endif

#endif
