/* The command line. This file checks only the syntax; ranges.c checks the values. */
#include "command.h"

#include <errno.h>
#include <stdlib.h>

typedef enum {
    FLOAT,
    DOUBLE,
    INT,
    COUNT,
    SEED,
    TEXT,
    IDS,
    SEQUENCES,
    BIAS,
    PRESET,
    KIND,
    RULE
} kind;

typedef struct {
    const char *name, *placeholder;
    kind kind;
    size_t place; /* an offset into `options`, or a rule's bit */
    const char *help;
} option;

#define PRESETS "default, transformers, vllm, llama.cpp or sglang"
#define OWN(field) offsetof(options, field)
#define PARAM(field) offsetof(options, params.field)

static const option table[] = {
    {"temperature", "T", FLOAT, PARAM(temperature), "0 is greedy (1)"},
    {"top-k", "K", INT, PARAM(top_k), "keep the best K"},
    {"top-p", "P", DOUBLE, PARAM(top_p), "keep the best tokens that hold P of the mass"},
    {"min-p", "P", DOUBLE, PARAM(min_p), "keep tokens at least P times as likely as the best"},
    {"seed", "N", SEED, PARAM(seed), "each row gets its own stream of it (0)"},
    {"step", "N", SEED, PARAM(step), "the position in that stream (0)"},
    {"uniform", "U", DOUBLE, OWN(uniform), "draw with this number in [0, 1) instead"},
    {"n", "N", COUNT, OWN(draws), "draws per row (1)"},
    {"logprobs", "N", COUNT, OWN(logprobs), "add log-probability and rank, and the top N"},
    {"logprobs-mode", "M", KIND, 0, "raw, processed or untruncated (the preset's)"},
    {"preset", "NAME", PRESET, 0, PRESETS},
    {"tolerate-non-finite", "", RULE, TKD_RULE_TOLERATE_NON_FINITE, "mask NaN, share among +inf"},
    {"mask-low-logits", "", RULE, TKD_RULE_MASK_LOW_LOGITS, "read a logit below -8192 as -inf"},
    {"prompt", "IDS", IDS, PARAM(prompt), "the prompt, for the penalties"},
    {"history", "IDS", IDS, PARAM(output), "the output so far"},
    {"repetition-penalty", "X", FLOAT, PARAM(repetition_penalty), "(1)"},
    {"frequency-penalty", "X", FLOAT, PARAM(frequency_penalty), ""},
    {"presence-penalty", "X", FLOAT, PARAM(presence_penalty), ""},
    {"penalty-window", "N", INT, PARAM(penalty_window), "count only the last N tokens"},
    {"logit-bias", "ID:X,...", BIAS, 0, "-inf bans"},
    {"allowed", "IDS", IDS, PARAM(allowed), "draw only these"},
    {"banned", "IDS", IDS, PARAM(banned), "never draw these"},
    {"min-keep", "N", INT, PARAM(min_keep), "no filter leaves fewer"},
    {"typical-p", "P", DOUBLE, PARAM(typical_p), ""},
    {"epsilon-cutoff", "P", DOUBLE, PARAM(epsilon_cutoff), ""},
    {"eta-cutoff", "P", DOUBLE, PARAM(eta_cutoff), ""},
    {"no-repeat-ngram-size", "N", INT, PARAM(no_repeat_ngram_size), ""},
    {"bad-words", "IDS/IDS/...", SEQUENCES, PARAM(bad_words), ""},
    {"top-n-sigma", "N", FLOAT, PARAM(top_n_sigma), ""},
    {"xtc-probability", "P", DOUBLE, PARAM(xtc_probability), ""},
    {"xtc-threshold", "P", DOUBLE, PARAM(xtc_threshold), "(0.1)"},
    {"dry-multiplier", "X", FLOAT, PARAM(dry_multiplier), ""},
    {"dry-base", "X", FLOAT, PARAM(dry_base), "(1.75)"},
    {"dry-allowed-length", "N", INT, PARAM(dry_allowed_length), "(2)"},
    {"dry-window", "N", INT, PARAM(dry_window), ""},
    {"dry-breakers", "IDS/IDS/...", SEQUENCES, PARAM(dry_breakers), ""},
    {"dynatemp-range", "X", FLOAT, PARAM(dynatemp_range), ""},
    {"dynatemp-exponent", "X", FLOAT, PARAM(dynatemp_exponent), "(1)"},
    {"vocab", "V", COUNT, OWN(vocab), "the real size of a padded vocabulary"},
    {"rows", "IDS", IDS, OWN(rows), "sample only these rows"},
    {"backend", "NAME", TEXT, OWN(config.backend), "see `tokendraw info` (the best)"},
    {"threads", "N", COUNT, OWN(config.threads), "(all)"},
};

