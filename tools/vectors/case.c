#include "case.h"

#include "recipes.h"

#include <stdlib.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* clang-format off */
const char *const case_output_names[OUT_COUNT + 1] = {
    "returned", "status", "tokens", "ranks", "top_ids", "kept_counts", "kept_ids",
    "accepted", "next_beams", "next_tokens", "path", "finished",
    "logprobs", "top_logprobs", "query_logprobs", "kept_probs", "probs",
    "edited", "mirostat_mu", "adaptive_mean", "entropy", "next_scores", "gradient"};

/* In the order of their bits. */
const char *const case_rule_names[] = {
    "BIAS_AFTER_PENALTIES", "REPETITION_BELOW_ONE", "REPETITION_SKIPS_PROMPT",
    "FREQUENCY_COUNTS_PROMPT", "WINDOW_OF_64", "TEMPERATURE_LAST", "TOP_K_KEEPS_TIES",
    "TOP_P_OF_WHOLE_ROW", "TOP_P_EXCEEDS", "MIN_P_FIRST", "TYPICAL_FIRST", "TYPICAL_EXCEEDS",
    "RANK_COUNTS_TIES", "LOGPROBS_PROCESSED", "LOGPROBS_UNTRUNCATED", "TOLERATE_NON_FINITE",
    "SKIP_LOGPROBS", "BAD_WORDS_SKIP_PROMPT", "TOP_K_IGNORES_MIN_KEEP", "HISTORY_HOLDS_ANY_ID",
    "GREEDY_LOGPROBS_UNTRUNCATED", "MASK_LOW_LOGITS", "LOGPROBS_RAW", NULL};

static const char *const call_names[] = {
    "sample", "probs", "edit_logits", "verify", "beam_step", "score", "loop", "replay", NULL};
static const char *const action_names[] = {
    "next", "draw", "clone", "reload", "accept", "rollback", "branch", "force", NULL};
static const char *const draw_names[] = {"cdf", "gumbel", NULL};
static const char *const dtype_names[] = {"f32", "f16", "bf16", NULL};

typedef enum {
    FLOAT = TKD_OPTION_FLOAT, DOUBLE = TKD_OPTION_DOUBLE, INT_32 = TKD_OPTION_INT32,
    SIZE, UINT_64, LIST, FLOATS, SEQUENCES
} field_kind;

typedef struct {
    const char *name;
    field_kind kind;
    size_t offset;
} field;

/* tkd_option_at describes the other numbers. */
#define PARAM(name, kind) {#name, kind, offsetof(tkd_params, name)}
static const field param_fields[] = {
    PARAM(seed, UINT_64), PARAM(step, UINT_64), PARAM(stream, INT_32), PARAM(prompt, LIST),
    PARAM(output, LIST), PARAM(allowed, LIST), PARAM(banned, LIST), PARAM(query, LIST),
    PARAM(bad_words, SEQUENCES), PARAM(dry_breakers, SEQUENCES), PARAM(stop_ids, LIST),
    PARAM(stop_sequences, SEQUENCES), PARAM(forced_output, LIST), PARAM(thinking_start, LIST),
    PARAM(thinking_end, LIST), PARAM(thinking_message, LIST), PARAM(watermark_key, UINT_64)};

#define INPUT(name, kind) {#name, kind, offsetof(vector_case, name)}
static const field input_fields[] = {
    INPUT(vocab, SIZE), INPUT(stride, SIZE), INPUT(row_indices, LIST),
    INPUT(draws, SIZE), INPUT(top_n, SIZE), INPUT(query_width, SIZE), INPUT(kept_width, SIZE),
    INPUT(draft_lengths, LIST), INPUT(draft_tokens, LIST), INPUT(draft_bitmasks, LIST),
    INPUT(top_wanted, LIST), INPUT(given_tokens, LIST), INPUT(draft_parents, LIST),
    INPUT(draft_vocab, SIZE), INPUT(gradient_width, SIZE), INPUT(logprob_weights, FLOATS),
    INPUT(entropy_weights, FLOATS),
    INPUT(draft_probs, FLOATS), INPUT(beams, SIZE), INPUT(width, SIZE), INPUT(scores, FLOATS)};
/* clang-format on */

struct case_block {
    case_block *next;
    void *memory;
};

void *case_memory(vector_case *owner, size_t count, size_t size) {
    case_block *block = malloc(sizeof *block);
    void *memory = calloc(count ? count : 1, size);
    if (!block || !memory)
        abort();
    *block = (case_block){owner->blocks, memory};
    owner->blocks = block;
    return memory;
}

