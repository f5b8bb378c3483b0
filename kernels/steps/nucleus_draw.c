/* The nucleus's weights before and after a token lie between those of the least nucleus and the
 * greatest. If a token that is surely inside is drawn at both extremes, every nucleus draws it. */
#include "steps/nucleus_draw.h"

#include "math/random.h"
#include "steps/nucleus_winner.h"

/* The tokens that reach `sure` are in the nucleus. Those below `possible` are not, but for at most
 * the weight `unlisted`, whose ids are unknown. */
typedef struct {
    float sure, possible;
    uint64_t unlisted;
} edge;

static tkd_prefix prefix_for(const tkd_row *row, uint64_t target) {
    return tkd_select_in(row, tkd_weighted_by_rank(&row->list), target);
}

/* A nucleus passes its target by less than its last token's weight. */
static edge edge_of(const tkd_row *row, float floor, tkd_bracket total) {
    uint64_t low = tkd_nucleus_target(row, total.low), high = tkd_nucleus_target(row, total.high);
    edge found = {floor, floor, 0};
    if (row->total >= low) {
        tkd_prefix least = prefix_for(row, low);
        bool has_all_ties = least.amount.count == least.count_with_ties;
        found.sure = has_all_ties ? least.cut.key : nextafterf(least.cut.key, INFINITY);
    }
    if (row->total >= high)
        found.possible = prefix_for(row, high).cut.key;
    else
        found.unlisted = high - row->total + tkd_weight(row->scale, floor);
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
    tkd_order order = tkd_weighted_by_rank(list);
    tkd_bracket all = {row->passes->tally(&order, doubt.sure).at_least.weight,
                       row->passes->tally(&order, doubt.possible).at_least.weight};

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
    tkd_bracket before = {through.low - own, through.high - own + doubt.unlisted};
    tkd_bracket after = {all.low - through.low, all.high - through.high + doubt.unlisted};
    if (!tkd_is_surely_drawn(uniform, before, own, after))
        return false;
    tkd_list_one(row, list->id[count - 1], list->logit[count - 1]);
    return true;
}
