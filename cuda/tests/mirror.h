/* Makes a call of the host's on the device: copies its arrays there, and its outputs back. */
#ifndef MIRROR_H
#define MIRROR_H

#include "support/support.h"
#include "tokendraw_cuda.h"

#include <cuda_runtime_api.h>

#ifdef TKD_CUDA_IS_EMULATED
#define IS_EMULATED true
#else
#define IS_EMULATED false
#endif

#define CUDA(call)                                                                                 \
    do {                                                                                           \
        cudaError_t error = (call);                                                                \
        if (error != cudaSuccess)                                                                  \
            ck_abort_msg("%s: %s", #call, cudaGetErrorString(error));                              \
    } while (0)

/* The linker sends tkd_sample, tkd_probs and tkd_score here, so the CPU's scenarios and vectors
 * serve as they are. With this context, they run on the device. */
tkd_context *device(void);

typedef struct {
    uint16_t blocks_per_row, threads;
    size_t rows_at_once; /* or 0 for all */
    /* Whether the workspace has copies only for the rows that need them, but for so many. */
    bool counts_edited_rows;
    size_t missing_copies;
    /* Whether a call with a TKD_ERR_NOT_ON_GPU is made again on the host. */
    bool falls_back;
    size_t calls_served; /* by the device alone */
} mirror_settings;

extern mirror_settings mirror;

/* The most that a block can have, under the emulation. A GPU has what it has. */
void pretend_shared_memory(int bytes);

/* An allocation of just this size, so that a memory checker sees any overrun. NULL for NULL. */
void *on_device(const void *host, size_t bytes);
void *new_on_device(size_t bytes);
void free_device_memory(void);

#endif
