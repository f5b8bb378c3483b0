/* Exact weights. They are integers, so their sums do not depend on where the slices end. */
#include "reduction_helpers.h"

/* ---- The slice's weight ---- */

static void write_weight(const tkd_own_slice *slice) {
    tkd_put_weight(slice->to, tkd_slice_total(slice, NULL));
}

const tkd_reduction tkd_reduce_weight = {write_weight, tkd_take_slice_weight};

/* ---- The slice's weight, then the count, number and weight of each bin that is not empty ---- */

#define BIN_BITS 9
_Static_assert(TKD_BINS <= 1 << BIN_BITS && TKD_MAX_VOCAB < 1 << (32 - BIN_BITS),
               "they share a word");

/* TKD_BINS for a token that weighs nothing, or whose logit has changed. */
static uint32_t bin_at(const tkd_list *list, size_t position) {
    float weight = list->weight[position];
    return weight >= 1 && weight <= TKD_BEST_WEIGHT ? tkd_bin_of(weight) : TKD_BINS;
}

static void write_bins(const tkd_own_slice *slice) {
    write_weight(slice);
    tkd_row row;
    if (!tkd_start_slice_from(&row, slice, slice->state->bin_floor))
        return;
    tkd_weigh_in_row(&row, slice);
    tkd_amount bins[TKD_BINS + 1] = {{0, 0}};
    for (size_t i = 0; i < row.list.count; i++) {
        tkd_amount *bin = &bins[bin_at(&row.list, i)];
        bin->count++;
        bin->weight += (uint64_t)(int64_t)row.list.weight[i];
    }
    for (uint32_t bin = 0; bin < TKD_BINS; bin++) {
        if (!bins[bin].count)
            continue;
        tkd_put(slice->to, (uint32_t)bins[bin].count << BIN_BITS | bin);
        tkd_put_weight(slice->to, bins[bin].weight);
    }
}

static void merge_bins(const tkd_merged_slice *slice) {
    tkd_amount *bins = slice->state->bins.data;
    slice->distribution->total += tkd_take_weight(slice->from, slice->count);
    for (size_t unbinned = slice->count; slice->from->left;) {
        uint32_t word = tkd_take(slice->from), bin = word % (1 << BIN_BITS),
                 count = word >> BIN_BITS;
        if (!tkd_require(slice->from, bin < TKD_BINS && count <= unbinned, TKD_ERR_MESSAGE))
            return;
        bins[bin].count += count;
        bins[bin].weight += tkd_take_weight(slice->from, count);
        unbinned -= count;
    }
}

const tkd_reduction tkd_reduce_bins = {write_bins, merge_bins};

/* ---- The band's count and tokens, and the weight of the earlier bins ---- */

static void write_band(const tkd_own_slice *slice) {
    uint32_t band = slice->state->band, count = 0;
    uint64_t above = 0;
    size_t count_at = slice->to->count;
    tkd_put(slice->to, 0);
    tkd_row row;
    if (tkd_start_slice_from(&row, slice, tkd_floor_of_bin(slice->distribution->scale, band))) {
        tkd_weigh_in_row(&row, slice);
        for (size_t i = 0; i < row.list.count; i++) {
            uint32_t bin = bin_at(&row.list, i);
            above += bin < band ? (uint64_t)(int64_t)row.list.weight[i] : 0;
            if (bin == band) {
                tkd_put_token(slice, row.list.id[i], row.list.logit[i]);
                count++;
            }
        }
    }
    tkd_put_at(slice->to, count_at, count);
    tkd_put_weight(slice->to, above);
}

static void merge_band(const tkd_merged_slice *slice) {
    tkd_take_tokens(slice);
    tkd_take_slice_weight(slice);
}

const tkd_reduction tkd_reduce_band = {write_band, merge_band};
