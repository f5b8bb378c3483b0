/* libFuzzer: the loader gives either a sampler that works and saves again, or a reason. Random
 * bytes would never pass the checksum, so the input chooses a sampler, and then what to forge. */
#include "formats/frame.h"
#include "support/scenario.h"

#include <stdlib.h>

enum { VOCAB = 70 };

static void use(tkd_sampler *sampler) {
    static tkd_context *context;
    static const float logits[VOCAB];
    if (!context && tkd_context_create(NULL, &context) != TKD_OK)
        abort();
    int32_t token;
    tkd_batch batch = tkd_batch_of(logits, 1, VOCAB, NULL);
    tkd_outputs outputs = tkd_outputs_of(&token, NULL);
    tkd_sampler_rollback(sampler, 1);
    for (int step = 0; step < 2; step++)
        if (tkd_sample_next(context, &batch, &sampler, &outputs) > TKD_ERR_ROWS)
            abort();
    if (tkd_draw_next(context, &batch, &sampler, &outputs) > TKD_ERR_ROWS)
        abort();
}

/* Also destroys the sampler. */
static void *save(tkd_sampler *sampler, size_t *size) {
    void *bytes = malloc(*size = tkd_sampler_saved_size(sampler));
    if (tkd_sampler_save(sampler, bytes, *size) != TKD_OK)
        abort();
    tkd_sampler_destroy(sampler);
    return bytes;
}

static void try_loading(const void *bytes, size_t size) {
    tkd_sampler *sampler;
    tkd_status status = tkd_sampler_load(bytes, size, &sampler);
    if (status != TKD_OK) {
        if (sampler || (status != TKD_ERR_SAVED && status != TKD_ERR_SAVED_VERSION))
            abort();
        return;
    }
    use(sampler);
    void *again = save(sampler, &size);
    if (tkd_sampler_load(again, size, &sampler) != TKD_OK)
        abort();
    tkd_sampler_destroy(sampler);
    free(again);
}

static void *random_saved_sampler(uint64_t seed, size_t *size) {
    scenario owner = {.batch.vocab = VOCAB};
    tkd_params params;
    chooser from = {.state = seed};
    owner.groups = choose_groups(&from);
    choose_params(&owner, &from, &params);
    params.counts = NULL;
    params.counts_count = 0;
    params.rules |= TKD_RULE_HISTORY_HOLDS_ANY_ID;
    params.prompt.count %= 4;
    params.output.count %= 4;
    tkd_sampler *sampler;
    if (tkd_sampler_create(&params, &sampler) != TKD_OK)
        abort();
    free_scenario(&owner);
    use(sampler);
    return save(sampler, size);
}

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t input_size) {
    try_loading(input, input_size);
    chooser from = {0, input, input_size};
    size_t size;
    void *bytes = random_saved_sampler(choose(&from, 256), &size);
    size_t words = size / TKD_WORD - (choose(&from, 8) ? 0 : choose(&from, 64));
    for (size_t left = choose(&from, 4); left && from.left >= 2 + TKD_WORD; left--) {
        size_t at = choose(&from, words);
        tkd_store_word(bytes, at, tkd_load_word(from.bytes, 0));
        from.bytes += TKD_WORD;
        from.left -= TKD_WORD;
    }
    tkd_seal_frame(&(tkd_format){.magic = 0x52444b54, .version = 1}, bytes, words);
    try_loading(bytes, words * TKD_WORD);
    free(bytes);
    return 0;
}
