/* Which x86 backends this CPU and its operating system can run. */
#ifndef TKD_CPU_H
#define TKD_CPU_H

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    uint32_t leaf1_ecx, leaf7_ebx;
    uint32_t xcr0; /* the registers that the operating system saves */
} tkd_x86_cpu;

/* Checks each extension that the backend's target lets the compiler use. */
static inline bool tkd_runs_avx2(tkd_x86_cpu cpu) {
    /* SSE3, SSSE3, FMA, SSE4.1, SSE4.2, POPCNT, XSAVE, OSXSAVE, AVX, F16C */
    const uint32_t leaf1 = 1u << 0 | 1u << 9 | 1u << 12 | 1u << 19 | 1u << 20 | 1u << 23 |
                           1u << 26 | 1u << 27 | 1u << 28 | 1u << 29;
    const uint32_t leaf7 = 1u << 5; /* AVX2 */
    const uint32_t state = 0x06;    /* XMM, YMM */
    return (cpu.leaf1_ecx & leaf1) == leaf1 && (cpu.leaf7_ebx & leaf7) == leaf7 &&
           (cpu.xcr0 & state) == state;
}

static inline bool tkd_runs_avx512(tkd_x86_cpu cpu) {
    const uint32_t leaf7 = 1u << 16 | 1u << 17 | 1u << 30 | 1u << 31; /* F, DQ, BW, VL */
    const uint32_t state = 0xe0;                                      /* masks, ZMM */
    return tkd_runs_avx2(cpu) && (cpu.leaf7_ebx & leaf7) == leaf7 && (cpu.xcr0 & state) == state;
}

#endif
