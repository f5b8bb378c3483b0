/* Each pass of each vector backend against its scalar counterpart, at every short length. */
#include "passes/passes.h"
#include "runtime/backends.h"
#include "support/support.h"

#define ROOM 1200 /* entries of any array, with a block to spare */

_Static_assert(sizeof(tkd_passes) == 34 * sizeof(void (*)(void)), "a new pass needs a check here");

/* The passes' results, in order. Each fits one double, except a 64-bit sum, which takes two. */
typedef struct {
    const char *pass[8 * ROOM];
    double value[8 * ROOM];
    size_t count;
} record;

typedef struct {
    const tkd_passes *passes;
    record *results;
    uint64_t random;
    size_t count;
    row_shape shape;
} trial;

static void note(trial *own, const char *pass, double value) {
    record *results = own->results;
    if (results->count == COUNT(results->value))
        ck_abort_msg("the record is full");
    results->pass[results->count] = pass;
    results->value[results->count++] = value;
}

static void note_sums(trial *own, const char *pass, const uint64_t *sums, size_t count) {
    for (size_t i = 0; i < count; i++) {
        note(own, pass, (double)(sums[i] >> 32));
        note(own, pass, (double)(uint32_t)sums[i]);
    }
}

static void note_floats(trial *own, const char *pass, const float *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        note(own, pass, values[i]);
}

static void note_ids(trial *own, const char *pass, const int32_t *ids, size_t count) {
    for (size_t i = 0; i < count; i++)
        note(own, pass, ids[i]);
}

/* Past `count` lie values that would show in any result that read them. */
static float *floats(size_t count) {
    float *values = temporary(ROOM, sizeof *values);
    for (size_t i = count; i < ROOM; i++)
        values[i] = 1e30f;
    return values;
}

static float *any_logits(trial *own, size_t count) {
    float *logits = floats(count);
    fill_row(logits, count, own->shape, &own->random);
    return logits;
}

static uint64_t *any_bitmap(trial *own) {
    uint64_t *words = temporary(ROOM / TKD_BLOCK, sizeof *words);
    for (size_t i = 0; i < ROOM / TKD_BLOCK; i++)
        words[i] = random_below(&own->random, 4) ? next_random(&own->random) : 0;
    return words;
}

/* ---- Over a view ---- */

static tkd_blocks any_blocks(trial *own, const float *logits, bool has_edits) {
    size_t count = own->count;
    tkd_blocks view = {.dtype = (uint32_t)random_below(&own->random, 3),
                       .blocks = (count + TKD_BLOCK - 1) / TKD_BLOCK,
                       .whole_blocks = count / TKD_BLOCK,
                       .mask_limit = TKD_LOW_LOGIT,
                       .block_max = floats(0)};
    void *stored = temporary(count, sizeof(float));
    store_as(view.dtype, logits, count, stored);
    view.logits = stored;
    float tail[TKD_BLOCK];
    for (size_t i = 0; i < TKD_BLOCK; i++)
        tail[i] = i < count % TKD_BLOCK ? logits[count - count % TKD_BLOCK + i] : NONE;
    store_as(view.dtype, tail, TKD_BLOCK, &view.tail);
    if (has_edits || random_below(&own->random, 2))
        view.visible = any_bitmap(own);
    if (has_edits) {
        view.edited = any_bitmap(own);
        view.edits = any_logits(own, ROOM);
    }
    return view;
}

static void copy_and_hide(trial *own) {
    float *logits = any_logits(own, own->count), *copy = floats(0);
    logits[random_below(&own->random, own->count)] = NAN;
    logits[random_below(&own->random, own->count)] = -9000;
    tkd_blocks view = any_blocks(own, logits, false);
    uint64_t visible[ROOM / TKD_BLOCK];
    note(own, "scan", isnan(own->passes->scan(&view, NULL)) != 0);
    for (int floor = -4; floor < 24; floor++)
        note(own, "any_reaches",
             own->passes->any_reaches(view.logits, view.dtype, own->count, (float)floor));
    own->passes->hide_nan(&view, visible);
    note_sums(own, "hide_nan", visible, view.blocks);
    own->passes->hide_low(&view, visible);
    note_sums(own, "hide_low", visible, view.blocks);
    view = any_blocks(own, logits, true);
    own->passes->widen(&view, 0, view.blocks, copy);
    for (size_t i = 0; i < view.blocks * TKD_BLOCK; i++)
        note(own, "widen", tkd_bits_of_float(copy[i]));
}

