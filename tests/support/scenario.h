/* A random call with random options, for the differential tests and the fuzzers. */
#ifndef SCENARIO_H
#define SCENARIO_H

#include "slicing.h"
#include "synthetic/shapes.h"
#include "tokendraw.h"

#include <stdbool.h>

/* Each scenario uses only some of these groups of options. With all at once, the shortcuts for
 * simple rows would seldom run. */
enum {
    WITH_ODD_INPUTS = 1 << 0, /* half floats, padding, row indices and finite masks */
    WITH_OUTPUTS = 1 << 1,
    WITH_RULES = 1 << 2,
    WITH_PENALTIES = 1 << 3,
    WITH_CONSTRAINTS = 1 << 4,
    WITH_RARE_STEPS = 1 << 5,
    WITH_ENGINE_HISTORIES = 1 << 6,
    WITH_ORDER = 1 << 7,
    WITH_LATE_EDITS = 1 << 8,
    WITH_GUMBEL = 1 << 9,
    WITH_STOPS_AND_FORCING = 1 << 10,
    WITH_WATERMARK = 1 << 11,
    GROUP_COUNT = 12
};

typedef enum {
    CALL_SAMPLE,
    CALL_EDIT,
    CALL_VERIFY,
    CALL_BEAMS,
    CALL_SCORE,
    CALL_ANY
} scenario_call;

/* Choices come from `bytes` while they last, which lets a fuzzer steer them, then from `state`. */
typedef struct {
    uint64_t state;
    const uint8_t *bytes;
    size_t left;
} chooser;

typedef struct {
    void *owned[512];
    size_t owned_count;
    scenario_call call;
    uint32_t groups;
    tkd_batch batch;
    tkd_params *params;
    tkd_outputs outputs;
    tkd_drafts drafts;
    tkd_beams beams;
    float *edited;
    int32_t *scored;
    slicing *slices; /* if not NULL, CALL_SAMPLE runs over these slices */
    /* Every output is its own allocation of 32-bit words, so a sanitizer sees any overrun. */
    struct {
        void *words;
        size_t count;
    } results[24];
    size_t result_count;
} scenario;

size_t choose(chooser *from, size_t bound);

void make_scenario(scenario *made, chooser *from, scenario_call call, size_t rows, size_t vocab);
/* Runs the call and returns a hash of its status and of every output bit. */
uint64_t run_scenario(scenario *made, tkd_context *context);
void free_scenario(scenario *made);

/* Sets some or all of each row's logits to `mask`, and also each logit and bias that was already
 * below -4096. The seed alone decides which tokens. */
void mask_scenario(scenario *made, float mask, uint64_t seed);
/* Shifts or scales down some rows, either whole or in their first half. */
void lower_scenario(scenario *made, uint64_t seed);

/* ---- The parts of a scenario, for tests that make their own calls ---- */

void *scenario_memory(scenario *made, size_t count, size_t size);
uint32_t choose_groups(chooser *from);
/* Chooses options from made->groups that suit made->call. */
void choose_params(scenario *made, chooser *from, tkd_params *params);
uint32_t *choose_bitmask(scenario *made, chooser *from, size_t words);

#endif
