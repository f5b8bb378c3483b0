/* XTC ("exclude top choices"): at random, removes all but the last of the likely tokens. */
#include "random.h"
#include "steps/samplers.h"

void tkd_xtc(tkd_row *row) {
    const tkd_params *params = row->params;
    if (params->xtc_probability == 0 || params->xtc_threshold > 0.5 ||
        tkd_random(params, TKD_RANDOM_XTC) >= params->xtc_probability)
        return;
    size_t likely = tkd_count_reaching(row, params->xtc_threshold * (double)tkd_weigh(row));
    if (likely < 2 || row->list.count - (likely - 1) < tkd_min_keep(params))
        return;
    tkd_order order = tkd_by_rank(row, false);
    tkd_keep(row, &order, tkd_select(row, order, likely - 1).cut, true);
    tkd_find_max(row);
}
