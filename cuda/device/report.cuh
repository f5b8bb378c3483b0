/* A row's outputs other than its tokens. */
#ifndef TKD_GPU_REPORT_CUH
#define TKD_GPU_REPORT_CUH

#include "device/survivors.cuh"
#include "request/request.h"

template <class T> static __device__ T *fill(T *array, size_t first, size_t count, T blank) {
    if (!array)
        return nullptr;
    for_each_index(0, (uint32_t)count, [&](uint32_t i) { array[first + i] = blank; });
    return array + first;
}

/* As tkd_row_outputs: returns the row's entries of each output. All except `probs` are filled with
 * what a failed row has. */
static __device__ tkd_outputs row_outputs(const tkd_outputs &all, size_t row, size_t vocab,
                                          const tkd_params &params) {
    tkd_outputs outputs = all;
    size_t draws = all.draws, query = all.query_width, kept = all.kept_width;
    outputs.tokens = fill(all.tokens, row * draws, draws, -1);
    outputs.logprobs = fill(all.logprobs, row * draws, draws, -INFINITY);
    outputs.ranks = fill(all.ranks, row * draws, draws, 0);
    fill(all.mirostat_mu, row * draws, draws, params.mirostat_mu);
    fill(all.adaptive_mean, row * draws, draws, params.adaptive_mean);
    fill(all.finished, row * draws, draws, 0);

    outputs.top_n = all.top_wanted ? tkd_min_size(all.top_wanted[row], all.top_n) : all.top_n;
    outputs.top_ids = fill(all.top_ids, row * all.top_n, outputs.top_n, -1);
    outputs.top_logprobs = fill(all.top_logprobs, row * all.top_n, outputs.top_n, -INFINITY);
    outputs.query_width = tkd_min_size(params.query.count, query);
    outputs.query_logprobs = fill(all.query_logprobs, row * query, query, -INFINITY);
    outputs.entropy = fill(all.entropy, row, 1, 0.0f);

    outputs.kept_ids = fill(all.kept_ids, row * kept, kept, -1);
    outputs.kept_probs = fill(all.kept_probs, row * kept, kept, 0.0f);
    outputs.kept_counts = fill(all.kept_counts, row, 1, 0);
    outputs.probs = all.probs ? all.probs + row * vocab : nullptr;
    __syncthreads();
    return outputs;
}

/* ---- Lists by rank ---- */

/* A bitonic network in which every exchange goes the same way, so it sorts any length. */
static __device__ void sort_by_rank(const View &view, int32_t *ids, uint32_t count) {
    auto sort_key = [&](uint32_t at) {
        return sort_key_of(logit_of(view, (uint32_t)ids[at]), (uint32_t)ids[at]);
    };
    for (uint32_t merged = 1; merged < count; merged *= 2) {
        for (uint32_t distance = merged; distance; distance /= 2) {
            for_each_index(0, count, [&](uint32_t at) {
                uint32_t other = at ^ (distance == merged ? 2 * merged - 1 : distance);
                if (at < other && other < count && sort_key(at) < sort_key(other)) {
                    int32_t id = ids[at];
                    ids[at] = ids[other];
                    ids[other] = id;
                }
            });
            __syncthreads();
        }
    }
}

static __shared__ uint32_t written_count;

/* Writes the ids of the best survivors, at most `width`, and returns their number. */
static __device__ __noinline__ uint32_t write_best(Survivors &survivors, int32_t *ids,
                                                   size_t width) {
    SortKey floor = cut_at_count(survivors, width);
    if (width <= FEW) {
        auto each = [&](const Range &, auto visit) {
            each_survivor(survivors, floor, [&](SortKey sort_key) { visit(sort_key, 1); });
        };
        uint32_t count = least_of(gather_few(each, {}), (uint32_t)width);
        for_each_index(0, count, [&](uint32_t i) {
            ids[amount_above(few.sort_keys[i], count)] = (int32_t)id_at(few.sort_keys[i]);
        });
        __syncthreads();
        return count;
    }
    if (threadIdx.x == 0)
        written_count = 0;
    __syncthreads();
    each_survivor(survivors, floor, [&](SortKey sort_key) {
        uint32_t at = atomicAdd(&written_count, 1u);
        if (at < width)
            ids[at] = (int32_t)id_at(sort_key);
    });
    __syncthreads();
    uint32_t count = least_of(written_count, (uint32_t)width);
    __syncthreads();
    sort_by_rank(survivors.view, ids, count);
    return count;
}

