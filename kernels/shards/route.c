#include "route.h"

#include "driver/report.h"
#include "logprobs.h"
#include "reduction.h"
#include "request/forced.h"
#include "request/position.h"
#include "survivors.h"
#include "top_p.h"

/* The size of min-p's first list: the best of each slice, and more that are pooled. On most rows
 * that list reaches the floor, which is not yet known. */
#define BEST_OF_EACH 8
#define BEST_OF_ALL 128

static tkd_route route_of_cut(const tkd_step *cut, const tkd_params *params) {
    if (cut->reads_best || (cut->is_greedy && cut->is_greedy(params)))
        return TKD_BY_COUNT;
    if (cut->floor)
        return TKD_BY_FLOOR;
    return cut->number == TKD_STEP_TOP_P ? TKD_BY_WEIGHT : TKD_BY_GATHER;
}

static tkd_route route_of(const tkd_shard_state *state, const tkd_plan *plan) {
    const tkd_outputs *outputs = &state->outputs;
    bool has_many_draws = outputs->tokens && outputs->draws > TKD_MOST_REMOTE_DRAWS;
    if (has_many_draws && outputs->ranks)
        return TKD_BY_GATHER;
    if (!plan->first_cut)
        return has_many_draws || tkd_wants_distribution(outputs) ? TKD_BY_GATHER : TKD_BY_NO_CUT;
    return outputs->tokens || tkd_report_needs_survivors(&state->params, outputs)
               ? route_of_cut(plan->first_cut, &state->params)
               : TKD_BY_NO_CUT;
}

static void choose_first_reduction(tkd_shard_state *state, const tkd_plan *plan) {
    const tkd_params *params = &state->params;
    tkd_distribution *distribution = &state->edited;
    distribution->scale.temperature = plan->first_temperature;
    distribution->reduction = &tkd_reduce_list;
    if (state->route == TKD_BY_NO_CUT) {
        bool has_winners = state->outputs.tokens && params->draw == TKD_DRAW_GUMBEL;
        distribution->reduction = has_winners ? &tkd_reduce_winners : &tkd_reduce_max;
    } else if (state->route == TKD_BY_COUNT && plan->first_cut->reads_best) {
        distribution->best = plan->first_cut->reads_best(params);
    } else if (state->route == TKD_BY_FLOOR) {
        distribution->best.count = tkd_max_size(BEST_OF_EACH, tkd_min_keep(params));
        distribution->pooled = BEST_OF_ALL;
    } else if (state->route == TKD_BY_WEIGHT) {
        tkd_start_top_p(state, plan);
    }

    tkd_logprob_kind kind = tkd_logprob_kind_of(params);
    state->reports =
        tkd_wants_logprobs(params, &state->outputs) && (kind != TKD_PROCESSED || !plan->first_cut);
    state->reported.reduction = state->reports ? &tkd_reduce_max : NULL;
    if (kind != TKD_RAW && params->temperature > 0)
        state->reported.scale.temperature = params->temperature;
}

static tkd_status start_gather(tkd_shard_state *state, const tkd_request *whole) {
    state->route = TKD_BY_GATHER;
    state->is_open = true;
    bool has_room = tkd_make_room(&state->gathered, whole->vocab, tkd_dtype_size(whole->dtype));
    return has_room ? TKD_OK : TKD_ERR_MEMORY;
}

tkd_status tkd_start_route(tkd_shard_state *state, const tkd_request *whole,
                           const tkd_algorithm *algorithm) {
    tkd_params *params = &state->params;
    if (whole->is_forced)
        return tkd_forced_reads_logits(params, &state->outputs)
                   ? start_gather(state, whole)
                   : tkd_report_forced(algorithm, whole, &state->outputs);
    if (params->top_k > 0 && tkd_top_k_count(params) >= whole->vocab)
        params->top_k = 0; /* as some engines turn it off */
    tkd_plan plan;
    tkd_make_plan(&plan, params);
    state->route = algorithm == &tkd_pipeline ? route_of(state, &plan) : TKD_BY_GATHER;
    /* In these two routes the slices draw, and they know nothing of a watermark. */
    bool slices_draw = state->route == TKD_BY_NO_CUT || state->route == TKD_BY_WEIGHT;
    if (state->route == TKD_BY_GATHER || (slices_draw && whole->is_watermarked))
        return start_gather(state, whole);
    state->is_open = true;
    choose_first_reduction(state, &plan);

    if (!tkd_make_room(&state->drawn, state->outputs.draws, sizeof(tkd_drawn)))
        return TKD_ERR_MEMORY;
    for (uint32_t draw = 0; draw < state->outputs.draws; draw++)
        ((tkd_drawn *)state->drawn.data)[draw] = (tkd_drawn){.token.id = -1};
    return TKD_OK;
}

static tkd_status advance_uncut(tkd_shard_state *state) {
    if (!state->is_first_round)
        return tkd_draw_on_owner(state);
    state->edited.reduction = state->outputs.tokens ? &tkd_reduce_weight : NULL;
    return TKD_OK;
}

static tkd_status advance_listed(tkd_shard_state *state, const tkd_request *whole) {
    tkd_row_run run;
    if (!tkd_run_from_shard_state(&run, state, whole))
        return TKD_ERR_CHANGED;
    if (state->route == TKD_BY_FLOOR && state->is_first_round) {
        float floor = run.plan.first_cut->floor(&run.row);
        if (floor <= state->edited.edge) {
            tkd_reduce_list_from(state, floor);
            return TKD_OK;
        }
    }
    return tkd_draw_local(state, &run, run.plan.first_cut_at);
}

static tkd_status advance_draw(tkd_shard_state *state, const tkd_request *whole) {
    const tkd_reduction *reduced = state->edited.reduction;
    if (state->edited.holds == TKD_HOLDS_NOTHING)
        return TKD_ERR_NO_TOKEN;
    if (reduced == &tkd_reduce_winners || reduced == &tkd_reduce_points)
        return tkd_take_owners_draw(state);
    if (state->route == TKD_BY_NO_CUT)
        return advance_uncut(state);
    return state->route == TKD_BY_WEIGHT ? tkd_advance_top_p(state, whole)
                                         : advance_listed(state, whole);
}

tkd_status tkd_advance(tkd_shard_state *state, const tkd_request *whole,
                       const tkd_algorithm *algorithm) {
    state->is_open = false;
    if (state->route == TKD_BY_GATHER) {
        tkd_request gathered = *whole;
        gathered.logits = gathered.next_logits = state->gathered.data;
        gathered.mask_limit = algorithm->mask_limit(&gathered);
        return tkd_sample_position(algorithm, &gathered, &state->outputs);
    }
    if (state->needs_whole_row)
        return start_gather(state, whole);
    bool had_tokens = state->has_tokens;
    tkd_status status = state->status;
    if (status == TKD_OK && state->edited.reduction)
        status = advance_draw(state, whole);
    if (status == TKD_OK && state->reports)
        status = tkd_advance_report(state, whole, had_tokens);
    state->is_first_round = false;
    state->is_open = status == TKD_OK && (state->edited.reduction || state->reported.reduction);
    return status;
}
