/* tokendraw in llama.cpp. Compile tokendraw_llama.c into your program, against your own llama.h.
 * tokendraw_llama_request.h makes a sampler from llama.cpp's own settings. */
#ifndef TOKENDRAW_LLAMA_H
#define TOKENDRAW_LLAMA_H

#include <llama.h>
#include <tokendraw.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A sampler that ends any chain, or stands alone. Its tkd_sampler keeps the accepted tokens, the
 * step and the state of Mirostat or adaptive-p. Set params->rules from the "llama.cpp" preset to
 * keep llama.cpp's distribution. The prompt and output are copied, and other lists are borrowed.
 * Returns NULL on failure, with the cause in *status unless that is NULL. Free it with
 * llama_sampler_free.
 *
 * - apply leaves the candidates that could be drawn, each with its p and the logit it came with.
 * - accept takes any id, LLAMA_TOKEN_NULL too.
 * - reset forgets the whole history, the prompt included, and goes back to the first step.
 * - clone takes the same time for any history. Clones may be used on different threads.
 *
 * llama.cpp aborts if a sampler selects nothing. So after a failure, apply warns once, passes over
 * NaN, and if need be selects the best token that no constraint bans. Where there is none, it
 * leaves one candidate, whose id is LLAMA_TOKEN_NULL. */
struct llama_sampler *tkd_llama_sampler(const tkd_params *params, int32_t vocab,
                                        tkd_status *status);

/* The sampler's parameters, which may be changed between tokens: for a new bitmask, say. A new
 * prompt is copied at the next draw or accept. Only the sampler sets `output`. NULL for any other
 * kind of sampler. */
tkd_params *tkd_llama_params(struct llama_sampler *sampler);

/* Why the latest draw failed, or TKD_OK. TKD_ERR_UNINITIALIZED for any other kind of sampler. */
tkd_status tkd_llama_status(const struct llama_sampler *sampler);

/* As llama_sampler_apply, but after a failure the candidates still have their ids and logits, so
 * that another sampler can use them. */
tkd_status tkd_llama_apply(struct llama_sampler *sampler, llama_token_data_array *candidates);

/* As tkd_llama_apply, for a whole row that is read where it lies, with no candidates filled first.
 * candidates->data needs room for `vocab`. `grammar` may be NULL, or a sampler that only sets
 * logits to -inf, as llama.cpp's grammars do. It is asked only about the tokens that can matter. */
tkd_status tkd_llama_apply_to_logits(struct llama_sampler *sampler, const float *logits,
                                     int32_t vocab, struct llama_sampler *grammar,
                                     llama_token_data_array *candidates);

/* The fast way: one token for each of `count` sequences, straight from the logits of the latest
 * llama_decode. Sequence i uses samplers[i], each made by tkd_llama_sampler, and the logits of
 * batch position positions[i]. Each sampler accepts its token. A sequence that fails gets token -1.
 * Where a backend sampler has run, its token is used; if it drew none, the draw is among its
 * candidates. Returns as tkd_sample does. */
tkd_status tkd_llama_sample(tkd_context *context, struct llama_context *llama,
                            struct llama_sampler *const *samplers, const int32_t *positions,
                            size_t count, llama_token *tokens);

/* As tkd_llama_sample, but nothing is accepted, so a grammar can check the token and ask again.
 * Each draw has fresh randomness. `outputs` needs tokens and one draw, and may ask for
 * log-probabilities or anything else. */
tkd_status tkd_llama_draw(tkd_context *context, struct llama_context *llama,
                          struct llama_sampler *const *samplers, const int32_t *positions,
                          size_t count, const tkd_outputs *outputs);

/* ---- For the other files of this folder. ---- */

static inline bool tkd_llama_backend_has_run(struct llama_context *llama, int32_t position) {
    return llama_get_sampled_token_ith(llama, position) != LLAMA_TOKEN_NULL ||
           llama_get_sampled_logits_ith(llama, position) != NULL;
}

/* The spare zeros are for a newer libllama, which reads hooks that this llama.h lacks. */
typedef struct {
    struct llama_sampler_i hooks;
    void *spare[16];
} tkd_llama_hooks;

/* Gives `lists`, which is from malloc, to the sampler and its clones to free. With `random_seed`,
 * the sampler takes a new seed now and at each reset. With `open_vocab`, its vocabulary grows to
 * hold the candidates. Tokens that it accepts before its first draw are a watermark's prompt. */
void tkd_llama_configure(struct llama_sampler *sampler, void *lists, bool random_seed,
                         bool open_vocab);

#ifdef __cplusplus
}
#endif

#endif
