/* The intrinsics of the x86 backends, whatever the flags. */
#ifndef TKD_X86_INTRINSICS_H
#define TKD_X86_INTRINSICS_H

#include "compiler.h"

#ifdef TKD_HAS_X86
#include <immintrin.h>

/* Under clang-cl, immintrin.h leaves out each extension that the flags do not name. */
#if defined(__clang__) && defined(_MSC_VER)
/* Each header needs those before it. */
/* clang-format off */
#include <smmintrin.h>
#include <avxintrin.h>
#include <avx2intrin.h>
#include <f16cintrin.h>
#include <fmaintrin.h>
#include <avx512fintrin.h>
#include <avx512vlintrin.h>
#include <avx512bwintrin.h>
#include <avx512dqintrin.h>
#include <avx512vlbwintrin.h>
#include <avx512vldqintrin.h>
/* clang-format on */
#endif
#endif

#endif
