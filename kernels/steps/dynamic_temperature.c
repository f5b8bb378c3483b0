/* Dynamic temperature: the more even the survivors are at T = 1, the hotter the row. */
#include "steps/samplers.h"

float tkd_row_temperature(tkd_row *row) {
    if (row->params->dynatemp_range == 0)
        return row->params->temperature;
    double entropy = tkd_row_entropy(row);
    return tkd_dynamic_temperature(row->params, entropy, row->list.count);
}
