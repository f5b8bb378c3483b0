#include "route.h"

#include "driver/report.h"
#include "logprobs.h"
#include "question.h"
#include "survivors.h"
#include "top_p.h"

/* Min-p's first list. On most rows it reaches the floor, which is not yet known. */
#define BEST_OF_EACH 8
#define BEST_OF_ALL 128

static tkd_route route_of_cut(const tkd_step *cut, const tkd_params *params) {
    if (cut->reads_best || (cut->is_greedy && cut->is_greedy(params)))
        return TKD_BY_COUNT;
    if (cut->floor)
        return TKD_BY_FLOOR;
    return cut->number == TKD_STEP_TOP_P ? TKD_BY_WEIGHT : TKD_BY_GATHER;
}

static tkd_route route_of(const tkd_ledger *ledger, const tkd_plan *plan) {
    const tkd_outputs *outputs = &ledger->outputs;
    bool has_many_draws = outputs->tokens && outputs->draws > TKD_MOST_REMOTE_DRAWS;
    if (has_many_draws && outputs->ranks)
        return TKD_BY_GATHER;
    if (!plan->first_cut)
        return has_many_draws || tkd_wants_distribution(outputs) ? TKD_BY_GATHER : TKD_BY_NO_CUT;
    return outputs->tokens || tkd_report_needs_survivors(&ledger->params, outputs)
               ? route_of_cut(plan->first_cut, &ledger->params)
               : TKD_BY_NO_CUT;
}

static void ask_first(tkd_ledger *ledger, const tkd_plan *plan) {
    const tkd_params *params = &ledger->params;
    tkd_side *side = &ledger->edited;
    side->scale.temperature = plan->first_temperature;
    side->question = &tkd_ask_list;
    if (ledger->route == TKD_BY_NO_CUT) {
        bool has_winners = ledger->outputs.tokens && params->draw == TKD_DRAW_GUMBEL;
        side->question = has_winners ? &tkd_ask_winners : &tkd_ask_max;
    } else if (ledger->route == TKD_BY_COUNT && plan->first_cut->reads_best) {
        side->best = plan->first_cut->reads_best(params);
    } else if (ledger->route == TKD_BY_FLOOR) {
        side->best.count = tkd_max_size(BEST_OF_EACH, tkd_min_keep(params));
        side->pooled = BEST_OF_ALL;
    } else if (ledger->route == TKD_BY_WEIGHT) {
        tkd_start_top_p(ledger, plan);
    }

    tkd_logprob_kind kind = tkd_logprob_kind_of(params);
    ledger->reports =
        tkd_wants_logprobs(params, &ledger->outputs) && (kind != TKD_PROCESSED || !plan->first_cut);
    ledger->reported.question = ledger->reports ? &tkd_ask_max : NULL;
    if (kind != TKD_RAW && params->temperature > 0)
        ledger->reported.scale.temperature = params->temperature;
}

static tkd_status start_gather(tkd_ledger *ledger, const tkd_request *whole) {
    ledger->route = TKD_BY_GATHER;
    ledger->is_open = true;
    bool has_room = tkd_make_room(&ledger->gathered, whole->vocab, tkd_dtype_size(whole->dtype));
    return has_room ? TKD_OK : TKD_ERR_MEMORY;
}

tkd_status tkd_start_route(tkd_ledger *ledger, const tkd_request *whole,
                           const tkd_algorithm *algorithm) {
    tkd_params *params = &ledger->params;
    if (params->top_k > 0 && tkd_top_k_count(params) >= whole->vocab)
        params->top_k = 0; /* as some engines turn it off */
    tkd_plan plan;
    tkd_make_plan(&plan, params);
    ledger->route = algorithm == &tkd_pipeline ? route_of(ledger, &plan) : TKD_BY_GATHER;
    if (ledger->route == TKD_BY_GATHER)
        return start_gather(ledger, whole);
    ledger->is_open = true;
    ask_first(ledger, &plan);

    if (!tkd_make_room(&ledger->drawn, ledger->outputs.draws, sizeof(tkd_drawn)))
        return TKD_ERR_MEMORY;
    for (uint32_t draw = 0; draw < ledger->outputs.draws; draw++)
        ((tkd_drawn *)ledger->drawn.data)[draw] = (tkd_drawn){.token.id = -1};
    return TKD_OK;
}

static tkd_status advance_uncut(tkd_ledger *ledger) {
    if (!ledger->is_first_round)
        return tkd_draw_on_owner(ledger);
    ledger->edited.question = ledger->outputs.tokens ? &tkd_ask_weight : NULL;
    return TKD_OK;
}

static tkd_status advance_listed(tkd_ledger *ledger, const tkd_request *whole) {
    tkd_row_run run;
    if (!tkd_run_from_ledger(&run, ledger, whole))
        return TKD_ERR_CHANGED;
    if (ledger->route == TKD_BY_FLOOR && ledger->is_first_round) {
        float floor = run.plan.first_cut->floor(&run.row);
        if (floor <= ledger->edited.edge) {
            tkd_ask_from(ledger, floor);
            return TKD_OK;
        }
    }
    return tkd_draw_local(ledger, &run, run.plan.first_cut_at);
}

static tkd_status advance_draw(tkd_ledger *ledger, const tkd_request *whole) {
    const tkd_question *answered = ledger->edited.question;
    if (ledger->edited.holds == TKD_HOLDS_NOTHING)
        return TKD_ERR_NO_TOKEN;
    if (answered == &tkd_ask_winners || answered == &tkd_ask_points)
        return tkd_take_owners_draw(ledger);
    if (ledger->route == TKD_BY_NO_CUT)
        return advance_uncut(ledger);
    return ledger->route == TKD_BY_WEIGHT ? tkd_advance_top_p(ledger, whole)
                                          : advance_listed(ledger, whole);
}

tkd_status tkd_advance(tkd_ledger *ledger, const tkd_request *whole,
                       const tkd_algorithm *algorithm) {
    ledger->is_open = false;
    if (ledger->route == TKD_BY_GATHER) {
        tkd_request gathered = *whole;
        gathered.logits = gathered.next_logits = ledger->gathered.data;
        gathered.mask_limit = algorithm->mask_limit(&gathered);
        return algorithm->sample(&gathered, &ledger->outputs);
    }
    if (ledger->needs_whole_row)
        return start_gather(ledger, whole);
    bool had_tokens = ledger->has_tokens;
    tkd_status status = ledger->status;
    if (status == TKD_OK && ledger->edited.question)
        status = advance_draw(ledger, whole);
    if (status == TKD_OK && ledger->reports)
        status = tkd_advance_report(ledger, whole, had_tokens);
    ledger->is_first_round = false;
    ledger->is_open = status == TKD_OK && (ledger->edited.question || ledger->reported.question);
    return status;
}
