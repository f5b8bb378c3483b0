/* As much of CUDA's language as the kernels use, so that a C++ compiler can run them. */
#ifndef EMULATED_CUDA_RUNTIME_H
#define EMULATED_CUDA_RUNTIME_H

#include "blocks.h"
#include "cuda_runtime_api.h"

#include <algorithm>
#include <cstring>
#include <tuple>

/* NOLINTBEGIN(bugprone-reserved-identifier): the names are CUDA's. */
#define __host__
#define __device__
#define __global__
#define __grid_constant__
#define __launch_bounds__(threads, blocks)
#define __forceinline__ inline
#define __noinline__ /* libstdc++ uses this word too, so its headers come first */
#define __shared__ __attribute__((section("emulated_shared")))

struct alignas(16) uint4 {
    unsigned x, y, z, w;
};

inline void __threadfence() {} /* one block ends before the next starts */
inline void __syncthreads(int line = __builtin_LINE()) { wait_at_barrier(line); }

template <class T> T __shfl_xor_sync(unsigned /* lanes */, T value, int mask) {
    return (T)shuffle(value, threadIdx.x % 32 ^ (unsigned)mask);
}

template <class T> T __shfl_up_sync(unsigned /* lanes */, T value, unsigned distance) {
    unsigned lane = threadIdx.x % 32;
    return (T)shuffle(value, lane >= distance ? lane - distance : lane);
}

inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline int __clzll(long long bits) { return bits ? __builtin_clzll((unsigned long long)bits) : 64; }
/* NOLINTEND(bugprone-reserved-identifier) */

/* Relaxed, as CUDA's are, so ThreadSanitizer takes none of them for a barrier. */
template <class T> T atomicAdd(T *at, T more) {
    return __atomic_fetch_add(at, more, __ATOMIC_RELAXED);
}
inline unsigned atomicOr(unsigned *at, unsigned bits) {
    return __atomic_fetch_or(at, bits, __ATOMIC_RELAXED);
}

inline unsigned atomicCAS(unsigned *at, unsigned expected, unsigned value) {
    __atomic_compare_exchange_n(at, &expected, value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
    return expected;
}

/* TOKENDRAW_EMULATES_OTHER_GPU makes the device one for which the build has no code. */
cudaError_t find_code();

struct cudaFuncAttributes {};
enum cudaFuncAttribute { cudaFuncAttributeMaxDynamicSharedMemorySize };

template <class Kernel>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes * /* attributes */, Kernel /* kernel */) {
    return find_code();
}

template <class Kernel>
cudaError_t cudaFuncSetAttribute(Kernel /* kernel */, cudaFuncAttribute /* which */,
                                 int /* value */) {
    return find_code();
}

cudaError_t launch_emulated(const std::function<void()> &kernel, dim3 grid, dim3 block,
                            cudaStream_t stream);

template <class... Arguments>
cudaError_t cudaLaunchKernel(void (*kernel)(Arguments...), dim3 grid, dim3 block, void **addresses,
                             size_t /* shared bytes */, cudaStream_t stream) {
    auto next = [&] { return *addresses++; };
    std::tuple<Arguments...> copies{*static_cast<Arguments *>(next())...};
    return launch_emulated([=] { std::apply(kernel, copies); }, grid, block, stream);
}

#endif
