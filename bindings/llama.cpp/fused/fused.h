/* A fused sampler: one that replaces several of llama.cpp's. preload/ and builtin/ both use it. */
#ifndef TKD_LLAMA_FUSED_H
#define TKD_LLAMA_FUSED_H

#include "tokendraw_llama.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Makes a fused sampler. It owns the tokendraw sampler `own`, and the chain `replaced`, which
 * serves any draw that fails. On failure this returns NULL, and the caller still owns both. */
struct llama_sampler *tkd_fuse(struct llama_sampler *own, struct llama_sampler *replaced);

/* The tokendraw sampler within a fused sampler. NULL for any other sampler. */
struct llama_sampler *tkd_fused_own(const struct llama_sampler *sampler);
/* The chain that a fused sampler replaced. NULL for any other sampler. */
struct llama_sampler *tkd_fused_replaced(const struct llama_sampler *sampler);

uint32_t tkd_fused_seed(const struct llama_sampler *fused);

/* Warns that `what` is left to llama.cpp, once for each `cause`, which must be a static string. */
void tkd_hand_back(const char *what, const char *cause);

/* ---- A row whose candidates have not been filled ---- */

typedef struct {
    struct llama_sampler *chain, *fused; /* `fused` is the chain's only member */
    const float *logits;
    int32_t vocab;
    llama_token_data *room; /* a candidate for every token; it lasts as long as `fused` */
} tkd_unfilled_row;

/* Sets up `row`. False where llama.cpp must fill the candidates: if `only_member` is not a fused
 * sampler, or after a backend sampler. */
bool tkd_find_unfilled_row(tkd_unfilled_row *row, struct llama_sampler *chain,
                           struct llama_sampler *only_member, struct llama_context *llama,
                           int32_t position);

/* Points `candidates` at the row's room, and fills it as llama.cpp would. */
void tkd_fill_row(const tkd_unfilled_row *row, llama_token_data_array *candidates);

/* Points `candidates` at the row's room, and leaves there what the grammar, which may be NULL, and
 * then the chain would leave of a filled row. */
void tkd_apply_to_row(const tkd_unfilled_row *row, struct llama_sampler *grammar,
                      llama_token_data_array *candidates);

/* A position's row of logits. NULL after a backend sampler, which leaves only its survivors. */
const float *tkd_whole_logits(struct llama_context *llama, int32_t position);

/* Whether a sampler that only masks lets this token through. A reasoning budget passes
 * LLAMA_TOKEN_NULL unless it is forcing a token. */
bool tkd_passes_token(struct llama_sampler *sampler, llama_token token);

#ifdef __cplusplus
}
#endif

#endif
