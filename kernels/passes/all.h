/* Every pass, and their table. A backend includes this after its header of kernels/vector. */
#include "passes/array_passes.h"
#include "passes/estimate.h"
#include "passes/moments_pass.h"
#include "passes/noise_pass.h"
#include "passes/probability_passes.h"
#include "passes/scan_pass.h"
#include "passes/select_passes.h"
#include "passes/view_passes.h"
#include "passes/weigh_passes.h"

const tkd_passes PASSES = {
    .scan = scan,
    .hide_nan = hide_nan,
    .hide_low = hide_low,
    .widen = widen,
    .gather = gather,
    .open_block = open_block,
    .weigh_view = weigh_view,
    .estimate = estimate,
    .estimate_excess = estimate_excess,
    .moments = moments,
    .any_reaches = any_reaches,
    .fold = fold,
    .extremes = extremes,
    .weigh = weigh,
    .estimate_each = estimate_each,
    .rough_each = rough_each,
    .sum = sum,
    .surprisal = surprisal,
    .gap_sum = gap_sum,
    .rescale = rescale,
    .residual = residual,
    .add_mass = add_mass,
    .choose = choose,
    .weigh_with_tail = weigh_with_tail,
    .normalise = normalise,
    .gradient = gradient,
    .noise_words = noise_words,
    .lead_watermark = lead_watermark,
    .bound_keys = bound_keys,
    .tally = tally,
    .guess = guess,
    .narrow = narrow,
    .keep = keep,
    .find = find,
};
