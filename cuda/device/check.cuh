/* Reads a row's parameters, and finds the fault that dispatch/validate.c would. */
#ifndef TKD_GPU_CHECK_CUH
#define TKD_GPU_CHECK_CUH

#include "device/block.cuh"
#include "structs.h"
#include "validity.h"

/* `params` is in shared memory, and is filled even on failure. */
static __device__ tkd_status read_params(const tkd_gpu_turn &turn, const tkd_gpu_tables &tables,
                                         size_t row, tkd_params *params) {
    const tkd_batch &batch = turn.batch;
    bool is_for_all = batch.params_count == 1;
    const char *given = (const char *)batch.params + (is_for_all ? 0 : row * batch.params_size);
    uint32_t size = (uint32_t)batch.params_size, has_more = 0;
    bool is_started = size % sizeof(void *) == 0 && *(const uint32_t *)given == size;
    if (is_started && size > sizeof *params) {
        share_out(sizeof *params, size, [&](uint32_t i) { has_more |= given[i] != 0; });
        has_more = block_max(has_more);
    }
    uint32_t readable = is_started && !has_more ? size : 0;
    share_out(0, sizeof *params, [&](uint32_t i) {
        ((char *)params)[i] = i < readable ? given[i] : ((const char *)&tables.defaults)[i];
    });
    __syncthreads();
    if (threadIdx.x == 0 && params->seed == TKD_NO_SEED && turn.fresh_seed != TKD_NO_SEED)
        params->seed = turn.fresh_seed + row;
    if (threadIdx.x == 0 && turn.scored)
        params->rules = tkd_rules_for_scores(params->rules);
    if (threadIdx.x == 0 && is_for_all) {
        params->stream += (uint32_t)row;
        if (params->uniforms && turn.outputs.tokens && !turn.scored)
            params->uniforms += row * turn.outputs.draws;
    }
    __syncthreads();
    if (!is_started)
        return TKD_ERR_UNINITIALIZED;
    return has_more || params->reserved ? TKD_ERR_NEWER_STRUCT : TKD_OK;
}

static __device__ bool asks_for_another_step(const tkd_params &params) {
    return params.typical_p < 1 || params.epsilon_cutoff > 0 || params.eta_cutoff > 0 ||
           params.top_h > 0 || params.top_n_sigma > 0 || params.dynatemp_range > 0 ||
           params.xtc_probability > 0 || params.mirostat_tau > 0 || params.adaptive_target > 0 ||
           params.no_repeat_ngram_size > 0 || params.bad_words.count > 0 ||
           params.dry_multiplier > 0 || params.dry_breakers.count > 0 ||
           (tkd_has_penalties(&params) && tkd_is_late(&params, TKD_STEP_PENALTIES));
}

static __device__ bool valid_order(const tkd_params &params, uint32_t last_step) {
    uint32_t seen = 0; /* bit 0 for the zero that ends it */
    for (uint8_t step : params.order) {
        if (step && (step > last_step || seen & (1u << step | 1)))
            return false;
        seen |= 1u << step;
    }
    return true;
}

/* Whether this thread's share of a list is good. */
template <class Entry, class Test>
static __device__ bool valid_share(const Entry *entries, size_t count, Test is_valid) {
    if (!tkd_valid_list(entries, count) || (count && (uintptr_t)entries % alignof(Entry)))
        return false;
    bool all_are = true;
    share_out(0, (uint32_t)count, [&](uint32_t i) { all_are &= is_valid(entries + i); });
    return all_are;
}

static __device__ tkd_status fault_in_share(const tkd_gpu_tables &tables, const tkd_params &params,
                                            size_t vocab, uint32_t draws) {
    tkd_status fault = TKD_OK;
    auto require = [&](bool is_valid, tkd_status status) {
        if (!is_valid)
            fault = tkd_first_fault(fault, status);
    };
    auto valid_ids = [&](tkd_ids list, bool holds_any) {
        return valid_share(list.ids, list.count, [&](const int32_t *id) {
            return holds_any || tkd_is_token(*id, vocab);
        });
    };
    bool holds_any = tkd_rule(&params, TKD_RULE_HISTORY_HOLDS_ANY_ID);
    auto valid_count = [&](const tkd_count *count) {
        return (holds_any || tkd_is_token(count->id, vocab)) && count->in_prompt <= TKD_MAX_LIST &&
               count->in_output <= TKD_MAX_LIST;
    };
    auto valid_bias = [&](const tkd_bias *bias) { return tkd_valid_bias(*bias, vocab); };
    auto valid_uniform = [](const double *uniform) { return tkd_valid_uniform(*uniform); };

    share_out(0, tables.option_count, [&](uint32_t i) {
        const tkd_gpu_option &option = tables.options[i];
        double value = tkd_option_value(&params, option.offset, option.type);
        require(value >= option.least && value <= option.most, option.status);
    });
    require(tkd_valid_repetition(&params), TKD_ERR_REPETITION_PENALTY);
    require(valid_order(params, tables.last_step), TKD_ERR_ORDER);
    require(valid_share(params.uniforms, params.uniforms ? draws : 0, valid_uniform),
            TKD_ERR_UNIFORM);
    require(valid_share(params.counts, params.counts_count, valid_count), TKD_ERR_COUNTS);
    require(params.counts || valid_ids(params.prompt, holds_any), TKD_ERR_PROMPT);
    require(params.counts || valid_ids(params.output, holds_any), TKD_ERR_OUTPUT);
    require(valid_share(params.bias, params.bias_count, valid_bias), TKD_ERR_BIAS);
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

static __device__ tkd_status check_row(const tkd_gpu_turn &turn, const tkd_gpu_tables &tables,
                                       size_t row, const tkd_params &params) {
    if (!tkd_valid_rules(params.rules))
        return TKD_ERR_RULES;
    if (asks_for_another_step(params))
        return TKD_ERR_NOT_ON_GPU;
    uint32_t draws = turn.outputs.tokens && !turn.scored ? turn.outputs.draws : 0;
    tkd_status fault =
        combine_block(fault_in_share(tables, params, turn.batch.vocab, draws),
                      [](tkd_status a, tkd_status b) { return tkd_first_fault(a, b); });
    if (fault == TKD_OK)
        fault = tkd_valid_draw(&params) ? tkd_check_row_outputs(&turn.outputs, row, &params)
                                        : TKD_ERR_DRAW;
    if (fault != TKD_OK)
        return fault;
    if (tkd_lacks_seed(&params, draws > 0))
        return TKD_ERR_NO_SEED;
    if (!tkd_row_logits(&turn.batch, row))
        return tkd_why_no_logits(&turn.batch, row);
    return turn.scored && !tkd_is_token(turn.scored[row], turn.batch.vocab) ? TKD_ERR_TOKEN
                                                                            : TKD_OK;
}

#endif
