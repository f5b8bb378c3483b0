#include "outputs.h"

#include "defaults.h"

bool tkd_valid_width(size_t width, size_t rows, bool has_arrays) {
    return !width ||
           (width <= TKD_MAX_VOCAB && rows <= PTRDIFF_MAX / 4 / width && (has_arrays || !rows));
}

static bool valid_gradient(const tkd_outputs *outputs, size_t rows, size_t vocab, bool scores) {
    if (!outputs->gradient)
        return !rows || (!outputs->logprob_weights && !outputs->entropy_weights);
    return scores && outputs->gradient_width >= vocab &&
           tkd_valid_width(outputs->gradient_width, rows, true);
}

static bool valid_outputs(const tkd_outputs *outputs, size_t rows, size_t vocab, bool scores) {
    bool has_state = outputs->mirostat_mu || outputs->adaptive_mean;
    if (scores && (has_state || outputs->draws != 1))
        return false;
    bool needs_tokens =
        !scores && (outputs->logprobs || outputs->ranks || outputs->finished || has_state);
    return outputs->draws >= 1 && outputs->draws <= TKD_MAX_DRAWS &&
           tkd_valid_width(outputs->draws, rows, outputs->tokens || !needs_tokens) &&
           tkd_valid_width(outputs->top_n, rows, outputs->top_ids && outputs->top_logprobs) &&
           tkd_valid_width(outputs->query_width, rows, outputs->query_logprobs != NULL) &&
           tkd_valid_width(outputs->kept_width, rows, outputs->kept_ids && outputs->kept_probs) &&
           tkd_valid_width(outputs->probs ? vocab : 0, rows, true) &&
           valid_gradient(outputs, rows, vocab, scores);
}

static tkd_status read_outputs(tkd_outputs *outputs, const tkd_outputs *given, size_t rows,
                               size_t vocab, bool scores) {
    *outputs = tkd_outputs_of(NULL, NULL);
    tkd_status status = tkd_read_struct(outputs, sizeof *outputs, given, TKD_MIN_OUTPUTS);
    return status == TKD_OK && !valid_outputs(outputs, rows, vocab, scores) ? TKD_ERR_OUTPUTS
                                                                            : status;
}

tkd_status tkd_read_outputs(tkd_outputs *outputs, const tkd_outputs *given, size_t rows,
                            size_t vocab) {
    return read_outputs(outputs, given, rows, vocab, false);
}

tkd_status tkd_read_score_outputs(tkd_outputs *outputs, const tkd_outputs *given, size_t rows,
                                  size_t vocab) {
    return read_outputs(outputs, given, rows, vocab, true);
}

tkd_status tkd_check_sampler_outputs(const tkd_outputs *outputs, size_t rows) {
    return outputs->draws == 1 && (outputs->tokens || !rows) ? TKD_OK : TKD_ERR_OUTPUTS;
}

/* Fills `count` entries from `first`, and returns their address. A NULL array gives NULL. */
static int32_t *fill_ints(int32_t *array, size_t first, size_t count, int32_t blank) {
    for (size_t i = 0; array && i < count; i++)
        array[first + i] = blank;
    return array ? array + first : NULL;
}

static float *fill_floats(float *array, size_t first, size_t count, float blank) {
    for (size_t i = 0; array && i < count; i++)
        array[first + i] = blank;
    return array ? array + first : NULL;
}

tkd_outputs tkd_row_outputs(const tkd_outputs *all, size_t row, size_t vocab,
                            const tkd_params *params) {
    tkd_outputs outputs = *all;
    size_t draws = all->draws, query = all->query_width, kept = all->kept_width;
    outputs.tokens = fill_ints(all->tokens, row * draws, draws, -1);
    outputs.logprobs = fill_floats(all->logprobs, row * draws, draws, -INFINITY);
    outputs.ranks = fill_ints(all->ranks, row * draws, draws, 0);
    outputs.finished = fill_ints(all->finished, row * draws, draws, 0);
    outputs.mirostat_mu = fill_floats(all->mirostat_mu, row * draws, draws, params->mirostat_mu);
    outputs.adaptive_mean =
        fill_floats(all->adaptive_mean, row * draws, draws, params->adaptive_mean);

    outputs.top_n = all->top_wanted ? tkd_min_size(all->top_wanted[row], all->top_n) : all->top_n;
    outputs.top_ids = fill_ints(all->top_ids, row * all->top_n, outputs.top_n, -1);
    outputs.top_logprobs =
        fill_floats(all->top_logprobs, row * all->top_n, outputs.top_n, -INFINITY);
    outputs.query_width = tkd_min_size(params->query.count, query);
    outputs.query_logprobs = fill_floats(all->query_logprobs, row * query, query, -INFINITY);

    outputs.entropy = fill_floats(all->entropy, row, 1, 0);

    outputs.kept_ids = fill_ints(all->kept_ids, row * kept, kept, -1);
    outputs.kept_probs = fill_floats(all->kept_probs, row * kept, kept, 0);
    outputs.kept_counts = fill_ints(all->kept_counts, row, 1, 0);
    outputs.probs = all->probs ? all->probs + row * vocab : NULL;
    return outputs;
}

void tkd_blank_row(const tkd_outputs *all, size_t row, size_t vocab, const tkd_params *params) {
    tkd_row_outputs(all, row, vocab, params);
    fill_floats(all->probs, row * vocab, vocab, 0);
}
