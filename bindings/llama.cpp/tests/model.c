/* The fast way and DRY's strings, on a real model. */
#include "support.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    struct llama_model *model;
    struct llama_context *llama;
    const struct llama_vocab *vocab;
    int32_t width;
    tkd_context *context;
} engine;

static void say_nothing(enum ggml_log_level level, const char *text, void *unused) {
    (void)level, (void)text, (void)unused;
}

/* Decodes one prompt, with `backend` as its backend sampler unless that is NULL. */
static engine start(struct llama_sampler *backend) {
    llama_log_set(say_nothing, NULL);
    llama_backend_init();
    engine made = {
        .model = llama_model_load_from_file(getenv("LLAMA_MODEL"), llama_model_default_params())};
    ck_assert_ptr_nonnull(made.model);
    made.vocab = llama_model_get_vocab(made.model);
    made.width = llama_vocab_n_tokens(made.vocab);
    struct llama_context_params settings = llama_context_default_params();
    settings.n_threads = settings.n_threads_batch = 1;
    settings.samplers = &(struct llama_sampler_seq_config){0, backend};
    settings.n_samplers = backend != NULL;
    made.llama = llama_init_from_model(made.model, settings);
    llama_token prompt[8];
    int32_t length = llama_tokenize(made.vocab, "Once upon a", 11, prompt, 8, true, true);
    ck_assert_int_eq(llama_decode(made.llama, llama_batch_get_one(prompt, length)), 0);
    ck_assert_int_eq(tkd_context_create(NULL, &made.context), TKD_OK);
    return made;
}

static void stop(engine running) {
    tkd_context_destroy(running.context);
    llama_free(running.llama);
    llama_model_free(running.model);
}

static const int32_t last[] = {-1, -1};

START_TEST(a_draw_gives_logprobs_and_accepts_nothing) {
    engine running = start(NULL);
    tkd_params params = seeded_params();
    params.temperature = 3;
    struct llama_sampler *sampler = tkd_llama_sampler(&params, running.width, NULL);
    llama_token first, token;
    float logprob;
    tkd_outputs outputs = tkd_outputs_of(&first, NULL);
    ck_assert_int_eq(tkd_llama_draw(running.context, running.llama, &sampler, last, 1, &outputs),
                     0);
    outputs.tokens = &token;
    outputs.logprobs = &logprob;
    ck_assert_int_eq(tkd_llama_draw(running.context, running.llama, &sampler, last, 1, &outputs),
                     0);
    ck_assert(token != first && tkd_llama_params(sampler)->output.count == 0);

    const float *logits = llama_get_logits_ith(running.llama, -1);
    double total = 0;
    for (int32_t id = 0; id < running.width; id++)
        total += exp((double)logits[id]);
    ck_assert_double_eq_tol(logprob, logits[token] - log(total), 1e-4);

    ck_assert_int_eq(tkd_llama_sample(running.context, running.llama, &sampler, last, 1, &token),
                     0);
    tkd_ids accepted = tkd_llama_params(sampler)->output;
    ck_assert(accepted.count == 1 && accepted.ids[0] == token);
    llama_sampler_free(sampler);
    stop(running);
}
END_TEST

/* The backend keeps three tokens, and in the second run draws one of them too. */
START_TEST(the_fast_way_follows_a_backend_sampler) {
    engine running = start(NULL);
    tkd_params params = seeded_params();
    params.temperature = 0;
    struct llama_sampler *sampler = tkd_llama_sampler(&params, running.width, NULL);
    llama_token expected, token;
    tkd_llama_sample(running.context, running.llama, &sampler, last, 1, &expected);
    stop(running);

    struct llama_sampler *backend = llama_sampler_chain_init(llama_sampler_chain_default_params());
    llama_sampler_chain_add(backend, llama_sampler_init_top_k(3));
    if (_i) {
        llama_sampler_chain_add(backend, llama_sampler_init_temp(1000));
        llama_sampler_chain_add(backend, llama_sampler_init_dist(1));
    }
    running = start(backend);
    ck_assert_uint_eq(llama_get_sampled_logits_count_ith(running.llama, -1), 3);
    if (_i) {
        ck_assert_int_ne(llama_get_sampled_token_ith(running.llama, -1), expected);
        expected = llama_get_sampled_token_ith(running.llama, -1);
    }
    ck_assert_int_eq(tkd_llama_sample(running.context, running.llama, &sampler, last, 1, &token),
                     0);
    ck_assert(token == expected && token > 2);
    stop(running);
    llama_sampler_free(sampler);
    llama_sampler_free(backend);
}
END_TEST

