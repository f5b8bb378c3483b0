#include "sampler.h"

#include "../params/constraints.h"
#include "../params/defaults.h"
#include "../params/validate.h"
#include "../runtime/platform.h"
#include "math/random.h"
#include "request/validity.h"

#include <stdlib.h>

void tkd_next_params(const tkd_sampler *sampler, tkd_params *params) {
    *params = sampler->options;
    tkd_history_tokens(sampler->history, &params->prompt, &params->output);
    tkd_put_progress(params, tkd_next_progress(&sampler->timeline));
}

void tkd_sampler_params_init(tkd_params *params, size_t size, const tkd_sampler *sampler) {
    tkd_params known;
    if (sampler)
        tkd_next_params(sampler, &known);
    else
        known = tkd_default_params();
    tkd_write_struct(params, size, &known, sizeof known);
}

/* ---- Options ---- */

static tkd_status check_options(const tkd_params *params) {
    if (params->counts || params->counts_count || params->uniforms)
        return TKD_ERR_SAMPLER_PARAMS;
    return tkd_params_check(params, 0, NULL);
}

static bool copy_list(tkd_shared_array *copy, tkd_list_kind kind, tkd_param_list list) {
    size_t lengths = tkd_length_words(kind, list.count) * sizeof(int32_t);
    size_t entries = tkd_entry_words(kind, list) * sizeof(int32_t);
    return !list.count || (tkd_reserve_bytes(copy, lengths + entries) &&
                           tkd_append_bytes(copy, list.lengths, lengths) &&
                           tkd_append_bytes(copy, list.entries, entries));
}

/* Copies these kinds of list, and points `options` at the copies. False, and no change to the
 * sampler, without memory. */
static bool adopt_lists(tkd_sampler *sampler, tkd_params *options, uint32_t kinds) {
    tkd_shared_array copies[TKD_LIST_COUNT] = {{NULL, 0, false}};
    bool has_memory = true;
    for (tkd_list_kind kind = 0; kind < TKD_LIST_COUNT; kind++)
        if (kinds >> kind & 1)
            has_memory &= copy_list(&copies[kind], kind, tkd_get_list(options, kind));
    for (tkd_list_kind kind = 0; kind < TKD_LIST_COUNT; kind++) {
        if (!(kinds >> kind & 1))
            continue;
        tkd_release(has_memory ? &sampler->lists[kind] : &copies[kind]);
        if (!has_memory)
            continue;
        const void *words = tkd_shared_data(&copies[kind]);
        size_t count = tkd_get_list(options, kind).count;
        tkd_put_list(options, kind, count ? tkd_packed_list(kind, words, count) : TKD_NO_LIST);
        sampler->lists[kind] = copies[kind];
        sampler->checked_vocab = 0;
    }
    return has_memory;
}

/* Takes valid options. `new_lists` are the kinds of list that are not the sampler's already. */
static tkd_status adopt_options(tkd_sampler *sampler, const tkd_params *params,
                                uint32_t new_lists) {
    tkd_params options = *params;
    bool is_unseeded = params->seed == TKD_NO_SEED;
    if (is_unseeded && !tkd_system_seed(&options.seed))
        return TKD_ERR_NO_SEED;
    if (new_lists && !adopt_lists(sampler, &options, new_lists))
        return TKD_ERR_MEMORY;

    if (options.seed != sampler->options.seed)
        sampler->is_unseeded = is_unseeded;
    if ((options.rules ^ sampler->options.rules) & TKD_RULE_HISTORY_HOLDS_ANY_ID)
        sampler->checked_vocab = 0;
    options.size = sizeof options;
    options.prompt = options.output = (tkd_ids){NULL, 0};
    sampler->options = options;
    sampler->history->rules = options.rules;
    return TKD_OK;
}

static bool is_same_ids(tkd_ids a, tkd_ids b) { return a.ids == b.ids && a.count == b.count; }

/* `params` without the lists that were checked when the sampler took them. Those of thinking are
 * short, and stay, since a budget is valid only beside them. */
static tkd_params changes_in(const tkd_params *params, const tkd_params *old, uint32_t new_lists) {
    tkd_params changes = *params;
    for (tkd_list_kind kind = 0; kind < TKD_LIST_THINKING_START; kind++)
        if (!(new_lists >> kind & 1))
            tkd_put_list(&changes, kind, TKD_NO_LIST);
    if (!(old->rules & ~params->rules & TKD_RULE_HISTORY_HOLDS_ANY_ID))
        changes.prompt = changes.output = (tkd_ids){NULL, 0};
    return changes;
}

static tkd_status set_options(tkd_sampler *sampler, const tkd_params *params, bool takes_progress) {
    if (!sampler)
        return TKD_ERR_NULL;
    tkd_params old;
    tkd_next_params(sampler, &old);
    tkd_params wanted = old; /* a shorter struct leaves the later options as they are */
    tkd_status status = tkd_read_struct(&wanted, sizeof wanted, params, TKD_MIN_PARAMS);
    if (status != TKD_OK || tkd_sets_reserved(&wanted))
        return status != TKD_OK ? status : TKD_ERR_NEWER_STRUCT;
    /* Parameters from before the last draw would set the step back. */
    tkd_progress progress = tkd_progress_in(&wanted);
    bool moves = !tkd_is_same_progress(progress, tkd_progress_in(&old));
    if ((moves && !takes_progress) || !is_same_ids(wanted.prompt, old.prompt) ||
        !is_same_ids(wanted.output, old.output))
        return TKD_ERR_SAMPLER_PARAMS;
    uint32_t new_lists = tkd_different_lists(&wanted, &old);
    tkd_params changes = changes_in(&wanted, &old, new_lists);
    status = check_options(&changes);
    if (status == TKD_OK)
        status = adopt_options(sampler, &wanted, new_lists);
    if (status == TKD_OK && moves) {
        sampler->timeline.now = progress;
        sampler->timeline.draws = 0;
    }
    return status;
}

