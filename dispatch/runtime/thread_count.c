#include "thread_count.h"

#include "math/numerics.h"
#include "platform.h"

#ifdef _OPENMP
#include <omp.h>

static size_t openmp_threads(const tkd_config *config) {
    if (config->threads == 1)
        return 1;
    size_t threads = config->threads ? config->threads
                                     : tkd_min_size((size_t)omp_get_max_threads(), tkd_cpu_quota());
    return config->force_threads ? threads : tkd_min_size(threads, (size_t)omp_get_num_procs());
}
#else
static size_t openmp_threads(const tkd_config *config) {
    (void)config;
    return 1;
}
#endif

uint32_t tkd_usable_threads(const tkd_config *config) {
    if (config->parallel_for && config->threads)
        return config->threads;
    size_t threads = config->parallel_for ? tkd_min_size(tkd_cpu_count(), tkd_cpu_quota())
                                          : openmp_threads(config);
    return (uint32_t)tkd_min_size(threads, TKD_MAX_THREADS);
}
