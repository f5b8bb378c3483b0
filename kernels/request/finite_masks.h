/* Hosts mask with -1e4, -1e9 or the lowest float. An input below its row's mask limit reads as
 * -inf. The limit is TKD_LOW_LOGIT, unless the whole row was scaled or shifted down to there. */
#ifndef TKD_FINITE_MASKS_H
#define TKD_FINITE_MASKS_H

#include "request.h"

/* A row that reaches this logit was not shifted. The logit lies so far above the limit that no mask
 * has weight at a temperature below 100. */
#define TKD_UNSHIFTED_LOGIT (TKD_LOW_LOGIT / 2)
/* The limit of a shifted row. -1e9 is still a mask there. */
#define TKD_SHIFTED_LIMIT (-0x1p29f)

/* For a row that does not reach TKD_UNSHIFTED_LOGIT: whether this input shows the row to be
 * shifted, and not all masked. */
TKD_HOST_DEVICE bool tkd_shows_shift(float input) {
    const float in_f32 = -1e4f, in_bf16 = -9984, lowest_f16 = -65504;
    return input >= TKD_SHIFTED_LIMIT && input != in_f32 && input != in_bf16 && input != lowest_f16;
}

TKD_HOST_DEVICE bool tkd_may_be_shifted(const tkd_params *params) {
    return !tkd_rule(params, TKD_RULE_MASK_LOW_LOGITS);
}

TKD_HOST_DEVICE float tkd_masked_below(float limit, float input) {
    return input < limit ? -INFINITY : input;
}

TKD_HOST_DEVICE float tkd_input_logit(const tkd_request *request, size_t id) {
    return tkd_masked_below(request->mask_limit,
                            tkd_load_logit(request->logits, request->dtype, id));
}

/* The definition of the mask limit, a token at a time. */
TKD_HOST_DEVICE float tkd_find_mask_limit(const tkd_request *request) {
    bool is_shifted = false;
    for (size_t id = 0; tkd_may_be_shifted(request->params) && id < request->vocab; id++) {
        float input = tkd_load_logit(request->logits, request->dtype, id);
        if (input >= TKD_UNSHIFTED_LOGIT)
            return TKD_LOW_LOGIT;
        is_shifted |= tkd_shows_shift(input);
    }
    return is_shifted ? TKD_SHIFTED_LIMIT : TKD_LOW_LOGIT;
}

#endif