void free_case(vector_case *owner) {
    while (owner->blocks) {
        case_block *block = owner->blocks;
        owner->blocks = block->next;
        free(block->memory);
        free(block);
    }
}

/* ---- Values ---- */

static tkd_ids read_list(scanner *line, vector_case *read) {
    bool random = scan_keyword(line, "random");
    uint64_t state = random ? scan_unsigned(line, UINT64_MAX) : 0;
    size_t count = random ? (size_t)scan_unsigned(line, TKD_MAX_LIST) : words_left(*line);
    uint64_t bound = random ? scan_unsigned(line, (uint64_t)1 << 32) : 0;
    uint32_t *entries = case_memory(read, count, sizeof *entries);
    for (size_t i = 0; i < count; i++)
        entries[i] = random ? recipe_below(&state, bound) : scan_32_bits(line);
    return (tkd_ids){(const int32_t *)entries, count};
}

static case_floats read_floats(scanner *line, vector_case *read) {
    size_t count = words_left(*line);
    float *values = case_memory(read, count, sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = scan_float(line);
    return (case_floats){values, count};
}

static tkd_sequences read_sequences(scanner *line, vector_case *read) {
    size_t words = words_left(*line), id_count = 0, count = 1;
    int32_t *ids = case_memory(read, words, sizeof *ids);
    int32_t *lengths = case_memory(read, words + 1, sizeof *lengths);
    for (size_t i = 0; i < words; i++) {
        if (scan_keyword(line, "/")) {
            count++;
        } else {
            ids[id_count++] = (int32_t)scan_32_bits(line);
            lengths[count - 1]++;
        }
    }
    return (tkd_sequences){ids, lengths, count};
}

static void read_value(scanner *line, vector_case *read, field_kind kind, void *target) {
    switch (kind) {
    case SIZE:
        *(uint32_t *)target = (uint32_t)scan_unsigned(line, TKD_MAX_VOCAB);
        break;
    case INT_32:
        *(uint32_t *)target = scan_32_bits(line);
        break;
    case UINT_64:
        *(uint64_t *)target = scan_unsigned(line, UINT64_MAX);
        break;
    case FLOAT:
        *(float *)target = scan_float(line);
        break;
    case DOUBLE:
        *(double *)target = scan_double(line);
        break;
    case LIST:
        *(tkd_ids *)target = read_list(line, read);
        break;
    case FLOATS:
        *(case_floats *)target = read_floats(line, read);
        break;
    case SEQUENCES:
        *(tkd_sequences *)target = read_sequences(line, read);
        break;
    }
}

/* ---- Lines. Each reader returns false if the key is not its own. ---- */

static bool read_field(scanner *line, vector_case *read, const field *fields, size_t count,
                       void *holder) {
    for (size_t i = 0; i < count; i++) {
        if (scan_keyword(line, fields[i].name)) {
            read_value(line, read, fields[i].kind, (char *)holder + fields[i].offset);
            return true;
        }
    }
    return false;
}

static bool read_option(scanner *line, vector_case *read, tkd_params *params) {
    const tkd_option *option;
    for (size_t i = 0; (option = tkd_option_at(i)); i++)
        if (read_field(line, read, &(field){option->name, (field_kind)option->type, option->offset},
                       1, params))
            return true;
    return false;
}

static uint8_t read_step(scanner *line) {
    for (uint8_t step = 1; step <= TKD_MAX_ORDER; step++)
        if (tkd_step_name(step) && scan_keyword(line, tkd_step_name(step)))
            return step;
    line->faulty = true;
    return 0;
}

static tkd_params params_of_seed_0(void) {
    tkd_params params = tkd_default_params();
    params.seed = 0;
    return params;
}

static bool read_parameter(scanner *line, vector_case *read) {
    tkd_params *params = &read->params[read->params_count - 1];
    size_t values = words_left(*line) - 1;
    if (scan_keyword(line, "rules")) {
        for (size_t i = 0; i < values; i++)
            params->rules |= 1u << scan_choice(line, case_rule_names);
    } else if (scan_keyword(line, "order")) {
        for (size_t i = 0; i < values && i < TKD_MAX_ORDER; i++)
            params->order[i] = read_step(line);
    } else if (scan_keyword(line, "draw")) {
        params->draw = scan_choice(line, draw_names);
    } else if (scan_keyword(line, "uniforms")) {
        double *uniforms = case_memory(read, values, sizeof *uniforms);
        for (size_t i = 0; i < values; i++)
            uniforms[i] = scan_double(line);
        params->uniforms = uniforms;
        read->uniform_counts[read->params_count - 1] = values;
    } else if (scan_keyword(line, "bias")) {
        params->bias_count = values / 2;
        tkd_bias *bias = case_memory(read, params->bias_count, sizeof *bias);
        for (size_t i = 0; i < params->bias_count; i++) {
            bias[i].id = (int32_t)scan_32_bits(line);
            bias[i].value = scan_float(line);
        }
        params->bias = bias;
    } else if (scan_keyword(line, "counts")) {
        params->counts_count = values / 3;
        tkd_count *counts = case_memory(read, params->counts_count, sizeof *counts);
        for (size_t i = 0; i < params->counts_count; i++) {
            counts[i].id = (int32_t)scan_32_bits(line);
            counts[i].in_prompt = scan_32_bits(line);
            counts[i].in_output = scan_32_bits(line);
        }
        params->counts = counts;
    } else if (scan_keyword(line, "bitmask")) {
        tkd_ids words = read_list(line, read);
        params->bitmask = (const uint32_t *)words.ids;
        params->bitmask_words = words.count;
    } else if (read->params_count < CASE_MOST_ROWS && scan_keyword(line, "next_params")) {
        read->params[read->params_count++] = params_of_seed_0();
    } else {
        return read_field(line, read, param_fields, COUNT(param_fields), params) ||
               read_option(line, read, params);
    }
    return true;
}

static void read_row(scanner *line, vector_case *read) {
    size_t length = read->stride = read->stride ? read->stride : read->vocab;
    float *row = read->rows[read->row_count++] = case_memory(read, length, sizeof *row);
    line->faulty |= length == 0;
    if (scan_keyword(line, "noise")) {
        fill_noise(line, row, length);
    } else if (scan_keyword(line, "ramp")) {
        float step = scan_float(line);
        for (size_t token = 0; token < length; token++)
            row[token] = (float)token * step;
    } else {
        for (size_t token = 0; token < length; token++)
            row[token] = scan_float(line);
    }
}

static void read_actions(scanner *line, vector_case *read) {
    loop_action *actions = case_memory(read, words_left(*line), sizeof *actions);
    size_t count = 0;
    for (; !line->faulty && words_left(*line); count++) {
        actions[count].kind = scan_choice(line, action_names);
        if (actions[count].kind >= ACT_ACCEPT)
            actions[count].number = scan_32_bits(line);
    }
    read->actions = actions;
    read->action_count = count;
}

static bool read_input(scanner *line, vector_case *read) {
    uint32_t stride = read->stride;
    if (scan_keyword(line, "call")) {
        read->call = (case_call)scan_choice(line, call_names);
    } else if (scan_keyword(line, "actions")) {
        read_actions(line, read);
    } else if (scan_keyword(line, "dtype")) {
        read->dtype = scan_choice(line, dtype_names);
    } else if (read->row_count < CASE_MOST_ROWS && scan_keyword(line, "row")) {
        read_row(line, read);
    } else if (read->row_count && scan_keyword(line, "set")) {
        for (size_t pairs = words_left(*line) / 2; pairs; pairs--) {
            size_t token = (size_t)scan_unsigned(line, stride - 1);
            read->rows[read->row_count - 1][token] = scan_float(line);
        }
    } else if (read_field(line, read, input_fields, COUNT(input_fields), read)) {
        line->faulty |= read->row_count && read->stride != stride;
    } else {
        return false;
    }
    return true;
}

static bool read_expectation(scanner *line, vector_case *read) {
    bool is_digest = scan_keyword(line, "digest");
    if (!is_digest && !scan_keyword(line, "expect"))
        return false;
    expectation *expected = &read->expected[scan_choice(line, case_output_names)];
    line->faulty |= expected->wanted;
    *expected = (expectation){.wanted = true, .is_digest = is_digest, .values = *line};
    line->at = line->end;
    return true;
}

bool read_case(line_source *source, vector_case *read) {
    *read = (vector_case){.params = {params_of_seed_0()}, .params_count = 1, .draws = 1};
    scanner line;
    if (!scan_line(source, &line) || !scan_keyword(&line, "case"))
        return false;
    read->name = scan_word(&line);
    while (!line.faulty && !words_left(line) && scan_line(source, &line)) {
        if (scan_keyword(&line, "end"))
            return read->expected[OUT_RETURNED].wanted;
        if (!read_expectation(&line, read) && !read_input(&line, read) &&
            !read_parameter(&line, read))
            return false;
    }
    return false;
}
