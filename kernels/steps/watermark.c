/* The watermark's options. request/position.c finds its noise, and row/winner.c draws with it. */
#include "steps/step.h"

static const tkd_option options[] = {
    TKD_OPTION(watermark_width, TKD_ERR_WATERMARK,
               TKD_RANGE(1, TKD_MAX_WATERMARK_WIDTH, "from 1 to 64"), TKD_WATERMARK_WIDTH,
               "the tokens that the watermark's noise depends on"),
};

const tkd_step tkd_watermark_step = {
    .options = TKD_OPTIONS(options),
    .status = TKD_ERR_WATERMARK,
    .message =
        "watermark_key must be an integer from 0 to 2^64 - 1 and watermark_width from 1 to 64, "
        "and a watermark cannot go with uniforms, several draws from one row, beams, or a "
        "branch after watermark_width tokens",
    .is_on = tkd_has_watermark,
    .reads_history = true,
};
