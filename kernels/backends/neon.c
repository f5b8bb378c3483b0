#define TKD_HOLDS_PASSES
#include "passes/passes.h"

#ifdef TKD_HAS_NEON
#include <arm_neon.h>

#include "vector/neon.h"

#include "passes/all.h"
#endif
