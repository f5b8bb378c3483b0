#include "options.h"

#include "../formats/hash.h"
#include "request/validity.h"
#include "steps/table.h"

static const tkd_option common_options[] = {
    TKD_OPTION(min_keep, TKD_ERR_MIN_KEEP, TKD_INTEGER_FROM(0), 0, "no filter leaves fewer"),
};

static const char *order_at_fault(const tkd_params *params, size_t vocab) {
    static const uint8_t zeros[TKD_MAX_ORDER];
    (void)vocab;
    size_t count = 0;
    for (; count < TKD_MAX_ORDER && params->order[count]; count++)
        if (!tkd_step_numbered(params->order[count]) ||
            memchr(params->order, params->order[count], count))
            return "order";
    return memcmp(params->order + count, zeros, TKD_MAX_ORDER - count) ? "order" : NULL;
}

static const tkd_step common = {.options = TKD_OPTIONS(common_options),
                                .field_at_fault = order_at_fault,
                                .status = TKD_ERR_ORDER};

/* Over index = 0 to tkd_step_slot_count: each step once, and last `common`, the options that the
 * steps share. NULL for the second slot of a step that a rule moves. */
static const tkd_step *step_at(size_t index) {
    if (index == tkd_step_slot_count)
        return &common;
    return tkd_step_slots[index].when ? NULL : tkd_step_slots[index].step;
}

const tkd_option *tkd_option_at(size_t index) {
    for (size_t i = 0; i <= tkd_step_slot_count; i++) {
        size_t count = step_at(i) ? step_at(i)->options.count : 0;
        if (index < count)
            return &step_at(i)->options.all[index];
        index -= count;
    }
    return NULL;
}

const char *tkd_step_name(uint32_t step) {
    return tkd_step_numbered(step) ? tkd_step_numbered(step)->name : NULL;
}

void tkd_drop_filters_from_order(tkd_params *params) {
    size_t count = 0;
    for (size_t i = 0; i < TKD_MAX_ORDER; i++)
        if (tkd_is_edit(params->order[i]))
            params->order[count++] = params->order[i];
    memset(params->order + count, 0, TKD_MAX_ORDER - count);
}

static void set_initial(tkd_params *params, const tkd_option *option) {
    void *field = (char *)params + option->offset;
    if (option->type == TKD_OPTION_FLOAT)
        *(float *)field = (float)option->initial;
    else if (option->type == TKD_OPTION_DOUBLE)
        *(double *)field = option->initial;
    else
        *(int32_t *)field = (int32_t)option->initial;
}

void tkd_set_initial_options(tkd_params *params, size_t given_size) {
    for (size_t i = 0; i <= tkd_step_slot_count; i++) {
        const tkd_step *step = step_at(i);
        for (size_t j = 0; step && j < step->options.count; j++)
            if (step->options.all[j].offset >= given_size)
                set_initial(params, &step->options.all[j]);
    }
}

void tkd_turn_off_filters(tkd_params *params) {
    for (size_t i = 0; i < tkd_step_slot_count; i++) {
        const tkd_step *step = tkd_step_slots[i].step;
        for (size_t j = 0; step->filter && j < step->options.count; j++)
            set_initial(params, &step->options.all[j]);
    }
}

static bool is_in_range(const tkd_params *params, const tkd_option *option) {
    double value = tkd_option_value(params, option->offset, option->type);
    return value >= option->least && value <= option->most; /* false for NaN */
}

tkd_status tkd_check_options(const tkd_params *params, size_t vocab, bool with_numbers) {
    tkd_status status = TKD_OK;
    for (size_t i = 0; i <= tkd_step_slot_count; i++) {
        const tkd_step *step = step_at(i);
        if (!step)
            continue;
        for (size_t j = 0; with_numbers && j < step->options.count; j++)
            if (!is_in_range(params, &step->options.all[j]))
                status = tkd_first_fault(status, step->options.all[j].status);
        if (step->field_at_fault && step->field_at_fault(params, vocab))
            status = tkd_first_fault(status, step->status);
    }
    return status;
}

tkd_fault tkd_option_fault(const tkd_params *params, size_t vocab, tkd_status status) {
    const tkd_option *option;
    for (size_t i = 0; (option = tkd_option_at(i)); i++)
        if (option->status == status && !is_in_range(params, option))
            return (tkd_fault){option->name, option->message};
    for (size_t i = 0; i <= tkd_step_slot_count; i++)
        if (step_at(i) && step_at(i)->field_at_fault && step_at(i)->status == status)
            return (tkd_fault){step_at(i)->field_at_fault(params, vocab), NULL};
    return (tkd_fault){NULL, NULL};
}

static uint64_t hash_option(const tkd_params *params, const tkd_option *option) {
    double value = tkd_option_value(params, option->offset, option->type);
    if (value == (option->type == TKD_OPTION_FLOAT ? (float)option->initial : option->initial))
        return 0;
    return tkd_mix_double(tkd_mix_text(0, option->name), value);
}

uint64_t tkd_hash_options(const tkd_params *params) {
    uint64_t sum = 0;
    for (size_t i = 0; i <= tkd_step_slot_count; i++) {
        const tkd_step *step = step_at(i);
        for (size_t j = 0; step && j < step->options.count; j++)
            sum += hash_option(params, &step->options.all[j]);
    }
    return sum;
}

const char *tkd_option_message(tkd_status status) {
    for (size_t i = 0; i < tkd_step_slot_count; i++)
        if (tkd_step_slots[i].step->message && tkd_step_slots[i].step->status == status)
            return tkd_step_slots[i].step->message;
    for (size_t i = 0; tkd_option_at(i); i++)
        if (tkd_option_at(i)->status == status)
            return tkd_option_at(i)->message;
    return NULL;
}
