/* What the threads of a block do together. Every thread must make each of these calls.
 *
 * Here and in the other files, a function that uses shared memory ends with a barrier, so that the
 * next function finds the memory free. */
#ifndef TKD_GPU_BLOCK_CUH
#define TKD_GPU_BLOCK_CUH

#include "kernels.h"
#include "math/numerics.h"

#include <cuda_runtime.h>

constexpr uint32_t WARP = 32, ALL_LANES = 0xffffffffu;
constexpr uint32_t MOST_WARPS = TKD_CUDA_MAX_THREADS / WARP;

template <class T> static __device__ T least_of(T a, T b) { return b < a ? b : a; }
template <class T> static __device__ T most_of(T a, T b) { return a < b ? b : a; }

/* Dynamic shared memory. It holds a tile (edit.cuh), and later the best tokens (best.cuh). */
extern __shared__ uint4 block_memory[];

/* Makes every read of a row, its copy, its groups or a list, so that tests can count the bytes. */
template <class T> static __device__ T fetch(const T *at) {
#ifdef TKD_CUDA_IS_EMULATED
    count_read(sizeof *at);
#endif
    return *at;
}

/* Calls visit(i) once for each i in [first, end), on one thread or another. */
template <class Visit>
static __device__ void for_each_index(uint32_t first, uint32_t end, Visit visit) {
    for (uint32_t i = first + threadIdx.x; i < end; i += blockDim.x)
        visit(i);
}

/* Calls visit(entry) once for each of [first, end). Several loads are under way at once. */
template <class Entry, class Visit>
static __device__ void each_entry(const Entry *entries, size_t first, size_t end, Visit visit) {
    constexpr uint32_t AT_ONCE = 4;
    for (uint32_t i = (uint32_t)first + threadIdx.x; i < end; i += AT_ONCE * blockDim.x) {
        Entry loaded[AT_ONCE] = {};
        TKD_UNROLL(4)
        for (uint32_t at = 0; at < AT_ONCE; at++)
            if (i + at * blockDim.x < end)
                loaded[at] = fetch(entries + i + at * blockDim.x);
        TKD_UNROLL(4)
        for (uint32_t at = 0; at < AT_ONCE; at++)
            if (i + at * blockDim.x < end)
                visit(loaded[at]);
    }
}

/* Combines the values within each set of `lanes` adjacent lanes. A whole warp must call it. */
template <class T, class Combine>
static __device__ T combine_lanes(T value, uint32_t lanes, Combine combine) {
    for (uint32_t distance = 1; distance < lanes; distance *= 2) {
        uint32_t words[sizeof value / 4];
        memcpy(words, &value, sizeof value);
        for (uint32_t &word : words)
            word = __shfl_xor_sync(ALL_LANES, word, (int)distance);
        T other;
        memcpy(&other, words, sizeof other);
        value = combine(value, other);
    }
    return value;
}

static __shared__ uint64_t of_warps[MOST_WARPS][3];

/* Every thread gets the result, which must not depend on the order of combining. */
template <class T, class Combine> static __device__ T combine_block(T value, Combine combine) {
    static_assert(sizeof value <= sizeof *of_warps, "a warp's value fits its entry");
    value = combine_lanes(value, WARP, combine);
    if (threadIdx.x % WARP == 0)
        memcpy(of_warps[threadIdx.x / WARP], &value, sizeof value);
    __syncthreads();
    memcpy(&value, of_warps[0], sizeof value);
    for (uint32_t warp = 1; warp < blockDim.x / WARP; warp++) {
        T other;
        memcpy(&other, of_warps[warp], sizeof other);
        value = combine(value, other);
    }
    __syncthreads();
    return value;
}

template <class T> static __device__ T block_sum(T value) {
    return combine_block(value, [](T a, T b) { return a + b; });
}

template <class T> static __device__ T block_max(T value) {
    return combine_block(value, [](T a, T b) { return most_of(a, b); });
}

/* One thread calls compute(), and every thread gets the result. */
template <class Compute> static __device__ auto once(Compute compute) {
    decltype(compute()) value;
    if (threadIdx.x == 0) {
        value = compute();
        memcpy(of_warps[0], &value, sizeof value);
    }
    __syncthreads();
    memcpy(&value, of_warps[0], sizeof value);
    __syncthreads();
    return value;
}

/* The sum over the threads before this one. */
static __device__ uint64_t sum_before(uint64_t value) {
    uint32_t lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
    uint64_t running = value;
    for (uint32_t distance = 1; distance < WARP; distance *= 2) {
        uint64_t earlier = __shfl_up_sync(ALL_LANES, running, distance);
        running += lane >= distance ? earlier : 0;
    }
    if (lane == WARP - 1)
        of_warps[warp][0] = running;
    __syncthreads();
    for (uint32_t earlier = 0; earlier < warp; earlier++)
        running += of_warps[earlier][0];
    __syncthreads();
    return running - value;
}

#endif
