/* llama.cpp's samplers keep their settings to themselves, so each is noted as it is made. */
#ifndef TKD_LLAMA_NOTES_H
#define TKD_LLAMA_NOTES_H

#include "tokendraw_llama_request.h"

/* Letters for the samplers that --sampling-seq has none for. The capitals end a chain. */
enum { BIAS = 'b', DIST = 'D', GREEDY = 'G', MIROSTAT = 'M', ADAPTIVE_P = 'A' };

typedef struct {
    const struct llama_sampler *sampler;
    const void *state; /* the sampler's ctx, to tell it from a later one at the same address */
    char letter;
    tkd_llama_request settings; /* only this sampler's fields are set */
    const struct llama_vocab *vocab;
    void *copies; /* what `settings` points at */
} sampler_note;

/* Returns the letter of the sampler's note, or 0 if it has no note. */
char noted_letter(const struct llama_sampler *sampler);

/* Removes and returns the sampler's note, whose `copies` the caller then frees. If the sampler has
 * no note, the letter is 0. */
sampler_note take_note(const struct llama_sampler *sampler);

#endif
