/* Adaptive-p, with llama.cpp's two running sums where the library has one mean. */
#include "oracle.h"

static double steady_weight(const tkd_params *params) {
    return 1 / (1 - (double)params->adaptive_decay);
}

static double weighted_sum(const tkd_params *params) {
    return (params->adaptive_mean != 0 ? params->adaptive_mean : params->adaptive_target) *
           steady_weight(params);
}

double *oracle_adaptive_probs(const oracle_row *row) {
    const tkd_params *params = row->params;
    double aim = fmin(
        fmax(2.0 * params->adaptive_target - weighted_sum(params) / steady_weight(params), 0), 1);
    double *probs = temporary(row->vocab, sizeof *probs), total = 0;
    for (size_t i = 0; i < row->count && row->tokens[i].weight >= ORACLE_LIGHTEST; i++) {
        double miss = fabs(row->tokens[i].weight / row->total - aim);
        total += probs[row->tokens[i].id] = exp(-10 * miss * miss / (0.3 * (0.3 + miss)));
    }
    for (size_t id = 0; id < row->vocab; id++)
        probs[id] /= total;
    return probs;
}

double oracle_next_mean(const tkd_params *params, double probability) {
    return (probability + params->adaptive_decay * weighted_sum(params)) /
           (1 + params->adaptive_decay * steady_weight(params));
}
