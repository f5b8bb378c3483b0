/* Changes a scenario's logits as some hosts do: by masking with a number, or by shifting a row. */
#include "math/numerics.h"
#include "scenario.h"

static float logit_at(const tkd_batch *batch, size_t row, size_t id) {
    return tkd_load_logit(batch->logits, batch->dtype, row * batch->stride + id);
}

static void set_logit(const tkd_batch *batch, size_t row, size_t id, float logit) {
    size_t at = (row * batch->stride + id) * tkd_dtype_size(batch->dtype);
    store_as(batch->dtype, &logit, 1, (char *)batch->logits + at);
}

void mask_scenario(scenario *made, float mask, uint64_t seed) {
    static const double fractions[] = {0.001, 0.5, 0.5, 0.98, 0.999, 1};
    const tkd_batch *batch = &made->batch;
    for (size_t row = 0; row < batch->rows; row++) {
        double fraction = fractions[random_below(&seed, sizeof fractions / sizeof *fractions)];
        size_t masked_up_to = random_below(&seed, 2) * random_below(&seed, batch->vocab);
        for (size_t id = 0; id < batch->vocab; id++)
            if (random_unit(&seed) < fraction || id < masked_up_to ||
                logit_at(batch, row, id) < -4096)
                set_logit(batch, row, id, mask);
    }
    for (size_t set = 0; set < batch->params_count; set++) {
        tkd_bias *bias = (tkd_bias *)made->params[set].bias;
        for (size_t i = 0; i < made->params[set].bias_count; i++)
            bias[i].value = bias[i].value < -4096 ? mask : bias[i].value;
    }
}

void lower_scenario(scenario *made, uint64_t seed) {
    static const float shifts[] = {0, -4100, -8190, -1e4f, -5e4f}, scales[] = {1, 1, 100};
    const tkd_batch *batch = &made->batch;
    for (size_t row = 0; row < batch->rows; row++) {
        float shift = shifts[random_below(&seed, sizeof shifts / sizeof *shifts)];
        float scale = scales[random_below(&seed, sizeof scales / sizeof *scales)];
        size_t end = random_below(&seed, 4) ? batch->vocab : batch->vocab / 2;
        for (size_t id = 0; id < end; id++)
            set_logit(batch, row, id, logit_at(batch, row, id) * scale + shift);
    }
}
