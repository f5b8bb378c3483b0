#include "tokendraw_common.h"

#include "fused/fused.h"
#include "tokendraw_llama_request.h"

#include <algorithm>
#include <cmath>
#include <memory>

/* ---- From llama.cpp's settings to a fused sampler ---- */

static tkd_llama_request numbers_of(const common_params_sampling &params) {
    tkd_llama_request request = tkd_llama_default_request();
    request.seed = params.seed;
    request.min_keep = params.min_keep;
    request.top_k = params.top_k;
    request.top_p = params.top_p;
    request.min_p = params.min_p;
    request.typical_p = params.typ_p;
    request.top_n_sigma = params.top_n_sigma;
    request.xtc_probability = params.xtc_probability;
    request.xtc_threshold = params.xtc_threshold;
    request.temperature = params.temp;
    request.dynatemp_range = params.dynatemp_range;
    request.dynatemp_exponent = params.dynatemp_exponent;
    request.repeat_penalty = params.penalty_repeat;
    request.frequency_penalty = params.penalty_freq;
    request.presence_penalty = params.penalty_present;
    request.dry_base = params.dry_base;
    request.dry_allowed_length = params.dry_allowed_length;
    request.mirostat = params.mirostat;
    request.mirostat_tau = params.mirostat_tau;
    request.mirostat_eta = params.mirostat_eta;
    request.adaptive_target = params.adaptive_target;
    request.adaptive_decay = params.adaptive_decay;
    /* The server has resolved the request's special values by now. To libllama, a negative window
     * and a DRY base below 1 are off. */
    request.repeat_last_n = std::max(params.penalty_last_n, 0);
    request.dry_penalty_last_n = std::max(params.dry_penalty_last_n, 0);
    request.dry_multiplier = params.dry_base < 1 ? 0 : params.dry_multiplier;
    return request;
}

static llama_sampler *sampler_for(const common_params_sampling &params, const llama_vocab *vocab) {
    std::string letters;
    for (common_sampler_type type : params.samplers)
        letters += common_sampler_type_to_chr(type);
    std::vector<const char *> breakers;
    breakers.reserve(params.dry_sequence_breakers.size());
    for (const std::string &breaker : params.dry_sequence_breakers)
        breakers.push_back(breaker.c_str());
    std::vector<llama_logit_bias> bias = params.logit_bias;
    int32_t suppressed_count = 0;
    const llama_token *suppressed = llama_vocab_get_suppress_tokens(vocab, &suppressed_count);
    for (int32_t i = 0; i < suppressed_count; i++)
        bias.push_back({suppressed[i], -INFINITY});

    tkd_llama_request request = numbers_of(params);
    request.samplers = letters.c_str();
    request.dry_sequence_breakers = breakers.data();
    request.dry_sequence_breaker_count = breakers.size();
    request.logit_bias = bias.data();
    request.logit_bias_count = bias.size();
    const char *cause = nullptr;
    llama_sampler *own = tkd_llama_from_request(&request, vocab, &cause);
    if (!own)
        tkd_hand_back("a request", cause);
    return own;
}

llama_sampler *tkd_common_fuse(llama_sampler *chain, const common_params_sampling &params,
                               const llama_vocab *vocab) {
    if (params.backend_sampling) {
        tkd_hand_back("a request", "it asks for backend sampling");
        return chain;
    }
    llama_sampler *own = sampler_for(params, vocab);
    llama_sampler *fused = own ? tkd_fuse(own, chain) : nullptr;
    if (!fused) {
        llama_sampler_free(own);
        return chain;
    }
    llama_sampler_chain_params chain_params = llama_sampler_chain_default_params();
    chain_params.no_perf = params.no_perf;
    llama_sampler *outer = llama_sampler_chain_init(chain_params);
    llama_sampler_chain_add(outer, fused);
    return outer;
}

static llama_sampler *only_member(llama_sampler *chain) {
    return llama_sampler_chain_n(chain) == 1 ? llama_sampler_chain_get(chain, 0) : nullptr;
}

bool tkd_common_seed(llama_sampler *chain, uint32_t *seed) {
    if (!tkd_fused_own(only_member(chain)))
        return false;
    *seed = tkd_fused_seed(only_member(chain));
    return true;
}

/* ---- One token ---- */

static thread_local tkd_server_step *current_step;

static bool is_forcing(llama_sampler *budget) {
    return budget && !tkd_passes_token(budget, LLAMA_TOKEN_NULL);
}

