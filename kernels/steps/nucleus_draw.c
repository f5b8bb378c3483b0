/* The nucleus's weights before and after a token lie between those of the least nucleus and the
 * greatest. If a token that is surely inside is drawn at both extremes, every nucleus draws it. */
#include "steps/nucleus_draw.h"

#include "math/random.h"
#include "steps/nucleus_winner.h"

#define GENEROSITY 1.2 /* weight is not spread evenly over the logits, so aim a little low */

/* The tokens that reach `sure` are in the nucleus. Those below `possible` are not, but for at most
 * the weight `unplaced`, whose ids are unknown. `weight` is that of the tokens that reach each. */
typedef struct {
    float sure, possible;
    tkd_bracket weight;
    uint64_t unplaced;
} edge;

/* A selection would place `possible` exactly, at several times the cost of a tally. Any logit
 * serves, so it is guessed from how much weight lies between `sure` and the floor. */
static void place_possible(const tkd_row *row, float floor, uint64_t high, edge *found) {
    tkd_order order = tkd_weighted_by_rank(&row->list);
    double share =
        GENEROSITY * (double)(high - found->weight.low) / (double)(row->total - found->weight.low);
    found->possible = fmaxf((float)(found->sure - share * ((double)found->sure - floor)), floor);
    found->weight.high = row->passes->tally(&order, found->possible).at_least.weight;
}

/* A nucleus passes its target by less than its last token's weight. */
static edge edge_of(const tkd_row *row, float floor, tkd_bracket total) {
    uint64_t low = tkd_nucleus_target(row, total.low), high = tkd_nucleus_target(row, total.high);
    edge found = {floor, floor, {row->total, row->total}, 0};
    if (row->total >= low) {
        tkd_order order = tkd_weighted_by_rank(&row->list);
        tkd_prefix least = tkd_select_in(row, order, low);
        found.sure = least.cut.key;
        found.weight.low = least.amount.weight;
        if (least.amount.count < least.count_with_ties) {
            found.sure = nextafterf(least.cut.key, INFINITY);
            found.weight.low -= least.cut.ties * tkd_weight(row->scale, least.cut.key);
        }
    }
    if (row->total > high && high > found.weight.low)
        place_possible(row, floor, high, &found);
    if (found.weight.high < high)
        found.unplaced = high - found.weight.high + tkd_weight(row->scale, found.possible);
    return found;
}

/* Adds a listed token to the least and the most weight that the nucleus has. */
static void add_token(tkd_bracket *sum, const tkd_list *list, size_t i, edge doubt) {
    uint64_t weight = (uint64_t)(int64_t)list->weight[i];
    sum->low += list->logit[i] >= doubt.sure ? weight : 0;
    sum->high += list->logit[i] >= doubt.possible ? weight : 0;
}

bool tkd_keep_nucleus_draw(tkd_row *row, float floor, tkd_bracket total) {
    const tkd_list *list = &row->list;
    edge doubt = edge_of(row, floor, total);
    tkd_bracket all = doubt.weight;

    /* Only the token that the least nucleus draws can be the one. */
    double uniform = tkd_uniform(row->params, 0);
    uint64_t point = tkd_draw_point(uniform, all.low);
    tkd_bracket through = {0, 0};
    size_t count = 0;
    while (count < list->count && through.low <= point)
        add_token(&through, list, count++, doubt);
    if (through.low <= point)
        return false;

    uint64_t own = (uint64_t)(int64_t)list->weight[count - 1];
    tkd_bracket before = {through.low - own, through.high - own + doubt.unplaced};
    tkd_bracket after = {all.low - through.low, all.high - through.high + doubt.unplaced};
    if (!tkd_is_surely_drawn(uniform, before, own, after))
        return false;
    tkd_list_one(row, list->id[count - 1], list->logit[count - 1]);
    return true;
}
