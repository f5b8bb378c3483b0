/* The functions that llama.cpp calls from the lines that patch.py inserts. */
#ifndef TOKENDRAW_COMMON_H
#define TOKENDRAW_COMMON_H

#include "sampling.h"

#include <vector>

/* ---- For common/sampling.cpp ---- */

struct tkd_common_parts {
    llama_sampler *chain, *budget;
    llama_sampler *grammar; /* NULL unless it applies to the next token */
    std::vector<llama_token_data> *memory;
    llama_token_data_array *candidates;
};

/* The patch defines this in sampling.cpp, since a common_sampler's members are private to it. */
tkd_common_parts tkd_parts_of(common_sampler *sampler);

/* Takes over a chain. Returns a new chain that holds a fused sampler, or the same chain if
 * tokendraw cannot serve the request. */
llama_sampler *tkd_common_fuse(llama_sampler *chain, const common_params_sampling &params,
                               const llama_vocab *vocab);

/* Draws, and selects one of the sampler's candidates. False leaves the job to llama.cpp. */
bool tkd_common_sample(common_sampler *sampler, llama_context *llama, int position,
                       bool grammar_first);

/* Gets the seed of a chain that holds a fused sampler. False leaves the job to llama.cpp. */
bool tkd_common_seed(llama_sampler *chain, uint32_t *seed);

/* ---- For the server ---- */

/* Draws for many of the server's slots in one call. While this object lives, common_sampler_sample
 * starts from the tokens drawn here, and leaves no other candidate. */
class tkd_server_step {
  public:
    tkd_server_step(llama_context *llama, int threads);
    tkd_server_step(const tkd_server_step &) = delete;
    tkd_server_step &operator=(const tkd_server_step &) = delete;
    ~tkd_server_step();

    void add(common_sampler *sampler, int position);
    void draw();
    /* Returns the token drawn for `own`, only once. LLAMA_TOKEN_NULL if there is none. */
    llama_token take(const llama_sampler *own, int position);

  private:
    llama_context *llama;
    int threads;
    std::vector<llama_sampler *> samplers;
    std::vector<int32_t> positions;
    std::vector<llama_token> tokens;
};

/* Gets the raw probability of `token`, and the best `count` tokens with theirs. False leaves the
 * job to llama.cpp. */
bool tkd_server_probs(llama_context *llama, int position, llama_token token, size_t count,
                      float &probability, std::vector<llama_token_data> &best);

#endif
