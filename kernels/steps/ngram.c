/* Bans each token that would complete an n-gram already in the history. */
#include "row/repeats.h"
#include "steps/step.h"

static const tkd_option options[] = {
    TKD_OPTION(no_repeat_ngram_size, TKD_ERR_NGRAM, TKD_RANGE(0, TKD_MAX_MATCH, "from 0 to 4096"),
               0, "never repeat N tokens in a row"),
};

static bool is_on(const tkd_params *params) { return params->no_repeat_ngram_size != 0; }

static void ban(tkd_edits *edits) {
    size_t size = (size_t)edits->params->no_repeat_ngram_size;
    size_t length = tkd_history_length(edits->request);
    tkd_repeats repeats = tkd_repeats_of(edits, length, size - 1);
    for (size_t age = 1; age + size - 1 <= length; age++)
        if (tkd_repeat_at(&repeats, age) == size - 1)
            tkd_ban(edits, tkd_history_back(edits->request, age - 1));
}

const tkd_step tkd_ngram_step = {
    .options = TKD_OPTIONS(options),
    .is_on = is_on,
    .edit = ban,
    .reads_history = true,
};
