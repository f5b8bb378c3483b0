/* Samples from an output layer tile by tile, so that no row of logits is ever stored. */
#include <stdio.h>
#include <tokendraw.h>

enum { ROWS = 3, VOCAB = 50000, HIDDEN = 16, TILE = 4096 };

/* Stands in for a model's numbers. */
static float made_up(uint32_t index) {
    index = (index ^ index >> 15) * 0x2c1b3c6du;
    index = (index ^ index >> 12) * 0x297a2d39u;
    return (float)(index >> 24) / 128 - 1;
}

/* The matrix product, for some columns. */
static void compute(float *logits, size_t stride, uint32_t first_id, uint32_t count) {
    for (uint32_t row = 0; row < ROWS; row++) {
        for (uint32_t i = 0; i < count; i++) {
            float sum = 0;
            for (uint32_t j = 0; j < HIDDEN; j++)
                sum += made_up(~(row * HIDDEN + j)) * made_up((first_id + i) * HIDDEN + j);
            logits[row * stride + i] = sum;
        }
    }
}

/* Greedy, top-k and the unfiltered Gumbel draw take one pass. Other settings compute the tiles
 * again in each further round. */
static tkd_status sample_tiles(tkd_split *split, const tkd_batch *batch, const tkd_outputs *outputs,
                               int *passes) {
    static float tile[ROWS * TILE];
    tkd_status status;
    tkd_split_begin(split, batch, outputs, 0);
    do {
        for (uint32_t first = 0; first < VOCAB; first += TILE) {
            uint32_t count = VOCAB - first < TILE ? VOCAB - first : TILE;
            compute(tile, count, first, count);
            tkd_slice slice = tkd_slice_of(tile, first, count);
            tkd_message message;
            tkd_split_write(split, &slice, &message);
            tkd_split_read(split, &message, 1);
        }
        ++*passes;
    } while ((status = tkd_split_end_round(split)) == TKD_AGAIN);
    return status;
}

/* Samples from whole rows, only to show that the tokens are the same. */
static tkd_status sample_whole(tkd_context *context, tkd_batch batch, int32_t *tokens) {
    static float logits[ROWS * VOCAB];
    compute(logits, VOCAB, 0, VOCAB);
    batch.logits = logits;
    tkd_outputs outputs = tkd_outputs_of(tokens, NULL);
    return tkd_sample(context, &batch, &outputs);
}

int main(void) {
    static const char *const names[ROWS] = {"greedy", "top-k", "gumbel"};
    tkd_params params[ROWS] = {tkd_default_params(), tkd_default_params(), tkd_default_params()};
    params[0].temperature = 0;
    params[1].top_k = 40;
    params[1].top_p = 0.95;
    params[2].draw = TKD_DRAW_GUMBEL;
    params[1].seed = params[2].seed = 42; /* a draw over slices needs a seed */
    tkd_batch batch = tkd_batch_of(NULL, ROWS, VOCAB, params);
    batch.params_count = ROWS;
    int32_t tokens[ROWS] = {0}, expected[ROWS] = {0};
    tkd_outputs outputs = tkd_outputs_of(tokens, NULL);

    tkd_context *context;
    tkd_split *split = NULL;
    int passes = 0;
    tkd_status status = tkd_context_create(NULL, &context);
    if (status == TKD_OK)
        status = tkd_split_create(context, &split);
    if (status == TKD_OK)
        status = sample_tiles(split, &batch, &outputs, &passes);
    if (status == TKD_OK)
        status = sample_whole(context, batch, expected);
    tkd_split_destroy(split);
    tkd_context_destroy(context);
    if (status != TKD_OK) {
        fprintf(stderr, "%s\n", tkd_status_message(status));
        return 1;
    }
    for (int row = 0; row < ROWS; row++)
        printf("%s: token %d, and %d from the whole row\n", names[row], tokens[row], expected[row]);
    printf("passes over the output layer: %d\n", passes);
    return memcmp(tokens, expected, sizeof tokens) != 0;
}
