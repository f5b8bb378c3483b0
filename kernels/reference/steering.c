#include "steering.h"

/* The least-squares slope of -ln p against ln rank, from one token to the next. */
static double zipf_exponent(const ref_row *row) {
    double products = 0, squares = 0;
    for (size_t rank = 1; rank < row->count && rank < 100; rank++) {
        double fall = (double)row->tokens[rank - 1].logit - row->tokens[rank].logit;
        double step = tkd_log((double)(rank + 1) / (double)rank);
        products += step * (fall / row->temperature);
        squares += step * step;
    }
    return products / squares;
}

static size_t mirostat_1_count(const ref_row *row) {
    double s = zipf_exponent(row), vocab = (double)row->request->vocab;
    double ratio = 1 / tkd_log(vocab); /* the limit at s = 1 */
    if (fabs(s - 1) >= 1e-9)
        ratio = (s - 1) / (1 - tkd_pow(vocab, -(s - 1)));
    double k = tkd_pow(ratio * tkd_pow(2, tkd_mirostat_mu(row->params)), 1 / s);
    if (k >= (double)row->count)
        return row->count;
    return k >= 1 ? (size_t)k : 1;
}

void tkd_ref_mirostat(ref_row *row) {
    if (row->params->mirostat_tau == 0 || row->count == 1)
        return;
    if (row->params->mirostat_version == 1) {
        row->count = mirostat_1_count(row);
        return;
    }
    double weight = tkd_mirostat_threshold(row->params) * (double)tkd_ref_total(row);
    row->count = tkd_max_size(tkd_ref_count_reaching(row, fmax(weight, 1)), 1);
}

static float adaptive_mean(const tkd_params *params) {
    return params->adaptive_mean != 0 ? params->adaptive_mean : params->adaptive_target;
}

static float unshaped_probability(const ref_row *row, float logit) {
    return tkd_probability((float)tkd_weight(row->unshaped_scale, logit), row->unshaped_total);
}

void tkd_ref_adaptive_p(ref_row *row) {
    if (row->params->adaptive_target == 0)
        return;
    float aim = fminf(fmaxf(2 * row->params->adaptive_target - adaptive_mean(row->params), 0), 1);
    row->count = tkd_ref_count_reaching(row, 1);
    row->unshaped_scale = ref_scale(row);
    row->unshaped_total = tkd_ref_total(row);
    for (size_t i = 0; i < row->count; i++) {
        ref_token *token = &row->tokens[i];
        row->logits[token->id] = token->logit; /* 0, not +inf, in a row with +inf tokens */
        float distance = fabsf((unshaped_probability(row, token->logit) - aim) * (1 / 0.3f));
        token->logit = 5 - 10 * distance * distance / (1 + distance);
    }
    row->temperature = 1;
    tkd_ref_sort_by_rank(row);
}

void tkd_ref_learn(const ref_row *row, uint64_t total, const tkd_outputs *outputs, uint32_t draw) {
    const tkd_params *params = row->params;
    int32_t token = outputs->tokens[draw];
    if (outputs->mirostat_mu && params->mirostat_tau > 0)
        outputs->mirostat_mu[draw] = tkd_mirostat_update(params, (float)row->numbers[token], total);
    if (outputs->adaptive_mean && params->adaptive_target > 0) {
        float p = unshaped_probability(row, row->logits[token]), decay = params->adaptive_decay;
        outputs->adaptive_mean[draw] =
            fmaxf(decay * adaptive_mean(params) + (1 - decay) * p, FLT_MIN);
    }
}
