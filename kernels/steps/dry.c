/* DRY ("don't repeat yourself"): penalises a token by the longest repeat that it would extend. */
#include "row/edits.h"
#include "steps/repeats.h"
#include "steps/samplers.h"

void tkd_dry(tkd_row *row) {
    const tkd_params *params = row->params;
    if (params->dry_multiplier == 0)
        return;
    size_t span = tkd_dry_span(row->request), allowed = (size_t)params->dry_allowed_length;
    size_t longest = tkd_tokens_since_breaker(row, tkd_min_size(span, TKD_MAX_MATCH));
    if (longest < allowed)
        return;

    /* A token's counter becomes 1 + the longest repeat that it would extend. */
    tkd_counters counters = tkd_start_counting(row);
    tkd_repeats repeats = tkd_repeats_of(row, span, longest);
    for (size_t age = 1; age < span; age++) {
        size_t length = tkd_repeat_at(&repeats, age);
        if (length < allowed)
            continue;
        int32_t id = tkd_history_back(row->request, age - 1);
        if (tkd_is_token(id, counters.vocab))
            tkd_set_counter(&counters, id,
                            (uint32_t)tkd_max_size(tkd_enter(&counters, id), length + 1));
    }

    tkd_sequences breakers = params->dry_breakers;
    const int32_t *ids = breakers.ids;
    for (size_t i = 0; i < breakers.count; ids += breakers.lengths[i++])
        if (breakers.lengths[i] == 1 && tkd_has(counters.edited, *ids))
            tkd_set_counter(&counters, *ids, 0); /* a token that is itself a breaker goes free */

    for (size_t i = 0; i < counters.count; i++) {
        uint32_t counter = tkd_counter(&counters, counters.ids[i]);
        float penalty = counter ? tkd_dry_penalty(params, counter - 1) : 0;
        counters.table[counters.ids[i]] = tkd_subtract(counters.waiting[i], penalty);
    }
    row->edit_count = counters.count;
}
