/* The backend table. */
#include "backends.h"

#include "passes/passes.h"
#include "platform.h"

#ifdef TKD_HAS_X86
#include <stdatomic.h>

enum { UNREAD, BASELINE, AVX2, AVX512 };

/* Cached, because CPUID traps in a virtual machine. Threads that race here store the same value. */
static int x86_level(void) {
    static atomic_int level;
    if (level == UNREAD) {
        tkd_x86_cpu cpu = tkd_read_x86_cpu();
        level = tkd_runs_avx512(cpu) ? AVX512 : tkd_runs_avx2(cpu) ? AVX2 : BASELINE;
    }
    return level;
}

static bool has_avx2(void) { return x86_level() >= AVX2; }
static bool has_avx512(void) { return x86_level() >= AVX512; }
#endif

static bool always(void) { return true; }

static const tkd_backend backends[] = {
#ifdef TKD_HAS_X86
    {"avx512", &tkd_pipeline, &tkd_passes_avx512, has_avx512},
    {"avx2", &tkd_pipeline, &tkd_passes_avx2, has_avx2},
#endif
#ifdef TKD_HAS_NEON
    {"neon", &tkd_pipeline, &tkd_passes_neon, always}, /* part of AArch64 itself */
#endif
#ifdef TKD_GENERIC_IS_VECTORS
    {"generic", &tkd_pipeline, &tkd_passes_generic, always},
#endif
    {"scalar", &tkd_pipeline, &tkd_passes_scalar, always},
#if defined(TKD_HAS_GENERIC) && !defined(TKD_GENERIC_IS_VECTORS)
    {"generic", &tkd_pipeline, &tkd_passes_generic, always},
#endif
    {"reference", &tkd_reference, NULL, always},
};

#define BACKEND_COUNT (sizeof backends / sizeof *backends)

const tkd_backend *tkd_find_backend(const char *name) {
    for (size_t i = 0; i < BACKEND_COUNT; i++)
        if (backends[i].usable() && (!name || strcmp(name, backends[i].name) == 0))
            return &backends[i];
    return NULL;
}

const char *tkd_backend_name(size_t index) {
    for (size_t i = 0; i < BACKEND_COUNT; i++)
        if (backends[i].usable() && index-- == 0)
            return backends[i].name;
    return NULL;
}
