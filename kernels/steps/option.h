/* Describes a number of tkd_params. Its default, its check, its message, its flag in the command
 * and its field in Python all follow from this description. */
#ifndef TKD_OPTION_H
#define TKD_OPTION_H

#include "math/numerics.h"

/* A range is its two ends, and the words for it. */
#define TKD_RANGE(least, most, words) least, most, words
#define TKD_FINITE TKD_RANGE(-FLT_MAX, FLT_MAX, "finite")
#define TKD_FINITE_FROM(least) TKD_RANGE(least, FLT_MAX, "finite and at least " #least)
#define TKD_INTEGER_FROM(least) TKD_RANGE(least, INT32_MAX, "at least " #least)
#define TKD_ZERO_TO_ONE TKD_RANGE(0, 1, "in [0, 1]")
#define TKD_BELOW_ONE TKD_RANGE(0, 0x1.fffffffffffffp-1, "in [0, 1)")

/* clang-format off */
#define TKD_OPTION(field, status, range, initial, help) \
    TKD_OPTION_IN(field, status, range, initial, help)
/* A second macro, so that `range` has become three arguments. */
#define TKD_OPTION_IN(field, status, least, most, words, initial, help)                      \
    {#field, offsetof(tkd_params, field), TKD_TYPE_OF(field), status, least, most, initial, \
     #field " must be " words, help}
#define TKD_TYPE_OF(field) _Generic(((tkd_params *)0)->field, \
    float: TKD_OPTION_FLOAT, double: TKD_OPTION_DOUBLE, int32_t: TKD_OPTION_INT32)

typedef struct {
    const tkd_option *all;
    size_t count;
} tkd_options;

#define TKD_OPTIONS(array) {array, sizeof(array) / sizeof *(array)}
/* clang-format on */

#endif