/* Estimates may differ between backends, so each is held to its error bound instead. */
static void estimate(trial *own, const tkd_blocks *view, tkd_scale scale, const uint64_t *exact) {
    uint64_t running[ROOM / TKD_SEGMENT + 1];
    double sums[ROOM / TKD_SEGMENT + 1], rough_total = 0;
    tkd_rough rough = {tkd_rough_line_of(scale.max - 9, scale.temperature), sums};
    ck_assert(own->passes->scan(view, &rough) == scale.max);
    own->passes->estimate(view, scale, INFINITY, view->logits, running);
    for (size_t i = 0; i * TKD_SEGMENT < own->count; i++) {
        double tokens = (double)(i + 1) * TKD_SEGMENT, fine = (double)running[i];
        rough_total += sums[i] * tkd_rough_factor(rough.line, scale.max);
        ck_assert_double_le(fabs(fine - (double)exact[i]), tkd_error_bound(TKD_FINE, fine, tokens));
        ck_assert_double_le(fabs(rough_total - (double)exact[i]),
                            tkd_error_bound(TKD_ROUGH, rough_total, tokens));
    }
}

static void estimate_excess(trial *own, const tkd_blocks *view, tkd_scale scale, uint64_t total) {
    size_t given = 1 + random_below(&own->random, own->count), count = view->blocks * TKD_BLOCK;
    float *weights = floats(0), *probs = floats(given), *residual = temporary(ROOM, sizeof(float));
    own->passes->widen(view, 0, view->blocks, weights);
    own->passes->weigh(weights, count, scale, weights);
    for (size_t i = 0; i < given; i++)
        residual[i] = probs[i] =
            fminf(2 * (float)random_unit(&own->random) * weights[i] / (float)total, 1);
    ck_assert(own->passes->residual(weights, count, total, residual));
    uint64_t running[ROOM / TKD_SEGMENT + 1];
    own->passes->estimate_excess(view, scale, probs, given, (float)total, running);
    double exact = 0;
    for (size_t i = 0; i < count; i++)
        exact += residual[i];
    uint64_t last = running[(count - 1) / TKD_SEGMENT];
    double estimated = (double)last * TKD_BEST_WEIGHT / (double)total;
    ck_assert_double_le(fabs(estimated - exact), tkd_residual_bound((double)count) / 2);
}

static void moments(trial *own, const tkd_blocks *view, float centre) {
    float *logits = floats(0), lowest = 0;
    double sum = 0, sizes = 0, squares = 0;
    own->passes->widen(view, 0, view->blocks, logits);
    size_t count = 0;
    for (size_t i = 0; i < own->count; i++) {
        double offset = logits[i] > NONE ? (double)logits[i] - centre : 0;
        count += logits[i] > NONE;
        sum += offset;
        sizes += fabs(offset);
        squares += offset * offset;
        lowest = fminf(lowest, (float)offset);
    }
    tkd_moments found = own->passes->moments(view, centre);
    ck_assert(found.count == count && found.lowest == lowest);
    ck_assert_double_le(fabs(found.sum - sum), TKD_MOMENTS_ERROR * sizes);
    ck_assert_double_le(fabs(found.squares - squares), TKD_MOMENTS_ERROR * squares);
}

