/* One case of the test vectors, as it was read. */
#ifndef VECTORS_CASE_H
#define VECTORS_CASE_H

#include "scanner.h"
#include "tokendraw.h"

#define CASE_MOST_ROWS 16 /* also bounds the sets of parameters */

typedef enum {
    CALL_SAMPLE,
    CALL_PROBS,
    CALL_EDIT_LOGITS,
    CALL_VERIFY,
    CALL_BEAM_STEP,
    CALL_SCORE,
    CALL_LOOP,
    CALL_REPLAY
} case_call;

/* clang-format off */
typedef enum {
    OUT_RETURNED, OUT_STATUS, OUT_TOKENS, OUT_RANKS, OUT_TOP_IDS, OUT_KEPT_COUNTS, OUT_KEPT_IDS,
    OUT_ACCEPTED, OUT_NEXT_BEAMS, OUT_NEXT_TOKENS, OUT_PATH, OUT_FINISHED,
    OUT_FIRST_FLOAT,
    OUT_LOGPROBS = OUT_FIRST_FLOAT, OUT_TOP_LOGPROBS, OUT_QUERY_LOGPROBS, OUT_KEPT_PROBS, OUT_PROBS,
    OUT_EDITED, OUT_MIROSTAT_MU, OUT_ADAPTIVE_MEAN, OUT_ENTROPY, OUT_NEXT_SCORES, OUT_GRADIENT,
    OUT_COUNT
} case_output;
/* clang-format on */

extern const char *const case_output_names[OUT_COUNT + 1];
extern const char *const case_rule_names[]; /* ends with NULL */

typedef struct {
    bool wanted, is_digest;
    scanner values;
    void *actual; /* entries of 32 bits, once the call is made */
    size_t count;
} expectation;

typedef struct {
    const float *values;
    size_t count;
} case_floats;

typedef struct {
    enum {
        ACT_NEXT,
        ACT_DRAW,
        ACT_CLONE,
        ACT_RELOAD,
        ACT_ACCEPT,
        ACT_ROLLBACK,
        ACT_BRANCH,
        ACT_FORCE
    } kind;
    uint32_t number; /* the argument of ACT_ACCEPT and those after it */
} loop_action;

typedef struct case_block case_block;

typedef struct {
    scanned_word name;
    case_call call;
    uint32_t dtype, vocab, stride;
    float *rows[CASE_MOST_ROWS];
    size_t row_count;
    tkd_ids row_indices;
    tkd_params params[CASE_MOST_ROWS];
    size_t uniform_counts[CASE_MOST_ROWS];
    size_t params_count;

    uint32_t draws, top_n, query_width, kept_width;
    tkd_ids top_wanted, given_tokens;
    uint32_t gradient_width;
    case_floats logprob_weights, entropy_weights;
    tkd_ids draft_lengths, draft_tokens, draft_parents, draft_bitmasks;
    uint32_t draft_vocab;
    case_floats draft_probs;
    uint32_t beams, width;
    case_floats scores;
    const loop_action *actions;
    size_t action_count;

    expectation expected[OUT_COUNT];
    case_block *blocks;
} vector_case;

/* Reads up to the next "end". False if a line is faulty. Either way, call free_case afterwards. */
bool read_case(line_source *source, vector_case *read);
/* Zeroed memory that lasts until free_case. It aborts if there is none. */
void *case_memory(vector_case *owner, size_t count, size_t size);
void free_case(vector_case *owner);

#endif
