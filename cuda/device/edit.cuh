/* Copies one part of a row, under its masks, bias and penalties. Each block reads the whole of
 * every list, and takes the ids that are its own. */
#ifndef TKD_GPU_EDIT_CUH
#define TKD_GPU_EDIT_CUH

#include "device/workspace.cuh"

struct Part {
    const tkd_params &params;
    uint32_t first, end; /* ids */
    float *logits;
    uint32_t *counters;
};

static __device__ bool holds(const Part &part, int32_t id) {
    return (uint32_t)id >= part.first && (uint32_t)id < part.end;
}

template <class Visit> static __device__ void each_id(const Part &part, tkd_ids list, Visit visit) {
    share_out(0, (uint32_t)list.count, [&](uint32_t i) {
        int32_t id = list.ids[i];
        if (holds(part, id))
            visit(id);
    });
    __syncthreads();
}

/* Several threads may have the same id, so even a plain value is written atomically. */
static __device__ void set_counter(const Part &part, int32_t id, uint32_t value) {
    atomicExch(&part.counters[id], value);
}

/* No edit raises -inf, so the masks can come first. */
static __device__ void copy_under_masks(const Part &part, const View &input) {
    const tkd_params &params = part.params;
    bool has_allowed = params.allowed.count != TKD_ALL;
    if (has_allowed) {
        share_out(part.first, part.end, [&](uint32_t id) { part.counters[id] = 0; });
        __syncthreads();
        each_id(part, params.allowed, [&](int32_t id) { set_counter(part, id, 1); });
    }
    share_out(part.first, part.end, [&](uint32_t id) {
        float logit = tkd_load_logit(input.logits, input.dtype, id);
        bool in_bitmask = !params.bitmask || (id / 32 < params.bitmask_words &&
                                              params.bitmask[id / 32] >> id % 32 & 1);
        bool stays = in_bitmask && (!has_allowed || part.counters[id]);
        part.logits[id] = stays ? tkd_masked_below(input.least, logit) : -INFINITY;
    });
    __syncthreads();
    if (params.banned.count)
        each_id(part, params.banned, [&](int32_t id) { atomicExch(&part.logits[id], -INFINITY); });
}

/* Floats do not add up alike in every order. So if an id is repeated, each thread walks the whole
 * list for the ids that are its own. */
static __device__ void add_bias(const Part &part) {
    const tkd_bias *bias = part.params.bias;
    uint32_t count = (uint32_t)part.params.bias_count, repeats = 0;
    if (!count)
        return;
    auto each = [&](auto visit) {
        share_out(0, count, [&](uint32_t i) {
            tkd_bias entry = bias[i];
            if (holds(part, entry.id))
                visit(entry);
        });
        __syncthreads();
    };
    auto add = [&](tkd_bias entry) {
        part.logits[entry.id] = tkd_add_bias(part.logits[entry.id], entry.value);
    };
    each([&](tkd_bias entry) { set_counter(part, entry.id, 0); });
    each([&](tkd_bias entry) { repeats |= atomicExch(&part.counters[entry.id], 1u); });
    if (!block_max(repeats)) {
        each(add);
        return;
    }
    for (uint32_t i = 0; i < count; i++) {
        tkd_bias entry = bias[i];
        if (holds(part, entry.id) && (uint32_t)entry.id % blockDim.x == threadIdx.x)
            add(entry);
    }
    __syncthreads();
}

/* Calls visit(count) for each of the caller's counts, or else for each token in the window. */
template <class Visit> static __device__ void each_count(const Part &part, Visit visit) {
    const tkd_params &params = part.params;
    tkd_request request = {};
    request.params = &params;
    size_t end = params.counts ? params.counts_count : tkd_history_length(&request);
    size_t first = params.counts ? 0 : end - tkd_min_size(end, tkd_penalty_window(&params));
    share_out((uint32_t)first, (uint32_t)end, [&](uint32_t i) {
        uint32_t in_prompt = i < params.prompt.count;
        tkd_count count = params.counts
                              ? params.counts[i]
                              : tkd_count{tkd_history_at(&request, i), in_prompt, 1 - in_prompt};
        if (holds(part, count.id))
            visit(count);
    });
    __syncthreads();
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

static __device__ void penalise(const Part &part) {
    const tkd_params &params = part.params;
    if (!tkd_has_penalties(&params))
        return;
    bool repeats_prompt = !tkd_rule(&params, TKD_RULE_REPETITION_SKIPS_PROMPT);
    bool counts_prompt = tkd_rule(&params, TKD_RULE_FREQUENCY_COUNTS_PROMPT);
    each_count(part, [&](tkd_count count) { set_counter(part, count.id, 0); });
    each_count(part, [&](tkd_count count) {
        uint32_t *counter = &part.counters[count.id];
        uint32_t more = count.in_output + (counts_prompt ? count.in_prompt : 0);
        if (count.in_output || (repeats_prompt && count.in_prompt))
            atomicOr(counter, REPEATED);
        if (params.counts)
            add_saturating(counter, more);
        else /* a history is too short to reach the limit */
            atomicAdd(counter, more);
    });
    each_count(part, [&](tkd_count count) {
        uint32_t counter = atomicExch(&part.counters[count.id], 0u); /* only one thread finds it */
        float &logit = part.logits[count.id];
        if (counter & REPEATED)
            logit = tkd_repeat(logit, params.repetition_penalty);
        if (counter & ~REPEATED)
            logit = tkd_subtract(logit, tkd_count_penalty(&params, counter & ~REPEATED));
    });
}

static __device__ void edit(const tkd_params &params, const View &input, Groups groups,
                            const Workspace &workspace) {
    Part part = {params, groups.first * GROUP, least_of(groups.end * GROUP, input.vocab),
                 workspace.edited, workspace.counters};
    bool has_bias_last = tkd_rule(&params, TKD_RULE_BIAS_AFTER_PENALTIES);
    copy_under_masks(part, input);
    if (!has_bias_last)
        add_bias(part);
    penalise(part);
    if (has_bias_last)
        add_bias(part);
}

#endif