static void bound_and_open(trial *own, const tkd_blocks *view, tkd_scale scale, float floor) {
    tkd_noise noise = {next_random(&own->random), {1, 2}};
    size_t first_group = random_below(&own->random, 1000), groups = 1 + own->count % 3, wrong = 0;
    uint32_t *leading = temporary(ROOM, sizeof *leading);
    own->passes->noise_words(noise, TKD_NOISE_LEADING, first_group, groups, leading);
    for (size_t i = 0; i < groups * TKD_NOISE_GROUP; i++)
        wrong +=
            leading[i] != tkd_leading_word(noise, (uint32_t)(first_group * TKD_NOISE_GROUP + i));
    ck_assert_uint_eq(wrong, 0);

    float *bounds = floats(0), logits[TKD_BLOCK];
    note(own, "bound_keys",
         own->passes->bound_keys(view->block_max, view->blocks, scale, leading, own->count % 2,
                                 bounds));
    note_floats(own, "bound_keys", bounds, TKD_BLOCK);
    int32_t *chosen = temporary(ROOM, sizeof *chosen);
    note_ids(own, "choose", chosen,
             own->passes->choose(view->block_max, view->blocks, floor, chosen));
    uint64_t reach =
        own->passes->open_block(view, random_below(&own->random, view->blocks), floor, logits);
    note_sums(own, "open_block", &reach, 1);
    note_floats(own, "open_block", logits, TKD_BLOCK);
}

static void scan_and_gather(trial *own) {
    tkd_blocks view = any_blocks(own, any_logits(own, own->count), false);
    tkd_scale scale = {own->passes->scan(&view, NULL), 0.7f};
    note(own, "scan", scale.max);
    note_floats(own, "scan", view.block_max,
                (view.blocks + TKD_MAX_LANES - 1) / TKD_MAX_LANES * TKD_MAX_LANES);
    if (scale.max == NONE)
        return;
    float floor = scale.max - (float)random_below(&own->random, 12);
    bound_and_open(own, &view, scale, floor);
    tkd_list list = {floats(0), temporary(ROOM, sizeof(int32_t)), NULL, 0};
    size_t enough = own->count % 2 ? SIZE_MAX : 1 + random_below(&own->random, 40);
    own->passes->gather(&view, floor, enough, temporary(ROOM, sizeof(int32_t)), &list);
    note_floats(own, "gather", list.logit, list.count);
    note_ids(own, "gather", list.id, list.count);
    uint64_t running[ROOM / TKD_SEGMENT + 1];
    uint64_t surprisal;
    for (int use = 0; use < 2; use++) {
        own->passes->weigh_view(&view, scale, scale.max - 21, running, use ? &surprisal : NULL);
        note_sums(own, "weigh_view", running, (own->count + TKD_SEGMENT - 1) / TKD_SEGMENT);
    }
    note_sums(own, "weigh_view", &surprisal, 1);
    estimate(own, &view, scale, running);
    estimate_excess(own, &view, scale, running[(own->count - 1) / TKD_SEGMENT]);
    moments(own, &view, floor);
}

/* ---- Over arrays ---- */

static tkd_list any_list(trial *own, tkd_scale *scale, float *min) {
    tkd_list list = {any_logits(own, own->count), temporary(ROOM, sizeof(int32_t)), floats(0),
                     own->count};
    for (size_t i = 0; i < list.count; i++) {
        list.logit[i] = fmaxf(list.logit[i], -50);
        list.id[i] = (int32_t)(3 * i);
    }
    scale->temperature = 1.3f;
    own->passes->extremes(list.logit, list.count, min, &scale->max);
    note_floats(own, "extremes", (const float[]){*min, scale->max}, 2);
    own->passes->weigh(list.logit, list.count, *scale, list.weight);
    note_floats(own, "weigh", list.weight, list.count);
    size_t count = tkd_min_size(list.count, TKD_SEGMENT);
    float *probs = temporary(count, sizeof *probs);
    uint64_t total =
        own->passes->weigh_with_tail(list.logit, count, (tkd_scale){scale->max, 0.3f}, probs);
    note_sums(own, "weigh_with_tail", &total, 1);
    own->passes->normalise(probs, count, total + (1ull << TKD_WEIGHT_BITS));
    note_floats(own, "normalise", probs, count);
    return list;
}

