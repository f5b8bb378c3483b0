/* The sampler that takes the place of several of llama.cpp's. */
#ifndef TKD_LLAMA_FUSED_H
#define TKD_LLAMA_FUSED_H

#include "tokendraw_llama.h"

/* Takes over a tokendraw sampler, and the chain that it replaces, which serves any draw that fails.
 * On failure it returns NULL and takes over nothing. */
struct llama_sampler *fused_sampler(struct llama_sampler *own, struct llama_sampler *replaced);

/* The chain that `sampler` replaces, or NULL if it is not a fused sampler. */
struct llama_sampler *replaced_by(const struct llama_sampler *sampler);

/* Warns once for each `cause`, which must be a static string. */
void hand_back(const char *what, const char *cause);

#endif
