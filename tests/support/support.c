#include "support.h"

#include <stdio.h>

static tkd_context *contexts[8];
static void **temporaries;
static size_t temporary_count;

size_t backend_count(void) {
    size_t count = 0;
    while (tkd_backend_name(count))
        count++;
    return count;
}

tkd_context *new_context(size_t index, uint32_t threads) {
    tkd_config config = tkd_default_config();
    config.backend = tkd_backend_name(index);
    config.threads = threads;
    config.force_threads = 1;
    tkd_context *context;
    ck_assert_int_eq(tkd_context_create(&config, &context), TKD_OK);
    return context;
}

tkd_context *backend(size_t index) {
    if (!contexts[index])
        contexts[index] = new_context(index, 1);
    return contexts[index];
}

tkd_context *reference(void) { return backend(backend_count() - 1); }

void free_backends(void) {
    for (size_t i = 0; i < backend_count(); i++)
        tkd_context_destroy(contexts[i]);
}

bool is_light(void) { return getenv("TOKENDRAW_TEST_LIGHT") != NULL; }

void *temporary(size_t count, size_t size) {
    void **grown = realloc(temporaries, (temporary_count + 1) * sizeof *temporaries);
    void *memory = calloc(count ? count : 1, size);
    if (!grown || !memory)
        abort();
    temporaries = grown;
    return temporaries[temporary_count++] = memory;
}

void free_temporaries(void) {
    while (temporary_count)
        free(temporaries[--temporary_count]);
}

float *make_rows(size_t rows, size_t vocab, row_shape shape, uint64_t seed) {
    float *logits = temporary(rows * vocab, sizeof *logits);
    for (size_t row = 0; row < rows; row++)
        fill_row(logits + row * vocab, vocab, shape, &seed);
    return logits;
}

tkd_params seeded_params(void) {
    tkd_params params = tkd_default_params();
    params.seed = 0;
    return params;
}

uint32_t rules_of(const char *preset) {
    uint32_t rules = 0;
    ck_assert_int_eq(tkd_preset_rules(preset, &rules), TKD_OK);
    return rules;
}

static tkd_status sample(tkd_context *context, const tkd_batch *batch, int32_t *token) {
    tkd_status status = -1;
    tkd_outputs outputs = tkd_outputs_of(token, &status);
    tkd_status returned = tkd_sample(context, batch, &outputs);
    ck_assert_int_eq(returned, status == TKD_OK ? TKD_OK : TKD_ERR_ROWS);
    ck_assert((*token == -1) == (status != TKD_OK));
    return status;
}

tkd_status status_of(tkd_context *context, tkd_params params, const float *logits, size_t vocab) {
    tkd_batch batch = tkd_batch_of(logits, 1, vocab, &params);
    int32_t token = 0;
    return sample(context, &batch, &token);
}

int32_t token_of(tkd_context *context, tkd_params params, const float *logits, size_t vocab) {
    tkd_batch batch = tkd_batch_of(logits, 1, vocab, &params);
    int32_t token = 0;
    ck_assert_int_eq(sample(context, &batch, &token), TKD_OK);
    return token;
}

int32_t token_at(tkd_context *context, tkd_params params, double uniform, const float *logits,
                 size_t vocab) {
    params.uniforms = &uniform;
    return token_of(context, params, logits, vocab);
}

float *probs_of(tkd_context *context, tkd_params params, const float *logits, size_t vocab) {
    tkd_batch batch = tkd_batch_of(logits, 1, vocab, &params);
    float *probs = temporary(vocab, sizeof *probs);
    ck_assert_int_eq(tkd_probs(context, &batch, probs, NULL), TKD_OK);
    return probs;
}

float *edited_of(tkd_context *context, tkd_params params, const float *logits, size_t vocab) {
    tkd_batch batch = tkd_batch_of(logits, 1, vocab, &params);
    float *edited = temporary(vocab, sizeof *edited);
    ck_assert_int_eq(tkd_edit_logits(context, &batch, edited, NULL), TKD_OK);
    return edited;
}

