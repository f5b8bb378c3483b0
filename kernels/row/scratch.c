/* The layout of one thread's scratch: 14.5 bytes per token, and 67 KiB. */
#include "row/row.h"
#include "steps/suffixes.h"

typedef struct {
    char *base;
    size_t used;
} arena;

static void *take(arena *from, size_t count, size_t element_size) {
    void *taken = from->base ? from->base + from->used : NULL;
    from->used += (count * element_size + 63) / 64 * 64;
    return taken;
}

static tkd_scratch lay_out(arena *from, size_t vocab) {
    size_t blocks = (vocab + TKD_BLOCK - 1) / TKD_BLOCK + TKD_MAX_LANES;
    tkd_scratch scratch;
    scratch.capacity = (vocab / TKD_BLOCK + 2) * TKD_BLOCK;
    scratch.logit = take(from, scratch.capacity, sizeof(float));
    scratch.id = take(from, scratch.capacity, sizeof(int32_t));
    scratch.weight = take(from, scratch.capacity, sizeof(float));
    scratch.band_capacity = vocab / 4 + TKD_GUESS;
    scratch.band_key = take(from, scratch.band_capacity + TKD_MAX_LANES, sizeof(float));
    scratch.band_weight = take(from, scratch.band_capacity + TKD_MAX_LANES, sizeof(float));
    scratch.visible = take(from, blocks, sizeof(uint64_t));
    scratch.edited = take(from, blocks, sizeof(uint64_t));
    scratch.running = take(from, blocks, sizeof(uint64_t));
    scratch.block_max = take(from, blocks, sizeof(float));
    scratch.blocks = take(from, blocks, sizeof(int32_t));
    scratch.matches = take(from, TKD_MAX_MATCH, sizeof(int32_t));
    scratch.suffixes = take(from, 1, sizeof(tkd_suffixes));
    scratch.run_ends = take(from, TKD_MAX_MATCH, sizeof(uint16_t));
    return scratch;
}

size_t tkd_scratch_bytes(size_t vocab) {
    arena measure = {NULL, 0};
    lay_out(&measure, vocab);
    return measure.used;
}

void tkd_row_init(tkd_row *row, const tkd_request *request) {
    arena memory = {request->scratch, 0};
    row->request = request;
    row->params = request->params;
    row->passes = request->passes;
    row->changed = false;
    row->scratch = lay_out(&memory, request->vocab);
}
