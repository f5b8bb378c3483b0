/* A row as a softmax over its survivors, and what is reported from one. */
#include "oracle.h"

static int by_rank(const void *first, const void *second) {
    const oracle_token *a = first, *b = second;
    return a->logit != b->logit ? (a->logit < b->logit ? 1 : -1) : a->id - b->id;
}

void oracle_sort_by_rank(oracle_row *row) {
    qsort(row->tokens, row->count, sizeof *row->tokens, by_rank);
}

void oracle_weigh(oracle_row *row) {
    row->total = 0;
    for (oracle_token *token = row->tokens; token < row->tokens + row->count; token++) {
        token->logprob = (token->logit - row->tokens[0].logit) / row->temperature;
        token->weight = exp(token->logprob);
        row->total += token->weight;
    }
    double log_total = log(row->total);
    for (size_t i = 0; i < row->count; i++)
        row->tokens[i].logprob -= log_total;
}

oracle_row oracle_open(const tkd_params *params, const double *logits, size_t vocab,
                       double temperature) {
    oracle_row row = {.params = params, .vocab = vocab, .temperature = temperature};
    row.tokens = temporary(vocab, sizeof *row.tokens);
    for (size_t id = 0; id < vocab; id++)
        if (logits[id] != NONE)
            row.tokens[row.count++] = (oracle_token){.id = (int32_t)id, .logit = logits[id]};
    oracle_sort_by_rank(&row);
    oracle_weigh(&row);
    return row;
}

double oracle_entropy(const oracle_row *row) {
    double entropy = 0;
    for (size_t i = 0; i < row->count; i++)
        entropy -= row->tokens[i].weight / row->total * row->tokens[i].logprob;
    return entropy;
}

double *oracle_probs(const oracle_row *row) {
    double *probs = temporary(row->vocab, sizeof *probs);
    for (size_t i = 0; i < row->count; i++)
        probs[row->tokens[i].id] = row->tokens[i].weight / row->total;
    return probs;
}

double *oracle_logprobs(const oracle_row *row) {
    double *logprobs = temporary(row->vocab, sizeof *logprobs);
    for (size_t id = 0; id < row->vocab; id++)
        logprobs[id] = NONE;
    for (size_t i = 0; i < row->count; i++)
        logprobs[row->tokens[i].id] = row->tokens[i].logprob;
    return logprobs;
}

int32_t oracle_rank(const oracle_row *row, int32_t id) {
    size_t index = 0;
    while (index < row->count && row->tokens[index].id != id)
        index++;
    while (oracle_rule(row->params, TKD_RULE_RANK_COUNTS_TIES) && index + 1 < row->count &&
           row->tokens[index + 1].logit == row->tokens[index].logit)
        index++;
    return index < row->count ? (int32_t)index + 1 : 0;
}

oracle_row oracle_reported(const oracle_row *survivors, const float *logits) {
    const tkd_params *params = survivors->params;
    size_t vocab = survivors->vocab;
    const double *input = oracle_input(params, logits, vocab);
    bool greedy = params->temperature == 0 && params->dynatemp_range == 0;
    if (oracle_rule(params, TKD_RULE_LOGPROBS_PROCESSED)) {
        if (!greedy || !oracle_rule(params, TKD_RULE_GREEDY_LOGPROBS_UNTRUNCATED))
            return *survivors;
    } else if (!oracle_rule(params, TKD_RULE_LOGPROBS_UNTRUNCATED)) {
        return oracle_open(params, input, vocab, 1);
    }
    return oracle_open(params, oracle_edit(params, input, vocab, true), vocab,
                       params->temperature == 0 ? 1 : params->temperature);
}
