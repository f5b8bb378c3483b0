#include "slicing.h"

#include "math/numerics.h"
#include "synthetic/shapes.h"

#include <stdlib.h>

slicing even_slices(size_t count, size_t vocab) {
    slicing cut = {.count = count};
    for (size_t i = 0; i < count; i++)
        cut.ends[i] = vocab * (i + 1) / count;
    return cut;
}

slicing random_slices(size_t vocab, uint64_t *state) {
    size_t most = random_below(state, 8) ? 4 : MOST_SLICES;
    slicing cut = {.count = 1 + random_below(state, most)};
    cut.as_tiles = random_below(state, 4) == 0;
    for (size_t i = 0, end = 0; i < cut.count; i++) {
        size_t left = vocab - end, fair = 2 * left / (cut.count - i + 1);
        size_t next = end + random_below(state, 1 + (random_below(state, 4) ? fair : 2));
        if (random_below(state, 3) == 0)
            next = next / 32 * 32 + random_below(state, 2);
        end = cut.ends[i] = tkd_min_size(tkd_max_size(next, end), vocab);
    }
    cut.ends[cut.count - 1] = vocab;
    return cut;
}

tkd_slice slice_at(const slicing *cut, size_t index, const tkd_batch *batch) {
    size_t first = index ? cut->ends[index - 1] : 0;
    const char *logits = (const char *)batch->logits + first * tkd_dtype_size(batch->dtype);
    tkd_slice slice = tkd_slice_of(logits, (uint32_t)first, cut->ends[index] - first);
    slice.stride = batch->stride;
    return slice;
}

/* Each message is copied to an odd address, and ends where its allocation does. */
static void play_round(tkd_split *split, const tkd_batch *batch, slicing *cut) {
    tkd_message sent[MOST_SLICES];
    unsigned char *copies[MOST_SLICES] = {NULL};
    for (size_t i = 0; i < cut->count; i++) {
        tkd_slice slice = slice_at(cut, i, batch);
        tkd_message message;
        tkd_split_write(split, &slice, &message);
        cut->bytes += message.length;
        /* tokendraw.h promises that no message is longer than this. */
        if (message.length > 40 + batch->rows * (slice.count * tkd_dtype_size(batch->dtype) + 6))
            abort();
        while (!(copies[i] = malloc(message.length + 1))) /* a test may fail one malloc */
            continue;
        message.bytes = memcpy(copies[i] + 1, message.bytes, message.length);
        if (cut->tamper)
            cut->tamper(copies[i] + 1, &message.length, cut->rounds, i);
        sent[(cut->count - i + cut->rounds) % cut->count] = message;
        if (cut->as_tiles)
            tkd_split_read(split, &message, 1);
    }
    if (!cut->as_tiles)
        tkd_split_read(split, sent, cut->count);
    for (size_t i = 0; i < cut->count; i++)
        free(copies[i]);
    cut->rounds++;
}

tkd_status sample_in_slices(tkd_context *context, const tkd_batch *batch,
                            const tkd_outputs *outputs, slicing *cut) {
    tkd_split *split;
    tkd_status status = tkd_split_create(context, &split);
    if (status != TKD_OK)
        return status;
    tkd_batch whole = *batch;
    whole.logits = NULL;
    cut->rounds = cut->bytes = 0;
    if (cut->samplers)
        tkd_split_begin_next(split, &whole, cut->samplers, outputs, 0);
    else
        tkd_split_begin(split, &whole, outputs, 0);
    do
        play_round(split, batch, cut);
    while ((status = tkd_split_end_round(split)) == TKD_AGAIN);
    tkd_split_destroy(split);
    return status;
}
