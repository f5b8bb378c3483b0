#include "scenario.h"

#include "math/numerics.h"

#include <stdlib.h>

size_t choose(chooser *from, size_t bound) {
    if (!bound)
        abort();
    size_t width = bound > 256 ? 2 : 1;
    if (from->left < width)
        return random_below(&from->state, bound);
    size_t value = from->bytes[0] | (width == 2 ? (size_t)from->bytes[1] << 8 : 0);
    from->bytes += width;
    from->left -= width;
    return value % bound;
}

void *scenario_memory(scenario *made, size_t count, size_t size) {
    void *memory = calloc(count ? count : 1, size);
    if (!memory || made->owned_count == sizeof made->owned / sizeof *made->owned)
        abort();
    return made->owned[made->owned_count++] = memory;
}

static void *result(scenario *made, size_t count) {
    made->results[made->result_count].count = count;
    return made->results[made->result_count++].words = scenario_memory(made, count, 4);
}

static void add_oddities(chooser *from, float *row, size_t vocab) {
    static const float odd[] = {NAN,   INFINITY, -INFINITY, 0.0f, -0.0f, 1e-42f,
                                3e38f, -3e38f,   -1e9f,     20,   30};
    for (size_t left = choose(from, 5) ? 0 : 1 + choose(from, 4); left; left--) {
        size_t id = choose(from, vocab);
        row[id] = odd[choose(from, sizeof odd / sizeof *odd)];
    }
}

static void add_low_logits(chooser *from, float *row, size_t vocab) {
    static const float low[] = {-8192, -8200, -1e4f, -1e9f};
    for (size_t left = choose(from, 2) * choose(from, vocab); left; left--) {
        size_t id = random_below(&from->state, vocab);
        row[id] = low[random_below(&from->state, sizeof low / sizeof *low)];
    }
}

