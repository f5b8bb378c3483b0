/* Bans the last token of each bad sequence whose other tokens end the history. */
#include "row/edits.h"
#include "steps/repeats.h"
#include "steps/samplers.h"

void tkd_ban_bad_words(tkd_row *row) {
    tkd_sequences words = row->params->bad_words;
    const int32_t *ids = words.ids;
    for (size_t i = 0; i < words.count; ids += words.lengths[i++]) {
        size_t lead = (size_t)words.lengths[i] - 1;
        if (lead <= tkd_bad_words_span(row->request) && tkd_ends_at(row->request, ids, lead, 0))
            tkd_ban(row, ids[lead]);
    }
}
