/* What the lines that patch.py inserts into llama.cpp call. */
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

/* The patch defines this, since a common_sampler's members are private to that file. */
tkd_common_parts tkd_parts_of(common_sampler *sampler);

/* Takes over a chain, and returns one with a fused sampler in its place, or the same. */
llama_sampler *tkd_common_fuse(llama_sampler *chain, const common_params_sampling &params,
                               const llama_vocab *vocab);

/* These return false to leave the job to llama.cpp. The first selects a candidate. */
bool tkd_common_sample(common_sampler *sampler, llama_context *llama, int position,
                       bool grammar_first);
bool tkd_common_seed(llama_sampler *chain, uint32_t *seed);

/* ---- For the server ---- */

/* Draws for many slots in one call. While it lives, common_sampler_sample starts from those tokens,
 * and leaves no other candidate. */
class tkd_server_step {
  public:
    tkd_server_step(llama_context *llama, int threads);
    tkd_server_step(const tkd_server_step &) = delete;
    tkd_server_step &operator=(const tkd_server_step &) = delete;
    ~tkd_server_step();

    void add(common_sampler *sampler, int position);
    void draw();
    /* Once for each. LLAMA_TOKEN_NULL if it has none. */
    llama_token take(const llama_sampler *own, int position);

  private:
    llama_context *llama;
    int threads;
    std::vector<llama_sampler *> samplers;
    std::vector<int32_t> positions;
    std::vector<llama_token> tokens;
};

/* The raw probability of a token, and the best `count` with theirs. */
bool tkd_server_probs(llama_context *llama, int position, llama_token token, size_t count,
                      float &probability, std::vector<llama_token_data> &best);

#endif
