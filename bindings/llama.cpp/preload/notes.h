/* llama.cpp's samplers keep their settings to themselves, so each is noted as it is made. */
#ifndef TKD_LLAMA_NOTES_H
#define TKD_LLAMA_NOTES_H

#include "tokendraw_llama_request.h"

/* Beside the letters of --sampling-seq. The capitals end a chain. */
enum { BIAS = 'b', DIST = 'D', GREEDY = 'G', MIROSTAT = 'M', ADAPTIVE_P = 'A' };

typedef struct {
    const struct llama_sampler *sampler;
    const void *state; /* the sampler's ctx, to tell it from a later one at the same address */
    char letter;
    tkd_llama_request settings; /* only this sampler's fields are set */
    const struct llama_vocab *vocab;
    void *copies; /* what `settings` points at */
} sampler_note;

/* Whether this sampler has a note, and its letter if so; otherwise 0. */
char noted_letter(const struct llama_sampler *sampler);

/* Removes the sampler's note, whose `copies` the caller then frees. Its letter is 0 if none. */
sampler_note take_note(const struct llama_sampler *sampler);

#endif
