/* Memory, streams and graphs. A capture is spoilt by what would spoil it on a GPU. */
#include "cuda_runtime.h"

#include <cstdlib>
#include <vector>

struct emulated_stream {};

struct emulated_graph {
    std::vector<std::function<void()>> launches;
};

namespace {

struct {
    cudaStream_t stream;
    emulated_graph *graph;
    bool is_spoilt;
} capture;

cudaError_t unless_capturing(cudaError_t error = cudaErrorStreamCaptureUnsupported) {
    capture.is_spoilt = capture.graph != nullptr;
    return capture.graph ? error : cudaSuccess;
}

} // namespace

const char *cudaGetErrorString(cudaError_t error) {
    static const char *const words[] = {"no error",
                                        "out of memory",
                                        "invalid configuration",
                                        "not allowed during a capture",
                                        "the legacy stream would depend on a capturing stream",
                                        "the capture was spoilt",
                                        "no kernel image is available for the device"};
    return words[error];
}

cudaError_t cudaGetDeviceCount(int *count) {
    *count = 1;
    return cudaSuccess;
}

cudaError_t cudaGetDevice(int *device) {
    *device = 0;
    return cudaSuccess;
}

int emulated_shared_bytes = 99 << 10;

cudaError_t cudaDeviceGetAttribute(int *value, cudaDeviceAttr /* attribute */, int /* device */) {
    *value = emulated_shared_bytes;
    return cudaSuccess;
}

cudaError_t find_code() {
    return getenv("TOKENDRAW_EMULATES_OTHER_GPU") ? cudaErrorNoKernelImageForDevice : cudaSuccess;
}

cudaError_t cudaMalloc(void **memory, size_t bytes) {
    if (cudaError_t error = unless_capturing())
        return error;
    if (posix_memalign(memory, 256, bytes) != 0)
        return cudaErrorMemoryAllocation;
    memset(*memory, 0xa5, bytes);
    return cudaSuccess;
}

cudaError_t cudaFree(void *memory) {
    free(memory);
    return unless_capturing();
}

cudaError_t cudaMemcpy(void *to, const void *from, size_t bytes, cudaMemcpyKind /* kind */) {
    memcpy(to, from, bytes);
    return unless_capturing();
}

cudaError_t cudaStreamCreate(cudaStream_t *stream) {
    *stream = new emulated_stream;
    return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    delete stream;
    return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t /* stream */) { return unless_capturing(); }

cudaError_t launch_emulated(const std::function<void()> &kernel, dim3 grid, dim3 block,
                            cudaStream_t stream) {
    if (!grid.x || !grid.y || grid.y > 65535 || !block.x || block.x % 32 ||
        block.x > MOST_EMULATED_THREADS)
        return cudaErrorInvalidConfiguration;
    if (capture.graph && !stream)
        return unless_capturing(cudaErrorStreamCaptureImplicit);
    if (capture.graph && stream == capture.stream)
        capture.graph->launches.emplace_back([=] { run_grid(kernel, grid, block); });
    else
        run_grid(kernel, grid, block);
    return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /* mode */) {
    capture = {stream, new emulated_graph, false};
    return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus *status) {
    bool is_captured = capture.graph && stream == capture.stream;
    *status = is_captured ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
    return capture.graph && !stream ? cudaErrorStreamCaptureImplicit : cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t /* stream */, cudaGraph_t *graph) {
    *graph = capture.is_spoilt ? nullptr : capture.graph;
    if (!*graph)
        delete capture.graph;
    capture = {};
    return *graph ? cudaSuccess : cudaErrorStreamCaptureInvalidated;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t *ready, cudaGraph_t graph,
                                          unsigned long long /* flags */) {
    *ready = new emulated_graph(*graph);
    return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t ready, cudaStream_t /* stream */) {
    for (const auto &launch : ready->launches)
        launch();
    return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
    delete graph;
    return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t ready) { return cudaGraphDestroy(ready); }
