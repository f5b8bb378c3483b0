/* A sampler's output: accepting, forcing and taking back tokens. */
#include "request/stops.h"
#include "request/validity.h"
#include "sampler.h"
#include "steps/lists.h"

tkd_status tkd_reserve_accept(tkd_sampler *sampler, size_t count) {
    tkd_status status = tkd_reserve_output(sampler->history, count);
    return status == TKD_OK && !tkd_reserve_marks(&sampler->timeline) ? TKD_ERR_MEMORY : status;
}

/* Why the request would have ended after these further tokens, or at any point before; or 0. */
static int32_t first_finish(const tkd_sampler *sampler, const int32_t *tokens, size_t count) {
    if (!tkd_has_stops(&sampler->options))
        return TKD_NOT_FINISHED;
    tkd_params params;
    tkd_next_params(sampler, &params);
    tkd_request request = {.params = &params, .draft = {tokens, 0}};
    int32_t finish = tkd_finish_of(&request);
    while (!finish && request.draft.count++ < count)
        finish = tkd_finish_of(&request);
    return finish;
}

int32_t tkd_sampler_finished(const tkd_sampler *sampler) {
    return sampler ? first_finish(sampler, NULL, 0) : TKD_NOT_FINISHED;
}

tkd_status tkd_sampler_accept(tkd_sampler *sampler, const int32_t *tokens, size_t count) {
    if (!sampler || !count)
        return sampler ? TKD_OK : TKD_ERR_NULL;
    if (tkd_valid_list(tokens, count) && first_finish(sampler, tokens, count - 1))
        return TKD_ERR_FINISHED;
    if (!tkd_reserve_marks(&sampler->timeline))
        return TKD_ERR_MEMORY;
    size_t position = tkd_output_count(sampler->history);
    int32_t first = tokens ? tokens[0] : 0; /* `tokens` may lie in the history, and move */
    tkd_status status = tkd_history_append(sampler->history, tokens, count);
    if (status == TKD_OK)
        tkd_move_on(&sampler->timeline, position, first, count);
    return status;
}

/* Makes `list` its first `position` entries, with -1 for those that it lacks, and then `tokens`. */
static bool write_forced(tkd_shared_array *list, size_t position, tkd_ids tokens) {
    size_t start = position * sizeof(int32_t), end = start + tokens.count * sizeof(int32_t);
    tkd_shared_array old = *list;
    list->bytes = tkd_min_size(list->bytes, start);
    if (!tkd_reserve_bytes(list, end - list->bytes)) {
        *list = old;
        return false;
    }
    while (list->bytes < start)
        tkd_append_bytes(list, &(int32_t){-1}, sizeof(int32_t));
    return tkd_append_bytes(list, tokens.ids, end - start);
}

tkd_status tkd_sampler_force(tkd_sampler *sampler, const int32_t *tokens, size_t count) {
    if (!sampler)
        return TKD_ERR_NULL;
    size_t position = tkd_output_count(sampler->history);
    tkd_ids forced = {tokens, count};
    if (count > TKD_MAX_LIST - position || !tkd_valid_ids(forced, TKD_MAX_VOCAB))
        return TKD_ERR_FORCED;
    if (tkd_sampler_finished(sampler))
        return TKD_ERR_FINISHED;
    if (sampler->checked_vocab && !tkd_valid_ids(forced, sampler->checked_vocab))
        sampler->checked_vocab = 0;
    /* Tokens that lie in the list itself must outlive its rewriting. */
    tkd_shared_array *list = &sampler->lists[TKD_LIST_FORCED_OUTPUT], source = {NULL, 0, false};
    if ((uintptr_t)tokens - (uintptr_t)tkd_shared_data(list) < list->bytes)
        source = tkd_share(list);
    bool is_written = write_forced(list, position, forced);
    tkd_release(&source);
    tkd_put_list(&sampler->options, TKD_LIST_FORCED_OUTPUT,
                 (tkd_param_list){tkd_shared_data(list), NULL, list->bytes / sizeof *tokens});
    return is_written ? TKD_OK : TKD_ERR_MEMORY;
}

tkd_status tkd_sampler_count_draw(tkd_sampler *sampler) {
    if (!sampler)
        return TKD_ERR_NULL;
    tkd_timeline *timeline = &sampler->timeline;
    timeline->draws++;
    memcpy(timeline->learnt, timeline->now.states, sizeof timeline->learnt);
    return TKD_OK;
}

tkd_status tkd_sampler_rollback(tkd_sampler *sampler, size_t count) {
    tkd_status status = sampler ? tkd_history_rollback(sampler->history, count) : TKD_ERR_NULL;
    if (status != TKD_OK)
        return status;
    size_t position = tkd_output_count(sampler->history);
    sampler->checked_output = tkd_min_size(sampler->checked_output, position);
    sampler->timeline.draws = 0;
    if (count)
        tkd_move_back(&sampler->timeline, position);
    return TKD_OK;
}
