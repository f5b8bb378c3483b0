/* Continuous batching: requests wait, join, are set aside for urgent ones, and leave. Each gets the
 * same text for any number of slots. The sampling is in admit, step and end. */
#include <stdio.h>
#include <stdlib.h>
#include <tokendraw.h>

enum { VOCAB = 1000, END_OF_TEXT = 0, REQUESTS = 6, LONGEST = 12, MOST_SLOTS = 8 };

typedef struct {
    int arrival; /* the step of the server at which it comes */
    int32_t prompt[2];
    float temperature;
    uint64_t seed;

    tkd_sampler *sampler;
    int32_t text[LONGEST];
    int length, has_ended;
} request;

static void require(tkd_status status) {
    if (status != TKD_OK) {
        fprintf(stderr, "%s\n", tkd_status_message(status));
        exit(1);
    }
}

/* In place of a model. */
static void compute_logits(const request *own, float *logits) {
    int32_t last = own->length ? own->text[own->length - 1] : own->prompt[1];
    for (int32_t id = 0; id < VOCAB; id++)
        logits[id] = (float)((id * 7919 + last * 104729) % 1009) / 100;
    logits[END_OF_TEXT] = (float)own->length * 1.5f;
}

static void end(request *own, tkd_status status) {
    if (status != TKD_OK)
        fprintf(stderr, "a request failed: %s\n", tkd_status_message(status));
    tkd_sampler_destroy(own->sampler);
    own->has_ended = 1;
}

static void admit(request *own) {
    tkd_params params = tkd_default_params();
    params.temperature = own->temperature;
    params.repetition_penalty = 1.3f;
    params.seed = own->seed;
    params.prompt = (tkd_ids){own->prompt, 2};
    tkd_status status = tkd_sampler_create(&params, &own->sampler);
    if (status != TKD_OK)
        end(own, status);
}

static void step(tkd_context *context, request **running, size_t rows) {
    static float logits[MOST_SLOTS][VOCAB];
    tkd_sampler *samplers[MOST_SLOTS];
    int32_t tokens[MOST_SLOTS];
    tkd_status status[MOST_SLOTS];
    for (size_t row = 0; row < rows; row++) {
        compute_logits(running[row], logits[row]);
        samplers[row] = running[row]->sampler;
    }
    tkd_batch batch = tkd_batch_of(logits, rows, VOCAB, NULL);
    tkd_outputs outputs = tkd_outputs_of(tokens, status);
    tkd_status outcome = tkd_sample_next(context, &batch, samplers, &outputs);
    require(outcome == TKD_ERR_ROWS ? TKD_OK : outcome);

    for (size_t row = 0; row < rows; row++) {
        request *own = running[row];
        if (status[row] == TKD_OK)
            own->text[own->length++] = tokens[row];
        if (status[row] != TKD_OK || tokens[row] == END_OF_TEXT || own->length == LONGEST)
            end(own, status[row]);
    }
}

int main(int argc, char **argv) {
    request all[REQUESTS] = {
        {.arrival = 0, .prompt = {5, 6}, .temperature = 0.8f, .seed = 1},
        {.arrival = 0, .prompt = {5, 6}, .temperature = 0.8f, .seed = 2},
        {.arrival = 2, .prompt = {7, 8}, .temperature = 0},
        {.arrival = 3, .prompt = {9, 1}, .temperature = -1}, /* refused, with no harm to others */
        {.arrival = 3, .prompt = {2, 3}, .temperature = 1.2f, .seed = 3},
        {.arrival = 9, .prompt = {4, 4}, .temperature = 1, .seed = 4},
    };
    size_t slots = argc > 1 ? strtoul(argv[1], NULL, 10) : 3;
    if (slots < 1 || slots > MOST_SLOTS) {
        fprintf(stderr, "usage: batching [SLOTS], with 1 to %d slots\n", MOST_SLOTS);
        return 2;
    }
    tkd_context *context;
    require(tkd_context_create(NULL, &context));

    for (int now = 0, ended = 0; ended < REQUESTS; now++) {
        request *running[MOST_SLOTS];
        size_t rows = 0;
        ended = 0;
        for (int i = REQUESTS - 1; i >= 0; i--) { /* the latest first; the others sit out */
            if (all[i].arrival == now)
                admit(&all[i]);
            if (all[i].arrival <= now && !all[i].has_ended && rows < slots)
                running[rows++] = &all[i];
            ended += all[i].has_ended;
        }
        step(context, running, rows);
    }
    for (int i = 0; i < REQUESTS; i++) {
        printf("request %d:", i);
        for (int at = 0; at < all[i].length; at++)
            printf(" %d", all[i].text[at]);
        printf("\n");
    }
    tkd_context_destroy(context);
    return 0;
}
