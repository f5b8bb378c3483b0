#include "check.h"

#include "../synthetic/shapes.h"
#include "../vectors/vectors.h"
#include "context.h"
#include "input.h"

/* The bytes of vectors/vectors.txt. A compiler flag that spoils every backend alike gets past the
 * reference, but not past these vectors. */
static const char frozen_vectors[] = {
#include "frozen_vectors.inc"
};

#define MOST_ROWS 64 /* compared at a time, which bounds the memory */

static const struct {
    float temperature;
    int32_t top_k;
    double top_p, min_p;
    bool serving;
} settings[] = {
    {0.8f, 40, 0.95, 0, false}, {0, 0, 1, 0, false},    {1, 0, 1, 0, false},
    {1, 0, 0.9, 0, false},      {1, 0, 1, 0.05, false}, {1.5f, 5000, 0.999, 0, false},
    {0.7f, 50, 0.9, 0, true},
};

#define SETTING_COUNT (sizeof settings / sizeof *settings)
#define MOST_BACKENDS 8

typedef struct {
    size_t backends;
    tkd_context *contexts[MOST_BACKENDS]; /* the last is the reference */
    size_t differing[MOST_BACKENDS], compared;
} comparison;

typedef struct {
    int32_t tokens[MOST_ROWS], status[MOST_ROWS];
    float logprobs[MOST_ROWS];
    float *probs;
} results;

static tkd_params make_params(size_t setting, size_t vocab, int32_t history[64], uint32_t *mask) {
    tkd_params params = tkd_default_params();
    params.temperature = settings[setting].temperature;
    params.top_k = settings[setting].top_k;
    params.top_p = settings[setting].top_p;
    params.min_p = settings[setting].min_p;
    params.seed = setting;
    if (!settings[setting].serving)
        return params;
    uint64_t random = 1;
    for (size_t i = 0; i < 64; i++)
        history[i] = (int32_t)random_below(&random, vocab);
    for (size_t i = 0; i <= vocab / 32; i++)
        mask[i] = (uint32_t)next_random(&random) | 1;
    params.output = (tkd_ids){history, 64};
    params.repetition_penalty = 1.2f;
    params.frequency_penalty = 0.1f;
    params.bitmask = mask;
    params.bitmask_words = vocab / 32 + 1;
    return params;
}

static void run(tkd_context *context, const tkd_batch *batch, results *into) {
    tkd_outputs outputs = tkd_outputs_of(into->tokens, into->status);
    outputs.logprobs = into->logprobs;
    tkd_status status = tkd_sample(context, batch, &outputs);
    if (status <= TKD_ERR_ROWS)
        status = tkd_probs(context, batch, into->probs, NULL);
    if (status > TKD_ERR_ROWS)
        quit("%s", tkd_status_message(status));
}

static bool same_bits(const void *a, const void *b, size_t count) {
    return memcmp(a, b, count * sizeof(float)) == 0;
}

static size_t count_differing(const tkd_batch *batch, const results *a, const results *b) {
    size_t differing = 0, vocab = batch->vocab;
    for (size_t row = 0; row < batch->rows; row++)
        differing += a->tokens[row] != b->tokens[row] || a->status[row] != b->status[row] ||
                     !same_bits(&a->logprobs[row], &b->logprobs[row], 1) ||
                     !same_bits(a->probs + row * vocab, b->probs + row * vocab, vocab);
    return differing;
}

static void compare(comparison *all, const npy_logits *logits) {
    size_t vocab = logits->vocab, most = logits->rows < MOST_ROWS ? logits->rows : MOST_ROWS;
    results expected = {.probs = allocate(most, vocab * sizeof(float))};
    results actual = {.probs = allocate(most, vocab * sizeof(float))};
    uint32_t *mask = allocate(vocab / 32 + 1, sizeof *mask);
    int32_t history[64];
    for (size_t setting = 0; setting < SETTING_COUNT; setting++) {
        tkd_params params = make_params(setting, vocab, history, mask);
        for (size_t first = 0; first < logits->rows; first += most) {
            size_t rows = logits->rows - first < most ? logits->rows - first : most;
            size_t offset = first * vocab * (logits->dtype == TKD_F32 ? 4 : 2);
            tkd_batch batch = tkd_batch_of((char *)logits->data + offset, rows, vocab, &params);
            batch.dtype = logits->dtype;
            run(all->contexts[all->backends - 1], &batch, &expected);
            for (size_t backend = 0; backend + 1 < all->backends; backend++) {
                run(all->contexts[backend], &batch, &actual);
                all->differing[backend] += count_differing(&batch, &expected, &actual);
            }
            all->compared += rows;
        }
    }
}

