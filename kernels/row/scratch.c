/* The layout of one thread's scratch: under 32 bytes per token, and 70 KiB. */
#include "row/scratch.h"

typedef struct {
    char *base;
    size_t used;
} arena;

/* With room for a vector past the count, as the passes need. */
static void *take(arena *from, size_t count, size_t element_size) {
    void *taken = from->base ? from->base + from->used : NULL;
    from->used += ((count + TKD_MAX_LANES) * element_size + 63) / 64 * 64;
    return taken;
}

static tkd_view_buffers take_view(arena *from, size_t blocks) {
    tkd_view_buffers buffers;
    buffers.visible = take(from, blocks, sizeof(uint64_t));
    buffers.block_max = take(from, blocks + TKD_BLOCK, sizeof(float));
    return buffers;
}

static tkd_list take_list(arena *from, size_t count, bool has_weights) {
    tkd_list list = {0};
    list.logit = take(from, count, sizeof(float));
    list.id = take(from, count, sizeof(int32_t));
    list.weight = has_weights ? take(from, count, sizeof(float)) : NULL;
    return list;
}

static void lay_out(tkd_scratch *scratch, arena *from, size_t vocab) {
    size_t blocks = (vocab + TKD_BLOCK - 1) / TKD_BLOCK, tokens = blocks * TKD_BLOCK;
    scratch->edited_view = take_view(from, blocks);
    scratch->second_view = take_view(from, blocks);
    scratch->few = take_list(from, tkd_short_view_limit(vocab), false);
    scratch->segment_ends = take(from, tokens / TKD_SEGMENT + 1, sizeof(uint64_t));
    scratch->rough_sums = take(from, tokens / TKD_SEGMENT + 1, sizeof(double));
    scratch->rough_ends = take(from, tokens / TKD_SEGMENT + 1, sizeof(uint64_t));
    scratch->chosen_blocks = take(from, blocks, sizeof(int32_t));
    scratch->group_maxima = take(from, blocks, sizeof(float));

    scratch->edited = take(from, blocks, sizeof(uint64_t));
    scratch->edited_ids = take(from, tokens, sizeof(int32_t));
    scratch->edited_logits = take(from, tokens, sizeof(float));
    scratch->counters = take(from, tokens, sizeof(uint32_t));
    scratch->match_lengths = take(from, TKD_MAX_MATCH, sizeof(int32_t));
    scratch->spare_bitmap = take(from, blocks, sizeof(uint64_t));
    scratch->suffixes = take(from, sizeof(tkd_suffixes), 1);
    scratch->suffix_run_ends = take(from, TKD_MAX_MATCH, sizeof(uint16_t));

    scratch->candidates = take_list(from, tokens, true);
    scratch->chunk_ends = take(from, tokens / TKD_CHUNK + 1, sizeof(uint64_t));
    scratch->range_capacity = vocab / 4 + TKD_GUESS;
    scratch->range_keys = take(from, scratch->range_capacity, sizeof(float));
    scratch->range_weights = take(from, scratch->range_capacity, sizeof(float));
    scratch->ranking = take(from, tokens, sizeof(int32_t));
    scratch->sort_capacity = vocab / 8 + TKD_MAX_LANES;
    scratch->sort_spare = take(from, scratch->sort_capacity, sizeof(int32_t));
    scratch->listed_block_max = take(from, blocks + TKD_BLOCK, sizeof(float));
    scratch->leading_words = take(from, blocks + 3 * (size_t)TKD_NOISE_GROUP, sizeof(uint32_t));
    scratch->key_bounds = take(from, blocks + TKD_BLOCK, sizeof(float));
    size_t model = blocks + blocks / 4;
    scratch->model_logits = take(from, model, sizeof(float));
    scratch->model_weights = take(from, model, sizeof(float));
    scratch->model_chunk_ends = take(from, model / TKD_CHUNK + 1, sizeof(uint64_t));
}

size_t tkd_scratch_bytes(size_t vocab) {
    tkd_scratch unused;
    arena measure = {NULL, 0};
    lay_out(&unused, &measure, vocab);
    return measure.used;
}

void tkd_lay_out_scratch(tkd_scratch *scratch, const tkd_request *request) {
    arena memory = {request->scratch, 0};
    lay_out(scratch, &memory, tkd_whole_vocab(request));
}
