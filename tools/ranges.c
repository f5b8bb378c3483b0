/* The ranges of the options. The library would refuse the same values, but only after the file was
 * read, once for each row, and under the names of its fields. */
#include "command.h"

#include <math.h>

static void require(bool holds, const char *flag, const char *range) {
    if (!holds)
        quit("%s must be %s", flag, range);
}

/* The comparisons are written so that NaN fails them. */

static void require_unit(const char *flag, double value) {
    require(value >= 0 && value <= 1, flag, "from 0 to 1");
}

static void require_below_one(const char *flag, double value) {
    require(value >= 0 && value < 1, flag, "at least 0 and below 1");
}

static void require_finite(const char *flag, float value) {
    require(isfinite(value), flag, "a finite float32");
}

static void require_at_least(const char *flag, double value, int least) {
    if (!(value >= least))
        quit("%s must be at least %d", flag, least);
    require_finite(flag, (float)value);
}

static void require_between(const char *flag, int32_t value, int least, int most) {
    if (value < least || value > most)
        quit("%s must be from %d to %d", flag, least, most);
}

static size_t total_length(tkd_sequences sequences) {
    size_t total = 0;
    for (size_t i = 0; i < sequences.count; i++)
        total += (size_t)sequences.lengths[i];
    return total;
}

static void require_filters(const tkd_params *params) {
    require_at_least("--temperature", params->temperature, 0);
    require_unit("--top-p", params->top_p);
    require_unit("--min-p", params->min_p);
    require_at_least("--min-keep", params->min_keep, 0);
    require_unit("--typical-p", params->typical_p);
    require_below_one("--epsilon-cutoff", params->epsilon_cutoff);
    require_below_one("--eta-cutoff", params->eta_cutoff);
    require_finite("--top-n-sigma", params->top_n_sigma);
    require_unit("--xtc-probability", params->xtc_probability);
    require_unit("--xtc-threshold", params->xtc_threshold);
    require_at_least("--dynatemp-range", params->dynatemp_range, 0);
    require_at_least("--dynatemp-exponent", params->dynatemp_exponent, 0);
}

static void require_edits(const tkd_params *params) {
    float repetition = params->repetition_penalty;
    require(params->rules & TKD_RULE_REPETITION_BELOW_ONE ? repetition > 0 : repetition >= 1,
            "--repetition-penalty", "at least 1, or above 0 under an engine's --preset");
    require_finite("--repetition-penalty", repetition);
    require_finite("--frequency-penalty", params->frequency_penalty);
    require_finite("--presence-penalty", params->presence_penalty);
    require_at_least("--penalty-window", params->penalty_window, -1);
    for (size_t i = 0; i < params->bias_count; i++)
        require(params->bias[i].value < INFINITY, "each value of --logit-bias",
                "a finite float32, or -inf to ban the token");
    require(params->allowed.count > 0, "--allowed", "a list of at least one id");
    require_between("--no-repeat-ngram-size", params->no_repeat_ngram_size, 0, TKD_MAX_MATCH);
    require_at_least("--dry-multiplier", params->dry_multiplier, 0);
    require_at_least("--dry-base", params->dry_base, 1);
    require_at_least("--dry-allowed-length", params->dry_allowed_length, 0);
    require_at_least("--dry-window", params->dry_window, -1);
    if (total_length(params->dry_breakers) > TKD_MAX_BREAKERS)
        quit("--dry-breakers must hold at most %d ids in all", TKD_MAX_BREAKERS);
}

void require_ranges(const options *given) {
    require_filters(&given->params);
    require_edits(&given->params);
    require_below_one("--uniform", given->uniform);
    require_between("--n", given->draws, 1, TKD_MAX_DRAWS);
    for (size_t i = 0; i < given->rows.count; i++)
        require_at_least("each entry of --rows", given->rows.ids[i], 0);
}

static void require_tokens(const char *flag, tkd_ids list, size_t vocab) {
    for (size_t i = 0; i < list.count; i++)
        if (list.ids[i] < 0 || (size_t)list.ids[i] >= vocab)
            quit("%s holds %d, but token ids go from 0 to %zu", flag, list.ids[i], vocab - 1);
}

static tkd_ids ids_of(tkd_sequences sequences) {
    return (tkd_ids){sequences.ids, total_length(sequences)};
}

void require_vocab(const options *given, size_t width) {
    if ((size_t)given->vocab > width)
        quit("--vocab is %d, but the rows hold %zu logits", given->vocab, width);
    size_t vocab = given->vocab ? (size_t)given->vocab : width;
    const tkd_params *params = &given->params;
    if (!(params->rules & TKD_RULE_HISTORY_HOLDS_ANY_ID)) {
        require_tokens("--prompt", params->prompt, vocab);
        require_tokens("--history", params->output, vocab);
    }
    for (size_t i = 0; i < params->bias_count; i++)
        require_tokens("--logit-bias", (tkd_ids){&params->bias[i].id, 1}, vocab);
    if (params->allowed.count != TKD_ALL)
        require_tokens("--allowed", params->allowed, vocab);
    require_tokens("--banned", params->banned, vocab);
    require_tokens("--bad-words", ids_of(params->bad_words), vocab);
    require_tokens("--dry-breakers", ids_of(params->dry_breakers), vocab);
}

void require_rows(const options *given, size_t rows) {
    for (size_t i = 0; i < given->rows.count; i++)
        if ((size_t)given->rows.ids[i] >= rows)
            quit("--rows holds %d, but must stay below %zu, the number of rows", given->rows.ids[i],
                 rows);
}
