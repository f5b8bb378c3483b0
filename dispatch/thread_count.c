#include "thread_count.h"

#ifdef _OPENMP
#include "fork.h"
#include "numerics.h"
#include "quota.h"

#include <omp.h>

uint32_t tkd_usable_threads(uint32_t wanted, bool forced) {
    if (wanted == 1 || tkd_has_forked())
        return 1;
    size_t threads = wanted ? wanted : tkd_min_size((size_t)omp_get_max_threads(), tkd_cpu_quota());
    if (!forced)
        threads = tkd_min_size(threads, (size_t)omp_get_num_procs());
    return (uint32_t)tkd_min_size(threads, TKD_MAX_THREADS);
}

#else

uint32_t tkd_usable_threads(uint32_t wanted, bool forced) {
    (void)wanted;
    (void)forced;
    return 1;
}

#endif
