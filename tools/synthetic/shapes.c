#include "shapes.h"

#include "tokendraw.h"

#include <math.h>

const char *const shape_names[SHAPE_COUNT] = {"peaked",     "flat", "constant", "ascending",
                                              "descending", "tied", "sparse"};

uint64_t next_random(uint64_t *state) {
    uint64_t mixed = *state += 0x9e3779b97f4a7c15u;
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9u;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111ebu;
    return mixed ^ mixed >> 31;
}

size_t random_below(uint64_t *state, size_t bound) {
    return bound ? (size_t)(next_random(state) % bound) : 0;
}

double random_unit(uint64_t *state) { return (double)(next_random(state) >> 11) * 0x1p-53; }

/* ln m = 2 atanh((m - 1) / (m + 1)), summed to 1e-8. */
static double portable_log(size_t value) {
    int exponent;
    double mantissa = frexp((double)value, &exponent);
    double ratio = (mantissa - 1) / (mantissa + 1), square = ratio * ratio, series = 0;
    for (int term = 15; term > 0; term -= 2)
        series = series * square + 1.0 / term;
    return 2 * ratio * series + exponent * 0.6931471805599453;
}

static void fill_zipf(float *row, size_t vocab, double slope, uint64_t *state) {
    for (size_t rank = 0; rank < vocab; rank++) {
        size_t other = random_below(state, rank + 1);
        if (other != rank)
            row[rank] = row[other];
        row[other] = (float)(20 - slope * portable_log(rank + 1) + (random_unit(state) - 0.5) / 2);
    }
}

static float simple_logit(row_shape shape, size_t id, size_t vocab, uint64_t *state) {
    switch (shape) {
    case SHAPE_ASCENDING:
        return (float)(10.0 * (double)id / (double)vocab);
    case SHAPE_DESCENDING:
        return (float)(-10.0 * (double)id / (double)vocab);
    case SHAPE_TIED:
        return (float)random_below(state, 8) / 2 - 2;
    case SHAPE_SPARSE:
        return random_below(state, 50) ? -INFINITY : (float)(8 * random_unit(state) - 4);
    default:
        return 1.5f;
    }
}

void fill_row(float *row, size_t vocab, row_shape shape, uint64_t *state) {
    if (shape == SHAPE_PEAKED || shape == SHAPE_FLAT) {
        fill_zipf(row, vocab, shape == SHAPE_PEAKED ? 2 : 1, state);
        return;
    }
    for (size_t id = 0; id < vocab; id++)
        row[id] = simple_logit(shape, id, vocab, state);
    if (shape == SHAPE_SPARSE)
        row[random_below(state, vocab)] = 0;
}

static uint16_t narrow(uint32_t dtype, float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    if (isnan(value))
        return 0x7fff;
    if (dtype == TKD_BF16)
        return (uint16_t)(bits >> 16);
    float size = fabsf(value);
    uint32_t magnitude = isinf(value)      ? 0x7c00
                         : size >= 65504   ? 0x7bff
                         : size < 0x1p-14f ? (uint32_t)(size * 0x1p24f)
                                           : ((bits & 0x7fffffff) >> 13) - ((127 - 15) << 10);
    return (uint16_t)((bits >> 16 & 0x8000) | magnitude);
}

void store_as(uint32_t dtype, const float *values, size_t count, void *stored) {
    if (dtype == TKD_F32) {
        memcpy(stored, values, count * sizeof *values);
        return;
    }
    for (size_t i = 0; i < count; i++)
        ((uint16_t *)stored)[i] = narrow(dtype, values[i]);
}
