/* libllama's own versions of the functions that this library stands in for. */
#ifndef TKD_LLAMA_STOCK_H
#define TKD_LLAMA_STOCK_H

#include <llama.h>

/* clang-format off */
#define REPLACED(X)                                                                                \
    X(init_logit_bias) X(init_penalties) X(init_dry) X(init_top_n_sigma) X(init_top_k)             \
    X(init_typical) X(init_top_p) X(init_min_p) X(init_xtc) X(init_temp) X(init_temp_ext)          \
    X(init_dist) X(init_greedy) X(init_mirostat) X(init_mirostat_v2) X(init_adaptive_p)            \
    X(get_seed) X(clone) X(free) X(chain_add) X(chain_n) X(chain_get) X(chain_remove)             \
    X(apply) X(sample)
#define REPLACED_GETTERS(X) X(logits_ith) X(candidates_ith) X(logits_count_ith)
/* clang-format on */

/* NOLINTNEXTLINE(bugprone-macro-parentheses): it declares a member. */
#define POINTER_TO(name) __typeof__(llama_sampler_##name) *name;
/* NOLINTNEXTLINE(bugprone-macro-parentheses): it declares a member. */
#define POINTER_TO_GETTER(name) __typeof__(llama_get_sampled_##name) *name;
typedef struct {
    REPLACED(POINTER_TO)
    REPLACED_GETTERS(POINTER_TO_GETTER)
} stock_functions;

/* The first call ends the program if its libllama is not one that this library fits. */
const stock_functions *stock(void);

/* Finds a symbol in the libraries loaded after this one, even those loaded with RTLD_LOCAL. */
void *next_definition(const char *name);

#endif
