/* Checks at run time that compiler flags have not changed the library's arithmetic. */
#ifndef TKD_SELF_TEST_H
#define TKD_SELF_TEST_H

#include "backends.h"

/* False if the compiler has fused or reordered float operations, under a flag no macro shows. */
bool tkd_rounds_as_written(const tkd_backend *backend);

#endif