static void sums(trial *own) {
    tkd_scale scale;
    float min;
    tkd_list list = any_list(own, &scale, &min);
    uint64_t running[ROOM / TKD_CHUNK + 1];
    note_sums(own, "sum", &(uint64_t){own->passes->sum(list.weight, list.count, running)}, 1);
    note_sums(own, "sum", running, (list.count + TKD_CHUNK - 1) / TKD_CHUNK);
    note_sums(own, "surprisal", &(uint64_t){own->passes->surprisal(&list, scale)}, 1);
    tkd_span span = tkd_span_of(min - 1, scale.max);
    note_sums(own, "gap_sum", &(uint64_t){own->passes->gap_sum(&list, span, NULL)}, 1);
    note_sums(own, "gap_sum", &(uint64_t){own->passes->gap_sum(&list, span, &(float){0.3f})}, 1);
}

static void maps(trial *own) {
    tkd_scale scale;
    float min, *probs = floats(0), *out = floats(0);
    tkd_list list = any_list(own, &scale, &min);
    size_t whole = list.count - list.count % TKD_MAX_LANES, blocks = list.count / TKD_BLOCK;
    own->passes->fold(list.logit, whole, 2 * (size_t)TKD_MAX_LANES, out);
    note_floats(own, "fold", out, 2 * (size_t)TKD_MAX_LANES);
    own->passes->estimate_each(list.logit, blocks * TKD_BLOCK, scale, out);
    for (size_t i = 0; i < blocks * TKD_BLOCK; i++)
        if (!(fabs((double)out[i] - list.weight[i]) <= tkd_error_bound(TKD_FINE, out[i], 1)))
            ck_abort_msg("estimate_each gives %g for %g", out[i], list.weight[i]);

    for (size_t i = 0; i < list.count; i++)
        probs[i] = (float)(random_unit(&own->random) / (double)list.count);
    if (random_below(&own->random, 4) == 0)
        probs[random_below(&own->random, list.count)] = own->count % 2 ? NAN : 1.5f;
    uint64_t mass = 7;
    note(own, "add_mass", own->passes->add_mass(probs, whole, &mass));
    note_sums(own, "add_mass", &mass, 1);
    note(own, "residual", own->passes->residual(list.weight, list.count, 3ull << 40, probs));
    note_floats(own, "residual", probs, list.count);
    own->passes->rescale(list.logit, list.count, scale.max, 0.7f, 1.1f);
    note_floats(own, "rescale", list.logit, list.count);
}

static void gradients(trial *own) {
    float *probs = floats(0);
    for (size_t i = 0; i < own->count; i++)
        probs[i] = i % 9 ? (float)ldexp(random_unit(&own->random), -(int)(i % 40)) : 0;
    int32_t *words = temporary(ROOM, sizeof *words);
    for (uint32_t dtype = TKD_F32; dtype <= TKD_BF16; dtype++) {
        tkd_slope slope = {own->count % 5 ? -1.5f : 1e6f, own->count % 2 ? 0.3f : 0};
        own->passes->gradient(probs, own->count, slope, dtype, words);
        note_ids(own, "gradient", words, own->count + 1);
    }
}

static void watermark_bounds(trial *own) {
    int32_t blocks[] = {(int32_t)own->count % 7, 7, 9, 12, 40};
    uint32_t leading[41] = {0};
    tkd_watermark watermark = tkd_watermark_of(own->random, blocks, 4);
    size_t count = own->count % (COUNT(blocks) + 1);
    own->passes->lead_watermark(watermark, blocks, count, leading);
    note_ids(own, "lead_watermark", (const int32_t *)leading, COUNT(leading));
    for (size_t i = 0; i < count * TKD_BLOCK; i++) {
        uint32_t block = (uint32_t)blocks[i / TKD_BLOCK];
        uint32_t word =
            tkd_watermark_word(watermark, block * TKD_BLOCK + (uint32_t)(i % TKD_BLOCK));
        if (tkd_watermark_gumbel(word) > tkd_bound_of_block(leading[block]))
            ck_abort_msg("a token's noise passes its block's bound");
    }
}

