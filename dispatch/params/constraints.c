#include "constraints.h"

#include "math/numerics.h"

bool tkd_is_for_a_step(const tkd_params *step, const tkd_params *defaults) {
    tkd_params rest = *step;
    for (tkd_list_kind kind = 0; kind < TKD_LIST_COUNT; kind++)
        if (kind < TKD_STEP_LIST_COUNT || !tkd_get_list(step, kind).count)
            tkd_put_list(&rest, kind, TKD_NO_LIST);
    rest.size = defaults->size;
    rest.uniforms = NULL;
    rest.rules &= ~(uint32_t)TKD_RULE_SKIP_LOGPROBS;
    return memcmp((const char *)&rest, (const char *)defaults, sizeof rest) == 0;
}

void tkd_intersect_bitmask(tkd_params *params, const uint32_t *bitmask, size_t words,
                           uint32_t *room) {
    if (params->bitmask) {
        words = tkd_min_size(words, params->bitmask_words);
        for (size_t i = 0; i < words; i++)
            room[i] = params->bitmask[i] & bitmask[i];
        bitmask = room;
    }
    params->bitmask = bitmask;
    params->bitmask_words = words;
}

static bool add_bitmask(tkd_params *params, const uint32_t *bitmask, size_t words,
                        tkd_buffer *room) {
    /* params->bitmask may lie in `room` already. The result cannot be longer, so `room` stays
     * put. */
    if (params->bitmask &&
        !tkd_make_room(room, tkd_min_size(words, params->bitmask_words), sizeof *bitmask))
        return false;
    tkd_intersect_bitmask(params, bitmask, words, room->data);
    return true;
}

/* A second list of allowed tokens becomes a bitmask, so that neither is searched. */
static bool add_allowed(tkd_params *params, tkd_ids allowed, tkd_buffer buffers[TKD_LIST_COUNT]) {
    size_t words = 0;
    for (size_t i = 0; i < allowed.count; i++)
        words = tkd_max_size(words, (size_t)allowed.ids[i] / 32 + 1);
    if (!tkd_make_room(&buffers[TKD_LIST_ALLOWED], words, sizeof(uint32_t)))
        return false;
    uint32_t *bitmask = memset(buffers[TKD_LIST_ALLOWED].data, 0, words * sizeof *bitmask);
    for (size_t i = 0; i < allowed.count; i++)
        bitmask[allowed.ids[i] / 32] |= 1u << allowed.ids[i] % 32;
    return add_bitmask(params, bitmask, words, &buffers[TKD_LIST_BITMASK]);
}

static int32_t *put_words(int32_t *to, const void *words, size_t count) {
    if (count)
        memcpy(to, words, count * sizeof *to);
    return to + count;
}

static tkd_status join_lists(tkd_params *params, tkd_list_kind kind, tkd_param_list second,
                             tkd_buffer *room) {
    tkd_param_list first = tkd_get_list(params, kind);
    size_t count = first.count + second.count;
    size_t first_words = tkd_entry_words(kind, first), second_words = tkd_entry_words(kind, second);
    if ((kind == TKD_LIST_BAD_WORDS ? first_words + second_words : count) > TKD_MAX_LIST)
        return kind == TKD_LIST_BIAS     ? TKD_ERR_BIAS
               : kind == TKD_LIST_BANNED ? TKD_ERR_BANNED
                                         : TKD_ERR_BAD_WORDS;
    size_t words = tkd_length_words(kind, count) + first_words + second_words;
    if (!tkd_make_room(room, words, sizeof(int32_t)))
        return TKD_ERR_MEMORY;
    int32_t *next = put_words(room->data, first.lengths, tkd_length_words(kind, first.count));
    next = put_words(next, second.lengths, tkd_length_words(kind, second.count));
    put_words(put_words(next, first.entries, first_words), second.entries, second_words);
    tkd_put_list(params, kind, tkd_packed_list(kind, room->data, count));
    return TKD_OK;
}

static tkd_status add_list(tkd_params *params, tkd_list_kind kind, tkd_param_list list,
                           tkd_buffer buffers[TKD_LIST_COUNT]) {
    bool replaces = kind == TKD_LIST_QUERY || kind == TKD_LIST_DRY_BREAKERS;
    if (replaces || !tkd_get_list(params, kind).count) {
        tkd_put_list(params, kind, list);
        return TKD_OK;
    }
    if (kind == TKD_LIST_BITMASK)
        return add_bitmask(params, list.entries, list.count, &buffers[kind]) ? TKD_OK
                                                                             : TKD_ERR_MEMORY;
    if (kind == TKD_LIST_ALLOWED)
        return add_allowed(params, (tkd_ids){list.entries, list.count}, buffers) ? TKD_OK
                                                                                 : TKD_ERR_MEMORY;
    return join_lists(params, kind, list, &buffers[kind]);
}

tkd_status tkd_add_constraints(tkd_params *params, const tkd_params *step,
                               tkd_buffer buffers[TKD_LIST_COUNT]) {
    params->uniforms = step->uniforms;
    params->rules |= step->rules;
    tkd_status status = TKD_OK;
    for (tkd_list_kind kind = 0; kind < TKD_STEP_LIST_COUNT && status == TKD_OK; kind++) {
        tkd_param_list list = tkd_get_list(step, kind);
        if (list.count)
            status = add_list(params, kind, list, buffers);
    }
    return status;
}
