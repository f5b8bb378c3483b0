#include "parse.h"

#include "flags.h"
#include "suggest.h"

#include <errno.h>
#include <stdlib.h>

typedef struct {
    const option *option;
    const char *text, *at;
} cursor;

static const char *syntax_of(const option *of) {
    switch (of->kind) {
    case INT:
        return "a whole number that fits in 32 bits";
    case COUNT:
        return "a whole number that fits in 32 bits and is not negative";
    case SEED:
    case SECRET:
        return "a whole number from 0 to 2^64 - 1";
    case IDS:
        return "a list such as 5,17,3";
    case SEQUENCES:
        return "lists such as 5,17/3, none of them empty";
    case BIAS:
        return "a list such as 5:1.5,17:-inf";
    default:
        return "a number such as 0.5";
    }
}

_Noreturn static void reject(const cursor *value) {
    const int shown = value->option->kind == SECRET ? 0 : 60;
    quit("--%s cannot take '%.*s%s': it needs %s", value->option->name, shown, value->text,
         strlen(value->text) > (size_t)shown ? "..." : "", syntax_of(value->option));
}

static double read_real(cursor *value) {
    char *end;
    double number = strtod(value->at, &end);
    if (end == value->at)
        reject(value);
    value->at = end;
    return number;
}

static int32_t read_int(cursor *value, long long least) {
    char *end;
    long long number = strtoll(value->at, &end, 10);
    if (end == value->at || number < least || number > INT32_MAX)
        reject(value);
    value->at = end;
    return (int32_t)number;
}

static uint64_t read_seed(cursor *value) {
    char *end;
    errno = 0;
    uint64_t number = strtoull(value->at, &end, 10);
    if (end == value->at || errno || strchr(value->at, '-'))
        reject(value);
    value->at = end;
    return number;
}

static bool skip(cursor *value, char separator) {
    bool found = *value->at == separator;
    value->at += found;
    return found;
}

static size_t read_ids(cursor *value, int32_t *ids) {
    size_t count = 0;
    for (bool more = *value->at; more; more = skip(value, ','))
        ids[count++] = read_int(value, INT32_MIN);
    return count;
}

static tkd_sequences read_sequences(cursor *value, size_t room) {
    int32_t *ids = allocate(room, sizeof *ids), *lengths = allocate(room, sizeof *lengths);
    size_t count = 0, total = 0;
    for (bool more = *value->at; more; more = skip(value, '/')) {
        lengths[count] = (int32_t)read_ids(value, ids + total);
        if (!lengths[count])
            reject(value);
        total += (size_t)lengths[count++];
    }
    return (tkd_sequences){ids, lengths, count};
}

static void read_bias(cursor *value, size_t room, tkd_params *params) {
    tkd_bias *bias = allocate(room, sizeof *bias);
    params->bias = bias;
    params->bias_count = 0;
    for (bool more = *value->at; more; more = skip(value, ',')) {
        bias[params->bias_count].id = read_int(value, INT32_MIN);
        if (!skip(value, ':'))
            reject(value);
        bias[params->bias_count++].value = (float)read_real(value);
    }
}

static uint8_t read_step(cursor *value) {
    const char *names[TKD_MAX_ORDER];
    size_t length = strcspn(value->at, ","), count = 0;
    char *typed = allocate(length + 1, 1);
    for (size_t i = 0; i < length; i++)
        typed[i] = (char)(value->at[i] == '-' ? '_' : value->at[i]);
    value->at += length;
    for (uint8_t step = 1; step <= TKD_MAX_ORDER; step++) {
        const char *name = tkd_step_name(step);
        if (name && strcmp(name, typed) == 0)
            return step;
        if (name)
            names[count++] = name;
    }
    const char *nearest = nearest_name(typed, names, count);
    if (nearest)
        quit("--order has no step '%.60s': did you mean %s?", typed, nearest);
    quit("--order has no step '%.60s': see tokendraw --help", typed);
}

static void read_order(cursor *value, uint8_t order[TKD_MAX_ORDER]) {
    size_t count = 0;
    for (bool more = *value->at; more; more = skip(value, ',')) {
        uint8_t step = read_step(value);
        if (memchr(order, step, count))
            quit("--order names %s twice", tkd_step_name(step));
        order[count++] = step;
    }
}

