/* SLEEF's header asks for this one. */
#include "immintrin.h"