bool tkd_common_sample(common_sampler *sampler, llama_context *llama, int position,
                       bool grammar_first) {
    tkd_common_parts parts = tkd_parts_of(sampler);
    tkd_unfilled_row row;
    if (is_forcing(parts.budget) ||
        !tkd_find_unfilled_row(&row, parts.chain, only_member(parts.chain), llama, position))
        return false;

    llama_token_data drawn = {LLAMA_TOKEN_NULL, 0, 1};
    llama_token_data_array left = {&drawn, 1, 0, true};
    if (current_step && !grammar_first)
        drawn.id = current_step->take(tkd_fused_own(row.fused), position);
    if (drawn.id != LLAMA_TOKEN_NULL)
        drawn.logit = row.logits[drawn.id];
    else
        tkd_apply_to_row(&row, grammar_first ? parts.grammar : nullptr, &left);
    /* As in llama.cpp, the grammar comes first only after a draw without it has failed. */
    if (parts.grammar && !grammar_first &&
        !tkd_passes_token(parts.grammar, left.data[left.selected].id))
        tkd_apply_to_row(&row, parts.grammar, &left);
    GGML_ASSERT(left.selected >= 0);

    parts.memory->assign(left.data, left.data + left.size);
    *parts.candidates = {parts.memory->data(), left.size, left.selected, left.sorted};
    return true;
}

/* ---- The server ---- */

/* The server samples on one thread, and its first call says how many threads may help. Returns NULL
 * on failure, which tokendraw's calls then refuse. */
static tkd_context *context_for(int threads) {
    static thread_local std::unique_ptr<tkd_context, void (*)(tkd_context *)> kept(
        nullptr, tkd_context_destroy);
    if (!kept) {
        tkd_config config = tkd_default_config();
        config.threads = static_cast<uint32_t>(std::clamp(threads, 1, TKD_MAX_THREADS));
        tkd_context *made = nullptr;
        tkd_context_create(&config, &made);
        kept.reset(made);
    }
    return kept.get();
}

tkd_server_step::tkd_server_step(llama_context *llama, int threads)
    : llama(llama), threads(threads) {
    current_step = this;
}

tkd_server_step::~tkd_server_step() { current_step = nullptr; }

void tkd_server_step::add(common_sampler *sampler, int position) {
    tkd_common_parts parts = tkd_parts_of(sampler);
    llama_sampler *own = tkd_fused_own(only_member(parts.chain));
    if (own && !is_forcing(parts.budget)) {
        samplers.push_back(own);
        positions.push_back(position);
    }
}

void tkd_server_step::draw() {
    tokens.assign(samplers.size(), LLAMA_TOKEN_NULL);
    tkd_outputs outputs = tkd_outputs_of(tokens.data(), nullptr);
    tkd_llama_draw(context_for(threads), llama, samplers.data(), positions.data(), samplers.size(),
                   &outputs);
}

llama_token tkd_server_step::take(const llama_sampler *own, int position) {
    auto slot =
        static_cast<size_t>(std::find(samplers.begin(), samplers.end(), own) - samplers.begin());
    if (slot >= tokens.size() || positions[slot] != position)
        return LLAMA_TOKEN_NULL;
    samplers[slot] = nullptr;
    return tokens[slot];
}

bool tkd_server_probs(llama_context *llama, int position, llama_token token, size_t count,
                      float &probability, std::vector<llama_token_data> &best) {
    const float *logits = tkd_whole_logits(llama, position);
    auto vocab =
        static_cast<size_t>(llama_vocab_n_tokens(llama_model_get_vocab(llama_get_model(llama))));
    count = std::min(count, vocab);
    std::vector<llama_token> ids(count);
    std::vector<float> logprobs(count);
    float logprob = 0;
    tkd_params params = tkd_default_params();
    tkd_batch batch = tkd_batch_of(logits, 1, vocab, &params);
    tkd_outputs outputs = tkd_outputs_of(nullptr, nullptr);
    outputs.logprobs = &logprob;
    outputs.top_n = count;
    outputs.top_ids = ids.data();
    outputs.top_logprobs = logprobs.data();
    /* If fewer than `count` tokens are unmasked, llama.cpp serves, since it lists masked ones. */
    if (tkd_score(context_for(1), &batch, &token, &outputs) != TKD_OK || (count && ids.back() < 0))
        return false;
    probability = std::exp(logprob);
    for (size_t i = 0; i < count; i++)
        best.push_back({ids[i], logits[ids[i]], std::exp(logprobs[i])});
    return true;
}
