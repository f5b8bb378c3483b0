#include "ranges.h"

#include "flags.h"

#include <math.h>

static void require(bool holds, const char *flag, const char *range) {
    if (!holds)
        quit("%s must be %s", flag, range);
}

static double value_of(const options *given, const option *flag) {
    const void *place = (const char *)given + flag->place;
    if (flag->kind == FLOAT)
        return *(const float *)place;
    return flag->kind == DOUBLE ? *(const double *)place : *(const int32_t *)place;
}

static void require_numbers(const options *given) {
    option flags[MOST_FLAGS];
    for (const option *flag = flags, *end = flags + list_flags(flags); flag < end; flag++) {
        const tkd_option *number = flag->number;
        if (!number)
            continue;
        double value = value_of(given, flag), least = number->least;
        if (number->status == TKD_ERR_REPETITION_PENALTY &&
            !(given->params.rules & TKD_RULE_REPETITION_BELOW_ONE))
            least = 1;
        if (!(value >= least && value <= number->most)) /* true for NaN */
            quit("--%s%s", flag->name, number->message + strlen(number->name));
    }
}

static size_t total_length(tkd_sequences sequences) {
    size_t total = 0;
    for (size_t i = 0; i < sequences.count; i++)
        total += (size_t)sequences.lengths[i];
    return total;
}

void require_ranges(const options *given) {
    const tkd_params *params = &given->params;
    require_numbers(given);
    for (size_t i = 0; i < params->bias_count; i++)
        require(params->bias[i].value < INFINITY, "each value of --logit-bias",
                "a finite float32, or -inf to ban the token");
    require(params->allowed.count > 0, "--allowed", "a list of at least one id");
    if (total_length(params->dry_breakers) > TKD_MAX_BREAKERS)
        quit("--dry-breakers must hold at most %d ids in all", TKD_MAX_BREAKERS);
    require(given->uniform >= 0 && given->uniform < 1, "--uniform", "in [0, 1)");
    if (given->draws < 1 || given->draws > TKD_MAX_DRAWS)
        quit("--n must be from 1 to %d", TKD_MAX_DRAWS);
    for (size_t i = 0; i < given->rows.count; i++)
        require(given->rows.ids[i] >= 0, "each entry of --rows", "at least 0");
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
