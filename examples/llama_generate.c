/* Generates text from a GGUF model, for several sequences at once.
 *
 *     llama_generate MODEL.gguf PROMPT [MODE [SEQUENCES [TOKENS [TEMPERATURE [TOP_K]]]]]
 *
 * MODE "fast" samples straight from the logits, "chain" uses tokendraw as a llama_sampler, and
 * "stock" uses llama.cpp's own samplers. All three take top-p 0.95, and top-k 40 by default. */
#include "tokendraw_llama.h"

#include <stdio.h>
#include <stdlib.h>

#define MOST_SEQUENCES 64
#define MOST_PROMPT 512

static void require(bool condition, const char *problem) {
    if (!condition) {
        fprintf(stderr, "llama_generate: %s\n", problem);
        exit(1);
    }
}

static void log_errors(enum ggml_log_level level, const char *text, void *unused) {
    (void)unused;
    if (level == GGML_LOG_LEVEL_ERROR)
        fputs(text, stderr);
}

static struct llama_sampler *make_sampler(const char *mode, int32_t vocab, float temperature,
                                          int32_t top_k, uint32_t seed) {
    if (strcmp(mode, "stock") == 0) {
        struct llama_sampler *chain =
            llama_sampler_chain_init(llama_sampler_chain_default_params());
        llama_sampler_chain_add(chain, llama_sampler_init_top_k(top_k));
        llama_sampler_chain_add(chain, llama_sampler_init_top_p(0.95f, 1));
        llama_sampler_chain_add(chain, llama_sampler_init_temp(temperature));
        llama_sampler_chain_add(chain, llama_sampler_init_dist(seed));
        return chain;
    }
    tkd_params params = tkd_default_params();
    tkd_preset_rules("llama.cpp", &params.rules);
    params.top_k = top_k;
    params.top_p = 0.95;
    params.temperature = temperature;
    params.seed = seed;
    tkd_status status;
    struct llama_sampler *sampler = tkd_llama_sampler(&params, vocab, &status);
    require(sampler, tkd_status_message(status));
    return sampler;
}

/* Adds a token to sequences first .. first + count - 1, and returns its position in the batch. */
static int32_t add(llama_batch *batch, llama_token token, llama_pos position, int first, int count,
                   bool wants_logits) {
    int32_t at = batch->n_tokens++;
    batch->token[at] = token;
    batch->pos[at] = position;
    batch->n_seq_id[at] = count;
    for (int i = 0; i < count; i++)
        batch->seq_id[at][i] = first + i;
    batch->logits[at] = (int8_t)wants_logits;
    return at;
}

int main(int count, char **arguments) {
    require(
        count > 2,
        "usage: MODEL.gguf PROMPT [fast|chain|stock [SEQUENCES [TOKENS [TEMPERATURE [TOP_K]]]]]");
    const char *text = arguments[2], *mode = count > 3 ? arguments[3] : "fast";
    int sequences = count > 4 ? (int)strtol(arguments[4], NULL, 10) : 1;
    int steps = count > 5 ? (int)strtol(arguments[5], NULL, 10) : 48;
    float temperature = count > 6 ? strtof(arguments[6], NULL) : 0.8f;
    int32_t top_k = count > 7 ? (int32_t)strtol(arguments[7], NULL, 10) : 40;
    bool fast = strcmp(mode, "fast") == 0;
    require(fast || !strcmp(mode, "chain") || !strcmp(mode, "stock"),
            "the mode is fast, chain or stock");
    require(sequences >= 1 && sequences <= MOST_SEQUENCES, "SEQUENCES is from 1 to 64");
    require(steps >= 1 && steps <= 4096, "TOKENS is from 1 to 4096");

    llama_log_set(log_errors, NULL);
    llama_backend_init();
    struct llama_model *model =
        llama_model_load_from_file(arguments[1], llama_model_default_params());
    require(model, "cannot load the model");
    const struct llama_vocab *vocab = llama_model_get_vocab(model);
    llama_token prompt[MOST_PROMPT], tokens[MOST_SEQUENCES];
    int length =
        llama_tokenize(vocab, text, (int32_t)strlen(text), prompt, MOST_PROMPT, true, true);
    require(length > 0, "the prompt must be from 1 to 512 tokens");

    tkd_context *context;
    require(tkd_context_create(NULL, &context) == TKD_OK, "cannot make a tokendraw context");
    struct llama_context_params settings = llama_context_default_params();
    settings.n_ctx = (uint32_t)(MOST_PROMPT + sequences * steps);
    settings.n_seq_max = (uint32_t)sequences;
    settings.kv_unified = true;
    settings.n_threads = settings.n_threads_batch = (int32_t)tkd_context_threads(context);
    struct llama_context *llama = llama_init_from_model(model, settings);
    require(llama, "cannot make a llama.cpp context");

    struct llama_sampler *samplers[MOST_SEQUENCES];
    int32_t positions[MOST_SEQUENCES];
    llama_batch batch = llama_batch_init(MOST_PROMPT, 0, sequences);
    for (int i = 0; i < length; i++)
        add(&batch, prompt[i], i, 0, sequences, i == length - 1);
    for (int i = 0; i < sequences; i++) {
        samplers[i] =
            make_sampler(mode, llama_vocab_n_tokens(vocab), temperature, top_k, (uint32_t)i + 1);
        positions[i] = length - 1;
    }

    /* The loop runs on past the end of a text, so that every mode does the same work. */
    int64_t start = llama_time_us(), sampling = 0;
    for (int step = 0; step < steps; step++) {
        require(llama_decode(llama, batch) == 0, "llama_decode failed");
        llama_synchronize(llama);
        int64_t before = llama_time_us();
        if (fast) {
            tkd_status status =
                tkd_llama_sample(context, llama, samplers, positions, (size_t)sequences, tokens);
            require(status == TKD_OK, tkd_status_message(status));
        }
        for (int i = 0; !fast && i < sequences; i++)
            tokens[i] = llama_sampler_sample(samplers[i], llama, positions[i]);
        sampling += llama_time_us() - before;
        batch.n_tokens = 0;
        for (int i = 0; i < sequences; i++)
            positions[i] = add(&batch, tokens[i], length + step, i, 1, true);
        char piece[256];
        printf("%.*s", llama_token_to_piece(vocab, tokens[0], piece, sizeof piece, 0, true), piece);
    }
    putchar('\n');
    double drawn = (double)sequences * steps;
    fprintf(stderr, "%.1f tokens/s; sampling took %.1f us a token\n",
            drawn * 1e6 / (double)(llama_time_us() - start), (double)sampling / drawn);

    for (int i = 0; i < sequences; i++)
        llama_sampler_free(samplers[i]);
    llama_batch_free(batch);
    llama_free(llama);
    llama_model_free(model);
    tkd_context_destroy(context);
    return 0;
}
