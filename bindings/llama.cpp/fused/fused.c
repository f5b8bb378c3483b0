#include "fused.h"

#include "stock.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct {
    struct llama_sampler *own, *replaced;
} sampler_pair;

void hand_back(const char *what, const char *cause) {
    static _Atomic(const char *) given[64];
    for (size_t i = 0; i < sizeof given / sizeof *given; i++) {
        const char *held = NULL;
        if (atomic_compare_exchange_strong(&given[i], &held, cause))
            fprintf(stderr, "tokendraw leaves %s to llama.cpp's own samplers: %s\n", what, cause);
        if (!held || held == cause)
            return;
    }
}

static const char *name_pair(const struct llama_sampler *sampler) {
    return llama_sampler_name(((const sampler_pair *)sampler->ctx)->own);
}

static void accept_pair(struct llama_sampler *sampler, llama_token token) {
    const sampler_pair *pair = sampler->ctx;
    llama_sampler_accept(pair->own, token);
    llama_sampler_accept(pair->replaced, token);
}

static void apply_pair(struct llama_sampler *sampler, llama_token_data_array *candidates) {
    const sampler_pair *pair = sampler->ctx;
    tkd_status status = tkd_llama_apply(pair->own, candidates);
    if (status != TKD_OK) {
        hand_back("a draw", tkd_status_message(status));
        llama_sampler_apply(pair->replaced, candidates);
    }
}

static void reset_pair(struct llama_sampler *sampler) {
    const sampler_pair *pair = sampler->ctx;
    llama_sampler_reset(pair->own);
    llama_sampler_reset(pair->replaced);
}

static struct llama_sampler *clone_pair(const struct llama_sampler *sampler) {
    const sampler_pair *pair = sampler->ctx;
    struct llama_sampler *own = llama_sampler_clone(pair->own);
    struct llama_sampler *replaced = llama_sampler_clone(pair->replaced);
    struct llama_sampler *copy = own ? fused_sampler(own, replaced) : NULL;
    if (copy)
        return copy;
    llama_sampler_free(own);
    return replaced;
}

static void free_pair(struct llama_sampler *sampler) {
    sampler_pair *pair = sampler->ctx;
    llama_sampler_free(pair->own);
    llama_sampler_free(pair->replaced);
    free(pair);
}

struct llama_sampler *fused_sampler(struct llama_sampler *own, struct llama_sampler *replaced) {
    static tkd_llama_hooks interface = {.hooks = {.name = name_pair,
                                                  .accept = accept_pair,
                                                  .apply = apply_pair,
                                                  .reset = reset_pair,
                                                  .clone = clone_pair,
                                                  .free = free_pair}};
    sampler_pair *pair = malloc(sizeof *pair);
    if (!pair)
        return NULL;
    *pair = (sampler_pair){own, replaced};
    return llama_sampler_init(&interface.hooks, pair);
}

struct llama_sampler *replaced_by(const struct llama_sampler *sampler) {
    bool is_fused = sampler && sampler->iface && sampler->iface->apply == apply_pair;
    return is_fused ? ((const sampler_pair *)sampler->ctx)->replaced : NULL;
}

/* NOLINTNEXTLINE(misc-no-recursion): chains nest. */
uint32_t llama_sampler_get_seed(const struct llama_sampler *sampler) {
    uint32_t seed = stock()->get_seed(sampler);
    struct llama_sampler *chain = stock()->chain_get((struct llama_sampler *)sampler, -1);
    for (int32_t i = chain ? stock()->chain_n(chain) : 0; i-- > 0 && seed == LLAMA_DEFAULT_SEED;)
        seed = llama_sampler_get_seed(stock()->chain_get(chain, i));
    if (!replaced_by(sampler))
        return seed;
    const sampler_pair *pair = sampler->ctx;
    bool has_seed = stock()->get_seed(pair->replaced) != LLAMA_DEFAULT_SEED;
    return has_seed ? (uint32_t)tkd_llama_params(pair->own)->seed : LLAMA_DEFAULT_SEED;
}
