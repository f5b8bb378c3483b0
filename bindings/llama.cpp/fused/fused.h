/* The sampler that takes the place of several of llama.cpp's, for the preload and the built-in. */
#ifndef TKD_LLAMA_FUSED_H
#define TKD_LLAMA_FUSED_H

#include "tokendraw_llama.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Takes over a tokendraw sampler, and the chain that it replaces, which serves any draw that fails.
 * On failure it returns NULL and takes over nothing. */
struct llama_sampler *tkd_fuse(struct llama_sampler *own, struct llama_sampler *replaced);

/* Its two parts. NULL for any other sampler. */
struct llama_sampler *tkd_fused_own(const struct llama_sampler *sampler);
struct llama_sampler *tkd_fused_replaced(const struct llama_sampler *sampler);

uint32_t tkd_fused_seed(const struct llama_sampler *fused);

/* Warns once for each `cause`, which must be a static string. */
void tkd_hand_back(const char *what, const char *cause);

/* ---- A row whose candidates have not been filled ---- */

typedef struct {
    struct llama_sampler *chain, *fused; /* the second is all that the first holds */
    const float *logits;
    int32_t vocab;
    llama_token_data *room; /* for every token; it lasts as long as `fused` */
} tkd_unfilled_row;

/* False where llama.cpp must fill them: for any other sampler, or after a backend sampler. */
bool tkd_find_unfilled_row(tkd_unfilled_row *row, struct llama_sampler *chain,
                           struct llama_sampler *only_member, struct llama_context *llama,
                           int32_t position);

/* These point `candidates` at the row's room. The first fills it as llama.cpp would. The second
 * leaves what the grammar, which may be NULL, and then the chain would leave of that. */
void tkd_fill_row(const tkd_unfilled_row *row, llama_token_data_array *candidates);
void tkd_apply_to_row(const tkd_unfilled_row *row, struct llama_sampler *grammar,
                      llama_token_data_array *candidates);

/* NULL after a backend sampler, which leaves only its survivors. */
const float *tkd_whole_logits(struct llama_context *llama, int32_t position);

/* Whether a sampler that only masks lets this token through. A reasoning budget passes
 * LLAMA_TOKEN_NULL unless it is forcing a token. */
bool tkd_passes_token(struct llama_sampler *sampler, llama_token token);

#ifdef __cplusplus
}
#endif

#endif
