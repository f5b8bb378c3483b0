/* Copies a part of a row, under its masks, bias and penalties. Each thread holds PER_LANE tokens in
 * its registers. The tokens of all the block's threads are a tile. The block walks each list once
 * for each tile. */
#ifndef TKD_GPU_EDIT_CUH
#define TKD_GPU_EDIT_CUH

#include "device/params.cuh"

/* ---- For each token, a tile has a word of block_memory and a bit of `marks` ---- */

static __host__ __device__ uint32_t tile_bytes(uint32_t threads) {
    return threads * PER_LANE * (uint32_t)sizeof(uint32_t);
}

static __shared__ uint32_t marks[TKD_CUDA_MAX_THREADS * PER_LANE / 32];

static __device__ uint32_t group_in_tile() { return threadIdx.x / TEAM; }

/* Calls visit(index in the tile) if the id is in the tile that has this thread's group. */
template <class Visit> static __device__ void if_in_tile(uint32_t group, int32_t id, Visit visit) {
    uint32_t index = (uint32_t)id - (group - group_in_tile()) * GROUP;
    if (index < blockDim.x * PER_LANE)
        visit(index);
}

template <class Word> static __device__ void take_from_tile(Word (&of_lane)[PER_LANE]) {
    __syncthreads();
    TKD_UNROLL(4)
    for (uint32_t at = 0; at < PER_LANE; at += RUN) {
        Run<Word> run =
            *(const Run<Word> *)((Word *)block_memory + id_in_lane(group_in_tile(), at));
        memcpy(of_lane + at, &run, sizeof run);
    }
    __syncthreads();
}

static __device__ void clear_marks() {
    for_each_index(0, blockDim.x * PER_LANE / 32, [](uint32_t word) { marks[word] = 0; });
    __syncthreads();
}

/* Returns whether the token was marked already. */
static __device__ uint32_t mark(uint32_t index) {
    return atomicOr(&marks[index / 32], 1u << index % 32) >> index % 32 & 1;
}

/* ---- Masks, as a bit for each of this lane's tokens ---- */

static __device__ uint32_t bits_of_lane(uint32_t low_word, uint32_t high_word) {
    uint64_t of_group = (uint64_t)high_word << 32 | low_word;
    uint32_t bits = 0;
    TKD_UNROLL(4)
    for (uint32_t at = 0; at < PER_LANE; at += RUN)
        bits |= ((uint32_t)(of_group >> id_in_lane(0, at)) & ((1u << RUN) - 1)) << at;
    return bits;
}

static __device__ uint32_t in_bitmask(const uint32_t *bitmask, size_t words, uint32_t group) {
    auto word = [&](uint32_t at) { return at < words ? fetch(bitmask + at) : 0; };
    return bits_of_lane(word(2 * group), word(2 * group + 1));
}

static __device__ __noinline__ uint32_t in_list(tkd_ids list, uint32_t group) {
    clear_marks();
    each_entry(list.ids, 0, list.count,
               [&](int32_t id) { if_in_tile(group, id, [](uint32_t index) { mark(index); }); });
    __syncthreads();
    uint32_t word = 2 * group_in_tile(), bits = bits_of_lane(marks[word], marks[word + 1]);
    __syncthreads();
    return bits;
}

static __device__ uint32_t unmasked(const tkd_gpu_sub_batch &sub_batch, const tkd_params &params,
                                    uint32_t group) {
    const tkd_cuda_step &step = sub_batch.step;
    uint32_t bits = UINT32_MAX;
    if (params.bitmask)
        bits &= in_bitmask(params.bitmask, params.bitmask_words, group);
    if (step.bitmasks)
        bits &= in_bitmask(step.bitmasks + row_of_block(sub_batch) * step.bitmask_stride,
                           step.bitmask_words, group);
    if (params.allowed.count != TKD_ALL)
        bits &= in_list(params.allowed, group);
    return params.banned.count ? bits & ~in_list(params.banned, group) : bits;
}

/* ---- Bias and penalties ---- */

/* Float sums depend on their order. So if the list repeats an id, each thread walks the whole list,
 * and adds the entries for the ids that are its own. */
static __device__ __noinline__ void add_bias_in_tile(const tkd_params &params, uint32_t group) {
    float *logits = (float *)block_memory;
    uint32_t repeats = 0;
    clear_marks();
    each_entry(params.bias, 0, params.bias_count, [&](tkd_bias bias) {
        if_in_tile(group, bias.id, [&](uint32_t index) { repeats |= mark(index); });
    });
    repeats = block_max(repeats);
    for (size_t i = repeats ? 0 : threadIdx.x; i < params.bias_count;
         i += repeats ? 1 : blockDim.x) {
        tkd_bias bias = fetch(params.bias + i);
        if_in_tile(group, bias.id, [&](uint32_t index) {
            if (!repeats || index % blockDim.x == threadIdx.x)
                logits[index] = tkd_add_bias(logits[index], bias.value);
        });
    }
}

