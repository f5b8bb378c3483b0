#include "recipes.h"

static uint32_t next(uint64_t *state) {
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(*state >> 32);
}

uint32_t recipe_below(uint64_t *state, uint64_t bound) {
    return (uint32_t)(next(state) * bound >> 32);
}

void fill_noise(scanner *line, float *row, size_t length) {
    uint64_t state = scan_unsigned(line, UINT64_MAX), levels = scan_unsigned(line, UINT16_MAX);
    float step = scan_float(line);
    for (size_t token = 0; token < length; token++) {
        int32_t zeros = 32;
        for (uint32_t bits = next(&state); bits; bits >>= 1)
            zeros--;
        row[token] =
            (float)((zeros - 4) * (int32_t)levels + (int32_t)recipe_below(&state, levels)) * step;
    }
}
