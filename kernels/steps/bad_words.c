/* Bans the last token of each bad sequence whose other tokens end the history. */
#include "row/repeats.h"
#include "steps/lists.h"
#include "steps/step.h"

static const char *field_at_fault(const tkd_params *params, size_t vocab) {
    return tkd_valid_sequences(params->bad_words, vocab, TKD_MAX_LIST) ? NULL : "bad_words";
}

static bool is_on(const tkd_params *params) { return params->bad_words.count > 0; }

static void ban(tkd_edits *edits) {
    tkd_sequences words = edits->params->bad_words;
    const int32_t *ids = words.ids;
    for (size_t i = 0; i < words.count; ids += words.lengths[i++]) {
        size_t lead = (size_t)words.lengths[i] - 1;
        if (lead <= tkd_bad_words_span(edits->request) && tkd_ends_at(edits->request, ids, lead, 0))
            tkd_ban(edits, ids[lead]);
    }
}

const tkd_step tkd_bad_words_step = {
    .field_at_fault = field_at_fault,
    .status = TKD_ERR_BAD_WORDS,
    .message = "bad_words must be non-empty sequences of ids in the vocabulary, at most 16777216 "
               "ids in all",
    .is_on = is_on,
    .edit = ban,
    .only_lowers = tkd_always,
    .reads_history = true,
};