static void read_value(cursor *value, options *given) {
    void *field = (char *)given + value->option->offset;
    size_t room = strlen(value->text) + 1;
    switch (value->option->kind) {
    case FLOAT:
        *(float *)field = (float)read_real(value);
        break;
    case DOUBLE:
        *(double *)field = read_real(value);
        given->has_uniform |= field == &given->uniform;
        break;
    case INT:
    case COUNT:
        *(int32_t *)field = read_int(value, value->option->kind == INT ? INT32_MIN : 0);
        break;
    case SEED:
    case SECRET:
        *(uint64_t *)field = read_seed(value);
        break;
    case IDS: {
        int32_t *ids = allocate(room, sizeof *ids);
        *(tkd_ids *)field = (tkd_ids){ids, read_ids(value, ids)};
        break;
    }
    case SEQUENCES:
        *(tkd_sequences *)field = read_sequences(value, room);
        break;
    case BIAS:
        read_bias(value, room, &given->params);
        break;
    case ORDER:
        read_order(value, given->params.order);
        break;
    case DRAW:
        if (strcmp(value->text, "cdf") != 0 && strcmp(value->text, "gumbel") != 0)
            quit("--draw must be cdf or gumbel, not '%.60s'", value->text);
        given->params.draw = *value->text == 'g' ? TKD_DRAW_GUMBEL : TKD_DRAW_CDF;
        return;
    default:
        *(const char **)field = value->text;
        return;
    }
    if (*value->at)
        reject(value);
}

static uint32_t rules_of(const char *preset, const char *logprobs_mode) {
    uint32_t rules;
    if (tkd_preset_rules(preset, &rules) != TKD_OK)
        quit("--preset must be " PRESETS);
    if (!logprobs_mode)
        return rules;
    rules &= ~(uint32_t)(TKD_RULE_LOGPROBS_PROCESSED | TKD_RULE_LOGPROBS_UNTRUNCATED);
    if (strcmp(logprobs_mode, "processed") == 0)
        return rules | TKD_RULE_LOGPROBS_PROCESSED;
    if (strcmp(logprobs_mode, "untruncated") == 0)
        return rules | TKD_RULE_LOGPROBS_UNTRUNCATED;
    if (strcmp(logprobs_mode, "raw") != 0)
        quit("--logprobs-mode must be raw, processed or untruncated");
    return rules;
}

static const option *find_option(const option *table, size_t count, const char *argument) {
    const char *names[MOST_FLAGS];
    size_t length = strcspn(argument + 2, "=");
    for (size_t i = 0; i < count; i++) {
        names[i] = table[i].name;
        if (argument[1] == '-' && strlen(names[i]) == length &&
            strncmp(names[i], argument + 2, length) == 0)
            return &table[i];
    }
    const char *nearest = nearest_name(argument, names, count);
    int shown = (int)strcspn(argument, "="); /* the value may be a key */
    if (nearest)
        quit("unknown option %.*s: did you mean --%s?", shown, argument, nearest);
    quit("unknown option %.*s: see tokendraw --help", shown, argument);
}

options parse_options(int count, char **arguments) {
    options given = {
        .config = tkd_default_config(), .params = tkd_default_params(), .draws = 1, .logprobs = -1};
    int seen[MOST_FLAGS] = {0};
    option table[MOST_FLAGS];
    size_t flag_count = list_flags(table);
    const char *preset = "default", *logprobs_mode = NULL;
    for (int i = 0; i < count; i++) {
        const char *argument = arguments[i];
        if (argument[0] != '-' || !argument[1]) {
            if (given.file)
                quit("one file at a time: got %s and %s", given.file, argument);
            given.file = argument;
            continue;
        }
        const option *found = find_option(table, flag_count, argument);
        if (seen[found - table]++ && found->kind >= IDS && found->kind <= ORDER)
            quit("--%s is given twice: put all its entries in one list", found->name);
        const char *equals = strchr(argument, '=');
        if (found->kind == RULE) {
            if (equals)
                quit("--%s takes no value", found->name);
            given.params.rules |= (uint32_t)found->offset;
            continue;
        }
        if (!equals && ++i == count)
            quit("%s needs a value", argument);
        const char *text = equals ? equals + 1 : arguments[i];
        if (found->kind == PRESET)
            preset = text;
        else if (found->kind == KIND)
            logprobs_mode = text;
        else
            read_value(&(cursor){found, text, text}, &given);
    }
    given.params.rules |= rules_of(preset, logprobs_mode);
    return given;
}
