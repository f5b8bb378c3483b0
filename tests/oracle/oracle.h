/* The oracle: docs/sampling.md and the textbook definitions, in doubles with libm. It must share no
 * code with the library, so that the two cannot be wrong in the same way.
 *
 * The oracle takes valid parameters, and logits that are finite or -inf. It counts the history
 * itself, and ignores `counts`. Its memory comes from temporary(). */
#ifndef ORACLE_H
#define ORACLE_H

#include "support/support.h"

/* The library weighs tokens in f32. A fraction of the mass can be this far off, and a logarithm
 * this far for each unit of its size. */
#define ORACLE_ROUNDING 2e-6

/* A token lighter than this fraction of the best has weight 0. */
#define ORACLE_LIGHTEST 0x1p-40

static inline bool oracle_agrees(double value, double expected) {
    return value == expected ||
           (isfinite(expected) && fabs(value - expected) <= ORACLE_ROUNDING * (1 + fabs(expected)));
}

/* Whether rounding could put `value` on the other side of `edge`. Doubles that are equal come from
 * tied tokens, whose weights are exact in the library too, so the tie rule decides them. */
static inline bool oracle_too_close(double value, double edge) {
    return value != edge && oracle_agrees(value, edge);
}

static inline bool oracle_rule(const tkd_params *params, uint32_t rule) {
    return (params->rules & rule) != 0;
}

/* ---- Randomness ---- */

#define ORACLE_XTC_COIN 0x80000000u
#define ORACLE_ACCEPTANCE 0x80000001u
#define ORACLE_REPLACEMENT 0x80000002u

double oracle_uniform(const tkd_params *params, uint32_t draw_number);
/* Whether `uniform` selects `token`, to within rounding. `masses` sum to at most 1. */
bool oracle_selects(const double *masses, size_t vocab, double uniform, int32_t token);

/* ---- The input and the edits: steps 1 to 6 of docs/sampling.md ---- */

double *oracle_input(const tkd_params *params, const float *logits, size_t vocab);
/* With `filters_follow`, leaves out the late edits: those that are ordered after a filter. */
double *oracle_edit(const tkd_params *params, const double *logits, size_t vocab,
                    bool filters_follow);
static inline bool oracle_is_edit(size_t step) {
    return step == TKD_STEP_PENALTIES || step == TKD_STEP_DRY;
}
bool oracle_is_late(const tkd_params *params, uint8_t edit);

/* ---- The filters ---- */

typedef struct {
    int32_t id;
    double logit;
    double weight, logprob; /* set by oracle_weigh; the best token weighs 1 */
    double distance;        /* for typical sampling */
} oracle_token;

typedef struct {
    const tkd_params *params;
    size_t vocab;
    oracle_token *tokens; /* the survivors, by rank */
    size_t count;
    double temperature; /* 1 until the temperature step */
    double total;       /* of the weights; set by oracle_weigh */
    bool undecided;     /* a threshold was too close to call, so the library may differ */
} oracle_row;

/* The tokens that are not masked, weighed. */
oracle_row oracle_open(const tkd_params *params, const double *logits, size_t vocab,
                       double temperature);
void oracle_edit_late(oracle_row *survivors, uint8_t edit);
void oracle_sort_by_rank(oracle_row *row);
void oracle_weigh(oracle_row *row);
double oracle_entropy(const oracle_row *row);
/* Both return `vocab` values, in vocabulary order. */
double *oracle_probs(const oracle_row *row);
double *oracle_logprobs(const oracle_row *row);
int32_t oracle_rank(const oracle_row *row, int32_t id);

/* Runs the edits and the filters. No token is left if all were masked. */
oracle_row oracle_survivors(const tkd_params *params, const float *logits, size_t vocab);
/* The distribution that the log-probabilities, the ranks and the top N are taken from. */
oracle_row oracle_reported(const oracle_row *survivors, const float *logits);
double oracle_next_mu(const tkd_params *params, double logprob);
/* Adaptive-p, which follows the filters. */
double *oracle_adaptive_probs(const oracle_row *row);
double oracle_next_mean(const tkd_params *params, double probability);

/* ---- Speculative decoding and beams ---- */

typedef struct {
    int32_t accepted;
    const double *masses; /* what `uniform` selects the next token from */
    double uniform;
    bool undecided;
    bool runs_dry; /* some seed would reach a position that has no token */
} oracle_verdict;

/* `draft_probs` is NULL, or a distribution for each draft token that gives it a chance. */
oracle_verdict oracle_verify(const tkd_params *params, const float *logits, size_t vocab,
                             tkd_ids draft, const float *draft_probs);

typedef struct {
    int32_t beam, token;
    double score;
} oracle_continuation;

/* All beams * vocab continuations, best first. Each beam has its own parameters. */
oracle_continuation *oracle_continuations(const tkd_params *params, const float *logits,
                                          size_t vocab, const float *scores, size_t beams);

#endif
