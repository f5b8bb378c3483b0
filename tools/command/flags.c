/* The library describes the flags that are numbers of tkd_params. The other flags are here. */
#include "flags.h"

#define OWN(field) offsetof(options, field)
#define PARAM(field) offsetof(options, params.field)

static const option own_flags[] = {
    {"seed", "N", SEED, PARAM(seed), "each row gets its own stream of it (random)", NULL},
    {"step", "N", SEED, PARAM(step), "the position in that stream (0)", NULL},
    {"uniform", "U", DOUBLE, OWN(uniform), "draw with this number in [0, 1) instead", NULL},
    {"draw", "NAME", DRAW, 0, "cdf, or gumbel, which survives noise in the logits (cdf)", NULL},
    {"n", "N", COUNT, OWN(draws), "draws per row (1)", NULL},
    {"logprobs", "N", COUNT, OWN(logprobs), "add log-probability and rank, and the top N", NULL},
    {"logprobs-mode", "M", KIND, 0, "raw, processed or untruncated (the preset's)", NULL},
    {"preset", "NAME", PRESET, 0, PRESETS, NULL},
    {"order", "STEP,...", ORDER, 0, "run these steps first, such as min_p,temperature", NULL},
    {"tolerate-non-finite", "", RULE, TKD_RULE_TOLERATE_NON_FINITE, "mask NaN, share among +inf",
     NULL},
    {"mask-low-logits", "", RULE, TKD_RULE_MASK_LOW_LOGITS, "mask below -8192 even in a low row",
     NULL},
    {"prompt", "IDS", IDS, PARAM(prompt), "the prompt, for the penalties", NULL},
    {"history", "IDS", IDS, PARAM(output), "the output so far", NULL},
    {"logit-bias", "ID:X,...", BIAS, 0, "-inf bans", NULL},
    {"allowed", "IDS", IDS, PARAM(allowed), "draw only these", NULL},
    {"banned", "IDS", IDS, PARAM(banned), "never draw these", NULL},
    {"bad-words", "IDS/IDS/...", SEQUENCES, PARAM(bad_words), "never complete one of these", NULL},
    {"dry-breakers", "IDS/IDS/...", SEQUENCES, PARAM(dry_breakers),
     "a repeat does not reach across one of these", NULL},
    {"stop-ids", "IDS", IDS, PARAM(stop_ids), "add finished=1 to these", NULL},
    {"stop-sequences", "IDS/IDS/...", SEQUENCES, PARAM(stop_sequences),
     "add finished=2 to the end of these", NULL},
    {"forced-output", "IDS", IDS, PARAM(forced_output),
     "the output's tokens by position; -1 is free", NULL},
    {"thinking-start", "IDS", IDS, PARAM(thinking_start), "what the budget counts from", NULL},
    {"thinking-end", "IDS", IDS, PARAM(thinking_end), "what the budget forces", NULL},
    {"thinking-message", "IDS", IDS, PARAM(thinking_message), "forced before that", NULL},
    {"watermark-key", "N", SECRET, PARAM(watermark_key), "watermark the draw", NULL},
    {"vocab", "V", COUNT, OWN(vocab), "the real size of a padded vocabulary", NULL},
    {"rows", "IDS", IDS, OWN(rows), "sample only these rows", NULL},
    {"backend", "NAME", TEXT, OWN(config.backend), "see `tokendraw info` (the best)", NULL},
    {"threads", "N", COUNT, OWN(config.threads), "(all)", NULL},
};

const char *with_dashes(const char *field) {
    char *name = allocate(strlen(field) + 1, 1);
    for (size_t i = 0; field[i]; i++)
        name[i] = (char)(field[i] == '_' ? '-' : field[i]);
    return name;
}

static option flag_for(const tkd_option *number) {
    static const kind kinds[] = {
        [TKD_OPTION_FLOAT] = FLOAT, [TKD_OPTION_DOUBLE] = DOUBLE, [TKD_OPTION_INT32] = INT};
    const char *name = with_dashes(number->name);
    kind own = kinds[number->type];
    return (option){name,  own == INT ? "N" : "X", own, OWN(params) + number->offset, number->help,
                    number};
}

size_t list_flags(option flags[MOST_FLAGS]) {
    size_t count = sizeof own_flags / sizeof *own_flags;
    memcpy(flags, own_flags, sizeof own_flags);
    for (size_t i = 0; tkd_option_at(i) && count < MOST_FLAGS; i++)
        flags[count++] = flag_for(tkd_option_at(i));
    return count;
}

void print_usage(FILE *to) {
    fputs("usage: tokendraw sample FILE.npy [options]   print a token for each row; - reads stdin\n"
          "       tokendraw check [FILE.npy]            compare each backend with the reference\n"
          "       tokendraw info                        name the backends and threads\n\n"
          "Options of sample, with defaults in brackets. IDS is a list such as 5,17,3.\n",
          to);
    option flags[MOST_FLAGS];
    for (const option *each = flags, *end = flags + list_flags(flags); each < end; each++) {
        int width = fprintf(to, "  --%s %s", each->name, each->placeholder);
        fprintf(to, "%*s%s", 30 - width, "", each->help);
        if (each->number && each->number->initial != 0)
            fprintf(to, " (%g)", each->number->initial);
        fputc('\n', to);
    }
    fputs("\nA STEP is one of:", to);
    for (uint32_t step = 1; step <= TKD_MAX_ORDER; step++)
        if (tkd_step_name(step))
            fprintf(to, " %s", tkd_step_name(step));
    fputs("\nExit status: 0, 1 if a row failed or a backend disagreed, 2 for bad input.\n", to);
}
