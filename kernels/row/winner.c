#include "row/winner.h"

#include "row/bitmap.h"

#define MANY 4  /* tokens of a block: the noise of this many is quicker to make in vectors */
#define AHEAD 8 /* blocks that are prefetched */

typedef struct {
    const tkd_row *row;
    const tkd_list *list; /* the tokens that take part, or NULL for the view's that reach `floor` */
    float floor;
    uint32_t first_id;
    const tkd_watermark *watermark; /* if not NULL, `noise` is its own, and the row is whole */
    tkd_noise noise;
    const uint32_t *leading; /* from the block of first_id on, or NULL if they are not made */
    uint32_t known_number;   /* of the last block whose noise was made, or UINT32_MAX */
    tkd_block_noise known;
    const uint32_t *token_words; /* of the block that is open, or NULL if they are not made */
    tkd_key best;                /* its id counts from the whole row's start */
    double to_beat;              /* (best key - max) / T, the unit that the bounds are in */
} search;

static search search_of(const tkd_row *row, const tkd_list *list, float floor, uint32_t draw) {
    const tkd_request *request = row->view->request;
    return (search){.row = row,
                    .list = list,
                    .floor = floor,
                    .first_id = (uint32_t)request->first_id,
                    .watermark = request->is_watermarked ? &request->watermark : NULL,
                    .noise = request->is_watermarked ? request->watermark.noise
                                                     : tkd_noise_of(row->params, draw),
                    .known_number = UINT32_MAX,
                    .best = TKD_NO_KEY,
                    .to_beat = -INFINITY};
}

static bool straddles(const search *current) { return current->first_id % TKD_NOISE_BLOCK != 0; }

/* A logit below which a token with at most this noise cannot win. Rounding never takes it past a
 * float that it did not exceed. */
static double least_logit(const search *current, float most_noise) {
    tkd_scale scale = current->row->scale;
    double least = scale.max + scale.temperature * (current->to_beat - most_noise);
    return least > current->floor ? least : current->floor;
}

static uint32_t kind_of_tokens(const search *current) {
    return current->watermark ? current->watermark->kind : TKD_NOISE_OF_TOKENS;
}

static uint32_t word_of(const search *current, uint32_t id) {
    if (current->token_words)
        return current->token_words[id % 4 * TKD_NOISE_CALLS + id / 4 % TKD_NOISE_CALLS];
    return current->watermark ? tkd_watermark_word(*current->watermark, id)
                              : tkd_token_word(current->noise, id);
}

static void keep_if_best(search *current, uint32_t id, float logit, double gumbel) {
    tkd_scale scale = current->row->scale;
    tkd_key key = tkd_key_of((int32_t)id, logit, scale.temperature, gumbel);
    if (!tkd_key_beats(key, current->best))
        return;
    current->best = key;
    current->to_beat = ((double)logit - scale.max) / scale.temperature + gumbel;
}

static void consider_watermarked(search *current, uint32_t id, float logit) {
    if (!(logit >= least_logit(current, TKD_MOST_WATERMARK_NOISE)))
        return;
    uint32_t word = word_of(current, id);
    if (logit >= least_logit(current, tkd_bound_of_watermark(word)))
        keep_if_best(current, id, logit, tkd_watermark_gumbel(word));
}

/* A token is held to its block's bound, and then to one of its own. The logarithms, which are the
 * costly part, come last. */
static void consider(search *current, int32_t local_id, float logit) {
    uint32_t id = current->first_id + (uint32_t)local_id, number = id / TKD_NOISE_BLOCK;
    if (current->watermark) {
        consider_watermarked(current, id, logit);
        return;
    }
    uint32_t leading = current->leading
                           ? current->leading[number - current->first_id / TKD_NOISE_BLOCK]
                           : tkd_leading_word(current->noise, number);
    if (!(logit >= least_logit(current, tkd_bound_of_block(leading))))
        return;
    if (number != current->known_number)
        current->known =
            tkd_block_noise_of(current->noise, current->known_number = number, leading);
    tkd_block_noise block = current->known;
    double uniform = tkd_token_uniform(block, id, word_of(current, id));
    float least_value = (float)(block.uniform / TKD_NOISE_BLOCK + uniform);
    if (logit >= least_logit(current, tkd_bound_of_minus_log(least_value, 0)))
        keep_if_best(current, id, logit, tkd_gumbel(block, uniform));
}

