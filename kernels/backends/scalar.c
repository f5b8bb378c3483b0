#define TKD_HOLDS_PASSES
#include "passes/passes.h"

#include "vector/scalar.h"

#include "passes/all.h"
