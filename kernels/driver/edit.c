#include "driver/edit.h"

#include "row/layers.h"
#include "row/scan.h"

/* With fewer edits than this, in all or for each token that the cut keeps, it is cheaper to make
 * every edit than to find the contenders. */
#define LEAST_BREADTH 128
#define LEAST_BREADTH_FOR_EACH 4
#define EDITS_PER_CONTENDER 64 /* skipping this many edits costs about as much as one contender */
#define TRIES 2

static void apply_edits(tkd_view *view, const tkd_steps *steps, bool is_sparse) {
    tkd_edits edits = tkd_start_edits(view, is_sparse);
    for (size_t i = 0; i < steps->count; i++)
        steps->steps[i]->edit(&edits);
    tkd_apply_edits(view, &edits);
}

void tkd_apply_all(tkd_view *view, const tkd_plan *plan, const tkd_request *request,
                   const tkd_scratch *scratch, bool only_allowed) {
    tkd_start_view(view, request, scratch, &scratch->edited_view);
    if (plan->edits.count || (tkd_has_masks(request->params) && !only_allowed))
        tkd_apply_masks(view);
    if (plan->edits.count)
        apply_edits(view, &plan->edits, false);
    if (!only_allowed && tkd_has_low_edit(view))
        tkd_hide_finite_masks(view);
}

/* The view still needs its own table of edits, so a late edit's table borrows the memory of the
 * candidates' weights. Every token is marked as edited, which keeps the step from adding a token or
 * reading the input. */
void tkd_edit_late(tkd_row *row, const tkd_step *step) {
    if (row->view->has_infinities)
        return;
    tkd_list_all(row);
    const tkd_list list = row->list;
    const tkd_request *request = row->view->request;
    tkd_edits edits = {.request = request,
                       .params = row->params,
                       .scratch = row->scratch,
                       .temperature = row->scale.temperature,
                       .edited = row->scratch->second_view.visible,
                       .logits = list.weight,
                       .ids = list.id,
                       .count = list.count};
    memset(edits.edited, 0xff, (request->vocab + TKD_BLOCK - 1) / TKD_BLOCK * sizeof *edits.edited);
    for (size_t i = 0; i < list.count; i++)
        edits.logits[list.id[i]] = list.logit[i];
    step->edit(&edits);
    for (size_t i = 0; i < list.count; i++)
        list.logit[i] = tkd_held_finite(edits.logits[list.id[i]]);
    tkd_commit_logits(row);
}

/* ---- Contenders ---- */

/* How many tokens the edits would change, or 0 if one of them may raise a logit. */
static size_t breadth_of_lowering(const tkd_steps *edits, const tkd_request *request) {
    size_t breadth = 0;
    for (size_t i = 0; i < edits->count; i++) {
        const tkd_step *step = edits->steps[i];
        if (!step->only_lowers || !step->only_lowers(request->params))
            return 0;
        breadth += step->breadth ? step->breadth(request) : 0;
    }
    return breadth;
}

static bool contenders_pay(const tkd_step *cut, const tkd_params *params, size_t breadth) {
    if (!cut || breadth < LEAST_BREADTH ||
        (cut->reads_best && cut->reads_best(params).count > breadth / LEAST_BREADTH_FOR_EACH))
        return false;
    return cut->floor || (cut->is_greedy && cut->is_greedy(params));
}

/* No token below this survives the first cut. More tokens in the view can only raise it. */
static float floor_of_first_cut(const tkd_plan *plan, const tkd_view *view) {
    if (!plan->first_cut->floor)
        return view->max;
    tkd_row row = {.view = view,
                   .params = view->request->params,
                   .scale = {view->max, plan->first_temperature}};
    return fminf(plan->first_cut->floor(&row), tkd_floor_of_best(view, tkd_min_keep(row.params)));
}

static bool edit_those_reaching(tkd_view *view, const tkd_plan *plan, const tkd_view *unedited,
                                float floor) {
    const tkd_scratch *scratch = unedited->scratch;
    tkd_list list = scratch->candidates; /* free: the row has no candidates yet */
    if (!tkd_view_gather(unedited, floor, SIZE_MAX, &list) ||
        list.count > tkd_short_view_limit(unedited->request->vocab))
        return false;
    tkd_ids contenders = {list.id, list.count};
    tkd_start_view(view, unedited->request, scratch, &scratch->edited_view);
    tkd_show_only(view, contenders);
    apply_edits(view, &plan->edits, true);
    return tkd_scan_few(view, contenders, false) == TKD_OK;
}

bool tkd_view_contenders(tkd_view *view, const tkd_plan *plan, const tkd_request *request,
                         const tkd_scratch *scratch) {
    size_t breadth = breadth_of_lowering(&plan->edits, request);
    if (!contenders_pay(plan->first_cut, request->params, breadth))
        return false;
    tkd_view unedited;
    tkd_start_view(&unedited, request, scratch, &scratch->second_view);
    if (tkd_has_masks(request->params))
        tkd_apply_masks(&unedited);
    if (tkd_scan(&unedited, false, 0) != TKD_OK)
        return false; /* an edit may yet ban the token at fault */

    /* As many as the cut would take of the unedited row, and more for a longer history. */
    tkd_order maxima = {.values = unedited.blocks.block_max, .count = unedited.blocks.blocks};
    size_t taken =
        request->passes->tally(&maxima, floor_of_first_cut(plan, &unedited)).at_least.count;
    size_t count = tkd_min_size(taken + breadth / EDITS_PER_CONTENDER, maxima.count / 2);
    if (taken >= count)
        return false;
    float floor = tkd_floor_of_best(&unedited, count);
    for (int try = 0; try < TRIES && edit_those_reaching(view, plan, &unedited, floor); try++) {
        float needed = floor_of_first_cut(plan, view);
        if (needed >= floor) {
            tkd_view_gather(view, needed, SIZE_MAX, &view->few); /* so the cut has less to do */
            return true;
        }
        if (needed == -FLT_MAX)
            break;
        floor = needed; /* sure to be low enough, though too many tokens may reach it */
    }
    return false;
}