static __device__ void add_bias(const tkd_params &params, uint32_t group,
                                float (&of_lane)[PER_LANE]) {
    store_lane((float *)block_memory, group_in_tile(), of_lane);
    add_bias_in_tile(params, group);
    take_from_tile(of_lane);
}

/* A counter's top bit says that the repetition penalty applies; the rest is the frequency count. */
constexpr uint32_t REPEATED = 0x80000000u;

static __device__ void add_saturating(uint32_t *counter, uint32_t more) {
    for (uint32_t expected = 0;;) {
        uint32_t sum = (expected & REPEATED) | tkd_add_count(expected & ~REPEATED, more);
        uint32_t found = atomicCAS(counter, expected, sum);
        if (found == expected)
            return;
        expected = found;
    }
}

/* Fills the tile with counters, from the caller's counts or else from the history's window. */
static __device__ __noinline__ void count_in_tile(const tkd_params &params, uint32_t group) {
    uint32_t *counters = (uint32_t *)block_memory;
    store_lane(counters, group_in_tile(), {});
    __syncthreads();
    bool repeats_prompt = !tkd_rule(&params, TKD_RULE_REPETITION_SKIPS_PROMPT);
    bool counts_prompt = tkd_rule(&params, TKD_RULE_FREQUENCY_COUNTS_PROMPT);
    auto add = [&](tkd_count count) {
        if_in_tile(group, count.id, [&](uint32_t index) {
            uint32_t more = count.in_output + (counts_prompt ? count.in_prompt : 0);
            if (count.in_output || (repeats_prompt && count.in_prompt))
                atomicOr(counters + index, REPEATED);
            if (params.counts)
                add_saturating(counters + index, more);
            else if (more) /* a history is too short to reach the limit */
                atomicAdd(counters + index, more);
        });
    };
    if (params.counts) {
        each_entry(params.counts, 0, params.counts_count, add);
        return;
    }
    tkd_ids prompt = params.prompt, output = params.output;
    size_t window = tkd_penalty_window(&params), of_output = tkd_min_size(output.count, window);
    size_t of_prompt = tkd_min_size(prompt.count, window - of_output);
    each_entry(prompt.ids, prompt.count - of_prompt, prompt.count, [&](int32_t id) {
        add({id, 1, 0});
    });
    each_entry(output.ids, output.count - of_output, output.count, [&](int32_t id) {
        add({id, 0, 1});
    });
}

static __device__ void penalise(const tkd_params &params, uint32_t group,
                                float (&of_lane)[PER_LANE]) {
    uint32_t counters[PER_LANE];
    count_in_tile(params, group);
    take_from_tile(counters);
    TKD_UNROLL(16)
    for (uint32_t at = 0; at < PER_LANE; at++) {
        if (counters[at] & REPEATED)
            of_lane[at] = tkd_repeat(of_lane[at], params.repetition_penalty);
        if (uint32_t count = counters[at] & ~REPEATED)
            of_lane[at] = tkd_subtract(of_lane[at], tkd_count_penalty(&params, count));
    }
}

/* Writes the row's edited copy, and scans both the edited and the unedited view. No edit raises a
 * logit of -inf, so the masks can come first. */
static __device__ __noinline__ Extents edit_and_scan(const tkd_gpu_sub_batch &sub_batch,
                                                     const tkd_params &params, Views views,
                                                     Groups groups) {
    Extents extents = NO_EXTENTS;
    bool has_bias_last = tkd_rule(&params, TKD_RULE_BIAS_AFTER_PENALTIES);
    for_each_group(groups, [&](uint32_t group, bool is_real) {
        float of_lane[PER_LANE];
        load_any_lane(views.unedited, group, is_real, of_lane);
        uint32_t stay = unmasked(sub_batch, params, group);
        extents.unedited =
            widest(extents.unedited, scan_lane(views.unedited, of_lane, group, is_real));
        TKD_UNROLL(16)
        for (uint32_t at = 0; at < PER_LANE; at++)
            of_lane[at] =
                stay >> at & 1 ? tkd_masked_below(views.unedited.least, of_lane[at]) : -INFINITY;
        if (params.bias_count && !has_bias_last)
            add_bias(params, group, of_lane);
        if (tkd_has_penalties(&params))
            penalise(params, group, of_lane);
        if (params.bias_count && has_bias_last)
            add_bias(params, group, of_lane);
        if (is_real)
            store_lane((float *)views.edited.logits, group, of_lane);
        extents.edited = widest(extents.edited, scan_lane(views.edited, of_lane, group, is_real));
    });
    return widest_in_block(extents);
}

/* The first pass over a part of a row, with or without edits. */
static __device__ Extents scan_part(const tkd_gpu_sub_batch &sub_batch, const tkd_params &params,
                                    const Views &views, Groups part) {
    if (views.edited.logits != views.unedited.logits)
        return edit_and_scan(sub_batch, params, views, part);
    Extent extent = scan(views.unedited, part);
    return {extent, extent};
}

#endif
