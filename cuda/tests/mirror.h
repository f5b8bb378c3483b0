/* Runs a call of the CPU library on the device: copies its arrays there, and its outputs back. */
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

/* A context whose calls run on the device. The linker sends tkd_sample, tkd_probs and tkd_score to
 * mirror.c, so the CPU's scenarios and vectors serve as they are. */
tkd_context *device(void);

typedef struct {
    uint16_t blocks_per_row, threads;
    size_t rows_at_once; /* or 0 for all */
    /* Whether the workspace has copies only for the rows that need them, less `missing_copies`. */
    bool counts_edited_rows, lacks_lists;
    size_t missing_copies;
    /* Whether a call with a TKD_ERR_NOT_ON_GPU is made again on the host. */
    bool falls_back;
    size_t calls_served; /* by the device alone */
} mirror_settings;

extern mirror_settings mirror;

/* Sets the most shared memory that an emulated block can have. It does nothing on a GPU. */
void pretend_shared_memory(int bytes);

/* Copies to an allocation of just this size, so that a memory checker sees any overrun. Returns
 * NULL if `host` is NULL. */
void *on_device(const void *host, size_t bytes);
void *new_on_device(size_t bytes);
void free_device_memory(void);

#endif
