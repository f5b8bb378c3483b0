/* The logits that a job reads. The last pool is kept, since jobs come sorted by input. */
#include "bench.h"
#include "synthetic/shapes.h"

#include <errno.h>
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

/* The token ids in a list, as `print` or NumPy's `savetxt` writes one. */
static int32_t *parse_text(char *list, const char *path, const npy_logits *file) {
    static const char separators[] = " \t\r\n,[]\xEF\xBB\xBF";
    int32_t *text = zeroed(file->rows, sizeof *text);
    size_t count = 0;
    for (char *word = strtok(list, separators); word; word = strtok(NULL, separators), count++) {
        char *end;
        double id = strtod(word, &end);
        if (*end || !(id >= 0 && id < (double)file->vocab) || id != (int32_t)id)
            quit("%s: row %zu has %.40s, which is no token id below %zu", path, count, word,
                 file->vocab);
        if (count < file->rows)
            text[count] = (int32_t)id;
    }
    if (count != file->rows)
        quit("%s has %zu token ids, for %zu rows of logits", path, count, file->rows);
    return text;
}

/* The token that was sampled from each row, from the .tokens file beside the logits. NULL if there
 * is none. */
static int32_t *read_text(const char *source, const npy_logits *file) {
    char path[PATH_MAX], *list = NULL;
    const char *suffix = strrchr(source, '.');
    snprintf(path, sizeof path, "%.*s.tokens", suffix ? (int)(suffix - source) : INT_MAX, source);
    FILE *stream = fopen(path, "r");
    if (!stream && errno == ENOENT)
        return NULL;
    size_t size = 0;
    if (!stream || getdelim(&list, &size, '\0', stream) < 0)
        quit("%s: %s", path, stream && feof(stream) ? "it is empty" : strerror(errno));
    fclose(stream);
    int32_t *text = parse_text(list, path, file);
    free(list);
    return text;
}

static void check_rows(tkd_context *context, const tkd_batch *batch, const char *source) {
    int32_t *tokens = zeroed(batch->rows, sizeof *tokens);
    tkd_status *statuses = zeroed(batch->rows, sizeof *statuses);
    tkd_outputs outputs = tkd_outputs_of(tokens, statuses);
    tkd_sample(context, batch, &outputs);
    for (size_t row = 0; row < batch->rows; row++)
        if (statuses[row] != TKD_OK)
            quit("%s: row %zu: %s", source, row, tkd_status_message(statuses[row]));
    free(tokens);
    free(statuses);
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
    tkd_context *context = open_context(NULL);
    check_rows(context, &batch, source);
    batch.row_indices = order;
    batch.row_index_count = made->rows;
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
    if (shape == SHAPE_COUNT && !file.rows)
        quit("%s has no rows", work->source);
    if (shape == SHAPE_COUNT && work->dtype != TKD_F32)
        quit("%s: a file is timed as f32", work->source);

    free(kept.logits);
    free(kept.histories);
    kept_for = *work;
    rows = file.rows > rows ? file.rows : rows;
    kept = (pool){.rows = rows,
                  .distinct_rows = file.rows ? file.rows : rows,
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
