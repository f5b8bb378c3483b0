/* Bans each token that would complete an n-gram already in the history. */
#include "row/edits.h"
#include "steps/repeats.h"
#include "steps/samplers.h"

void tkd_ban_ngrams(tkd_row *row) {
    size_t size = (size_t)row->params->no_repeat_ngram_size;
    if (!size)
        return;
    size_t length = tkd_history_length(row->request);
    tkd_repeats repeats = tkd_repeats_of(row, length, size - 1);
    for (size_t age = 1; age + size - 1 <= length; age++) {
        if (tkd_repeat_at(&repeats, age) != size - 1)
            continue;
        int32_t id = tkd_history_back(row->request, age - 1);
        if (tkd_is_token(id, row->request->vocab))
            tkd_ban(row, id);
    }
}
