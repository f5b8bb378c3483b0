#define TKD_HOLDS_PASSES
#include "passes/passes.h"

#ifdef TKD_HAS_GENERIC
#include "vector/generic.h"

#include "passes/all.h"
#endif
