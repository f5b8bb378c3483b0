/* Temperature, top-k, top-p and min-p, as kernels/reference/filters.c defines them. */
#ifndef TKD_GPU_FILTERS_CUH
#define TKD_GPU_FILTERS_CUH

#include "device/survivors.cuh"
#include "request/request.h"

static __device__ void keep_at_least(Survivors &own, SortKey cut, size_t count) {
    own.cut = count > 1 ? least_of(cut, cut_at_count(own, count)) : cut;
}

static __device__ void top_k(Survivors &own, const tkd_params &params) {
    SortKey cut = cut_at_count(own, tkd_top_k_count(&params));
    bool keeps_ties = tkd_rule(&params, TKD_RULE_TOP_K_KEEPS_TIES);
    own.cut = keeps_ties ? most_of(own.cut, sort_key_below(logit_at(cut))) : cut;
    if (keeps_ties)
        list_from(own, own.cut);
}

static __device__ void top_p(Survivors &own, const tkd_params &params) {
    uint64_t total = weigh_survivors(own, false).weight;
    uint64_t target =
        tkd_fraction_target(params.top_p, total, tkd_rule(&params, TKD_RULE_TOP_P_EXCEEDS));
    keep_at_least(own, cut_at_weight(own, target, total), tkd_min_keep(&params));
}

static __device__ void min_p(Survivors &own, const tkd_params &params) {
    keep_at_least(own, cut_below_weight(own, params.min_p * TKD_BEST_WEIGHT),
                  tkd_min_keep(&params));
}

/* `filters` is as in a Plan. */
static __device__ void run_filters(Survivors &own, const tkd_params &params, uint32_t filters) {
    for (; filters; filters >>= 8) {
        uint32_t step = filters & 0xff;
        if (step == TKD_STEP_TOP_K)
            top_k(own, params);
        else if (step == TKD_STEP_TOP_P)
            top_p(own, params);
        else if (step == TKD_STEP_MIN_P)
            min_p(own, params);
        else if (tkd_is_greedy(&params))
            own.cut = cut_at_count(own, 1);
        else
            own.temperature = params.temperature;
    }
}

#endif