static void open_listed(search *current, int32_t block) {
    const tkd_list *list = current->list;
    for (size_t i = tkd_position_from(list, block * TKD_BLOCK);
         i < list->count && tkd_word(list->id[i]) == (size_t)block; i++)
        consider(current, list->id[i], list->logit[i]);
}

static bool has_many(uint64_t tokens) {
    for (int i = 1; i < MANY; i++)
        tokens &= tokens - 1;
    return tokens != 0;
}

static uint64_t consider_each(search *current, int32_t block, const float *logits,
                              uint64_t tokens) {
    uint32_t words[2 * TKD_NOISE_BLOCK];
    if (has_many(tokens) && !straddles(current)) {
        current->row->passes->noise_words(current->noise, kind_of_tokens(current),
                                          current->first_id / TKD_NOISE_BLOCK + (size_t)block, 1,
                                          words);
        current->token_words = words;
    }
    for (uint64_t left = tokens; left; left &= left - 1) {
        int at = tkd_lowest_bit(left);
        consider(current, block * TKD_BLOCK + at, logits[at]);
    }
    current->token_words = NULL;
    return tokens;
}

static void open_in_view(search *current, int32_t block) {
    const tkd_passes *passes = current->row->passes;
    const tkd_blocks *blocks = &current->row->view->blocks;
    _Alignas(64) float logits[TKD_BLOCK];
    uint64_t done = 0;
    /* With no key to beat, every token would count. The block's best gives one. */
    if (current->best.id < 0)
        done = consider_each(current, block, logits,
                             passes->open_block(blocks, (size_t)block,
                                                fmaxf(blocks->block_max[block], current->floor),
                                                logits));
    float most_noise =
        tkd_bound_of_block(tkd_least_leading(current->leading + block, straddles(current)));
    uint64_t reach = passes->open_block(
        blocks, (size_t)block, (float)fmin(least_logit(current, most_noise), FLT_MAX), logits);
    consider_each(current, block, logits, reach & ~done);
}

static void prefetch_block(const tkd_blocks *blocks, int32_t block) {
    size_t bytes = TKD_BLOCK * tkd_dtype_size(blocks->dtype);
    for (size_t line = 0; line < 4; line++)
        TKD_PREFETCH(tkd_past(blocks->logits, (size_t)block * bytes + line * bytes / 4));
}

/* Opens each block whose bound reaches `level`, if it still has a chance, and strikes it out. */
static void open_blocks(search *current, const float *block_max, float level) {
    const tkd_row *row = current->row;
    float *bounds = row->scratch->key_bounds;
    int32_t *chosen = row->scratch->chosen_blocks;
    size_t count = row->passes->choose(bounds, row->view->blocks.blocks, level, chosen);
    for (size_t i = 0, fetched = 0; i < count; i++) {
        for (; !current->list && fetched < tkd_min_size(i + AHEAD, count); fetched++)
            prefetch_block(&row->view->blocks, chosen[fetched]);
        int32_t block = chosen[i];
        if (bounds[block] < current->to_beat || block_max[block] < current->floor)
            continue;
        bounds[block] = -INFINITY;
        if (current->list)
            open_listed(current, block);
        else
            open_in_view(current, block);
    }
}

static void make_leading_words(search *current) {
    size_t first = current->first_id / TKD_NOISE_BLOCK, skipped = first % TKD_NOISE_GROUP;
    size_t words = skipped + current->row->view->blocks.blocks + straddles(current);
    uint32_t *leading = current->row->scratch->leading_words;
    current->row->passes->noise_words(current->noise, TKD_NOISE_LEADING, first / TKD_NOISE_GROUP,
                                      (words + TKD_NOISE_GROUP - 1) / TKD_NOISE_GROUP, leading);
    current->leading = leading + skipped;
}

