/* What the adapter's two test files share. */
#ifndef TEST_SUPPORT_H
#define TEST_SUPPORT_H

#include "tokendraw_llama_request.h"

#include <check.h>

/* Adds the tests that need the model that LLAMA_MODEL names. */
void add_model_tests(TCase *tests);

static inline tkd_params seeded_params(void) {
    tkd_params params = tkd_default_params();
    params.seed = 0;
    return params;
}

#endif
