/* Spares llama.cpp the filling of a candidate for each token.
 *
 * common_sampler_sample first asks what a backend sampler has left of the row, and fills only that.
 * While it runs, the answer is a placeholder: one token that does not exist. Given the placeholder,
 * the chain reads the logits where they lie, a grammar is put off until the chain asks it, and any
 * other sampler gets the whole row. */
#include "fused/fused.h"
#include "stock.h"

#include <pthread.h>

typedef struct {
    tkd_unfilled_row row;
    struct llama_context *llama; /* NULL outside common_sampler_sample */
    int32_t position;
    struct llama_sampler *grammar;
} sampling;

static _Thread_local sampling now;
static float placeholder_logit;
static llama_token placeholder_id = -2; /* not LLAMA_TOKEN_NULL, which tests a reasoning budget */

static bool find_row(tkd_unfilled_row *row, struct llama_sampler *chain,
                     struct llama_context *llama, int32_t position) {
    bool has_one_member = stock()->chain_get(chain, -1) && stock()->chain_n(chain) == 1;
    return has_one_member &&
           tkd_find_unfilled_row(row, chain, stock()->chain_get(chain, 0), llama, position);
}

llama_token llama_sampler_sample(struct llama_sampler *chain, struct llama_context *llama,
                                 int32_t position) {
    tkd_unfilled_row row;
    if (!find_row(&row, chain, llama, position))
        return stock()->sample(chain, llama, position);
    llama_token_data_array candidates;
    tkd_apply_to_row(&row, NULL, &candidates);
    GGML_ASSERT(candidates.selected >= 0 && (size_t)candidates.selected < candidates.size);
    llama_token token = candidates.data[candidates.selected].id;
    llama_sampler_accept(chain, token);
    return token;
}

/* ---- common_sampler_sample, by its C++ name ---- */

#define COMMON_SAMPLE "_Z21common_sampler_sampleP14common_samplerP13llama_contextib"
#define COMMON_GET "_Z18common_sampler_getPK14common_sampler"

llama_token common_sample(void *sampler, struct llama_context *llama, int position,
                          bool grammar_first) __asm__(COMMON_SAMPLE);

static __typeof__(common_sample) *stock_sample;
static struct llama_sampler *(*chain_of)(const void *sampler);

static void find_common(void) {
    stock_sample = (__typeof__(stock_sample))next_definition(COMMON_SAMPLE);
    chain_of = (__typeof__(chain_of))next_definition(COMMON_GET);
}

llama_token common_sample(void *sampler, struct llama_context *llama, int position,
                          bool grammar_first) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_common);
    now = (sampling){.position = position};
    if (find_row(&now.row, chain_of(sampler), llama, position))
        now.llama = llama;
    llama_token token = stock_sample(sampler, llama, position, grammar_first);
    now.llama = NULL;
    return token;
}

/* ---- What common_sampler_sample calls ---- */

static bool is_sampling(const struct llama_context *llama, int32_t position) {
    return now.llama && now.llama == llama && now.position == position;
}

float *llama_get_sampled_logits_ith(struct llama_context *llama, int32_t position) {
    return is_sampling(llama, position) ? &placeholder_logit : stock()->logits_ith(llama, position);
}

llama_token *llama_get_sampled_candidates_ith(struct llama_context *llama, int32_t position) {
    return is_sampling(llama, position) ? &placeholder_id
                                        : stock()->candidates_ith(llama, position);
}

uint32_t llama_get_sampled_logits_count_ith(struct llama_context *llama, int32_t position) {
    return is_sampling(llama, position) ? 1 : stock()->logits_count_ith(llama, position);
}

static bool has_name(const struct llama_sampler *sampler, const char *name) {
    return sampler->iface->name && strcmp(llama_sampler_name(sampler), name) == 0;
}

static void apply_to_placeholder(struct llama_sampler *sampler,
                                 llama_token_data_array *candidates) {
    struct llama_sampler *grammar = now.grammar;
    if (sampler == now.row.chain) {
        now.grammar = NULL;
        tkd_apply_to_row(&now.row, grammar, candidates);
    } else if (!grammar && (has_name(sampler, "grammar") || has_name(sampler, "llguidance"))) {
        now.grammar = sampler;
    } else if (!has_name(sampler, "reasoning-budget") ||
               !tkd_passes_token(sampler, LLAMA_TOKEN_NULL)) {
        now.grammar = NULL;
        tkd_fill_row(&now.row, candidates);
        stock()->apply(grammar, candidates);
        stock()->apply(sampler, candidates);
    }
}

void llama_sampler_apply(struct llama_sampler *sampler, llama_token_data_array *candidates) {
    if (now.llama && sampler && candidates->size == 1 && candidates->data->id == placeholder_id)
        apply_to_placeholder(sampler, candidates);
    else
        stock()->apply(sampler, candidates);
}