static void choose_logits(scenario *made, chooser *from) {
    tkd_batch *batch = &made->batch;
    if (made->groups & WITH_ODD_INPUTS) {
        batch->dtype = (uint32_t)choose(from, 3);
        batch->stride += choose(from, 3);
    }
    size_t count = (batch->rows - 1) * batch->stride + batch->vocab;
    float *values = scenario_memory(made, count, sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = NAN; /* the padding must not be read */
    for (size_t row = 0; row < batch->rows; row++) {
        float *logits = values + row * batch->stride;
        size_t shape = choose(from, SHAPE_COUNT + 2) % SHAPE_COUNT;
        fill_row(logits, batch->vocab, (row_shape)shape, &from->state);
        float shift = choose(from, 4) ? 0 : 18;
        for (size_t id = 0; id < batch->vocab; id++)
            logits[id] -= shift;
        add_oddities(from, logits, batch->vocab);
        if (made->groups & WITH_ODD_INPUTS)
            add_low_logits(from, logits, batch->vocab);
    }
    void *stored = scenario_memory(made, count, batch->dtype == TKD_F32 ? 4 : 2);
    store_as(batch->dtype, values, count, stored);
    batch->logits = stored;
}

static void choose_outputs(scenario *made, chooser *from, size_t rows) {
    static const size_t widths[] = {1, 5, 20, 150};
    tkd_outputs *outputs = &made->outputs;
    bool wants_more = made->groups & WITH_OUTPUTS;
    size_t vocab = made->batch.vocab, draws = wants_more ? widths[choose(from, 3)] : 1;
    if (wants_more && choose(from, 12) == 0)
        draws = widths[3];
    draws = made->call == CALL_SAMPLE ? draws : 1;
    *outputs = tkd_outputs_of(NULL, result(made, rows));
    outputs->draws = (uint32_t)draws;
    outputs->tokens = result(made, rows * draws);
    outputs->probs = choose(from, 3) ? NULL : result(made, rows * vocab);
    if (!wants_more)
        return;
    outputs->finished = choose(from, 2) ? result(made, rows * draws) : NULL;
    outputs->entropy = choose(from, 3) ? NULL : result(made, rows);
    outputs->logprobs = choose(from, 2) ? result(made, rows * draws) : NULL;
    outputs->ranks = choose(from, 2) ? result(made, rows * draws) : NULL;
    outputs->kept_counts = choose(from, 3) ? NULL : result(made, rows);
    bool has_state = made->call != CALL_SCORE;
    outputs->mirostat_mu = has_state ? result(made, rows * draws) : NULL;
    outputs->adaptive_mean = has_state ? result(made, rows * draws) : NULL;
    outputs->top_n = choose(from, 2) ? 0 : widths[choose(from, 4)];
    outputs->top_ids = result(made, rows * outputs->top_n);
    outputs->top_logprobs = result(made, rows * outputs->top_n);
    outputs->query_width = choose(from, 2) * 3;
    outputs->query_logprobs = result(made, rows * outputs->query_width);
    if (choose(from, 3) == 0)
        outputs->kept_width = choose(from, 4) ? widths[choose(from, 4)] : vocab;
    outputs->kept_ids = result(made, rows * outputs->kept_width);
    outputs->kept_probs = result(made, rows * outputs->kept_width);
    if (choose(from, 3) == 0) {
        uint32_t *wanted = scenario_memory(made, rows, sizeof *wanted);
        for (size_t row = 0; row < rows; row++)
            wanted[row] = (uint32_t)choose(from, outputs->top_n + 1);
        outputs->top_wanted = wanted;
    }
}

static size_t choose_drafts(scenario *made, chooser *from, size_t rows) {
    size_t vocab = made->batch.vocab;
    int32_t *lengths = scenario_memory(made, rows, sizeof *lengths);
    uint32_t requests = 0;
    for (size_t left = rows; left; left -= (size_t)lengths[requests++] + 1)
        lengths[requests] = (int32_t)choose(from, left);
    size_t count = rows - requests;
    int32_t *tokens = scenario_memory(made, count, sizeof *tokens);
    made->drafts = tkd_drafts_of(requests, lengths, tokens);
    for (size_t i = 0; i < count; i++)
        tokens[i] = (int32_t)(choose(from, 6) % vocab);
    if (choose(from, 3)) {
        /* A q of 0 accepts any token that can be drawn, which leads to the later positions. */
        float *probs = scenario_memory(made, count * vocab, sizeof *probs);
        double scale = choose(from, 8) ? 2.0 / (double)(vocab + 1) : 1.02;
        for (size_t i = 0; i < count * vocab; i++)
            probs[i] = (float)(scale * fmax(2 * random_unit(&from->state) - 1, 0));
        made->drafts.probs = probs;
    }
    if (choose(from, 4) == 0) {
        made->drafts.bitmask_words = (vocab + 31) / 32;
        made->drafts.bitmasks = choose_bitmask(made, from, rows * made->drafts.bitmask_words);
    }
    made->drafts.accepted = result(made, requests);
    made->drafts.next_tokens = result(made, requests);
    made->drafts.status = result(made, requests);
    made->drafts.finished = result(made, requests);
    return requests;
}

/* A distribution with up to half its mass on `token`, or now and then an invalid one. */
static void choose_draft_probs(chooser *from, int32_t token, float *probs, size_t width) {
    static const float odd[] = {NAN, -1, 0, 0.5f, 2};
    float own = choose(from, 2) ? 0.5f : 1e-3f;
    for (size_t id = 0; id < width; id++)
        probs[id] = (1 - own) / (float)width + ((int32_t)id == token ? own : 0);
    if (choose(from, 8) == 0) {
        size_t id =
            choose(from, 2) && (uint32_t)token < width ? (size_t)token : choose(from, width);
        probs[id] = odd[choose(from, sizeof odd / sizeof *odd)];
    }
}

static int32_t best_token(const tkd_batch *batch, size_t row) {
    size_t first = (batch->row_indices ? (size_t)batch->row_indices[row] : row) * batch->stride;
    size_t best = 0;
    for (size_t id = 1; id < batch->vocab; id++)
        if (tkd_load_logit(batch->logits, batch->dtype, first + id) >
            tkd_load_logit(batch->logits, batch->dtype, first + best))
            best = id;
    return (int32_t)best;
}

/* Drafts as engines hand them over: mostly good guesses, padded, and from another vocabulary. */
static void choose_engine_drafts(scenario *made, chooser *from, size_t rows) {
    tkd_drafts *drafts = &made->drafts;
    size_t width = made->batch.vocab + choose(from, 6);
    drafts->draft_vocab = width = width > 2 ? width - 2 : width;
    int32_t *tokens = scenario_memory(made, rows, sizeof *tokens);
    float *probs = scenario_memory(made, (rows - drafts->requests) * width, sizeof *probs);
    for (size_t request = 0, i = 0; request < drafts->requests; request++) {
        for (int32_t left = drafts->lengths[request]; left; left--, i++) {
            size_t kind = choose(from, 8);
            tokens[i] = kind == 0   ? -1
                        : kind == 1 ? (int32_t)width - 1
                                    : best_token(&made->batch, i + request);
            choose_draft_probs(from, tokens[i], probs + i * width, width);
        }
    }
    drafts->tokens = tokens;
    drafts->probs = drafts->probs ? probs : NULL;
    if (choose(from, 2)) {
        choose_outputs(made, from, rows);
        drafts->outputs = &made->outputs;
    }
}

static void choose_trees(scenario *made, chooser *from, size_t rows) {
    tkd_drafts *drafts = &made->drafts;
    int32_t *parents = scenario_memory(made, rows, sizeof *parents), *next = parents;
    for (size_t request = 0; request < drafts->requests; request++)
        for (int32_t i = 0; i < drafts->lengths[request]; i++)
            *next++ = choose(from, 40) ? (int32_t)choose(from, (size_t)i + 1) - 1 : i;
    drafts->parents = choose(from, 2) ? parents : NULL;
    drafts->path = result(made, rows - drafts->requests);
}

static void choose_beams(scenario *made, chooser *from, size_t rows) {
    size_t beams = choose(from, 3) ? rows : 1, width = 1 + choose(from, 40);
    float *scores = scenario_memory(made, rows, sizeof *scores);
    for (size_t row = 0; row < rows; row++)
        scores[row] = choose(from, 8) ? -(float)choose(from, 3) : -INFINITY;
    made->beams = tkd_beams_of((uint32_t)beams, width, scores);
    made->beams.next_beams = result(made, rows / beams * width);
    made->beams.next_tokens = result(made, rows / beams * width);
    made->beams.next_scores = result(made, rows / beams * width);
    made->beams.status = result(made, rows / beams);
}

static void choose_scored(scenario *made, chooser *from, size_t rows) {
    made->scored = scenario_memory(made, rows, sizeof *made->scored);
    for (size_t row = 0; row < rows; row++) {
        size_t kind = choose(from, 8);
        made->scored[row] = kind == 0  ? TKD_SKIP_ROW
                            : kind < 3 ? best_token(&made->batch, row)
                                       : (int32_t)choose(from, made->batch.vocab + 1);
    }
}

static const float *choose_weights(scenario *made, chooser *from, size_t rows) {
    static const float some[] = {1, -0.3f, 0, 1e-6f, 2000, INFINITY};
    float *weights = scenario_memory(made, rows, sizeof *weights);
    for (size_t row = 0; row < rows; row++)
        weights[row] = some[choose(from, sizeof some / sizeof *some)];
    return choose(from, 3) ? weights : NULL;
}

static void choose_gradient(scenario *made, chooser *from, size_t rows) {
    tkd_outputs *outputs = &made->outputs;
    outputs->gradient_width = made->batch.vocab + choose(from, 3);
    size_t bytes = rows * outputs->gradient_width * tkd_dtype_size(made->batch.dtype);
    outputs->gradient = result(made, (bytes + 3) / 4);
    outputs->logprob_weights = choose_weights(made, from, rows);
    outputs->entropy_weights = choose_weights(made, from, rows);
}

/* Gives the batch pointers to the same rows, in reverse order. */
static void point_at_rows(scenario *made) {
    tkd_batch *batch = &made->batch;
    const void **pointers = scenario_memory(made, batch->rows, sizeof *pointers);
    size_t bytes = batch->stride * tkd_dtype_size(batch->dtype);
    for (size_t row = 0; row < batch->rows; row++)
        pointers[batch->rows - 1 - row] = (const char *)batch->logits + row * bytes;
    batch->row_pointers = pointers;
}

void make_scenario(scenario *made, chooser *from, scenario_call call, size_t rows, size_t vocab) {
    static const scenario_call calls[] = {CALL_SAMPLE, CALL_SAMPLE, CALL_SAMPLE, CALL_SAMPLE,
                                          CALL_SAMPLE, CALL_SAMPLE, CALL_VERIFY, CALL_VERIFY,
                                          CALL_SCORE,  CALL_BEAMS,  CALL_EDIT};
    *made = (scenario){.batch = tkd_batch_of(NULL, rows, vocab, NULL)};
    made->call = call == CALL_ANY ? calls[choose(from, sizeof calls / sizeof *calls)] : call;
    made->groups = choose_groups(from);
    choose_logits(made, from);
    if (made->groups & WITH_ODD_INPUTS && choose(from, 3) == 0) {
        int32_t *indices = scenario_memory(made, rows, sizeof *indices);
        for (size_t row = 0; row < rows; row++)
            indices[row] = (int32_t)choose(from, rows);
        made->batch.row_indices = indices;
        made->batch.row_index_count = rows;
    }

    size_t sets = rows;
    if (made->call == CALL_VERIFY) {
        sets = choose_drafts(made, from, rows);
        if (choose(from, 3))
            choose_engine_drafts(made, from, rows);
        if (choose(from, 2))
            choose_trees(made, from, rows);
    } else if (made->call == CALL_BEAMS) {
        choose_beams(made, from, rows);
    } else if (made->call == CALL_EDIT) {
        made->edited = result(made, rows * vocab);
    } else {
        if (made->call == CALL_SCORE) {
            made->groups |= WITH_OUTPUTS;
            choose_scored(made, from, rows);
        }
        choose_outputs(made, from, rows);
        if (made->call == CALL_SCORE && !made->batch.row_indices && choose(from, 2))
            choose_gradient(made, from, rows);
    }
    if (made->call != CALL_SAMPLE && choose(from, 4) == 0)
        point_at_rows(made);

    made->batch.params_count = choose(from, 5) ? sets : 1;
    made->batch.params = made->params = scenario_memory(made, sets, sizeof *made->params);
    for (size_t set = 0; set < made->batch.params_count; set++)
        choose_params(made, from, &made->params[set]);
    for (size_t set = 0; made->call == CALL_SCORE && set < made->batch.params_count; set++)
        made->params[set].rules |= TKD_RULE_LOGPROBS_RAW; /* so that each mode is tried */
}

static tkd_status make_call(scenario *made, tkd_context *context) {
    switch (made->call) {
    case CALL_SAMPLE:
        return made->slices ? sample_in_slices(context, &made->batch, &made->outputs, made->slices)
                            : tkd_sample(context, &made->batch, &made->outputs);
    case CALL_VERIFY:
        return tkd_verify(context, &made->batch, &made->drafts);
    case CALL_SCORE:
        return tkd_score(context, &made->batch, made->scored, &made->outputs);
    case CALL_BEAMS:
        return tkd_beam_step(context, &made->batch, &made->beams);
    default:
        return tkd_edit_logits(context, &made->batch, made->edited, NULL);
    }
}

uint64_t run_scenario(scenario *made, tkd_context *context) {
    for (size_t i = 0; i < made->result_count; i++)
        memset(made->results[i].words, 0x5a, made->results[i].count * 4);
    tkd_status status = make_call(made, context);
    if (status != TKD_OK && status != TKD_ERR_ROWS)
        abort();
    uint64_t hash = (uint64_t)status;
    for (size_t i = 0; i < made->result_count; i++) {
        for (size_t at = 0; at < made->results[i].count; at++) {
            uint32_t word;
            memcpy(&word, (char *)made->results[i].words + 4 * at, sizeof word);
            hash ^= word;
            hash = next_random(&hash);
        }
    }
    return hash;
}

void free_scenario(scenario *made) {
    while (made->owned_count)
        free(made->owned[--made->owned_count]);
}
