/* The rows go in chunks, so that the outputs need little memory. */
#include "sample.h"

#include "context.h"
#include "input.h"
#include "ranges.h"

#define CHUNK_BYTES (8 << 20)

static size_t least(size_t a, size_t b) { return a < b ? a : b; }

static size_t top_n_of(const options *given, size_t vocab) {
    return given->logprobs > 0 ? least((size_t)given->logprobs, vocab) : 0;
}

static size_t rows_per_chunk(const options *given, size_t vocab) {
    /* A token, its log-probability, its rank, why it finishes, and its uniform. */
    size_t per_draw = 3 * sizeof(int32_t) + sizeof(float) + sizeof(double);
    size_t per_top_token = sizeof(int32_t) + sizeof(float);
    size_t per_row = sizeof(tkd_status) + (size_t)given->draws * per_draw +
                     top_n_of(given, vocab) * per_top_token;
    return per_row < CHUNK_BYTES ? CHUNK_BYTES / per_row : 1;
}

static tkd_outputs make_outputs(const options *given, size_t rows, size_t vocab) {
    size_t draws = (size_t)given->draws;
    tkd_outputs outputs =
        tkd_outputs_of(allocate(rows, draws * sizeof(int32_t)), allocate(rows, sizeof(tkd_status)));
    outputs.draws = (uint32_t)draws;
    outputs.finished = allocate(rows, draws * sizeof(int32_t));
    if (given->logprobs >= 0) {
        outputs.logprobs = allocate(rows, draws * sizeof(float));
        outputs.ranks = allocate(rows, draws * sizeof(int32_t));
        outputs.top_n = top_n_of(given, vocab);
        outputs.top_ids = allocate(rows, outputs.top_n * sizeof(int32_t));
        outputs.top_logprobs = allocate(rows, outputs.top_n * sizeof(float));
    }
    return outputs;
}

static double *repeated(double value, size_t count) {
    double *values = allocate(count, sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = value;
    return values;
}

static size_t vocab_of(const options *given, const npy_logits *logits) {
    return given->vocab ? (size_t)given->vocab : logits->vocab;
}

/* `count` of the rows to be sampled, from the one at `first`. */
static tkd_batch chunk_of(const options *given, const npy_logits *logits, size_t first,
                          size_t count, const tkd_params *params) {
    tkd_batch batch = tkd_batch_of(logits->data, logits->rows, logits->vocab, params);
    batch.dtype = logits->dtype;
    batch.vocab = vocab_of(given, logits);
    if (given->rows.ids) {
        batch.row_indices = given->rows.ids + first;
        batch.row_index_count = count;
    } else {
        size_t row_bytes = logits->vocab * (logits->dtype == TKD_F32 ? 4 : 2);
        batch.logits = (const char *)logits->data + first * row_bytes;
        batch.rows = count;
    }
    return batch;
}

static void print_row(const tkd_outputs *outputs, size_t row) {
    for (size_t draw = 0, at = row * outputs->draws; draw < outputs->draws; draw++, at++) {
        printf("%s%d", draw ? " " : "", outputs->tokens[at]);
        if (outputs->logprobs && outputs->status[row] == TKD_OK)
            printf(" logprob=%.6g rank=%d", outputs->logprobs[at], outputs->ranks[at]);
        if (outputs->finished[at])
            printf(" finished=%d", outputs->finished[at]);
    }
    for (size_t i = 0, at = row * outputs->top_n; i < outputs->top_n; i++, at++)
        if (outputs->top_ids[at] >= 0)
            printf("%s%d:%.6g", i ? "," : " top=", outputs->top_ids[at], outputs->top_logprobs[at]);
    putchar('\n');
}

/* The rows that failed, by status. A status from TKD_ERR_ROW_INDEX on blames an option. */
typedef struct {
    size_t count[TKD_ERR_ROW_INDEX], first_row[TKD_ERR_ROW_INDEX];
    tkd_fault no_token; /* of the first such row */
} failures;

/* Returns what stops the whole run, or TKD_OK. */
static tkd_status sample_chunk(tkd_context *context, const tkd_batch *batch,
                               const tkd_outputs *outputs, size_t count) {
    tkd_status status = tkd_sample(context, batch, outputs);
    if (status != TKD_ERR_ROWS)
        return status;
    for (size_t i = 0; i < count; i++)
        if (outputs->status[i] >= TKD_ERR_ROW_INDEX)
            return outputs->status[i];
    return TKD_OK;
}

static int report(const failures *failed) {
    int exit_status = 0;
    fflush(stdout); /* so that the messages follow the tokens where both go to one file */
    for (tkd_status cause = 0; cause < TKD_ERR_ROW_INDEX; cause++) {
        if (!failed->count[cause])
            continue;
        fprintf(stderr, "tokendraw: row %zu", failed->first_row[cause]);
        if (failed->count[cause] > 1)
            fprintf(stderr, " and %zu more", failed->count[cause] - 1);
        bool tolerable = cause == TKD_ERR_NAN || cause == TKD_ERR_INFINITY;
        fprintf(stderr, ": %s%s\n",
                cause == TKD_ERR_NO_TOKEN ? failed->no_token.message : tkd_status_message(cause),
                tolerable ? "; --tolerate-non-finite accepts it" : "");
        exit_status = EXIT_ROW_FAILED;
    }
    return exit_status;
}

static int sample_rows(const options *given, const npy_logits *logits) {
    size_t vocab = vocab_of(given, logits),
           rows = given->rows.ids ? given->rows.count : logits->rows;
    size_t most = least(rows, rows_per_chunk(given, vocab));
    tkd_outputs outputs = make_outputs(given, most, vocab);
    tkd_params params = given->params;
    if (given->has_uniform)
        params.uniforms = repeated(given->uniform, most * outputs.draws);

    failures failed = {.no_token.message = tkd_status_message(TKD_ERR_NO_TOKEN)};
    tkd_context *context = open_context(&given->config);
    for (size_t first = 0; first < rows && !ferror(stdout); first += most) {
        size_t count = least(most, rows - first);
        /* Row i of a call takes stream + i, so the tokens are those of one call on every row. */
        params.stream = given->params.stream + (uint32_t)first;
        tkd_batch batch = chunk_of(given, logits, first, count, &params);
        tkd_status status = sample_chunk(context, &batch, &outputs, count);
        if (status != TKD_OK) {
            tkd_context_destroy(context);
            quit("%s", tkd_status_message(status));
        }
        for (size_t i = 0; i < count; i++) {
            print_row(&outputs, i);
            tkd_status cause = outputs.status[i];
            if (cause == TKD_ERR_NO_TOKEN && !failed.count[cause])
                tkd_why_no_token(context, &batch, NULL, i, &failed.no_token);
            if (cause != TKD_OK && failed.count[cause]++ == 0)
                failed.first_row[cause] =
                    given->rows.ids ? (size_t)given->rows.ids[first + i] : first + i;
        }
    }
    tkd_context_destroy(context);
    return report(&failed);
}

int sample(const options *given) {
    if (!given->file)
        quit("sample needs a .npy file: see tokendraw --help");
    require_ranges(given);
    /* Refuses a bad backend or thread count before the file is read. */
    tkd_context_destroy(open_context(&given->config));
    npy_logits logits = load_logits(given);
    return sample_rows(given, &logits);
}
