/* Temperature, top-k, top-p and min-p, as kernels/reference/filters.c defines them. */
#ifndef TKD_GPU_FILTERS_CUH
#define TKD_GPU_FILTERS_CUH

#include "device/survivors.cuh"
#include "request/request.h"

static __device__ void keep_at_least(Survivors &survivors, SortKey cut, size_t count) {
    survivors.cut = count > 1 ? least_of(cut, cut_at_count(survivors, count)) : cut;
}

static __device__ void top_k(Survivors &survivors, const tkd_params &params) {
    SortKey cut = cut_at_count(survivors, tkd_top_k_count(&params));
    bool keeps_ties = tkd_rule(&params, TKD_RULE_TOP_K_KEEPS_TIES);
    survivors.cut = keeps_ties ? most_of(survivors.cut, sort_key_below(logit_at(cut))) : cut;
    if (keeps_ties)
        list_from(survivors, survivors.cut);
}

static __device__ void top_p(Survivors &survivors, const tkd_params &params) {
    uint64_t total = weigh_survivors(survivors, false).weight;
    uint64_t target =
        tkd_fraction_target(params.top_p, total, tkd_rule(&params, TKD_RULE_TOP_P_EXCEEDS));
    keep_at_least(survivors, cut_at_weight(survivors, target, total), tkd_min_keep(&params));
}

static __device__ void min_p(Survivors &survivors, const tkd_params &params) {
    keep_at_least(survivors, cut_below_weight(survivors, params.min_p * TKD_BEST_WEIGHT),
                  tkd_min_keep(&params));
}

/* `filters` is as in a Plan. */
static __device__ void run_filters(Survivors &survivors, const tkd_params &params,
                                   uint32_t filters) {
    for (; filters; filters >>= 8) {
        uint32_t step = filters & 0xff;
        if (step == TKD_STEP_TOP_K)
            top_k(survivors, params);
        else if (step == TKD_STEP_TOP_P)
            top_p(survivors, params);
        else if (step == TKD_STEP_MIN_P)
            min_p(survivors, params);
        else if (tkd_is_greedy(&params))
            survivors.cut = cut_at_count(survivors, 1);
        else
            survivors.temperature = params.temperature;
    }
}

#endif
