#define TKD_HOLDS_PASSES
#include "passes/passes.h"

#ifdef TKD_HAS_X86
#include <immintrin.h>

TKD_BEGIN_TARGET("avx2,fma,f16c,popcnt") /* dispatch/runtime/cpu.h checks all that these imply */
#include "vector/avx2.h"

#include "passes/all.h"
TKD_END_TARGET
#endif
