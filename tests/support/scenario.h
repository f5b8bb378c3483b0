/* A random call with random options, for the differential test, the golden hashes and the fuzzer.
 * The golden hashes freeze what each level generates: give new options a new level. */
#ifndef SCENARIO_H
#define SCENARIO_H

#include "slicing.h"
#include "synthetic/shapes.h"
#include "tokendraw.h"

#include <stdbool.h>

typedef enum {
    LEVEL_FILTERS,
    LEVEL_SERVING,
    LEVEL_SAMPLERS,
    LEVEL_DECODING,
    LEVEL_ENGINES,
    LEVEL_HOSTS,
    LEVEL_ORDERS,
    LEVEL_GUMBEL,
    LEVEL_TRAINERS,
    LEVEL_LATE_EDITS,
    LEVELS
} test_level;

/* Choices come from `bytes` while they last, which lets a fuzzer steer them, then from `state`. */
typedef struct {
    uint64_t state;
    const uint8_t *bytes;
    size_t left;
} chooser;

typedef struct {
    void *owned[256];
    size_t owned_count;
    enum { CALL_SAMPLE, CALL_EDIT, CALL_VERIFY, CALL_BEAMS, CALL_SCORE } call;
    tkd_batch batch;
    tkd_params *params;
    tkd_outputs outputs;
    tkd_drafts drafts;
    tkd_beams beams;
    float *edited;
    int32_t *scored;
    slicing *slices; /* if it is set, CALL_SAMPLE goes by these */
    /* Every output is its own allocation of 32-bit words, so a sanitizer sees any overrun. */
    struct {
        void *words;
        size_t count;
    } results[24];
    size_t result_count;
} scenario;

size_t choose(chooser *from, size_t bound);

void make_scenario(scenario *made, chooser *from, test_level level, size_t rows, size_t vocab);
/* Runs the call and returns a hash of its status and of every output bit. */
uint64_t run_scenario(scenario *made, tkd_context *context);
void free_scenario(scenario *made);

/* Masks some of each row, or all, with this value. It also takes the place of each low logit and
 * bias that was there. The seed alone decides which tokens. */
void mask_scenario(scenario *made, float mask, uint64_t seed);
/* Shifts or scales some rows down as a whole, or a half of one. */
void lower_scenario(scenario *made, uint64_t seed);

/* For scenario_params.c */
void *scenario_memory(scenario *made, size_t count, size_t size);
void choose_params(scenario *made, chooser *from, test_level level, tkd_params *params);
uint32_t *choose_bitmask(scenario *made, chooser *from, size_t words);

#endif