/* Every logit is 0, so that the probabilities show DRY's penalties. */
static void probs_after(struct llama_sampler *sampler, const llama_token *history, int32_t count,
                        size_t width, float *probs) {
    llama_token_data *data = calloc(width, sizeof *data);
    ck_assert_ptr_nonnull(data);
    for (size_t id = 0; id < width; id++)
        data[id].id = (llama_token)id;
    llama_sampler_reset(sampler);
    for (int32_t i = 0; i < count; i++)
        llama_sampler_accept(sampler, history[i]);
    llama_token_data_array candidates = {data, width, -1, false};
    llama_sampler_apply(sampler, &candidates);
    memset(probs, 0, width * sizeof *probs);
    for (size_t i = 0; i < candidates.size; i++)
        probs[data[i].id] = data[i].p * (float)width;
    free(data);
}

START_TEST(breakers_are_strings) {
    static const char *breakers[] = {":", "tide went", "", "é!"};
    static const char text[] =
        "the tide came in: the tide came in, the tide went out and far, café! "
        "on and on, the tide went out and far, café! on and on";
    engine running = start(NULL);
    tkd_llama_request request = tkd_llama_default_request();
    request.samplers = "d";
    request.dry_multiplier = 0.1f;
    request.dry_allowed_length = 1;
    request.dry_sequence_breakers = breakers;
    request.dry_sequence_breaker_count = 4;
    struct llama_sampler *own = tkd_llama_from_request(&request, running.vocab, NULL);
    struct llama_sampler *stock = llama_sampler_chain_init(llama_sampler_chain_default_params());
#if TKD_LLAMA_DRY_TAKES_CONTEXT
    llama_sampler_chain_add(
        stock, llama_sampler_init_dry(running.vocab, 99, 0.1f, 1.75f, 1, 99, breakers, 4));
#else
    llama_sampler_chain_add(stock,
                            llama_sampler_init_dry(running.vocab, 0.1f, 1.75f, 1, 99, breakers, 4));
#endif
    llama_sampler_chain_add(stock, llama_sampler_init_dist(1));

    llama_token history[99];
    int32_t length =
        llama_tokenize(running.vocab, text, sizeof text - 1, history, 99, false, false);
    size_t width = (size_t)running.width, penalised = 0, differing = 0;
    float *ours = calloc(2 * width, sizeof *ours), *theirs = ours + width;
    for (int32_t count = 1; count <= length; count++) {
        probs_after(own, history, count, width, ours);
        probs_after(stock, history, count, width, theirs);
        for (size_t id = 0; id < width; id++) {
            differing += fabsf(ours[id] - theirs[id]) > 1e-4f;
            penalised += ours[id] < 0.99f;
        }
    }
    ck_assert(differing == 0 && penalised > 10);
    free(ours);
    llama_sampler_free(own);
    llama_sampler_free(stock);
    stop(running);
}
END_TEST

void add_model_tests(TCase *tests) {
    tcase_add_test(tests, a_draw_gives_logprobs_and_accepts_nothing);
    tcase_add_loop_test(tests, the_fast_way_follows_a_backend_sampler, 0, 2);
    tcase_add_test(tests, breakers_are_strings);
}
