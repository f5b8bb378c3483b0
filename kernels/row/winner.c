#include "row/winner.h"

#include "row/bitmap.h"

typedef struct {
    const tkd_row *row;
    const tkd_list *list; /* the tokens that take part, or NULL for the view's that reach `floor` */
    float floor;
    tkd_noise noise;
    tkd_key best;
    double to_beat; /* (best key - max) / T, which is what the bounds are of */
} search;

static search search_of(const tkd_row *row, const tkd_list *list, float floor, uint32_t draw) {
    return (search){row, list, floor, tkd_noise_of(row->params, draw), TKD_NO_KEY, -INFINITY};
}

/* A logit below which a token with at most this noise cannot win. Rounding never takes it past a
 * float that it did not exceed. */
static double least_logit(const search *own, float most_noise) {
    tkd_scale scale = own->row->scale;
    double least = scale.max + scale.temperature * (own->to_beat - most_noise);
    return least > own->floor ? least : own->floor;
}

/* The logarithms are the costly part, so a token is first held to a bound of its own. */
static void consider(search *own, tkd_block_noise block, int32_t id, float logit) {
    double uniform = tkd_token_uniform(own->noise, block, (uint32_t)id);
    float least_value = (float)(block.uniform / TKD_NOISE_BLOCK + uniform);
    if (logit < least_logit(own, tkd_bound_of_minus_log(least_value, 0)))
        return;
    tkd_scale scale = own->row->scale;
    double gumbel = tkd_gumbel(block, uniform);
    tkd_key key = tkd_key_of(id, logit, scale.temperature, gumbel);
    if (!tkd_key_beats(key, own->best))
        return;
    own->best = key;
    own->to_beat = ((double)logit - scale.max) / scale.temperature + gumbel;
}

/* For some tokens of one block. Without `ids`, they are all of it. */
static void consider_all(search *own, uint32_t block, const float *logits, const int32_t *ids,
                         size_t count) {
    uint32_t leading = tkd_leading_word(own->noise, block);
    double least = least_logit(own, tkd_bound_of_block(leading));
    tkd_block_noise noise = {0, 0};
    for (size_t i = 0; i < count; i++) {
        if (!(logits[i] >= least))
            continue;
        if (noise.uniform == 0)
            noise = tkd_block_noise_of(own->noise, block, leading);
        consider(own, noise, ids ? ids[i] : (int32_t)((size_t)block * TKD_BLOCK + i), logits[i]);
        least = least_logit(own, tkd_bound_of_block(leading));
    }
}

/* Takes the listed tokens that share a block with the one at `first`, and returns where they end.
 */
static size_t consider_listed(search *own, size_t first) {
    const tkd_list *list = own->list;
    size_t end = first, block = tkd_word(list->id[first]);
    while (end < list->count && tkd_word(list->id[end]) == block)
        end++;
    consider_all(own, (uint32_t)block, list->logit + first, list->id + first, end - first);
    return end;
}

static void open_block(search *own, int32_t block) {
    if (own->list) {
        size_t first = tkd_position_from(own->list, block * TKD_BLOCK);
        if (first < own->list->count)
            consider_listed(own, first);
        return;
    }
    _Alignas(64) float logits[TKD_BLOCK];
    own->row->passes->widen(&own->row->view->blocks, (size_t)block, 1, logits);
    consider_all(own, (uint32_t)block, logits, NULL, TKD_BLOCK);
}

/* Opens the blocks whose entry in `values` is inside the cut, if their bounds still give them a
 * chance. */
static void open_blocks(search *own, const float *values, tkd_cut cut) {
    const tkd_row *row = own->row;
    const float *bounds = row->scratch->key_bounds;
    int32_t *blocks = row->scratch->chosen_blocks;
    tkd_order order = {.values = values, .count = row->view->blocks.blocks};
    size_t count = row->passes->find(&order, cut, blocks);
    for (size_t i = 0; i < count; i++)
        if (bounds[blocks[i]] >= own->to_beat)
            open_block(own, blocks[i]);
}

/* The block with the best bound and the one with the best logit give a key that few others can
 * beat. */
static int32_t search_blocks(search *own, const float *block_max) {
    const tkd_row *row = own->row;
    float *bounds = row->scratch->key_bounds;
    float best = row->passes->bound_keys(block_max, row->view->blocks.blocks, row->scale,
                                         own->noise, bounds);
    open_blocks(own, bounds, (tkd_cut){best, 1});
    if (own->to_beat < 0)
        open_blocks(own, block_max, (tkd_cut){row->scale.max, 1});
    if (own->best.id >= 0)
        open_blocks(own, bounds, (tkd_cut){(float)fmax(own->to_beat, -FLT_MAX), TKD_ALL_TIES});
    return own->best.id;
}

static int32_t search_short_list(search *own) {
    /* The best logit first, so that most of the others stop at their block's bound. */
    size_t best = 0;
    while (best + 1 < own->list->count && own->list->logit[best] != own->row->scale.max)
        best++;
    consider_listed(own, best);
    for (size_t first = 0; first < own->list->count;)
        first = consider_listed(own, first);
    return own->best.id;
}

static const float *block_maxima_of_list(const tkd_row *row) {
    float *maxima = row->scratch->listed_block_max;
    for (size_t block = 0; block < row->view->blocks.blocks; block++)
        maxima[block] = -INFINITY;
    for (size_t i = 0; i < row->list.count; i++) {
        float *best = &maxima[tkd_word(row->list.id[i])];
        *best = row->list.logit[i] > *best ? row->list.logit[i] : *best;
    }
    return maxima;
}

bool tkd_find_winners(const tkd_row *row, uint32_t draws, int32_t *tokens) {
    const tkd_list *list = tkd_is_listed(row) ? &row->list : NULL;
    /* A block's bound costs a sixteenth as much in the pass as on its own. */
    bool is_short = list && list->count <= row->view->blocks.blocks / 16 + 8;
    const float *block_max = !list      ? row->view->blocks.block_max
                             : is_short ? NULL
                                        : block_maxima_of_list(row);
    for (uint32_t draw = 0; draw < draws; draw++) {
        search own = search_of(row, list, -FLT_MAX, draw);
        tokens[draw] = is_short ? search_short_list(&own) : search_blocks(&own, block_max);
        if (!tkd_is_token(tokens[draw], row->view->request->vocab))
            return false;
    }
    return true;
}

int32_t tkd_winner_in_view(const tkd_row *row, float floor) {
    search own = search_of(row, NULL, floor, 0);
    return search_blocks(&own, row->view->blocks.block_max);
}
