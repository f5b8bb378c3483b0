/* The results assume rounding to nearest, subnormals and no traps, whatever the host has set. Each
 * thread enters that mode for its share of a call, and gives back the host's, flags included.
 * Keep float arithmetic out of the function that switches: the compiler may move it across. */
#ifndef TKD_FLOAT_MODE_H
#define TKD_FLOAT_MODE_H

#if defined(__x86_64__)
#include <xmmintrin.h>

typedef unsigned tkd_float_mode;

static inline void tkd_enter_float_mode(tkd_float_mode *host) {
    *host = _mm_getcsr();
    _mm_setcsr(_MM_MASK_MASK);
}

static inline void tkd_leave_float_mode(const tkd_float_mode *host) { _mm_setcsr(*host); }
#elif defined(__aarch64__)
#include <stdint.h>

/* fesetenv would leave the half-precision format and the default-NaN mode as the host set them. */
typedef struct {
    uint64_t control, status;
} tkd_float_mode;

static inline void tkd_enter_float_mode(tkd_float_mode *host) {
    __asm__ volatile("mrs %0, fpcr" : "=r"(host->control));
    __asm__ volatile("mrs %0, fpsr" : "=r"(host->status));
    if (host->control)
        __asm__ volatile("msr fpcr, xzr" : : : "memory");
}

static inline void tkd_leave_float_mode(const tkd_float_mode *host) {
    if (host->control)
        __asm__ volatile("msr fpcr, %0" : : "r"(host->control) : "memory");
    __asm__ volatile("msr fpsr, %0" : : "r"(host->status) : "memory");
}
#elif defined(__arm__) && defined(__ARM_FP)
#include <stdint.h>

typedef uint32_t tkd_float_mode;

static inline void tkd_enter_float_mode(tkd_float_mode *host) {
    __asm__ volatile("vmrs %0, fpscr" : "=r"(*host));
    __asm__ volatile("vmsr fpscr, %0" : : "r"(0) : "memory");
}

static inline void tkd_leave_float_mode(const tkd_float_mode *host) {
    __asm__ volatile("vmsr fpscr, %0" : : "r"(*host) : "memory");
}
#else
#include <fenv.h>

typedef fenv_t tkd_float_mode;

static inline void tkd_enter_float_mode(tkd_float_mode *host) {
    fegetenv(host);
    fesetenv(FE_DFL_ENV);
}

static inline void tkd_leave_float_mode(const tkd_float_mode *host) { fesetenv(host); }
#endif

#endif
