#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <tokendraw_llama_request.h>

int main(void) {
    struct llama_model_params settings = llama_model_default_params();
    settings.vocab_only = true;
    struct llama_model *model = llama_model_load_from_file(getenv("LLAMA_MODEL"), settings);
    const struct llama_vocab *vocab = llama_model_get_vocab(model);
#include "statements.inc"
    assert(sampler);
}
