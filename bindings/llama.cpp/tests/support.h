#ifndef TEST_SUPPORT_H
#define TEST_SUPPORT_H

#include "tokendraw_llama_request.h"

#include <check.h>

/* These need the model that LLAMA_MODEL names. */
void add_model_tests(TCase *tests);

#endif
