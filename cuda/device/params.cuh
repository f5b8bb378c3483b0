/* A row's parameters, from the batch, the launch or its sampler. */
#ifndef TKD_GPU_PARAMS_CUH
#define TKD_GPU_PARAMS_CUH

#include "device/workspace.cuh"
#include "needs.h"

static __device__ size_t row_of_block(const tkd_gpu_sub_batch &sub_batch) {
    return sub_batch.first_row + blockIdx.y;
}

/* NULL if the call has no samplers, or if the row's pointer is NULL or misaligned. */
static __device__ tkd_cuda_sampler *sampler_of(const tkd_gpu_sub_batch &sub_batch, size_t row) {
    tkd_cuda_sampler *sampler = sub_batch.step.samplers ? sub_batch.step.samplers[row] : nullptr;
    return (uintptr_t)sampler % alignof(tkd_cuda_sampler) ? nullptr : sampler;
}

/* NULL for a row that lacks its sampler. */
static __device__ const tkd_params *given_params(const tkd_gpu_sub_batch &sub_batch,
                                                 const tkd_gpu_tables &tables, size_t row) {
    const tkd_batch &batch = sub_batch.batch;
    const tkd_cuda_sampler *sampler = sampler_of(sub_batch, row);
    if (sub_batch.step.samplers && !sampler)
        return nullptr;
    if (!batch.params)
        return sampler ? &sampler->params : &tables.params;
    size_t set = batch.params_count == 1 ? 0 : row;
    return (const tkd_params *)((const char *)batch.params + set * batch.params_size);
}

/* Whether the caller has initialised these parameters, with the size that the batch gives. */
static __device__ bool is_started(const tkd_gpu_sub_batch &sub_batch, const tkd_params *given) {
    size_t size = sub_batch.batch.params_size;
    return given && size % sizeof(void *) == 0 && given->size == size;
}

static __device__ void take_numbers(tkd_params *params, const tkd_cuda_step &step, size_t row) {
    params->temperature = step.temperature ? step.temperature[row] : params->temperature;
    params->top_k = step.top_k ? step.top_k[row] : params->top_k;
    params->top_p = step.top_p ? step.top_p[row] : params->top_p;
    params->min_p = step.min_p ? step.min_p[row] : params->min_p;
}

static __device__ void adapt_to_row(tkd_params *params, const tkd_gpu_sub_batch &sub_batch,
                                    size_t row) {
    const tkd_cuda_sampler *sampler = sampler_of(sub_batch, row);
    if (sampler) {
        params->step = sampler->step;
        params->output = {sampler->output, sampler->output_count};
        take_numbers(params, sub_batch.step, row);
    }
    if (params->seed == TKD_NO_SEED && sub_batch.fresh_seed != TKD_NO_SEED)
        params->seed = sub_batch.fresh_seed + row;
    if (sub_batch.scored)
        params->rules = tkd_rules_for_scores(params->rules);
    if (sub_batch.batch.params ? sub_batch.batch.params_count == 1 : !sampler) {
        params->stream += (uint32_t)row;
        if (params->uniforms && sub_batch.outputs.tokens && !sub_batch.scored)
            params->uniforms += row * sub_batch.outputs.draws;
    }
}

/* `params` is in shared memory, and is filled even on failure. */
static __device__ tkd_status read_params(const tkd_gpu_sub_batch &sub_batch,
                                         const tkd_gpu_tables &tables, tkd_params *params) {
    size_t row = row_of_block(sub_batch);
    const tkd_params *given = given_params(sub_batch, tables, row);
    const uint64_t *words = (const uint64_t *)given, *defaults = (const uint64_t *)&tables.params;
    constexpr uint32_t KNOWN = sizeof *params / sizeof *words;
    uint32_t count =
        is_started(sub_batch, given) ? (uint32_t)(sub_batch.batch.params_size / sizeof *words) : 0;
    uint32_t has_more = 0;
    if (count > KNOWN) {
        for_each_index(KNOWN, count, [&](uint32_t i) { has_more |= words[i] != 0; });
        has_more = block_max(has_more);
    }
    for_each_index(0, KNOWN, [&](uint32_t i) {
        uint64_t word = i < count && !has_more ? words[i] : defaults[i];
        memcpy((uint64_t *)params + i, &word, sizeof word);
    });
    __syncthreads();
    if (threadIdx.x == 0)
        adapt_to_row(params, sub_batch, row);
    __syncthreads();
    if (!count)
        return given ? TKD_ERR_UNINITIALIZED : TKD_ERR_SAMPLER;
    return has_more || tkd_sets_reserved(params) ? TKD_ERR_NEWER_STRUCT : TKD_OK;
}

static __device__ bool needs_copy(const tkd_gpu_sub_batch &sub_batch, const tkd_params &params) {
    return sub_batch.step.bitmasks || tkd_needs_copy(&params);
}

/* Returns the memory for the edited copy of this block's row, which must need one. The copies go to
 * such rows in order, and NULL says that none is left. */
static __device__ float *copy_of_row(const tkd_gpu_sub_batch &sub_batch,
                                     const tkd_gpu_tables &tables) {
    uint32_t number = blockIdx.y;
    if (sub_batch.copies && sub_batch.copies < sub_batch.rows) {
        uint32_t earlier = 0;
        for_each_index(0, blockIdx.y, [&](uint32_t i) {
            const tkd_params *given = given_params(sub_batch, tables, sub_batch.first_row + i);
            earlier += is_started(sub_batch, given) && needs_copy(sub_batch, *given);
        });
        number = block_sum(earlier);
    }
    return number < sub_batch.copies ? copy_numbered(sub_batch, number) : nullptr;
}

#endif
