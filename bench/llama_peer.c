/* llama.cpp's own sampler chain, in its default order, with only the samplers that are on. */
#include "bench.h"

#include <llama.h>
#include <math.h>
#include <stdlib.h>

struct llama_peer {
    const workload *load;
    size_t rows, vocab;
    bool times_fill;
    llama_token_data *candidates;
    struct llama_sampler *chains[];
};

static void add_edits(struct llama_sampler *chain, const tkd_params *params, int32_t vocab) {
    int32_t length = (int32_t)params->output.count;
    llama_logit_bias bias[8];
    for (size_t i = 0; i < params->bias_count; i++)
        bias[i] = (llama_logit_bias){params->bias[i].id, params->bias[i].value};
    if (params->bias_count)
        llama_sampler_chain_add(
            chain, llama_sampler_init_logit_bias(vocab, (int32_t)params->bias_count, bias));
    if (params->repetition_penalty != 1)
        llama_sampler_chain_add(chain, llama_sampler_init_penalties(
                                           length, params->repetition_penalty,
                                           params->frequency_penalty, params->presence_penalty));
    if (params->dry_multiplier > 0) /* the vocabulary serves only to tokenize breakers */
        llama_sampler_chain_add(
            chain, llama_sampler_init_dry(NULL, length, params->dry_multiplier, params->dry_base,
                                          params->dry_allowed_length, length, NULL, 0));
}

static void add_filters(struct llama_sampler *chain, const tkd_params *params) {
    if (params->top_n_sigma > 0)
        llama_sampler_chain_add(chain, llama_sampler_init_top_n_sigma(params->top_n_sigma));
    if (params->top_k > 0)
        llama_sampler_chain_add(chain, llama_sampler_init_top_k(params->top_k));
    if (params->typical_p < 1)
        llama_sampler_chain_add(chain, llama_sampler_init_typical((float)params->typical_p, 0));
    if (params->top_p < 1)
        llama_sampler_chain_add(chain, llama_sampler_init_top_p((float)params->top_p, 0));
    if (params->min_p > 0)
        llama_sampler_chain_add(chain, llama_sampler_init_min_p((float)params->min_p, 0));
    if (params->xtc_probability > 0)
        llama_sampler_chain_add(chain, llama_sampler_init_xtc((float)params->xtc_probability,
                                                              (float)params->xtc_threshold, 0, 1));
    llama_sampler_chain_add(chain,
                            llama_sampler_init_temp_ext(params->temperature, params->dynatemp_range,
                                                        params->dynatemp_exponent));
}

static struct llama_sampler *make_chain(const tkd_params *params, size_t vocab) {
    struct llama_sampler *chain = llama_sampler_chain_init(llama_sampler_chain_default_params());
    uint32_t seed = (uint32_t)params->seed;
    add_edits(chain, params, (int32_t)vocab);
    if (params->temperature == 0) {
        llama_sampler_chain_add(chain, llama_sampler_init_greedy());
    } else {
        add_filters(chain, params);
        llama_sampler_chain_add(chain, params->mirostat_tau > 0 ? llama_sampler_init_mirostat_v2(
                                                                      seed, params->mirostat_tau, 0)
                                                                : llama_sampler_init_dist(seed));
    }
    return chain;
}

static void give_history(struct llama_sampler *chain, tkd_ids history) {
    if (history.count)
        llama_sampler_reset(chain);
    for (size_t i = 0; i < history.count; i++)
        llama_sampler_accept(chain, history.ids[i]);
}

llama_peer *make_llama_peer(const job *work, const workload *load, size_t vocab) {
    llama_peer *peer = malloc(sizeof *peer + work->rows * sizeof(struct llama_sampler *));
    llama_token_data *candidates = malloc(vocab * sizeof *candidates);
    if (!peer || !candidates)
        quit("out of memory");
    *peer = (llama_peer){load, work->rows, vocab, !strstr(work->sampler, "nofill"), candidates};
    for (size_t row = 0; row < work->rows; row++)
        peer->chains[row] = make_chain(workload_params(load, row), vocab);
    return peer;
}

double run_llama_peer(llama_peer *peer, const float *logits) {
    double seconds = 0;
    for (size_t row = 0; row < peer->rows; row++, logits += peer->vocab) {
        give_history(peer->chains[row], workload_params(peer->load, row)->output);
        double start = seconds_now();
        for (size_t id = 0; id < peer->vocab; id++)
            peer->candidates[id] = (llama_token_data){(llama_token)id, logits[id], 0};
        seconds += peer->times_fill ? seconds_now() - start : 0;
        /* llama.cpp takes no bitmask, so it gets the masked logits for free. */
        const uint32_t *mask = workload_params(peer->load, row)->bitmask;
        for (size_t id = 0; mask && id < peer->vocab; id++)
            peer->candidates[id].logit = mask[id / 32] >> id % 32 & 1 ? logits[id] : -INFINITY;
        llama_token_data_array array = {peer->candidates, peer->vocab, -1, false};
        start = seconds_now();
        llama_sampler_apply(peer->chains[row], &array);
        seconds += seconds_now() - start;
        if (array.selected < 0)
            quit("llama.cpp chose no token");
    }
    return seconds;
}

void free_llama_peer(llama_peer *peer) {
    for (size_t row = 0; row < peer->rows; row++)
        llama_sampler_free(peer->chains[row]);
    free(peer->candidates);
    free(peer);
}
