#ifndef TKD_SELF_TEST_H
#define TKD_SELF_TEST_H

#include "backends.h"

/* False if the compiler has fused or reordered float operations, under a flag that no macro shows.
 */
bool tkd_rounds_as_written(const tkd_backend *backend);

#endif
