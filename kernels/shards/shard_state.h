/* What every rank knows of one row that is split into slices.
 *
 * In each round the state names a reduction. Every slice writes a partial result for it. Every rank
 * merges them all in the order of the ids, and then chooses the next reduction. Nothing else goes
 * into the state, so the ranks' states stay the same. */
#ifndef TKD_SHARD_STATE_H
#define TKD_SHARD_STATE_H

#include "bytes/words.h"
#include "steps/step.h"

typedef struct tkd_reduction tkd_reduction;

typedef struct {
    int32_t id;
    float logit;
    float input; /* before the edits; sent only for raw log-probabilities */
} tkd_token;

/* Tokens in vocabulary order. */
typedef struct {
    tkd_buffer ids, logits, inputs;
    size_t count;
} tkd_tokens;

/* What a view holds. A slice of a later kind leaves those of an earlier kind no weight. */
typedef enum { TKD_HOLDS_NOTHING, TKD_HOLDS_FINITE, TKD_HOLDS_INFINITIES } tkd_holding;

/* What is known of one view of the whole row, and the reduction that its slices compute next. */
typedef struct {
    const tkd_reduction *reduction; /* NULL if there is none in this round */
    tkd_holding holds;
    tkd_scale scale;
    uint64_t total, surprisal;

    /* Each slice lists its tokens that reach `floor`, or its `best` if those are more. `pooled`
     * more tokens are divided among the slices by size, and add to each one's `best`. */
    float floor;
    tkd_best best;
    size_t pooled;
    tkd_tokens listed;
    float edge; /* a logit: every token above it is in `listed` */
} tkd_distribution;

typedef struct {
    size_t first_id;
    uint64_t weight;
} tkd_slice_weight;

typedef struct {
    tkd_token token; /* its id is -1 until it is known */
    size_t owner;    /* the first id of the slice in which the inverse CDF's point lies */
    uint64_t point;  /* counted from the start of that slice's weight */
    size_t ranked;   /* the tokens that count towards its rank */
} tkd_drawn;

/* How the row's first cut is made. */
typedef enum {
    TKD_BY_GATHER, /* the slices send all their logits */
    TKD_BY_NO_CUT, /* no filter cuts, or no output depends on the cut */
    TKD_BY_COUNT,  /* from a known number of the best tokens, as for top-k */
    TKD_BY_FLOOR,  /* from the tokens that reach a floor, as for min-p */
    TKD_BY_WEIGHT  /* top-p: see top_p.c */
} tkd_route;

typedef struct {
    tkd_params params;
    tkd_outputs outputs;
    tkd_status status;
    bool is_open; /* the row needs another round */
    bool is_first_round;
    bool needs_whole_row; /* to find its mask limit */
    tkd_route route;
    tkd_distribution edited;   /* for the draw */
    tkd_distribution reported; /* for log-probabilities that are not of a list of survivors */
    bool reports, has_tokens, has_total, has_ranks;

    /* For top-p. The survivors are the tokens above `cut_logit`, and those at it up to `cut_id`. */
    double least_unlisted, most_unlisted; /* bounds on the weight of the unlisted tokens */
    float bin_floor;                      /* no lower logit is counted in the bins */
    uint32_t band;                        /* the bin in which the nucleus ends */
    float cut_logit;
    int32_t cut_id;

    tkd_buffer bins;          /* tkd_amount, for each bin of weights */
    tkd_buffer slice_weights; /* tkd_slice_weight */
    size_t slice_count;
    tkd_buffer drawn;    /* tkd_drawn, for each draw */
    tkd_buffer queried;  /* a logit for each id of the query */
    tkd_buffer gathered; /* logits that were sent, in their own dtype */
    tkd_writer partial;  /* one slice's partial result, until it has been sent or merged */
} tkd_shard_state;

/* Forgets all but the memory. */
void tkd_reset_shard_state(tkd_shard_state *state);
void tkd_free_shard_state(tkd_shard_state *state);

/* A drawn token's logit in the `reported` distribution. */
float tkd_reported_logit(const tkd_shard_state *state, tkd_token token);

static inline bool tkd_sends_inputs(const tkd_shard_state *state) {
    return state->reports && tkd_logprob_kind_of(&state->params) == TKD_RAW &&
           (state->outputs.logprobs || state->outputs.ranks);
}

static inline tkd_list tkd_list_of(const tkd_tokens *tokens) {
    return (tkd_list){tokens->logits.data, tokens->ids.data, NULL, tokens->count};
}

static inline tkd_token tkd_token_at(const tkd_tokens *tokens, size_t position) {
    tkd_list list = tkd_list_of(tokens);
    return (tkd_token){list.id[position], list.logit[position],
                       ((const float *)tokens->inputs.data)[position]};
}

static inline void tkd_set_token(tkd_tokens *tokens, size_t position, tkd_token token) {
    tkd_list list = tkd_list_of(tokens);
    list.id[position] = token.id;
    list.logit[position] = token.logit;
    ((float *)tokens->inputs.data)[position] = token.input;
}

bool tkd_make_room_for_tokens(tkd_tokens *tokens, size_t more);

#endif
