/* The logits that a job reads. The last pool is kept, since jobs come sorted by input. */
#include "bench.h"
#include "synthetic/shapes.h"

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

/* Rows spread evenly over the file, repeated if it has too few. */
static void fill_from_file(pool *made, const npy_logits *file) {
    tkd_params params = tkd_default_params();
    tkd_batch batch = tkd_batch_of(file->data, file->rows, file->vocab, &params);
    batch.dtype = file->dtype;
    batch.row_index_count = 1;
    tkd_context *context = open_context(NULL);
    for (size_t i = 0; i < made->rows; i++) {
        size_t row = file->rows > made->rows ? i * file->rows / made->rows : i % file->rows;
        batch.row_indices = &(int32_t){(int32_t)row};
        tkd_edit_logits(context, &batch, (float *)made->logits + i * made->vocab, NULL);
    }
    tkd_context_destroy(context);
}

const pool *pool_for(const job *work) {
    static pool kept;
    static job kept_for;
    size_t rows = (work->rows > LEAST_ROWS ? work->rows : LEAST_ROWS) + SPARE_ROWS;
    if (kept.rows == rows && strcmp(kept_for.source, work->source) == 0 &&
        kept_for.vocab == work->vocab && kept_for.dtype == work->dtype)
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
    kept_for = *work;
    kept = (pool){NULL, rows, file.vocab, file.vocab * (work->dtype == TKD_F32 ? 4 : 2)};
    kept.logits = aligned_alloc(64, (rows * kept.row_bytes / 64 + 1) * 64);
    if (!kept.logits)
        quit("out of memory");
    if (shape < SHAPE_COUNT)
        fill_synthetic(&kept, (row_shape)shape, work->dtype);
    else
        fill_from_file(&kept, &file);
    free(file.data);
    return &kept;
}
