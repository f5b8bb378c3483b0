/* A sampler as bytes. docs/samplers.md has the format. */
#include "../formats/frame.h"
#include "../formats/records.h"
#include "../params/validate.h"
#include "sampler.h"

#include <stdlib.h>

static const tkd_format saved_format = {.magic = 0x52444b54, /* "TKDR" */
                                        .version = 1,
                                        .if_damaged = TKD_ERR_SAVED,
                                        .if_other_version = TKD_ERR_SAVED_VERSION};

/* A field of tkd_params that is one word, or two. */
typedef struct {
    const char *name; /* NULL after the last */
    size_t offset, words;
} saved_field;

#define SAVED_FIELD(name)                                                                          \
    { #name, offsetof(tkd_params, name), sizeof((tkd_params *)0)->name / TKD_WORD }

static saved_field field_at(size_t index) {
    static const saved_field others[] = {SAVED_FIELD(rules), SAVED_FIELD(seed), SAVED_FIELD(step),
                                         SAVED_FIELD(stream), SAVED_FIELD(draw)};
    size_t count = sizeof others / sizeof *others;
    if (index < count)
        return others[index];
    const tkd_option *option = tkd_option_at(index - count);
    if (!option)
        return (saved_field){NULL, 0, 0};
    return (saved_field){option->name, option->offset, option->type == TKD_OPTION_DOUBLE ? 2 : 1};
}

static const char *state_name(size_t state) { return tkd_stateful_steps[state]->state.name; }

/* ---- Saving ---- */

static void write_record(tkd_record_writer *to, const char *name, const char *suffix,
                         const void *words, size_t count) {
    tkd_start_record(to, name, suffix, count);
    tkd_write_words(to, words, count);
}

static void write_params(tkd_record_writer *to, const tkd_params *params) {
    saved_field field;
    for (size_t i = 0; (field = field_at(i)).name; i++) {
        uint64_t pair = 0;
        const char *value = (const char *)params + field.offset;
        tkd_start_record(to, field.name, "", field.words);
        if (field.words == 1) {
            tkd_write_words(to, value, 1);
            continue;
        }
        memcpy(&pair, value, sizeof pair);
        tkd_write_pair(to, pair);
    }
    tkd_start_record(to, "order", "", TKD_MAX_ORDER);
    for (size_t i = 0; i < TKD_MAX_ORDER; i++)
        tkd_write_words(to, &(uint32_t){params->order[i]}, 1);
    write_record(to, "prompt", "", params->prompt.ids, params->prompt.count);
    write_record(to, "output", "", params->output.ids, params->output.count);
    for (tkd_list_kind kind = 0; kind < TKD_LIST_COUNT; kind++) {
        tkd_param_list list = tkd_get_list(params, kind);
        if (!list.count)
            continue;
        size_t lengths = tkd_length_words(kind, list.count), entries = tkd_entry_words(kind, list);
        tkd_start_record(to, tkd_list_name(kind), "", 1 + lengths + entries);
        tkd_write_words(to, &(uint32_t){(uint32_t)list.count}, 1);
        tkd_write_words(to, list.lengths, lengths);
        tkd_write_words(to, list.entries, entries);
    }
}

static void write_timeline(tkd_record_writer *to, const tkd_timeline *timeline) {
    const tkd_mark *marks = tkd_shared_data(&timeline->marks);
    size_t count = tkd_mark_count(timeline);
    tkd_start_record(to, "position", ".marks", count);
    for (size_t i = 0; i < count; i++)
        tkd_write_words(to, &(uint32_t){(uint32_t)marks[i].position}, 1);
    tkd_start_record(to, "step", ".marks", 2 * count);
    for (size_t i = 0; i < count; i++)
        tkd_write_pair(to, marks[i].progress.step);
    for (size_t state = 0; state < TKD_STATE_COUNT; state++) {
        tkd_start_record(to, state_name(state), ".marks", count);
        for (size_t i = 0; i < count; i++)
            tkd_write_words(to, &marks[i].progress.states[state], 1);
    }
    if (!timeline->draws)
        return;
    tkd_start_record(to, "count", ".drawn", 2);
    tkd_write_pair(to, timeline->draws);
    write_record(to, "token", ".drawn", &timeline->drawn, 1);
    for (size_t state = 0; state < TKD_STATE_COUNT; state++)
        write_record(to, state_name(state), ".drawn", &timeline->learnt[state], 1);
}

/* Returns the number of words. */
static size_t write_sampler(const tkd_sampler *sampler, void *words) {
    tkd_record_writer to = {words, TKD_FRAME_WORDS};
    tkd_params params;
    tkd_next_params(sampler, &params);
    write_params(&to, &params);
    write_timeline(&to, &sampler->timeline);
    if (sampler->is_unseeded)
        tkd_start_record(&to, "unseeded", "", 0);
    if (tkd_has_watermark(&params))
        tkd_start_record(&to, "watermarked", "", 0);
    return to.count;
}

size_t tkd_sampler_saved_size(const tkd_sampler *sampler) {
    return sampler ? write_sampler(sampler, NULL) * TKD_WORD : 0;
}

tkd_status tkd_sampler_save(const tkd_sampler *sampler, void *bytes, size_t size) {
    if (!sampler || !bytes)
        return TKD_ERR_NULL;
    if (size != tkd_sampler_saved_size(sampler))
        return TKD_ERR_SAVE_SIZE;
    tkd_seal_frame(&saved_format, bytes, write_sampler(sampler, bytes));
    return TKD_OK;
}

/* ---- Loading. A checksum stops only accidents, so values are checked as a caller's are. ---- */

static tkd_ids read_ids(tkd_record_reader *from, const char *name) {
    tkd_record record = tkd_find_record(from, name, "");
    return (tkd_ids){(const int32_t *)record.words, record.count};
}

static tkd_param_list read_list(tkd_record_reader *from, tkd_list_kind kind) {
    tkd_record record = tkd_find_record(from, tkd_list_name(kind), "");
    if (!record.words)
        return TKD_NO_LIST;
    size_t count = record.count ? record.words[0] : 0, lengths = tkd_length_words(kind, count);
    bool fits = count && count < record.count;
    for (size_t i = 0, left = record.count; fits && i < lengths; left -= record.words[++i])
        fits = record.words[1 + i] <= left; /* so that their sum cannot wrap round */
    tkd_param_list list = fits ? tkd_packed_list(kind, record.words + 1, count) : TKD_NO_LIST;
    fits = fits && 1 + lengths + tkd_entry_words(kind, list) == record.count;
    from->is_damaged |= !fits;
    return fits ? list : TKD_NO_LIST;
}

/* The parameters' lists point into the records. A field with no record has its default. */
static tkd_params read_params(tkd_record_reader *from) {
    tkd_params params = tkd_default_params();
    saved_field field;
    for (size_t i = 0; (field = field_at(i)).name; i++) {
        const uint32_t *words = tkd_find_words(from, field.name, "", field.words);
        uint64_t pair = words && field.words == 2 ? tkd_pair_in(words) : 0;
        if (words)
            memcpy((char *)&params + field.offset, field.words == 2 ? (const void *)&pair : words,
                   field.words * TKD_WORD);
    }
    const uint32_t *order = tkd_find_words(from, "order", "", TKD_MAX_ORDER);
    for (size_t i = 0; order && i < TKD_MAX_ORDER; i++)
        params.order[i] = (uint8_t)tkd_min_size(order[i], UINT8_MAX);
    params.prompt = read_ids(from, "prompt");
    params.output = read_ids(from, "output");
    for (tkd_list_kind kind = 0; kind < TKD_LIST_COUNT; kind++)
        tkd_put_list(&params, kind, read_list(from, kind));
    if (tkd_find_words(from, "watermarked", "", 0))
        params.watermark_key = TKD_KEY_NOT_SAVED;
    from->is_damaged |= params.seed == TKD_NO_SEED;
    return params;
}

static bool are_valid_states(tkd_progress progress, tkd_params *defaults) {
    tkd_put_progress(defaults, progress);
    return tkd_params_check(defaults, 0, NULL) == TKD_OK;
}

static tkd_status read_marks(tkd_record_reader *from, tkd_timeline *timeline, size_t output_count) {
    tkd_record positions = tkd_find_record(from, "position", ".marks");
    const uint32_t *steps = tkd_find_words(from, "step", ".marks", 2 * positions.count);
    const uint32_t *states[TKD_STATE_COUNT];
    for (size_t state = 0; state < TKD_STATE_COUNT; state++)
        states[state] = tkd_find_words(from, state_name(state), ".marks", positions.count);
    if (!positions.count || !steps || positions.words[0] != 0)
        return TKD_ERR_SAVED;
    tkd_params defaults = tkd_default_params();
    timeline->marks.bytes = 0;
    for (size_t i = 0; i < positions.count; i++) {
        tkd_mark mark = {positions.words[i], {.step = tkd_pair_in(steps + 2 * i)}};
        for (size_t state = 0; state < TKD_STATE_COUNT; state++)
            mark.progress.states[state] = states[state] ? states[state][i] : 0;
        if ((i && mark.position < positions.words[i - 1]) || mark.position > output_count ||
            !are_valid_states(mark.progress, &defaults))
            return TKD_ERR_SAVED;
        if (!tkd_append_bytes(&timeline->marks, &mark, sizeof mark))
            return TKD_ERR_MEMORY;
    }
    return TKD_OK;
}

/* `next_step` already counts the draws that are not yet accepted. */
static void read_draws(tkd_record_reader *from, tkd_timeline *timeline, uint64_t next_step) {
    const uint32_t *count = tkd_find_words(from, "count", ".drawn", 2);
    const uint32_t *token = tkd_find_words(from, "token", ".drawn", 1);
    tkd_progress learnt = {0};
    for (size_t state = 0; state < TKD_STATE_COUNT; state++) {
        const uint32_t *word = tkd_find_words(from, state_name(state), ".drawn", 1);
        timeline->learnt[state] = learnt.states[state] = word ? *word : 0;
    }
    tkd_params defaults = tkd_default_params();
    from->is_damaged |= !are_valid_states(learnt, &defaults);
    timeline->draws = count ? tkd_pair_in(count) : 0;
    timeline->drawn = token ? (int32_t)*token : -1;
    timeline->now.step = next_step - timeline->draws;
}

static tkd_status read_sampler(tkd_record_reader *from, tkd_sampler **sampler) {
    tkd_params params = read_params(from);
    tkd_status status = from->is_damaged ? TKD_ERR_SAVED : tkd_sampler_create(&params, sampler);
    if (status != TKD_OK) /* a rule or a draw that is unknown here may be a later release's */
        return status == TKD_ERR_MEMORY                            ? status
               : status == TKD_ERR_RULES || status == TKD_ERR_DRAW ? TKD_ERR_SAVED_VERSION
                                                                   : TKD_ERR_SAVED;
    (*sampler)->is_unseeded = tkd_find_words(from, "unseeded", "", 0) != NULL;
    read_draws(from, &(*sampler)->timeline, params.step);
    status = read_marks(from, &(*sampler)->timeline, params.output.count);
    if (status != TKD_OK || from->is_damaged)
        return status != TKD_OK ? status : TKD_ERR_SAVED;
    return from->unread ? TKD_ERR_SAVED_VERSION : TKD_OK;
}

tkd_status tkd_sampler_load(const void *bytes, size_t size, tkd_sampler **sampler) {
    if (!sampler)
        return TKD_ERR_NULL;
    *sampler = NULL;
    tkd_status status = tkd_check_frame(&saved_format, bytes, size);
    if (status != TKD_OK)
        return status;
    size_t count = size / TKD_WORD - TKD_FRAME_WORDS;
    uint32_t *words = calloc(count + 1, sizeof *words);
    if (!words)
        return TKD_ERR_MEMORY;
    for (size_t i = 0; i < count; i++)
        words[i] = tkd_load_word(bytes, TKD_FRAME_WORDS + i);
    tkd_record_reader from = tkd_open_records(words, count);
    status = read_sampler(&from, sampler);
    free(words);
    if (status != TKD_OK) {
        tkd_sampler_destroy(*sampler);
        *sampler = NULL;
    }
    return status;
}
