/* What a row needs done, from its parameters and the outputs that are wanted. */
#ifndef TKD_GPU_PLAN_CUH
#define TKD_GPU_PLAN_CUH

#include "device/block.cuh"
#include "request/request.h"

struct Plan {
    uint32_t filters; /* TKD_STEP_ numbers, a byte each, from the lowest byte up */
    /* Whether the weight of the whole edited row is needed, at `first_temperature`. */
    bool weighs;
    bool starts_with_top_p;
    float first_temperature;
    /* `reports_apart`: the log-probabilities are of the whole row at `reported_temperature`, not of
     * the survivors. `reports_unedited`: they are of the logits from before the edits. */
    bool reports_apart, reports_unedited;
    float reported_temperature;
};

static __device__ bool is_on(uint32_t step, const tkd_params &params, size_t vocab) {
    return (step == TKD_STEP_TEMPERATURE && params.temperature != 1) ||
           (step == TKD_STEP_TOP_K && params.top_k > 0 && tkd_top_k_count(&params) < vocab) ||
           (step == TKD_STEP_TOP_P && params.top_p < 1) ||
           (step == TKD_STEP_MIN_P && params.min_p > 0);
}

static __device__ uint32_t filters_in_order(const tkd_gpu_tables &tables, const tkd_params &params,
                                            size_t vocab) {
    if (tkd_is_greedy(&params)) /* every other filter keeps the best token */
        return TKD_STEP_TEMPERATURE;
    uint32_t filters = 0, count = 0, ordered = 0;
    auto add = [&](uint32_t step) {
        if (!(ordered >> step & 1) && is_on(step, params, vocab))
            filters |= step << 8 * count++;
        ordered |= 1u << step;
    };
    for (uint8_t step : params.order)
        add(step);
    for (uint32_t i = 0; i < tables.slot_count; i++) {
        const tkd_gpu_step_slot &slot = tables.slots[i];
        if ((params.rules & slot.when) == slot.when && !(params.rules & slot.unless))
            add(slot.step);
    }
    return filters;
}

static __device__ Plan make_plan(const tkd_gpu_sub_batch &sub_batch, const tkd_gpu_tables &tables,
                                 const tkd_params &params, bool has_edits) {
    const tkd_outputs &outputs = sub_batch.outputs;
    Plan plan = {};
    tkd_logprob_kind kind = tkd_logprob_kind_of(&params);
    bool reports = tkd_wants_logprobs(&params, &outputs);
    plan.reports_apart = reports && kind != TKD_PROCESSED;
    plan.reports_unedited = reports && kind == TKD_RAW && has_edits;
    plan.reported_temperature =
        kind == TKD_UNTRUNCATED && params.temperature > 0 ? params.temperature : 1;

    bool draws = outputs.tokens && !sub_batch.scored;
    bool needs_total = (draws && params.draw == TKD_DRAW_CDF) || outputs.probs ||
                       outputs.kept_width || outputs.kept_counts ||
                       (reports && kind == TKD_PROCESSED);
    if (draws || needs_total)
        plan.filters = filters_in_order(tables, params, sub_batch.batch.vocab);
    bool heats_first = (plan.filters & 0xff) == TKD_STEP_TEMPERATURE && params.temperature > 0;
    uint32_t first_cut = plan.filters >> 8 * heats_first & 0xff;
    plan.first_temperature = heats_first ? params.temperature : 1;
    plan.starts_with_top_p = first_cut == TKD_STEP_TOP_P;
    plan.weighs = first_cut ? plan.starts_with_top_p : needs_total;
    return plan;
}

#endif