static npy_logits synthetic(size_t vocab, uint32_t dtype) {
    npy_logits logits = {.data = allocate(SHAPE_COUNT, vocab * sizeof(float)),
                         .dtype = dtype,
                         .rows = SHAPE_COUNT,
                         .vocab = vocab};
    float *rows = allocate(SHAPE_COUNT, vocab * sizeof(float));
    uint64_t random = vocab;
    for (size_t shape = 0; shape < SHAPE_COUNT; shape++)
        fill_row(rows + shape * vocab, vocab, (row_shape)shape, &random);
    store_as(dtype, rows, SHAPE_COUNT * vocab, logits.data);
    return logits;
}

static double microseconds_per_row(tkd_context *context, const npy_logits *logits) {
    tkd_params params = make_params(0, logits->vocab, NULL, NULL);
    tkd_batch batch = tkd_batch_of(logits->data, logits->rows, logits->vocab, &params);
    batch.dtype = logits->dtype;
    tkd_outputs outputs = tkd_outputs_of(allocate(logits->rows, sizeof(int32_t)), NULL);
    double start = seconds_now();
    for (; seconds_now() - start < 0.05; params.step++)
        tkd_sample(context, &batch, &outputs);
    return (seconds_now() - start) * 1e6 / (double)params.step / (double)logits->rows;
}

static bool passes_frozen_vectors(const comparison *all) {
    size_t passed = 0, failed = 0;
    for (size_t backend = 0; backend < all->backends; backend++) {
        vectors_result result =
            run_vectors(all->contexts[backend], frozen_vectors, sizeof frozen_vectors, NULL);
        if (result.failed)
            printf("%-10s FAILS %zu frozen vectors, first %s\n", tkd_backend_name(backend),
                   result.failed, result.first_failure);
        passed = result.passed;
        failed += result.failed;
    }
    if (!failed)
        printf("Every backend gives the bits of all %zu frozen vectors.\n", passed);
    return !failed;
}

int check(const options *given) {
    npy_logits logits = given->file ? load_logits(given) : synthetic(50257, TKD_F32);
    if (!logits.rows)
        quit("%s has no rows", given->file);
    comparison all = {0};
    tkd_config config = tkd_default_config();
    config.threads = 1;
    while ((config.backend = tkd_backend_name(all.backends)))
        all.contexts[all.backends++] = open_context(&config);
    compare(&all, &logits);
    for (size_t vocab = 1; !given->file && vocab < 5000; vocab += vocab / 2 + 1) {
        npy_logits small = synthetic(vocab, (uint32_t)(vocab % 3));
        compare(&all, &small);
    }

    int status = passes_frozen_vectors(&all) ? 0 : EXIT_ROW_FAILED;
    printf("Tokens, probabilities and log-probabilities, bit for bit, under %zu settings.\n"
           "Time: T 0.8, top-k 40, top-p 0.95, V = %zu, one thread.\n",
           SETTING_COUNT, logits.vocab);
    for (size_t backend = 0; backend < all.backends; backend++) {
        printf("%-10s %9.1f us/row", tkd_backend_name(backend),
               microseconds_per_row(all.contexts[backend], &logits));
        if (all.differing[backend]) {
            printf("   DIFFERS from the reference on %zu of %zu rows", all.differing[backend],
                   all.compared);
            status = EXIT_ROW_FAILED;
        } else if (backend + 1 < all.backends) {
            printf("   agrees with the reference on all %zu rows", all.compared);
        }
        putchar('\n');
        tkd_context_destroy(all.contexts[backend]);
    }
    return status;
}
