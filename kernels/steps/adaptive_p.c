/* Adaptive-p: favours the tokens whose probability is near a target. Its state is a moving mean of
 * the drawn tokens' probabilities, and it aims as far past the target as that mean falls short. */
#include "row/cuts.h"
#include "steps/step.h"

/* llama.cpp's curve, which is quadratic near the aim and linear far from it. */
#define PEAK 5.0f
#define SHARPNESS 10.0f
#define WIDTH 0.3f

static const tkd_option options[] = {
    TKD_OPTION(adaptive_target, TKD_ERR_ADAPTIVE_P, TKD_ZERO_TO_ONE, 0,
               "favour tokens of about this probability"),
    TKD_OPTION(adaptive_decay, TKD_ERR_ADAPTIVE_P, TKD_RANGE(0, 0.99f, "in [0, 0.99]"), 0.9,
               "how slowly its state moves"),
    TKD_OPTION(adaptive_mean, TKD_ERR_ADAPTIVE_P, TKD_FINITE_FROM(0), 0,
               "its state; 0 starts at the target"),
};

static bool is_on(const tkd_params *params) { return params->adaptive_target > 0; }

static const char *field_at_fault(const tkd_params *params, size_t vocab) {
    (void)vocab;
    return is_on(params) && params->mirostat_tau > 0 ? "adaptive_target" : NULL;
}

/* A state of 0 means "not started", so an update never gives it. */
static float mean_of(const tkd_params *params) {
    return params->adaptive_mean != 0 ? params->adaptive_mean : params->adaptive_target;
}

static void filter(tkd_row *row) {
    float aim = fminf(fmaxf(2 * row->params->adaptive_target - mean_of(row->params), 0), 1);
    tkd_keep_reaching(row, 1, 1, false); /* the curve would revive a token of weight 0 */
    uint64_t total = tkd_weigh(row);
    tkd_remember_weights(row);
    const tkd_list list = row->list;
    for (size_t i = 0; i < list.count; i++) {
        float distance = fabsf((tkd_probability(list.weight[i], total) - aim) * (1 / WIDTH));
        list.logit[i] = PEAK - SHARPNESS * distance * distance / (1 + distance);
    }
    tkd_set_temperature(row, 1);
    tkd_commit_logits(row);
}

static void learn(tkd_row *row, const tkd_outputs *outputs) {
    float decay = row->params->adaptive_decay;
    for (uint32_t draw = 0; outputs->adaptive_mean && draw < outputs->draws; draw++) {
        float p = tkd_former_probability(row, outputs->tokens[draw]);
        outputs->adaptive_mean[draw] =
            fmaxf(decay * mean_of(row->params) + (1 - decay) * p, FLT_MIN);
    }
}

const tkd_step tkd_adaptive_p_step = {
    .options = TKD_OPTIONS(options),
    .field_at_fault = field_at_fault,
    .status = TKD_ERR_ADAPTIVE_P,
    .message = "adaptive_target must be in [0, 1], and 0 beside Mirostat, adaptive_decay in [0, "
               "0.99], and adaptive_mean finite and at least 0",
    .is_on = is_on,
    .filter = filter,
    .state = TKD_STATE(adaptive_mean),
    .learn = learn,
};
