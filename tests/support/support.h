/* What the suites share. A test added with add_backend_test runs once on each usable backend. */
#ifndef SUPPORT_H
#define SUPPORT_H

#include "synthetic/shapes.h"
#include "tokendraw.h"

#include <check.h>
#include <math.h>
#include <stdbool.h>
#include <stdlib.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define FLOATS(...) (const float[]){__VA_ARGS__}, COUNT(((const float[]){__VA_ARGS__}))
#define IDS(...)                                                                                   \
    ((tkd_ids){(const int32_t[]){__VA_ARGS__}, COUNT(((const int32_t[]){__VA_ARGS__}))})
/* A row with probabilities of 0.5, 0.3, 0.15 and 0.05. Their -ln p is 0.69, 1.20, 1.90 and 3.00,
 * and the entropy is 1.142. */
#define FOUR_TOKENS FLOATS(logf(0.5f), logf(0.3f), logf(0.15f), logf(0.05f))
#define NONE (-INFINITY)
#define ALMOST_ONE 0x1.fffffffffffffp-1

size_t backend_count(void); /* the last is the reference */
tkd_context *backend(size_t index);
tkd_context *reference(void);
tkd_context *new_context(size_t index, uint32_t threads);
#define BACKEND backend((size_t)_i)
#define add_backend_test(tests, test) tcase_add_loop_test(tests, test, 0, (int)backend_count())

/* TOKENDRAW_TEST_LIGHT shortens the random and exhaustive tests, for emulators and sanitizers. */
bool is_light(void);
/* Picks an amount of work: `light` under TOKENDRAW_TEST_LIGHT, `exhaustive` under
 * TOKENDRAW_TEST_EXHAUSTIVE as in CI, and `usual` for a plain `./dev test`. */
uint64_t by_effort(uint64_t light, uint64_t usual, uint64_t exhaustive);

/* Zeroed memory that lasts until the test ends. */
void *temporary(size_t count, size_t size);
float *make_rows(size_t rows, size_t vocab, row_shape shape, uint64_t seed);
const char *frozen_vectors(void); /* the text of vectors.txt */
tkd_params seeded_params(void);   /* the defaults, with seed 0 */
uint32_t rules_of(const char *preset);

/* Each of the following makes one call on one f32 row. */
tkd_status status_of(tkd_context *context, tkd_params params, const float *logits, size_t vocab);
int32_t token_of(tkd_context *context, tkd_params params, const float *logits, size_t vocab);
int32_t token_at(tkd_context *context, tkd_params params, double uniform, const float *logits,
                 size_t vocab);
float *probs_of(tkd_context *context, tkd_params params, const float *logits, size_t vocab);
float *edited_of(tkd_context *context, tkd_params params, const float *logits, size_t vocab);
size_t count_kept(tkd_context *context, tkd_params params, const float *logits, size_t vocab);
/* Bit t is set if token t can be drawn. */
uint64_t kept_set(tkd_context *context, tkd_params params, const float *logits, size_t vocab);

tkd_sampler *sampler_of(tkd_params params);
/* The sampler's next token, from one f32 row. */
int32_t next_token(tkd_context *context, tkd_sampler *sampler, const float *logits, size_t vocab);
/* The bytes last until the test ends. */
unsigned char *saved_bytes(const tkd_sampler *sampler, size_t *size);

void assert_close(const float *actual, const float *expected, size_t count);
/* Pearson's test, at a false-alarm rate of about 1e-6. */
void assert_follows(const size_t *observed, const float *probs, size_t vocab);

void free_temporaries(void);
void free_backends(void);

#endif
