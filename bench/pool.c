/* The logits that a job reads. The last pool is kept, since jobs come sorted by input. */
#include "bench.h"
#include "synthetic/shapes.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

#define LEAST_ROWS 16
#define SPARE_ROWS 8

static void fill_synthetic(pool *made, row_shape shape, uint32_t dtype) {
    float *row = malloc(made->vocab * sizeof *row);
    if (!row)
        quit("out of memory");
    uint64_t random = 1;
    for (size_t i = 0; i < made->rows; i++) {
        fill_row(row, made->vocab, shape, &random);
        store_as(dtype, row, made->vocab, made->logits + i * made->row_bytes);
    }
    free(row);
}

/* The token that was sampled from each row, from the .tokens file beside the logits. NULL if there
 * is none. */
static int32_t *read_text(const char *source, const npy_logits *file) {
    char *path = zeroed(strlen(source) + sizeof ".tokens", 1);
    const char *suffix = strrchr(source, '.');
    sprintf(path, "%.*s.tokens", suffix ? (int)(suffix - source) : INT_MAX, source);
    FILE *lines = fopen(path, "r");
    int32_t *text = lines ? zeroed(file->rows + 1, sizeof *text) : NULL;
    size_t count = 0;
    while (lines && count <= file->rows && fscanf(lines, "%9" SCNd32, &text[count]) == 1)
        count++;
    if (lines && (fclose(lines) || count != file->rows))
        quit("%s: it must have one token for each of the %zu rows", path, file->rows);
    free(path);
    return text;
}

/* In a random order, so that a batch has rows of several texts, as in a server. A row's history is
 * the text before it, which wraps around. A short file is repeated. */
static void fill_from_file(pool *made, const npy_logits *file, const char *source) {
    int32_t *order = zeroed(made->rows, sizeof *order), *text = read_text(source, file);
    uint64_t random = 1;
    for (size_t i = 0; i < made->rows; i++) {
        size_t other = random_below(&random, i + 1);
        order[i] = order[other];
        order[other] = (int32_t)(i % file->rows);
    }
    made->histories = text ? zeroed(made->rows * HISTORY, sizeof *text) : NULL;
    for (size_t i = 0; text && i < made->rows * HISTORY; i++) {
        size_t row = (size_t)order[i / HISTORY], back = HISTORY - i % HISTORY;
        made->histories[i] = text[(row + HISTORY * file->rows - back) % file->rows];
    }

    tkd_params params = tkd_default_params();
    tkd_batch batch = tkd_batch_of(file->data, file->rows, file->vocab, &params);
    batch.dtype = file->dtype;
    batch.row_indices = order;
    batch.row_index_count = made->rows;
    tkd_context *context = open_context(NULL);
    tkd_edit_logits(context, &batch, (float *)made->logits, NULL);
    tkd_context_destroy(context);
    free(order);
    free(text);
}

const pool *pool_for(const job *work) {
    static pool kept;
    static job kept_for;
    size_t rows = (work->rows > LEAST_ROWS ? work->rows : LEAST_ROWS) + SPARE_ROWS;
    if ((kept.is_file ? kept.rows >= rows : kept.rows == rows) &&
        strcmp(kept_for.source, work->source) == 0 && kept_for.vocab == work->vocab &&
        kept_for.dtype == work->dtype)
        return &kept;

    size_t shape = 0;
    while (shape < SHAPE_COUNT && strcmp(work->source, shape_names[shape]) != 0)
        shape++;
    npy_logits file = {.vocab = work->vocab};
    if (shape == SHAPE_COUNT && !npy_load(work->source, &file))
        quit("%s: %s", work->source, file.error);
    if (shape == SHAPE_COUNT && (!file.rows || work->dtype != TKD_F32))
        quit("%s: a file needs at least one row, and is timed as f32", work->source);

    free(kept.logits);
    free(kept.histories);
    kept_for = *work;
    rows = file.rows > rows ? file.rows : rows;
    kept = (pool){.rows = rows,
                  .vocab = file.vocab,
                  .row_bytes = file.vocab * (work->dtype == TKD_F32 ? 4 : 2),
                  .is_file = shape == SHAPE_COUNT};
    kept.logits = aligned_alloc(64, (rows * kept.row_bytes / 64 + 1) * 64);
    if (!kept.logits)
        quit("out of memory");
    if (shape < SHAPE_COUNT)
        fill_synthetic(&kept, (row_shape)shape, work->dtype);
    else
        fill_from_file(&kept, &file, work->source);
    free(file.data);
    return &kept;
}