#define OPTION_COUNT (sizeof table / sizeof *table)

void print_usage(FILE *to) {
    fputs("usage: tokendraw sample FILE.npy [options]   print a token for each row; - reads stdin\n"
          "       tokendraw check [FILE.npy]            compare each backend with the reference\n"
          "       tokendraw info                        name the backends and threads\n\n"
          "Options of sample, with defaults in brackets. IDS is a list such as 5,17,3.\n",
          to);
    for (const option *each = table; each < table + OPTION_COUNT; each++) {
        int width = fprintf(to, "  --%s %s", each->name, each->placeholder);
        fprintf(to, "%*s%s\n", *each->help ? 30 - width : 0, "", each->help);
    }
    fputs("\nExit status: 0, 1 if a row failed or a backend disagreed, 2 for bad input.\n", to);
}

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

__attribute__((noreturn)) static void reject(const cursor *value) {
    const int shown = 60;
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

static void read_value(cursor *value, options *given) {
    void *place = (char *)given + value->option->place;
    size_t room = strlen(value->text) + 1;
    switch (value->option->kind) {
    case FLOAT:
        *(float *)place = (float)read_real(value);
        break;
    case DOUBLE:
        *(double *)place = read_real(value);
        given->has_uniform |= place == &given->uniform;
        break;
    case INT:
    case COUNT:
        *(int32_t *)place = read_int(value, value->option->kind == INT ? INT32_MIN : 0);
        break;
    case SEED:
        *(uint64_t *)place = read_seed(value);
        break;
    case IDS: {
        int32_t *ids = allocate(room, sizeof *ids);
        *(tkd_ids *)place = (tkd_ids){ids, read_ids(value, ids)};
        break;
    }
    case SEQUENCES:
        *(tkd_sequences *)place = read_sequences(value, room);
        break;
    case BIAS:
        read_bias(value, room, &given->params);
        break;
    default:
        *(const char **)place = value->text;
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

static const option *find_option(const char *argument) {
    const char *names[OPTION_COUNT];
    size_t length = strcspn(argument + 2, "=");
    for (size_t i = 0; i < OPTION_COUNT; i++) {
        names[i] = table[i].name;
        if (argument[1] == '-' && strlen(names[i]) == length &&
            strncmp(names[i], argument + 2, length) == 0)
            return &table[i];
    }
    const char *nearest = nearest_name(argument, names, OPTION_COUNT);
    if (nearest)
        quit("unknown option %s: did you mean --%s?", argument, nearest);
    quit("unknown option %s: see tokendraw --help", argument);
}

options parse_options(int count, char **arguments) {
    options given = {
        .config = tkd_default_config(), .params = tkd_default_params(), .draws = 1, .logprobs = -1};
    int seen[OPTION_COUNT] = {0};
    const char *preset = "default", *logprobs_mode = NULL;
    for (int i = 0; i < count; i++) {
        const char *argument = arguments[i];
        if (argument[0] != '-' || !argument[1]) {
            if (given.file)
                quit("one file at a time: got %s and %s", given.file, argument);
            given.file = argument;
            continue;
        }
        const option *found = find_option(argument);
        if (seen[found - table]++ && found->kind >= IDS && found->kind <= BIAS)
            quit("--%s is given twice: put all its entries in one list", found->name);
        const char *equals = strchr(argument, '=');
        if (found->kind == RULE) {
            if (equals)
                quit("--%s takes no value", found->name);
            given.params.rules |= (uint32_t)found->place;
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
