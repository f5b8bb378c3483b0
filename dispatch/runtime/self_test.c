#include "self_test.h"

#include "passes/passes.h"
#include "platform.h"

/* The square of FACTOR is ROUNDED_SQUARE + 2^-24, which only a fused operation can see. */
#define FACTOR (1 + 0x1p-12f)
#define ROUNDED_SQUARE (1 + 0x1p-11f)

typedef struct {
    const tkd_passes *passes;
    bool agrees;
} trial;

/* The operands are volatile, or the compiler would work it all out. */
static bool plain_code_agrees(void) {
    volatile float unseen[] = {FACTOR, ROUNDED_SQUARE, 0x1p30f};
    float factor = unseen[0], large = unseen[2];
    return factor * factor - unseen[1] == 0 && (factor + large) - large == 0;
}

/* A gap is max - logit * factor. */
static bool passes_agree(const tkd_passes *passes) {
    float logits[TKD_MAX_LANES] = {FACTOR};
    tkd_list list = {.logit = logits, .count = 1};
    tkd_span span = {.max = ROUNDED_SQUARE + 0x1p-23f, .range = 1, .factor = FACTOR};
    return passes->gap_sum(&list, span, NULL) == (uint64_t)1 << (TKD_WEIGHT_BITS - 23);
}

static void try_both(void *argument) {
    trial *attempt = argument;
    attempt->agrees = plain_code_agrees() && (!attempt->passes || passes_agree(attempt->passes));
}

bool tkd_rounds_as_written(const tkd_backend *backend) {
    trial attempt = {backend->passes, false};
    tkd_in_float_mode(try_both, &attempt);
    return attempt.agrees;
}
