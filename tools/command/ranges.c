#include "ranges.h"

#include "flags.h"

/* The flag that sets a field of tkd_params, without its dashes. */
static const char *flag_of(const char *field) {
    if (strcmp(field, "output") == 0)
        return "history";
    return strcmp(field, "bias") == 0 ? "logit-bias" : with_dashes(field);
}

static void require_params(const tkd_params *params) {
    tkd_fault fault;
    if (tkd_params_check(params, 0, &fault) == TKD_OK)
        return;
    size_t length = strlen(fault.field);
    if (strncmp(fault.message, fault.field, length) == 0)
        quit("--%s%s", flag_of(fault.field), fault.message + length);
    quit("--%s: %s", flag_of(fault.field), fault.message);
}

void require_ranges(const options *given) {
    require_params(&given->params);
    if (!(given->uniform >= 0 && given->uniform < 1))
        quit("--uniform must be in [0, 1)");
    if (given->draws < 1 || given->draws > TKD_MAX_DRAWS)
        quit("--n must be from 1 to %d", TKD_MAX_DRAWS);
    for (size_t i = 0; i < given->rows.count; i++)
        if (given->rows.ids[i] < 0)
            quit("each entry of --rows must be at least 0");
}

/* After require_ranges, only an id can be at fault. */
void require_vocab(const options *given, size_t width) {
    if ((size_t)given->vocab > width)
        quit("--vocab is %d, but the rows hold %zu logits", given->vocab, width);
    size_t vocab = given->vocab ? (size_t)given->vocab : width;
    tkd_fault fault;
    if (tkd_params_check(&given->params, vocab, &fault) != TKD_OK)
        quit("--%s holds an id past the vocabulary, whose ids go from 0 to %zu",
             flag_of(fault.field), vocab - 1);
}

void require_rows(const options *given, size_t rows) {
    for (size_t i = 0; i < given->rows.count; i++)
        if ((size_t)given->rows.ids[i] >= rows)
            quit("--rows holds %d, but must stay below %zu, the number of rows", given->rows.ids[i],
                 rows);
}
