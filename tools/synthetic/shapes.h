/* Synthetic logits for `tokendraw check`, the tests and the benchmark. They use no libm function
 * that rounds, so a seed gives the same bits on every machine. */
#ifndef SHAPES_H
#define SHAPES_H

#include <stddef.h>
#include <stdint.h>

typedef enum {
    SHAPE_PEAKED, /* 20 - 2 ln(rank), plus noise of +-0.25, shuffled */
    SHAPE_FLAT,   /* 20 - ln(rank), with the same noise, shuffled */
    SHAPE_CONSTANT,
    SHAPE_ASCENDING,
    SHAPE_DESCENDING,
    SHAPE_TIED,   /* eight values in all */
    SHAPE_SPARSE, /* mostly -inf */
    SHAPE_COUNT
} row_shape;

extern const char *const shape_names[SHAPE_COUNT];

/* SplitMix64. */
uint64_t next_random(uint64_t *state);
size_t random_below(uint64_t *state, size_t bound);
double random_unit(uint64_t *state);

void fill_row(float *row, size_t vocab, row_shape shape, uint64_t *state);

/* Stores floats as TKD_F32, TKD_F16 or TKD_BF16, rounding towards zero. */
void store_as(uint32_t dtype, const float *values, size_t count, void *stored);

#endif
