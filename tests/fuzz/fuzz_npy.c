/* libFuzzer: the .npy reader gives either an array that can be sampled or a reason. */
#include "npy/npy.h"
#include "tokendraw.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    static tkd_context *context;
    if (!context && tkd_context_create(NULL, &context) != TKD_OK)
        abort();
    FILE *file = size ? fmemopen((void *)bytes, size, "rb") : NULL;
    if (!file)
        return 0;
    npy_logits logits;
    bool loaded = npy_read(file, &logits);
    fclose(file);
    if (loaded ? logits.rows * logits.vocab * 2 > size : !logits.error[0] || logits.data)
        abort();
    if (loaded) {
        tkd_params params = tkd_default_params();
        tkd_batch batch = tkd_batch_of(logits.data, logits.rows, logits.vocab, &params);
        batch.dtype = logits.dtype;
        tkd_outputs outputs = tkd_outputs_of(NULL, NULL);
        if (tkd_sample(context, &batch, &outputs) > TKD_ERR_ROWS)
            abort();
    }
    free(logits.data);
    return 0;
}
