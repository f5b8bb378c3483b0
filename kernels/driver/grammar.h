/* Asks a grammar about the best tokens, and then about more, until the rest cannot matter. */
#ifndef TKD_GRAMMAR_H
#define TKD_GRAMMAR_H

#include "request/grammar_answers.h"

void tkd_ask_what_matters(const tkd_request *request, const tkd_outputs *outputs,
                          tkd_grammar_answers *answers);

#endif
