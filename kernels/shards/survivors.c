#include "survivors.h"

#include "driver/pipeline.h"
#include "driver/report.h"
#include "math/random.h"
#include "question.h"

bool tkd_run_from_ledger(tkd_row_run *run, const tkd_ledger *ledger, const tkd_request *whole) {
    if (!ledger->edited.listed.count)
        return false;
    tkd_run_from_list(run, whole, tkd_list_of(&ledger->edited.listed));
    return run->view.max == ledger->edited.scale.max;
}

void tkd_ask_from(tkd_ledger *ledger, float floor) {
    tkd_side *side = &ledger->edited;
    side->question = &tkd_ask_list;
    side->floor = floor;
    side->best = (tkd_best){tkd_min_keep(&ledger->params), false};
    side->pooled = side->listed.count = 0;
    side->edge = -INFINITY;
}

tkd_status tkd_draw_local(tkd_ledger *ledger, tkd_row_run *run, size_t first_filter) {
    const tkd_outputs *outputs = &ledger->outputs;
    ledger->edited.question = NULL;
    tkd_status status = tkd_resume_filters(run, first_filter, (tkd_output_needs){0});
    if (status == TKD_OK)
        status = tkd_draw_survivors(run, outputs);
    if (status != TKD_OK)
        return status;
    if (!ledger->reports)
        return tkd_report_logprobs(&run->row, outputs);
    tkd_drawn *drawn = ledger->drawn.data;
    for (uint32_t draw = 0; outputs->tokens && draw < outputs->draws; draw++)
        drawn[draw].token = tkd_token_at(&ledger->edited.listed,
                                         tkd_position_of(&run->view.few, outputs->tokens[draw]));
    ledger->has_tokens = true;
    return TKD_OK;
}

tkd_status tkd_draw_on_owner(tkd_ledger *ledger) {
    if (ledger->params.draw == TKD_DRAW_GUMBEL) {
        ledger->edited.question = &tkd_ask_winners;
        return TKD_OK;
    }
    const tkd_slice_weight *slices = ledger->slice_weights.data;
    uint64_t total = 0;
    for (size_t i = 0; i < ledger->slice_count; i++)
        total += slices[i].weight;
    if (total < (uint64_t)TKD_BEST_WEIGHT)
        return TKD_ERR_CHANGED;
    tkd_drawn *drawn = ledger->drawn.data;
    for (uint32_t draw = 0; draw < ledger->outputs.draws; draw++) {
        uint64_t point = tkd_draw_point(tkd_uniform(&ledger->params, draw), total);
        const tkd_slice_weight *owner = slices;
        for (; point >= owner->weight; owner++)
            point -= owner->weight;
        drawn[draw].owner = owner->first_id;
        drawn[draw].point = point;
    }
    ledger->edited.question = &tkd_ask_points;
    return TKD_OK;
}

tkd_status tkd_take_owners_draw(tkd_ledger *ledger) {
    const tkd_drawn *drawn = ledger->drawn.data;
    for (uint32_t draw = 0; draw < ledger->outputs.draws; draw++) {
        if (drawn[draw].token.id < 0)
            return TKD_ERR_CHANGED;
        ledger->outputs.tokens[draw] = drawn[draw].token.id;
    }
    ledger->edited.question = NULL;
    ledger->has_tokens = true;
    return TKD_OK;
}
