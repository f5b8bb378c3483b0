/* The backend table. */
#include "backends.h"

#include "passes/passes.h"

#ifdef TKD_HAVE_X86
#include "cpu.h"

#include <cpuid.h>
#include <stdatomic.h>

static tkd_x86_cpu read_cpu(void) {
    tkd_x86_cpu cpu = {0, 0, 0};
    unsigned eax, ebx, ecx, edx;
    if (__get_cpuid(1, &eax, &ebx, &ecx, &edx))
        cpu.leaf1_ecx = ecx;
    if (__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx))
        cpu.leaf7_ebx = ebx;
    if (cpu.leaf1_ecx & bit_OSXSAVE)
        __asm__ volatile("xgetbv" : "=a"(cpu.xcr0), "=d"(edx) : "c"(0));
    return cpu;
}

enum { UNREAD, BASELINE, AVX2, AVX512 };

/* Kept, because CPUID traps in a virtual machine. Threads that race here store the same value. */
static int x86_level(void) {
    static atomic_int level;
    if (level == UNREAD) {
        tkd_x86_cpu cpu = read_cpu();
        level = tkd_runs_avx512(cpu) ? AVX512 : tkd_runs_avx2(cpu) ? AVX2 : BASELINE;
    }
    return level;
}

static bool has_avx2(void) { return x86_level() >= AVX2; }
static bool has_avx512(void) { return x86_level() >= AVX512; }
#endif

/* Where the target has no vectors of floats, the compiler splits generic ones into their lanes, and
 * the scalar backend comes first. 32-bit Arm's vectors and plain AltiVec's may give other bits. */
#if defined(__SSE2__) || defined(__aarch64__) || defined(__VSX__) || defined(__riscv_vector) ||    \
    (defined(__VX__) && __ARCH__ >= 12) || defined(__loongarch_sx) || defined(__wasm_simd128__)
#define GENERIC_IS_VECTORS
#elif defined(__ARM_NEON) || defined(__ALTIVEC__)
#undef TKD_HAVE_GENERIC
#endif

static bool always(void) { return true; }

static const tkd_backend backends[] = {
#ifdef TKD_HAVE_X86
    {"avx512", &tkd_pipeline, &tkd_passes_avx512, has_avx512},
    {"avx2", &tkd_pipeline, &tkd_passes_avx2, has_avx2},
#endif
#ifdef TKD_HAVE_NEON
    {"neon", &tkd_pipeline, &tkd_passes_neon, always}, /* part of AArch64 itself */
#endif
#if defined(TKD_HAVE_GENERIC) && defined(GENERIC_IS_VECTORS)
    {"generic", &tkd_pipeline, &tkd_passes_generic, always},
#endif
    {"scalar", &tkd_pipeline, &tkd_passes_scalar, always},
#if defined(TKD_HAVE_GENERIC) && !defined(GENERIC_IS_VECTORS)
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
