/* DRY ("don't repeat yourself"): penalises a token by the longest repeat that it would extend. */
#include "row/repeats.h"
#include "steps/breakers.h"
#include "steps/lists.h"
#include "steps/step.h"

static const tkd_option options[] = {
    TKD_OPTION(dry_multiplier, TKD_ERR_DRY, TKD_FINITE_FROM(0), 0, "DRY's penalty for a repeat"),
    TKD_OPTION(dry_base, TKD_ERR_DRY, TKD_FINITE_FROM(1), 1.75,
               "its growth for each further token"),
    TKD_OPTION(dry_allowed_length, TKD_ERR_DRY, TKD_INTEGER_FROM(0), 2,
               "the shortest repeat that it penalises"),
    TKD_OPTION(dry_window, TKD_ERR_DRY, TKD_INTEGER_FROM(-1), 0,
               "it looks only at the last N tokens"),
};

static const char *field_at_fault(const tkd_params *params, size_t vocab) {
    return tkd_valid_sequences(params->dry_breakers, vocab, TKD_MAX_BREAKERS) ? NULL
                                                                              : "dry_breakers";
}

static bool is_on(const tkd_params *params) { return params->dry_multiplier > 0; }

/* A token's counter becomes 1 + the longest repeat that it would extend, or 0. */
static void measure_repeats(tkd_edits *edits, size_t span, size_t longest) {
    const tkd_params *params = edits->params;
    size_t first_id = edits->request->first_id, vocab = edits->request->vocab;
    tkd_counting counting = tkd_start_counting(edits);
    tkd_repeats repeats = tkd_repeats_of(edits, span, longest);
    for (size_t age = 1; age < span; age++) {
        size_t length = tkd_repeat_at(&repeats, age);
        if (length < (size_t)params->dry_allowed_length)
            continue;
        int32_t id = tkd_local_id(first_id, tkd_history_back(edits->request, age - 1));
        if (tkd_is_token(id, vocab))
            counting.counters[id] =
                (uint32_t)tkd_max_size(tkd_counter_of(&counting, id), length + 1);
    }
    const int32_t *ids = params->dry_breakers.ids;
    for (size_t i = 0; i < params->dry_breakers.count; ids += params->dry_breakers.lengths[i++]) {
        int32_t id = tkd_local_id(first_id, *ids);
        if (params->dry_breakers.lengths[i] == 1 && tkd_is_token(id, vocab) &&
            tkd_has(counting.edited, id))
            counting.counters[id] = 0; /* a token that is itself a breaker goes free */
    }
    tkd_stop_counting(edits, &counting);
}

static void penalise(tkd_edits *edits) {
    size_t span = tkd_dry_span(edits->request);
    size_t longest = tkd_tokens_since_breaker(edits, tkd_min_size(span, TKD_MAX_MATCH));
    if (longest < (size_t)edits->params->dry_allowed_length)
        return;
    measure_repeats(edits, span, longest);
    for (size_t i = 0; i < edits->count; i++) {
        int32_t id = edits->ids[i];
        uint32_t counter = edits->scratch->counters[id];
        if (!counter)
            continue;
        float penalty = tkd_dry_penalty(edits->params, counter - 1);
        edits->logits[id] = tkd_subtract(edits->logits[id], penalty * edits->temperature);
    }
}

const tkd_step tkd_dry_step = {
    .number = TKD_STEP_DRY,
    .name = "dry",
    .options = TKD_OPTIONS(options),
    .field_at_fault = field_at_fault,
    .status = TKD_ERR_DRY,
    .message = "DRY needs finite dry_multiplier >= 0 and dry_base >= 1, dry_allowed_length >= 0, "
               "dry_window >= -1, and non-empty dry_breakers of at most 65536 ids in all, each in "
               "the vocabulary",
    .is_on = is_on,
    .edit = penalise,
    .reads_history = true,
};