size_t count_kept(tkd_context *context, tkd_params params, const float *logits, size_t vocab) {
    const float *probs = probs_of(context, params, logits, vocab);
    size_t kept = 0;
    for (size_t id = 0; id < vocab; id++)
        kept += probs[id] != 0;
    return kept;
}

uint64_t kept_set(tkd_context *context, tkd_params params, const float *logits, size_t vocab) {
    const float *probs = probs_of(context, params, logits, vocab);
    uint64_t kept = 0;
    for (size_t id = 0; id < vocab; id++)
        kept |= (uint64_t)(probs[id] != 0) << id;
    return kept;
}

tkd_sampler *sampler_of(tkd_params params) {
    tkd_sampler *sampler;
    ck_assert_int_eq(tkd_sampler_create(&params, &sampler), TKD_OK);
    return sampler;
}

int32_t next_token(tkd_context *context, tkd_sampler *sampler, const float *logits, size_t vocab) {
    tkd_batch batch = tkd_batch_of(logits, 1, vocab, NULL);
    int32_t token = 0;
    tkd_outputs outputs = tkd_outputs_of(&token, NULL);
    ck_assert_int_eq(tkd_sample_next(context, &batch, &sampler, &outputs), TKD_OK);
    return token;
}

unsigned char *saved_bytes(const tkd_sampler *sampler, size_t *size) {
    *size = tkd_sampler_saved_size(sampler);
    unsigned char *bytes = (unsigned char *)temporary(*size + 1, 1) + 1; /* at an odd address */
    ck_assert_int_eq(tkd_sampler_save(sampler, bytes, *size), TKD_OK);
    return bytes;
}

void assert_close(const float *actual, const float *expected, size_t count) {
    for (size_t i = 0; i < count; i++) {
        bool exact = expected[i] == 0 || isinf(expected[i]);
        ck_assert_msg(exact ? actual[i] == expected[i] : fabsf(actual[i] - expected[i]) < 1e-6f,
                      "entry %zu is %.9g, not %.9g", i, actual[i], expected[i]);
    }
}

void assert_follows(const size_t *observed, const float *probs, size_t vocab) {
    double draws = 0, statistic = 0, cells = 0, pooled_seen = 0, pooled_due = 0;
    for (size_t id = 0; id < vocab; id++) {
        draws += (double)observed[id];
        if (probs[id] == 0 && observed[id])
            ck_abort_msg("token %zu has probability 0 and was drawn", id);
    }
    /* Neighbours are pooled until 20 draws are expected, as the approximation needs. */
    for (size_t id = 0; id < vocab; id++) {
        pooled_seen += (double)observed[id];
        pooled_due += draws * probs[id];
        if (pooled_due >= 20) {
            statistic += (pooled_seen - pooled_due) * (pooled_seen - pooled_due) / pooled_due;
            cells++;
            pooled_seen = pooled_due = 0;
        }
    }
    ck_assert(cells >= 2);
    double spread = 2 / (9 * cells); /* Wilson and Hilferty's quantile */
    double limit = cells * pow(1 - spread + 4.75 * sqrt(spread), 3);
    ck_assert_msg(statistic < limit, "chi-square is %.1f, over %.1f", statistic, limit);
}

const char *frozen_vectors(void) {
    enum { MOST_BYTES = 1 << 20 };
    char *text = temporary(MOST_BYTES, 1);
    FILE *file = fopen(ROOT "/tools/vectors/vectors.txt", "rb");
    ck_assert_ptr_nonnull(file);
    size_t length = fread(text, 1, MOST_BYTES, file);
    fclose(file);
    ck_assert_uint_lt(length, MOST_BYTES);
    return text;
}

uint64_t by_effort(uint64_t light, uint64_t usual, uint64_t exhaustive) {
    if (is_light())
        return light;
    return getenv("TOKENDRAW_TEST_EXHAUSTIVE") ? exhaustive : usual;
}
