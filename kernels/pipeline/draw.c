/* The draw: the inverse CDF in vocabulary order. */
#include "pipeline/row.h"
#include "random.h"

/* The first entry that exceeds `point`. The last one must. */
size_t tkd_find_running(const uint64_t *running, size_t count, uint64_t point) {
    size_t first = 0;
    while (count > 1) {
        size_t half = count / 2;
        first += running[first + half - 1] <= point ? half : 0;
        count -= half;
    }
    return first;
}

/* A position on the list. scratch.running holds the running sums of `weights`. */
size_t tkd_draw_from(const tkd_row *row, const float *weights, uint64_t total, double uniform) {
    const uint64_t *running = row->scratch.running;
    uint64_t point = tkd_draw_point(uniform, total);
    size_t chunk = tkd_find_running(running, (row->list.count + TKD_CHUNK - 1) / TKD_CHUNK, point);
    size_t position = chunk * TKD_CHUNK;
    uint64_t reached = chunk ? running[chunk - 1] : 0;
    while ((reached += (uint64_t)(int64_t)weights[position]) <= point)
        position++;
    return position;
}

static bool needs_every_weight(const tkd_row *row, const tkd_outputs *outputs) {
    return outputs->probs || outputs->kept_width || outputs->kept_counts ||
           (tkd_wants_logprobs(row->params, outputs) &&
            tkd_rule(row->params, TKD_RULE_LOGPROBS_PROCESSED));
}

void tkd_draw(tkd_row *row, const tkd_outputs *outputs) {
    if (!outputs->tokens)
        return;
    if (!row->listed && !needs_every_weight(row, outputs)) {
        if (tkd_bracket_draws(row, outputs->draws, outputs->tokens))
            return;
        tkd_list_from(row, tkd_floor_of_weight(row, 1));
    }
    tkd_list_all(row);
    for (uint32_t draw = 0; draw < outputs->draws; draw++) {
        size_t position = 0;
        if (row->list.count > 1) {
            uint64_t total = tkd_weigh(row);
            position = tkd_draw_from(row, row->list.weight, total, tkd_uniform(row->params, draw));
        }
        outputs->tokens[draw] = row->list.id[position];
    }
}
