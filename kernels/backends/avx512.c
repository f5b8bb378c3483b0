#define TKD_HOLDS_PASSES
#include "passes/passes.h"

#ifdef TKD_HAS_X86
#include <immintrin.h>

TKD_BEGIN_TARGET(
    "avx2,fma,f16c,popcnt,avx512f,avx512dq,avx512bw,avx512vl") /* dispatch/runtime/cpu.h checks all
                                                                  that these imply */
#include "vector/avx512.h"

#include "passes/all.h"
TKD_END_TARGET
#endif
