/* Recipes generate a long row or list from a seed. The header of vectors.txt defines them. */
#ifndef VECTORS_RECIPES_H
#define VECTORS_RECIPES_H

#include "scanner.h"

uint32_t recipe_below(uint64_t *state, uint64_t bound);

/* Fills a row from the numbers that follow "row noise". */
void fill_noise(scanner *line, float *row, size_t length);

#endif