/* A watermark's noise is not made from the top down, so a block's bound takes all its words. The
 * best logit's key spares the blocks that no noise could lift so far. */
static void make_watermark_bounds(search *current, const float *block_max) {
    const tkd_row *row = current->row;
    size_t blocks = row->view->blocks.blocks;
    uint32_t *leading = row->scratch->leading_words;
    int32_t *chosen = row->scratch->chosen_blocks;
    current->leading = memset(leading, 0xff, blocks * sizeof *leading);
    if (row->passes->choose(block_max, blocks, row->scale.max, chosen))
        (current->list ? open_listed : open_in_view)(current, *chosen);
    float floor = (float)fmin(least_logit(current, TKD_MOST_WATERMARK_NOISE), FLT_MAX);
    size_t count = row->passes->choose(block_max, blocks, floor, chosen);
    row->passes->lead_watermark(*current->watermark, chosen, count, leading);
}

/* The best bounds go first, since a good key spares the rest. In a flat row, about e^x blocks have
 * a bound within x of the best, and the winner's key is about ln 64 below the best bound. */
static void search_blocks(search *current, const float *block_max) {
    static const float depths[] = {2.5f, 4.5f, 6.5f, INFINITY};
    const tkd_row *row = current->row;
    if (current->watermark)
        make_watermark_bounds(current, block_max);
    else
        make_leading_words(current);
    float best =
        row->passes->bound_keys(block_max, row->view->blocks.blocks, row->scale, current->leading,
                                straddles(current), row->scratch->key_bounds);
    for (size_t i = 0; i < sizeof depths / sizeof *depths; i++) {
        float level = best - depths[i];
        open_blocks(current, block_max, (float)fmax(fmax(current->to_beat, level), -FLT_MAX));
        if (current->to_beat >= level)
            return;
    }
}

static void search_short_list(search *current) {
    /* The best logit first, so that most of the others stop at their block's bound. */
    const tkd_list *list = current->list;
    size_t best = 0;
    while (best + 1 < list->count && list->logit[best] != current->row->scale.max)
        best++;
    consider(current, list->id[best], list->logit[best]);
    for (size_t i = 0; i < list->count; i++)
        if (i != best)
            consider(current, list->id[i], list->logit[i]);
}

static int32_t winner_of(const search *current) {
    return current->best.id < 0 ? -1 : tkd_local_id(current->first_id, current->best.id);
}

static const float *block_maxima_of_list(const tkd_row *row) {
    float *maxima = row->scratch->listed_block_max;
    for (size_t block = 0; block < row->view->blocks.blocks || block % TKD_BLOCK; block++)
        maxima[block] = -INFINITY;
    for (size_t i = 0; i < row->list.count; i++) {
        float *best = &maxima[tkd_word(row->list.id[i])];
        *best = row->list.logit[i] > *best ? row->list.logit[i] : *best;
    }
    return maxima;
}

bool tkd_find_winners(const tkd_row *row, uint32_t draws, int32_t *tokens) {
    const tkd_list *list = tkd_is_listed(row) ? &row->list : NULL;
    /* A token of a short list costs about as much as bounding 16 blocks. */
    bool is_short = list && list->count <= row->view->blocks.blocks / 16 + 8;
    const float *block_max = !list      ? row->view->blocks.block_max
                             : is_short ? NULL
                                        : block_maxima_of_list(row);
    for (uint32_t draw = 0; draw < draws; draw++) {
        search current = search_of(row, list, -FLT_MAX, draw);
        if (is_short)
            search_short_list(&current);
        else
            search_blocks(&current, block_max);
        tokens[draw] = winner_of(&current);
        if (!tkd_is_token(tokens[draw], row->view->request->vocab))
            return false;
    }
    return true;
}

int32_t tkd_winner_in_view(const tkd_row *row, float floor) {
    search current = search_of(row, NULL, floor, 0);
    search_blocks(&current, row->view->blocks.block_max);
    return winner_of(&current);
}