/* The token's logit, or -inf if the token does not survive. */
static __device__ float surviving_logit(const Survivors &survivors, int32_t id) {
    float logit =
        tkd_is_token(id, survivors.view.vocab) ? logit_of(survivors.view, (uint32_t)id) : -INFINITY;
    return sort_key_of(logit, (uint32_t)id) >= survivors.cut ? logit : -INFINITY;
}

/* ---- Probabilities ---- */

static __device__ __noinline__ void write_kept(Survivors &survivors, const tkd_outputs &outputs) {
    uint64_t total = weigh_survivors(survivors, false).weight;
    auto probability = [&](int32_t id) {
        return tkd_reported_probability(scale_of(survivors), surviving_logit(survivors, id), total);
    };
    if (outputs.probs)
        for_each_index(0, survivors.view.vocab,
                       [&](uint32_t id) { outputs.probs[id] = probability((int32_t)id); });
    if (!outputs.kept_counts && !outputs.kept_width)
        return;
    SortKey cut = survivors.cut;
    survivors.cut = cut_below_weight(survivors, 1);
    uint32_t count = outputs.kept_counts ? count_from(survivors, survivors.cut) : 0;
    if (outputs.kept_counts && threadIdx.x == 0)
        *outputs.kept_counts = (int32_t)count;
    count = outputs.kept_width ? write_best(survivors, outputs.kept_ids, outputs.kept_width) : 0;
    for_each_index(0, count,
                   [&](uint32_t i) { outputs.kept_probs[i] = probability(outputs.kept_ids[i]); });
    survivors.cut = cut;
}

/* ---- Log-probabilities, of whichever distribution `survivors` is ---- */

static __device__ int32_t rank_of(const Survivors &survivors, int32_t id, bool counts_ties) {
    float logit = surviving_logit(survivors, id);
    if (logit == -INFINITY)
        return 0;
    return (int32_t)count_from(survivors, counts_ties ? sort_key_below(logit)
                                                      : sort_key_of(logit, (uint32_t)id));
}

static __device__ __noinline__ void write_logprobs(Survivors &survivors, const tkd_params &params,
                                                   const int32_t *tokens,
                                                   const tkd_outputs &outputs) {
    Sums sums = weigh_survivors(survivors, outputs.entropy != nullptr);
    float log_total = once([&] { return (float)tkd_log_total(sums.weight); });
    auto write = [&](float *logprobs, const int32_t *ids, size_t count) {
        for_each_index(0, logprobs ? (uint32_t)count : 0, [&](uint32_t i) {
            logprobs[i] =
                tkd_logprob(scale_of(survivors), log_total, surviving_logit(survivors, ids[i]));
        });
    };
    if (outputs.entropy && threadIdx.x == 0)
        *outputs.entropy = (float)tkd_entropy(sums.weight, sums.surprisal);
    if (outputs.top_n)
        write(outputs.top_logprobs, outputs.top_ids,
              write_best(survivors, outputs.top_ids, outputs.top_n));
    write(outputs.query_logprobs, params.query.ids, outputs.query_width);
    write(outputs.logprobs, tokens, outputs.draws);
    for (uint32_t i = 0; outputs.ranks && i < outputs.draws; i++) {
        int32_t rank = rank_of(survivors, tokens[i], tkd_rule(&params, TKD_RULE_RANK_COUNTS_TIES));
        if (threadIdx.x == 0)
            outputs.ranks[i] = rank;
    }
}

#endif
