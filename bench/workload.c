/* A job's parameters and outputs. Its `extra` is any of these, joined by '+':
 *   history   512 tokens of its text   counts   32,000 tokens per row, in a tkd_history
 *   mask      half the tokens allowed  allow    an allow list of 11
 *   mix       the serving mix          words    100 bad words of 1 to 3 tokens
 *   probs     tkd_probs                mirostat Mirostat 2, tau 5
 *   logprob   the token's log-probability, without its rank
 *   verify    tkd_verify, one position with draft probabilities and a bonus per request
 *   beam      tkd_beam_step, 4 beams and 8 continuations
 * timing.c reads three more:
 *   turns     beside one thread        cold     each call as after a model's step
 *   forced    always the whole team */
#include "bench.h"
#include "synthetic/shapes.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define LONG_HISTORY 32000

typedef struct {
    int32_t tokens[LONG_HISTORY], lengths[100];
    tkd_bias bias[8];
    tkd_history *history;
    uint32_t *mask;
} request;

struct workload {
    const job *work;
    const pool *from;
    tkd_params *params;
    request *requests;
    int32_t *ints; /* room for any call's outputs */
    float *floats;
    int32_t *ones;
    tkd_params *for_other_build;
};

/* As in text, a token's frequency is about 1 / rank. The ranks are scattered over the ids. */
static int32_t random_token(uint64_t *random, size_t vocab) {
    uint64_t rank = (uint64_t)pow((double)vocab, random_unit(random));
    return (int32_t)random_below(&rank, vocab);
}

static void add_mask(request *own, tkd_params *params, size_t vocab, uint64_t *random) {
    params->bitmask_words = (vocab + 31) / 32;
    params->bitmask = own->mask = zeroed(params->bitmask_words, sizeof *own->mask);
    for (size_t word = 0; word < params->bitmask_words; word++)
        own->mask[word] = (uint32_t)next_random(random) | (word == 0);
}

static void add_serving_mix(request *own, tkd_params *params, size_t row, size_t vocab,
                            uint64_t *random) {
    static const struct {
        float temperature;
        int32_t top_k;
        double top_p, min_p;
    } settings[] = {
        {0, 0, 1, 0}, {0.8f, 40, 0.95, 0}, {0.7f, 0, 0.9, 0}, {1, 0, 1, 0.05}, {1, 0, 1, 0}};
    params->temperature = settings[row % 5].temperature;
    params->top_k = settings[row % 5].top_k;
    params->top_p = settings[row % 5].top_p;
    params->min_p = settings[row % 5].min_p;
    params->output = (tkd_ids){own->tokens, HISTORY};
    params->repetition_penalty = 1.1f;
    params->frequency_penalty = row % 3 ? 0 : 0.2f;
    for (size_t i = 0; i < 8; i++)
        own->bias[i] = (tkd_bias){(int32_t)random_below(random, vocab), (float)i - 4};
    params->bias = own->bias;
    params->bias_count = 8;
    if (row % 2)
        add_mask(own, params, vocab, random);
}

static void make_request(const job *work, request *own, tkd_params *params, size_t row,
                         size_t vocab) {
    uint64_t random = row;
    *params = work->options.params;
    params->seed = row;
    for (size_t i = 0; i < (has_extra(work, "counts") ? LONG_HISTORY : HISTORY); i++)
        own->tokens[i] = random_token(&random, vocab);
    if (has_extra(work, "history"))
        params->output = (tkd_ids){own->tokens, HISTORY};
    if (has_extra(work, "counts") &&
        (tkd_history_create(own->tokens, LONG_HISTORY, &own->history) ||
         tkd_history_attach(own->history, params)))
        quit("out of memory");
    if (has_extra(work, "mask"))
        add_mask(own, params, vocab, &random);
    if (has_extra(work, "allow"))
        params->allowed = (tkd_ids){own->tokens, 11};
    if (has_extra(work, "mix"))
        add_serving_mix(own, params, row, vocab, &random);
    if (has_extra(work, "words")) {
        for (size_t i = 0; i < 100; i++)
            own->lengths[i] = 1 + (int32_t)i % 3;
        params->bad_words = (tkd_sequences){own->tokens, own->lengths, 100};
    }
    if (has_extra(work, "mirostat"))
        params->mirostat_tau = 5;
}

