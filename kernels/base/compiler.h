/* All that depends on the compiler or the target, except dispatch/runtime/platform.c and vector/.
 * The sources need no flags of their own, so this header must come before any code that computes.
 *
 *   TKD_WITH_SLEEF  takes exp, log and pow from SLEEF
 *   TKD_PORTABLE    leaves out the vector backends
 *   TKD_STANDARD_C  implies TKD_PORTABLE, and uses only C11, as on an unknown compiler */
#ifndef TKD_COMPILER_H
#define TKD_COMPILER_H

#if (defined(__GNUC__) || defined(__clang__)) && !defined(TKD_STANDARD_C)
#define TKD_HAS_EXTENSIONS
#endif

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define TKD_IS_SANITIZED
#elif defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define TKD_IS_SANITIZED
#endif
#endif

#define TKD_PRAGMA(words) _Pragma(#words)

/* ---- The definitions are also compiled as C++, for CUDA's devices ---- */

#ifdef __CUDACC__
#define TKD_ON_DEVICE __device__
#else
#define TKD_ON_DEVICE
#endif
#define TKD_HOST_DEVICE static inline TKD_ON_DEVICE

/* ---- Each float operation rounds once, as it is written ---- */

#if defined(__CUDACC__)
/* Under CUDA only a flag can turn contraction off. cuda/meson.build gives it, and CI reads the code
 * that results. */
#elif defined(__clang__)
/* Clang ignores this pragma under -ffp-contract=fast. tkd_context_create then refuses to work. */
#pragma STDC FP_CONTRACT OFF
#elif defined(__GNUC__)
#pragma GCC optimize("fp-contract=off", "no-fast-math")
#elif defined(_MSC_VER)
#pragma float_control(precise, on)
#pragma fp_contract(off)
#else
#pragma STDC FP_CONTRACT OFF
#endif

#if defined(__clang__) && (defined(__FAST_MATH__) || __FINITE_MATH_ONLY__)
#error                                                                                             \
    "tokendraw cannot keep its results under Clang's -ffast-math: add -fno-fast-math for its files"
#endif

/* ---- What GCC needs to make the passes fast. A backend defines TKD_HOLDS_PASSES for it. ---- */

#if defined(TKD_HOLDS_PASSES) && defined(__GNUC__) && !defined(__clang__) &&                       \
    defined(__OPTIMIZE__) && !defined(__OPTIMIZE_SIZE__) && !defined(TKD_IS_SANITIZED)
/* O3 unrolls the loops over a block. Without no-tree-ter, GCC undoes the interleaving in exp.h and
 * estimate.h. Without the alignments, a short loop's speed shifts by a fifth with whatever is
 * linked before it. */
#pragma GCC optimize("O3", "no-tree-ter", "align-functions=64", "align-loops=32",                  \
                     "fp-contract=off", "no-fast-math")
#ifdef __aarch64__
#pragma GCC optimize("no-schedule-insns") /* scheduling before register allocation spills */
#endif
#endif

#include <float.h>
#include <stdint.h>

/* Method 16 concerns only _Float16. */
#if defined(FLT_EVAL_METHOD) && FLT_EVAL_METHOD != 0 && FLT_EVAL_METHOD != 16
#error                                                                                             \
    "tokendraw needs floats computed as floats: use -msse2 -mfpmath=sse, or on s390x -fexcess-precision=fast"
#endif

/* ---- The backends that this target has ---- */

#if defined(TKD_HAS_EXTENSIONS) && !defined(TKD_PORTABLE)
#if defined(__x86_64__)
#define TKD_HAS_X86
#elif defined(__aarch64__) && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
#define TKD_HAS_NEON
#endif
/* Where the target has no vectors of floats, the compiler splits generic ones into their lanes, and
 * the scalar backend comes first. 32-bit Arm's vectors and plain AltiVec's may give other bits. */
#if defined(__SSE2__) || defined(__aarch64__) || defined(__VSX__) || defined(__riscv_vector) ||    \
    (defined(__VX__) && __ARCH__ >= 12) || defined(__loongarch_sx) || defined(__wasm_simd128__)
