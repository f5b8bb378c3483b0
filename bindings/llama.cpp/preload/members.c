/* A program that looks into a chain, or edits it, finds the samplers that it added. */
#include "fused/fused.h"
#include "stock.h"

static int32_t members_of(const struct llama_sampler *sampler) {
    const struct llama_sampler *replaced = tkd_fused_replaced(sampler);
    return replaced ? stock()->chain_n(replaced) : 1;
}

/* *index counts the samplers as the program sees them. Returns that sampler's position in the real
 * chain, and makes *index an index among the members of the sampler there. */
static int32_t real_position(struct llama_sampler *chain, int32_t *index) {
    int32_t position = 0;
    for (struct llama_sampler *sampler; (sampler = stock()->chain_get(chain, position));
         position++) {
        if (*index < members_of(sampler))
            break;
        *index -= members_of(sampler);
    }
    return position;
}

int32_t llama_sampler_chain_n(const struct llama_sampler *chain) {
    int32_t count = 0;
    for (int32_t i = 0; i < stock()->chain_n(chain); i++)
        count += members_of(stock()->chain_get((struct llama_sampler *)chain, i));
    return count;
}

struct llama_sampler *llama_sampler_chain_get(struct llama_sampler *chain, int32_t index) {
    if (index < 0)
        return stock()->chain_get(chain, index);
    struct llama_sampler *sampler = stock()->chain_get(chain, real_position(chain, &index));
    return tkd_fused_replaced(sampler) ? stock()->chain_get(tkd_fused_replaced(sampler), index)
                                       : sampler;
}

/* Puts llama.cpp's samplers back. They have accepted every token, so the history is whole. */
static void unfuse(struct llama_sampler *chain, int32_t position) {
    struct llama_sampler *fused = stock()->chain_remove(chain, position);
    int32_t later = stock()->chain_n(chain) - position;
    for (struct llama_sampler *member;
         (member = stock()->chain_remove(tkd_fused_replaced(fused), 0));)
        stock()->chain_add(chain, member);
    while (later--)
        stock()->chain_add(chain, stock()->chain_remove(chain, position));
    llama_sampler_free(fused);
}

struct llama_sampler *llama_sampler_chain_remove(struct llama_sampler *chain, int32_t index) {
    if (index < 0)
        return NULL;
    int32_t position = real_position(chain, &index);
    if (tkd_fused_replaced(stock()->chain_get(chain, position))) {
        tkd_hand_back("a chain's samplers", "the program has removed one of them");
        unfuse(chain, position);
    }
    return stock()->chain_remove(chain, position + index);
}

/* NOLINTNEXTLINE(misc-no-recursion): chains nest. */
uint32_t llama_sampler_get_seed(const struct llama_sampler *sampler) {
    if (tkd_fused_own(sampler))
        return tkd_fused_seed(sampler);
    uint32_t seed = stock()->get_seed(sampler);
    struct llama_sampler *chain = stock()->chain_get((struct llama_sampler *)sampler, -1);
    for (int32_t i = chain ? stock()->chain_n(chain) : 0; i-- > 0 && seed == LLAMA_DEFAULT_SEED;)
        seed = llama_sampler_get_seed(stock()->chain_get(chain, i));
    return seed;
}
