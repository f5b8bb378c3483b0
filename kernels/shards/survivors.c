#include "survivors.h"

#include "driver/pipeline.h"
#include "driver/report.h"
#include "math/random.h"
#include "reduction.h"

bool tkd_run_from_shard_state(tkd_row_run *run, const tkd_shard_state *state,
                              const tkd_request *whole) {
    if (!state->edited.listed.count)
        return false;
    tkd_run_from_list(run, whole, tkd_list_of(&state->edited.listed));
    return run->view.max == state->edited.scale.max;
}

void tkd_reduce_list_from(tkd_shard_state *state, float floor) {
    tkd_distribution *distribution = &state->edited;
    distribution->reduction = &tkd_reduce_list;
    distribution->floor = floor;
    distribution->best = (tkd_best){tkd_min_keep(&state->params), false};
    distribution->pooled = distribution->listed.count = 0;
    distribution->edge = -INFINITY;
}

tkd_status tkd_draw_local(tkd_shard_state *state, tkd_row_run *run, size_t first_filter) {
    const tkd_outputs *outputs = &state->outputs;
    state->edited.reduction = NULL;
    tkd_status status = tkd_resume_filters(run, first_filter, (tkd_output_needs){0});
    if (status == TKD_OK)
        status = tkd_draw_survivors(run, outputs);
    if (status != TKD_OK)
        return status;
    if (!state->reports)
        return tkd_report_logprobs(&run->row, outputs);
    tkd_drawn *drawn = state->drawn.data;
    for (uint32_t draw = 0; outputs->tokens && draw < outputs->draws; draw++)
        drawn[draw].token = tkd_token_at(&state->edited.listed,
                                         tkd_position_of(&run->view.few, outputs->tokens[draw]));
    state->has_tokens = true;
    return TKD_OK;
}

tkd_status tkd_draw_on_owner(tkd_shard_state *state) {
    if (state->params.draw == TKD_DRAW_GUMBEL) {
        state->edited.reduction = &tkd_reduce_winners;
        return TKD_OK;
    }
    const tkd_slice_weight *slices = state->slice_weights.data;
    uint64_t total = 0;
    for (size_t i = 0; i < state->slice_count; i++)
        total += slices[i].weight;
    if (total < (uint64_t)TKD_BEST_WEIGHT)
        return TKD_ERR_CHANGED;
    tkd_drawn *drawn = state->drawn.data;
    for (uint32_t draw = 0; draw < state->outputs.draws; draw++) {
        uint64_t point = tkd_draw_point(tkd_uniform(&state->params, draw), total);
        const tkd_slice_weight *owner = slices;
        for (; point >= owner->weight; owner++)
            point -= owner->weight;
        drawn[draw].owner = owner->first_id;
        drawn[draw].point = point;
    }
    state->edited.reduction = &tkd_reduce_points;
    return TKD_OK;
}

tkd_status tkd_take_owners_draw(tkd_shard_state *state) {
    const tkd_drawn *drawn = state->drawn.data;
    for (uint32_t draw = 0; draw < state->outputs.draws; draw++) {
        if (drawn[draw].token.id < 0)
            return TKD_ERR_CHANGED;
        state->outputs.tokens[draw] = drawn[draw].token.id;
    }
    state->edited.reduction = NULL;
    state->has_tokens = true;
    return TKD_OK;
}
