#define TKD_HOLDS_PASSES
#include "passes/passes.h"

#include "base/x86_intrinsics.h"

#ifdef TKD_HAS_X86
/* dispatch/runtime/cpu.h checks all that these extensions imply. */
TKD_BEGIN_TARGET("avx2,fma,f16c,popcnt,avx512f,avx512dq,avx512bw,avx512vl")
#include "vector/avx512.h"

#include "passes/all.h"
TKD_END_TARGET
#endif
