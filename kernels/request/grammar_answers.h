/* A grammar's answers so far, for one row. Its whole mask lies between `certain` and `possible`. */
#ifndef TKD_GRAMMAR_ANSWERS_H
#define TKD_GRAMMAR_ANSWERS_H

#include "request.h"

typedef struct tkd_grammar_answers {
    tkd_grammar grammar;
    size_t vocab, words;
    uint32_t *certain;  /* the tokens that the grammar has allowed */
    uint32_t *possible; /* those that neither the grammar nor the row's bitmask has refused */
    uint32_t *spare;    /* room for a mask between the two */
    bool has_failed;
} tkd_grammar_answers;

size_t tkd_answers_bytes(size_t vocab);
tkd_grammar_answers tkd_start_answers(const tkd_request *request, tkd_grammar grammar,
                                      void *memory);

/* Asks about those of the tokens that have no answer yet, and says whether all are allowed. */
bool tkd_ask_grammar(tkd_grammar_answers *answers, const int32_t *ids, size_t count);
void tkd_ask_about_the_rest(tkd_grammar_answers *answers);

#endif
