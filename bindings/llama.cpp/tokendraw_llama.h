/* tokendraw in llama.cpp. Compile tokendraw_llama.c into your program, against your own llama.h. */
#ifndef TOKENDRAW_LLAMA_H
#define TOKENDRAW_LLAMA_H

#include <llama.h>
#include <tokendraw.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A sampler that ends any chain, or stands alone. It keeps the history of accepted tokens, the step
 * and Mirostat's state. Set params->rules from the "llama.cpp" preset to keep llama.cpp's
 * distribution. Lists that `params` points at are borrowed. Returns NULL on failure, with the cause
 * in *status unless that is NULL. Free it with llama_sampler_free. */
struct llama_sampler *tkd_llama_sampler(const tkd_params *params, int32_t vocab,
                                        tkd_status *status);

/* The sampler's parameters, which may be changed between tokens: for a new bitmask, say. */
tkd_params *tkd_llama_params(struct llama_sampler *sampler);

/* llama.cpp aborts if a sampler selects nothing, so after a failure in a chain this one selects the
 * first candidate. This returns why the latest draw failed, or TKD_OK. */
tkd_status tkd_llama_status(const struct llama_sampler *sampler);

/* The fast way: one token for each of `count` sequences, straight from the logits of the latest
 * llama_decode. Sequence i uses samplers[i], each made by tkd_llama_sampler, and the logits of
 * batch position positions[i]. Each sampler accepts its token. A sequence that fails gets token -1.
 * Returns as tkd_sample does. */
tkd_status tkd_llama_sample(tkd_context *context, struct llama_context *llama,
                            struct llama_sampler *const *samplers, const int32_t *positions,
                            size_t count, llama_token *tokens);

#ifdef __cplusplus
}
#endif

#endif