/* Zeroes the fields that a build does not know, unless the job has set one. */
static tkd_params known_to(const library *calls, tkd_params params) {
    tkd_params defaults = tkd_default_params();
    char *rest = (char *)&params + calls->params_size;
    size_t bytes = sizeof params - calls->params_size;
    if (memcmp(rest, (char *)&defaults + calls->params_size, bytes) == 0)
        memset(rest, 0, bytes);
    return params;
}

workload *make_workload(const job *work, const pool *from) {
    size_t rows = work->rows, width = 8 + (size_t)(work->options.logprobs + 1);
    workload *load = zeroed(1, sizeof *load);
    *load = (workload){work,
                       from,
                       zeroed(rows, sizeof(tkd_params)),
                       zeroed(rows, sizeof(request)),
                       zeroed(rows * width, sizeof(int32_t)),
                       zeroed(rows * (from->vocab + width), sizeof(float)),
                       zeroed(rows, sizeof(int32_t)),
                       zeroed(rows, sizeof(tkd_params))};
    for (size_t row = 0; row < rows; row++) {
        make_request(work, &load->requests[row], &load->params[row], row, from->vocab);
        if (other_library())
            load->for_other_build[row] = known_to(other_library(), load->params[row]);
        load->ones[row] = 1;
    }
    for (size_t i = 0; has_extra(work, "verify") && i < rows / 2 * from->vocab; i++)
        load->floats[i] = 1 / (float)from->vocab;
    return load;
}

const tkd_params *workload_params(const workload *load, size_t row) { return &load->params[row]; }

static tkd_status call(workload *load, const library *calls, tkd_context *context,
                       tkd_batch *batch) {
    const job *work = load->work;
    size_t rows = work->rows;
    if (has_extra(work, "probs"))
        return calls->probs(context, batch, load->floats, NULL);
    if (has_extra(work, "verify")) {
        tkd_drafts drafts = tkd_drafts_of((uint32_t)rows / 2, load->ones, load->ones);
        batch->params_count = rows / 2;
        drafts.probs = load->floats;
        drafts.accepted = load->ints;
        drafts.next_tokens = load->ints + rows;
        return calls->verify(context, batch, &drafts);
    }
    if (has_extra(work, "beam")) {
        tkd_beams step = tkd_beams_of(4, 8, load->floats);
        step.next_beams = load->ints;
        step.next_tokens = load->ints + 2 * rows;
        step.next_scores = load->floats + rows;
        return calls->beam_step(context, batch, &step);
    }
    tkd_outputs outputs = tkd_outputs_of(load->ints, NULL);
    if (has_extra(work, "logprob"))
        outputs.logprobs = load->floats;
    if (work->options.logprobs >= 0) {
        outputs.logprobs = load->floats;
        outputs.ranks = load->ints + rows;
        outputs.top_n = (size_t)work->options.logprobs;
        outputs.top_ids = load->ints + 2 * rows;
        outputs.top_logprobs = load->floats + rows;
    }
    return calls->sample(context, batch, &outputs);
}

void aim_workload(workload *load, size_t first, uint64_t step) {
    const int32_t *histories = load->from->histories;
    for (size_t row = 0; row < load->work->rows; row++) {
        tkd_params *own = &load->params[row], *other = &load->for_other_build[row];
        own->step = other->step = step;
        if (histories && own->output.count == HISTORY)
            own->output.ids = other->output.ids = histories + (first + row) * HISTORY;
    }
}

tkd_status run_workload(workload *load, const library *calls, tkd_context *context,
                        const void *logits) {
    size_t rows = load->work->rows;
    tkd_params *params = calls == this_library() ? load->params : load->for_other_build;
    tkd_batch batch = tkd_batch_of(logits, rows, load->from->vocab, params);
    batch.dtype = load->work->dtype;
    batch.params_count = rows;
    return call(load, calls, context, &batch);
}

void free_workload(workload *load) {
    for (size_t row = 0; row < load->work->rows; row++) {
        tkd_history_destroy(load->requests[row].history);
        free(load->requests[row].mask);
    }
    free(load->params);
    free(load->for_other_build);
    free(load->requests);
    free(load->ints);
    free(load->floats);
    free(load->ones);
    free(load);
}
