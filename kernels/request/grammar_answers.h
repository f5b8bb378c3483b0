/* What a row's grammar has answered so far. Its whole mask lies between `certain` and `possible`.
 */
#ifndef TKD_GRAMMAR_ANSWERS_H
#define TKD_GRAMMAR_ANSWERS_H

#include "request.h"

typedef struct tkd_grammar_answers {
    tkd_grammar grammar;
    size_t vocab, words;
    uint32_t *certain;  /* it has allowed these */
    uint32_t *possible; /* neither it nor the row's bitmask has refused these */
    uint32_t *spare;    /* room for a mask between the two */
    bool has_failed;
} tkd_grammar_answers;

size_t tkd_answers_bytes(size_t vocab);
tkd_grammar_answers tkd_start_answers(const tkd_request *request, tkd_grammar grammar,
                                      void *memory);

/* Asks about those of the tokens that are still open, and says whether all are allowed. */
bool tkd_ask_grammar(tkd_grammar_answers *answers, const int32_t *ids, size_t count);
void tkd_ask_about_the_rest(tkd_grammar_answers *answers);

#endif