#define TKD_HAS_GENERIC
#define TKD_GENERIC_IS_VECTORS
#elif !defined(__ARM_NEON) && !defined(__ALTIVEC__)
#define TKD_HAS_GENERIC
#endif
#endif

/* Functions between TKD_BEGIN_TARGET and TKD_END_TARGET may use the extensions named. */
#ifdef __clang__
#define TKD_BEGIN_TARGET(names)                                                                    \
    TKD_PRAGMA(clang attribute push(__attribute__((target(names))), apply_to = function))
#define TKD_END_TARGET TKD_PRAGMA(clang attribute pop)
#else
#define TKD_BEGIN_TARGET(names) TKD_PRAGMA(GCC push_options) TKD_PRAGMA(GCC target(names))
#define TKD_END_TARGET TKD_PRAGMA(GCC pop_options)
#endif

/* On Windows, GCC spills wide vectors with aligned moves to a stack that it has not aligned. */
#if defined(TKD_HOLDS_PASSES) && defined(TKD_HAS_X86) && defined(_WIN32) && !defined(__clang__)
#pragma GCC diagnostic ignored "-Wpsabi" /* warns of static functions at TKD_END_TARGET */
#define TKD_ASSEMBLE_AS(from, to) ".macro " from " operands:vararg\n" to " \\operands\n.endm\n"
/* clang-format off */
__asm__(".ifndef tkd_moves_are_unaligned\n.set tkd_moves_are_unaligned, 1\n"
        TKD_ASSEMBLE_AS("vmovaps", "vmovups") TKD_ASSEMBLE_AS("vmovapd", "vmovupd")
        TKD_ASSEMBLE_AS("vmovdqa", "vmovdqu") TKD_ASSEMBLE_AS("vmovdqa32", "vmovdqu32")
        TKD_ASSEMBLE_AS("vmovdqa64", "vmovdqu64") ".endif");
/* clang-format on */
#endif

/* ---- Hints, and bit searches. A prefetch never faults. A search needs a bit that is set. ---- */

#ifdef TKD_HAS_EXTENSIONS

/* For functions whose constant arguments and arrays of vectors must reach the caller's loop. With a
 * sanitizer's checks in every copy, inlining them would take minutes to compile. */
#ifdef TKD_IS_SANITIZED
#define INLINE static __attribute__((noinline, unused))
#else
#define INLINE static inline __attribute__((always_inline))
#endif
#define TKD_PURE __attribute__((const))
#ifdef __CUDACC__
#define TKD_UNROLL(times) TKD_PRAGMA(unroll times)
#else
#define TKD_UNROLL(times) TKD_PRAGMA(GCC unroll times)
#endif
#define TKD_PREFETCH(address) __builtin_prefetch(address)
#define TKD_PREFETCH_TO_WRITE(address) __builtin_prefetch(address, 1)
#define TKD_PREFETCH_FOR_LATER(address) __builtin_prefetch(address, 0, 2)

INLINE int tkd_lowest_bit(uint64_t bits) { return __builtin_ctzll(bits); }
INLINE int tkd_highest_bit(uint64_t bits) { return 63 - __builtin_clzll(bits); }

#else

#define INLINE static inline
#define TKD_PURE
#define TKD_UNROLL(times)
#define TKD_PREFETCH(address) (void)(address)
#define TKD_PREFETCH_TO_WRITE(address) (void)(address)
#define TKD_PREFETCH_FOR_LATER(address) (void)(address)

static inline int tkd_highest_bit(uint64_t bits) {
    int at = 0;
    for (int step = 32; step; step /= 2)
        at += bits >> (at + step) ? step : 0;
    return at;
}

static inline int tkd_lowest_bit(uint64_t bits) { return tkd_highest_bit(bits & (0 - bits)); }

#endif

/* With all of Philox's rounds unrolled, their keys take more registers than NEON has. */
#ifdef __aarch64__
#define TKD_UNROLL_ROUNDS TKD_UNROLL(2)
#else
#define TKD_UNROLL_ROUNDS TKD_UNROLL(10)
#endif

#endif