tkd_status tkd_sampler_set(tkd_sampler *sampler, const tkd_params *params) {
    return set_options(sampler, params, false);
}

tkd_status tkd_sampler_set_with_state(tkd_sampler *sampler, const tkd_params *params) {
    return set_options(sampler, params, true);
}

tkd_status tkd_sampler_constrain(tkd_sampler *sampler, const tkd_params *params) {
    if (!sampler)
        return TKD_ERR_NULL;
    tkd_params step, defaults = tkd_default_params(), options = sampler->options;
    tkd_status status = tkd_read_params(&step, params);
    if (status == TKD_OK)
        status = tkd_is_for_a_step(&step, &defaults) ? check_options(&step) : TKD_ERR_STEP_PARAMS;
    if (status == TKD_OK)
        status = tkd_add_constraints(&options, &step, sampler->joined);
    if (status != TKD_OK)
        return status;
    return adopt_options(sampler, &options, tkd_different_lists(&options, &sampler->options));
}

/* ---- Creating and destroying ---- */

static tkd_status hand_over(tkd_sampler *made, tkd_status status, tkd_sampler **sampler) {
    if (status != TKD_OK)
        tkd_sampler_destroy(made);
    *sampler = status == TKD_OK ? made : NULL;
    return status;
}

static tkd_sampler *blank_sampler(void) {
    tkd_sampler *made = calloc(1, sizeof *made);
    if (made)
        atomic_init(&made->call, NULL);
    return made;
}

static tkd_status start_sampler(tkd_sampler *made, const tkd_params *params) {
    tkd_status status = tkd_history_create_with_rules(params->prompt.ids, params->prompt.count,
                                                      params->rules, &made->history);
    if (status == TKD_OK)
        status = tkd_history_append(made->history, params->output.ids, params->output.count);
    if (status != TKD_OK)
        return status;
    tkd_progress progress = tkd_progress_in(params);
    progress.step = progress.step ? progress.step : params->output.count;
    if (!tkd_start_timeline(&made->timeline, progress, params->output.count))
        return TKD_ERR_MEMORY;
    made->options.allowed.count = TKD_ALL;
    return adopt_options(made, params, tkd_different_lists(params, &made->options));
}

tkd_status tkd_sampler_create(const tkd_params *params, tkd_sampler **sampler) {
    if (!sampler)
        return TKD_ERR_NULL;
    tkd_params known;
    tkd_status status = tkd_read_params(&known, params);
    if (status == TKD_OK)
        status = check_options(&known);
    tkd_sampler *made = status == TKD_OK ? blank_sampler() : NULL;
    if (status == TKD_OK)
        status = made ? start_sampler(made, &known) : TKD_ERR_MEMORY;
    return hand_over(made, status, sampler);
}

void tkd_sampler_destroy(tkd_sampler *sampler) {
    if (!sampler)
        return;
    for (tkd_list_kind kind = 0; kind < TKD_LIST_COUNT; kind++) {
        tkd_release(&sampler->lists[kind]);
        tkd_free_buffer(&sampler->joined[kind]);
    }
    tkd_free_buffer(&sampler->position_mask);
    tkd_release(&sampler->timeline.marks);
    tkd_history_destroy(sampler->history);
    free(sampler);
}

tkd_status tkd_sampler_clone(const tkd_sampler *sampler, tkd_sampler **clone) {
    if (!clone)
        return TKD_ERR_NULL;
    tkd_sampler *made = sampler ? blank_sampler() : NULL;
    if (!made)
        return hand_over(NULL, sampler ? TKD_ERR_MEMORY : TKD_ERR_NULL, clone);
    made->options = sampler->options;
    for (tkd_list_kind kind = 0; kind < TKD_LIST_COUNT; kind++)
        made->lists[kind] = tkd_share(&sampler->lists[kind]);
    made->is_unseeded = sampler->is_unseeded;
    made->timeline = sampler->timeline;
    made->timeline.marks = tkd_share(&sampler->timeline.marks);
    made->checked_vocab = sampler->checked_vocab;
    made->checked_output = sampler->checked_output;
    return hand_over(made, tkd_history_copy(sampler->history, &made->history), clone);
}

/* A new seed keeps a branch's branches apart from its siblings, and from any other stream. */
tkd_status tkd_sampler_branch(const tkd_sampler *sampler, uint32_t number, tkd_sampler **branch) {
    tkd_status status = tkd_sampler_clone(sampler, branch);
    if (status != TKD_OK)
        return status;
    tkd_params parent;
    tkd_next_params(sampler, &parent);
    /* Once the watermark draws, a seed of its own would not set the branch apart. */
    if (tkd_has_watermark(&parent) && parent.output.count >= (size_t)parent.watermark_width) {
        tkd_sampler_destroy(*branch);
        *branch = NULL;
        return TKD_ERR_WATERMARK;
    }
    (*branch)->options.seed = tkd_random_bits(&parent, TKD_RANDOM_BRANCH);
    (*branch)->options.stream = number;
    return TKD_OK;
}