/* ---- Selection ---- */

static void selection(trial *own) {
    tkd_scale scale;
    float min, *keys = floats(0), *weights = floats(0);
    tkd_list list = any_list(own, &scale, &min);
    size_t kind = random_below(&own->random, 3);
    tkd_order order = {.values = list.logit,
                       .weights = kind ? list.weight : NULL,
                       .count = list.count,
                       .uneven_ties = kind == 2,
                       .by_distance = kind == 2,
                       .origin = scale.max,
                       .offset = -2};
    float key = list.logit[random_below(&own->random, list.count)];
    key = order.by_distance ? -fabsf(key - order.origin - order.offset) : key;
    tkd_tally tally = own->passes->tally(&order, key);
    const uint64_t amounts[] = {tally.above.count, tally.above.weight, tally.at_least.count,
                                tally.at_least.weight};
    note_sums(own, "tally", amounts, COUNT(amounts));

    tkd_order few = order;
    few.count = tkd_min_size(few.count, TKD_GUESS);
    note(own, "guess", own->passes->guess(&few, order.weights ? 1e11f : 3));
    own->passes->narrow(&order, key, INFINITY, keys, weights);
    note_floats(own, "narrow", keys, tally.at_least.count);
    note_floats(own, "narrow", weights, order.weights ? tally.at_least.count : 0);

    tkd_cut cut = {key, random_below(&own->random, tally.at_least.count - tally.above.count + 1)};
    int32_t *positions = temporary(ROOM, sizeof *positions);
    note(own, "find", (double)own->passes->find(&order, cut, positions));
    note_ids(own, "find", positions, tally.above.count + cut.ties);
    own->passes->keep(&list, &order, cut, own->count % 2);
    note_floats(own, "keep", list.logit, list.count);
    note_floats(own, "keep", list.weight, list.count);
    note_ids(own, "keep", list.id, list.count);
}

static void compare_at(const char *backend_name, size_t count, row_shape shape) {
    static void (*const checks[])(trial *) = {copy_and_hide, scan_and_gather,  sums,     maps,
                                              gradients,     watermark_bounds, selection};
    static record vector, scalar;
    for (size_t check = 0; check < COUNT(checks); check++) {
        vector.count = scalar.count = 0;
        checks[check](
            &(trial){tkd_find_backend(backend_name)->passes, &vector, count, count, shape});
        checks[check](&(trial){&tkd_passes_scalar, &scalar, count, count, shape});
        for (size_t i = 0; i < tkd_max_size(vector.count, scalar.count); i++)
            if (i >= vector.count || i >= scalar.count || vector.value[i] != scalar.value[i])
                ck_abort_msg("%s's %s differs on %zu %s logits", backend_name,
                             (i < scalar.count ? &scalar : &vector)->pass[i], count,
                             shape_names[shape]);
    }
    free_temporaries();
}

START_TEST(each_pass_matches_its_scalar_counterpart) {
    static const size_t longer[] = {255, 256, 257, 511, 512, 513, 575, 1023, 1024, 1025, 1089};
    for (size_t i = 0; i < 130 + COUNT(longer); i++)
        for (size_t shape = is_light() ? i % SHAPE_COUNT : 0; shape < SHAPE_COUNT;
             shape += is_light() ? SHAPE_COUNT : 1)
            compare_at(tkd_backend_name((size_t)_i), i < 130 ? i + 1 : longer[i - 130],
                       (row_shape)shape);
}
END_TEST

/* The loop includes the scalar backend, to check its estimates against their bounds. */
void add_passes_tests(TCase *tests) {
    tcase_add_loop_test(tests, each_pass_matches_its_scalar_counterpart, 0,
                        (int)backend_count() - 1);
}
