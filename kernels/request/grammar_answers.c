#include "grammar_answers.h"

#define MOST_AT_ONCE 1024

static size_t words_for(size_t vocab) { return (vocab + 31) / 32; }

size_t tkd_answers_bytes(size_t vocab) { return 3 * words_for(vocab) * sizeof(uint32_t); }

tkd_grammar_answers tkd_start_answers(const tkd_request *request, tkd_grammar grammar,
                                      void *memory) {
    const tkd_params *params = request->params;
    size_t words = words_for(request->vocab);
    uint32_t *certain = memory, *possible = certain + words;
    memset(certain, 0, words * sizeof *certain);
    memset(possible, params->bitmask ? 0 : 0xff, words * sizeof *possible);
    if (params->bitmask)
        memcpy(possible, params->bitmask,
               tkd_min_size(words, params->bitmask_words) * sizeof *possible);
    return (tkd_grammar_answers){grammar,  request->vocab,   words, certain,
                                 possible, possible + words, false};
}

static bool holds(const uint32_t *mask, int32_t id) { return mask[id / 32] >> id % 32 & 1; }

/* The tokens that have yet to go to the grammar. */
typedef struct {
    int32_t ids[MOST_AT_ONCE];
    size_t count;
} questions;

static void put_questions(tkd_grammar_answers *answers, questions *open) {
    uint8_t allowed[MOST_AT_ONCE];
    memset(allowed, 0, open->count);
    if (open->count && !answers->has_failed)
        answers->has_failed =
            answers->grammar.check(answers->grammar.state, open->ids, open->count, allowed) != 0;
    for (size_t i = 0; i < open->count; i++) {
        uint32_t word = (uint32_t)open->ids[i] / 32, bit = 1u << (uint32_t)open->ids[i] % 32;
        if (allowed[i])
            answers->certain[word] |= bit;
        else
            answers->possible[word] &= ~bit;
    }
    open->count = 0;
}

static void add_question(tkd_grammar_answers *answers, questions *open, int32_t id) {
    if (holds(answers->possible, id) && !holds(answers->certain, id))
        open->ids[open->count++] = id;
    if (open->count == MOST_AT_ONCE)
        put_questions(answers, open);
}

bool tkd_ask_grammar(tkd_grammar_answers *answers, const int32_t *ids, size_t count) {
    questions open;
    open.count = 0;
    for (size_t i = 0; i < count; i++)
        add_question(answers, &open, ids[i]);
    put_questions(answers, &open);
    for (size_t i = 0; i < count; i++)
        if (!holds(answers->certain, ids[i]))
            return false;
    return true;
}

void tkd_ask_about_the_rest(tkd_grammar_answers *answers) {
    questions open;
    open.count = 0;
    for (int32_t id = 0; id < (int32_t)answers->vocab; id++)
        add_question(answers, &open, id);
    put_questions(answers, &open);
}
