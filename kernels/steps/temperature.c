/* The temperature. A dynamic one rises with the evenness of the candidates at T = 1. */
#include "row/cuts.h"
#include "steps/step.h"

static const tkd_option options[] = {
    TKD_OPTION(temperature, TKD_ERR_TEMPERATURE, TKD_FINITE_FROM(0), 1, "0 is greedy"),
    TKD_OPTION(dynatemp_range, TKD_ERR_DYNATEMP, TKD_FINITE_FROM(0), 0,
               "let the entropy move the temperature this far"),
    TKD_OPTION(dynatemp_exponent, TKD_ERR_DYNATEMP, TKD_FINITE_FROM(0), 1,
               "the power of the entropy in that"),
};

static bool is_on(const tkd_params *params) {
    return params->temperature != 1 || params->dynatemp_range > 0;
}

static float fixed_temperature(const tkd_params *params) {
    return params->dynatemp_range > 0 ? 0 : params->temperature;
}

static void filter(tkd_row *row) {
    float temperature = row->params->temperature;
    if (row->params->dynatemp_range > 0) {
        tkd_list_all(row); /* to count the candidates */
        double entropy = tkd_row_entropy(row);
        temperature = tkd_dynamic_temperature(row->params, entropy, row->list.count);
    }
    if (temperature == 0)
        tkd_keep_best(row, 1, false);
    else
        tkd_set_temperature(row, temperature);
}

const tkd_step tkd_temperature_step = {
    .number = TKD_STEP_TEMPERATURE,
    .name = "temperature",
    .options = TKD_OPTIONS(options),
    .status = TKD_ERR_DYNATEMP,
    .message = "dynatemp_range and dynatemp_exponent must be finite and at least 0",
    .is_on = is_on,
    .filter = filter,
    .keeps_prefix = true,
    .temperature = fixed_temperature,
    .is_greedy = tkd_is_greedy,
};
