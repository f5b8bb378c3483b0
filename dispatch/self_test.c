#include "self_test.h"

#include "passes/passes.h"
#include "platform.h"

#define LOGITS 64
#define THEIR_WEIGHT 20706637340672u /* under SLEEF's expf */

typedef struct {
    const tkd_passes *passes;
    bool agrees;
} trial;

static void weigh_known_logits(void *argument) {
    trial *own = argument;
    volatile float spacing = -0.0371f; /* or the compiler would work it all out */
    float logits[LOGITS], weights[LOGITS + TKD_MAX_LANES];
    tkd_scale scale = {0, spacing * -19};
    uint64_t plain = 0, of_passes = 0;
    for (int i = 0; i < LOGITS; i++) {
        logits[i] = (float)i * spacing;
        plain += (uint64_t)(tkd_own_expf(tkd_exponent(scale, logits[i])) * TKD_BEST_WEIGHT);
    }
    if (own->passes)
        own->passes->weigh(logits, LOGITS, scale, weights);
    for (int i = 0; own->passes && i < LOGITS; i++)
        of_passes += (uint64_t)weights[i];
    own->agrees = plain == THEIR_WEIGHT && (!own->passes || of_passes == THEIR_WEIGHT);
}

bool tkd_rounds_as_written(const tkd_backend *backend) {
    trial own = {backend->passes, false};
    tkd_in_float_mode(weigh_known_logits, &own);
    return own.agrees;
}
