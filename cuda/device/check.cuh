/* Finds the fault in a row that dispatch/params/validate.c would. */
#ifndef TKD_GPU_CHECK_CUH
#define TKD_GPU_CHECK_CUH

#include "device/params.cuh"
#include "request/validity.h"

static __device__ bool valid_order(const tkd_params &params, uint32_t last_step) {
    uint32_t seen = 0; /* a bit for each step, and bit 0 for the zero that ends the order */
    for (uint8_t step : params.order) {
        if (step && (step > last_step || seen & (1u << step | 1)))
            return false;
        seen |= 1u << step;
    }
    return true;
}

template <class Entry> static __device__ bool can_read(const Entry *entries, size_t count) {
    return tkd_valid_list(entries, count) && !(count && (uintptr_t)entries % alignof(Entry));
}

/* Whether the edits can safely read their lists, whatever the entries hold. If they cannot, the row
 * also fails its check. */
static __device__ bool can_read_edits(const tkd_params &params) {
    auto can_read_ids = [](tkd_ids list) { return can_read(list.ids, list.count); };
    return can_read(params.counts, params.counts_count) &&
           (params.counts || (can_read_ids(params.prompt) && can_read_ids(params.output))) &&
           can_read(params.bias, params.bias_count) && can_read_ids(params.banned) &&
           (params.allowed.count == TKD_ALL || can_read_ids(params.allowed)) &&
           can_read(params.bitmask, params.bitmask_words);
}

/* Whether the entries of a list that this thread reads are all valid. */
template <class Entry, class Test>
static __device__ bool valid_in_lane(const Entry *entries, size_t count, Test is_valid) {
    if (!can_read(entries, count))
        return false;
    bool all_are = true;
    each_entry(entries, 0, count, [&](Entry entry) { all_are &= is_valid(entry); });
    return all_are;
}

static __device__ tkd_status fault_in_lane(const tkd_gpu_tables &tables, const tkd_params &params,
                                           size_t vocab, uint32_t draws, bool knows_history) {
    tkd_status fault = TKD_OK;
    auto require = [&](bool is_valid, tkd_status status) {
        if (!is_valid)
            fault = tkd_first_fault(fault, status);
    };
    auto valid_ids = [&](tkd_ids list, bool holds_any) {
        return holds_any ? can_read(list.ids, list.count)
                         : valid_in_lane(list.ids, list.count,
                                         [&](int32_t id) { return tkd_is_token(id, vocab); });
    };
    bool holds_any = knows_history || tkd_rule(&params, TKD_RULE_HISTORY_HOLDS_ANY_ID);
    auto valid_count = [&](tkd_count count) {
        return (holds_any || tkd_is_token(count.id, vocab)) && count.in_prompt <= TKD_MAX_LIST &&
               count.in_output <= TKD_MAX_LIST;
    };
    auto valid_bias = [&](tkd_bias bias) { return tkd_valid_bias(bias, vocab); };
    auto valid_uniform = [](double uniform) { return tkd_valid_uniform(uniform); };

    for_each_index(0, tables.option_count, [&](uint32_t i) {
        const tkd_gpu_option &option = tables.options[i];
        double value = tkd_option_value(&params, option.offset, option.type);
        require(value >= option.least && value <= option.most, option.status);
    });
    require(tkd_valid_repetition(&params), TKD_ERR_REPETITION_PENALTY);
    require(valid_order(params, tables.last_step), TKD_ERR_ORDER);
    require(valid_in_lane(params.uniforms, params.uniforms ? draws : 0, valid_uniform),
            TKD_ERR_UNIFORM);
    require(valid_in_lane(params.counts, params.counts_count, valid_count), TKD_ERR_COUNTS);
    require(params.counts || valid_ids(params.prompt, holds_any), TKD_ERR_PROMPT);
    require(params.counts || valid_ids(params.output, holds_any), TKD_ERR_OUTPUT);
    require(valid_in_lane(params.bias, params.bias_count, valid_bias), TKD_ERR_BIAS);
    require(params.allowed.count == TKD_ALL
                ? !params.allowed.ids
                : params.allowed.count && valid_ids(params.allowed, false),
            TKD_ERR_ALLOWED);
    require(valid_ids(params.banned, false), TKD_ERR_BANNED);
    require(tkd_valid_bitmask(params.bitmask, params.bitmask_words) &&
                (uintptr_t)params.bitmask % sizeof *params.bitmask == 0,
            TKD_ERR_BITMASK);
    require(valid_ids(params.query, false), TKD_ERR_QUERY);
    return fault;
}

static __device__ tkd_status check_sampler(const tkd_gpu_sub_batch &sub_batch,
                                           const tkd_cuda_sampler &sampler,
                                           const tkd_params &params) {
    if (params.counts)
        return TKD_ERR_SAMPLER_PARAMS;
    size_t room =
        sampler.output_room - tkd_min_size(sampler.output_room, sub_batch.step.spare_room);
    bool has_room =
        params.output.count < tkd_min_size(room, TKD_MAX_LIST) && can_read(params.output.ids, 1);
    return has_room || sub_batch.step.only_draws ? TKD_OK : TKD_ERR_NO_ROOM;
}

static __device__ tkd_status check_row(const tkd_gpu_sub_batch &sub_batch,
                                       const tkd_gpu_tables &tables, const tkd_params &params) {
    if (!tkd_valid_rules(params.rules))
        return TKD_ERR_RULES;
    if (tkd_asks_for_another_step(&params))
        return TKD_ERR_NOT_ON_GPU;
    size_t row = row_of_block(sub_batch), vocab = sub_batch.batch.vocab;
    const tkd_cuda_sampler *sampler = sampler_of(sub_batch, row);
    uint32_t draws = sub_batch.outputs.tokens && !sub_batch.scored ? sub_batch.outputs.draws : 0;
    bool knows_history = sampler && sampler->checked_vocab == vocab;
    tkd_status fault =
        combine_block(fault_in_lane(tables, params, vocab, draws, knows_history),
                      [](tkd_status a, tkd_status b) { return tkd_first_fault(a, b); });
    if (fault == TKD_OK)
        fault = tkd_valid_draw(&params) ? tkd_check_row_outputs(&sub_batch.outputs, row, &params)
                                        : TKD_ERR_DRAW;
    if (fault == TKD_OK && sampler)
        fault = check_sampler(sub_batch, *sampler, params);
    if (fault != TKD_OK)
        return fault;
    if (tkd_lacks_seed(&params, draws > 0))
        return TKD_ERR_NO_SEED;
    if (!tkd_row_logits(&sub_batch.batch, row))
        return tkd_why_no_logits(&sub_batch.batch, row);
    return sub_batch.scored && !tkd_is_token(sub_batch.scored[row], vocab) ? TKD_ERR_TOKEN : TKD_OK;
}

#endif
