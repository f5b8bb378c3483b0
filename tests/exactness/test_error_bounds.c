/* The shortcuts that rest on an error bound: the bounds themselves, and the exact fallbacks. */
#include "math/random.h"
#include "row/view.h"
#include "runtime/backends.h"
#include "support/support.h"

#define RUN 4096
#define VOCAB 20000

static const tkd_passes *passes_of(size_t index) {
    return tkd_find_backend(tkd_backend_name(index))->passes;
}

static bool is_constant(const float *run) {
    int differs = 0;
    for (size_t i = 0; i < RUN; i++)
        differs |= run[i] != run[0];
    return !differs;
}

/* Each estimate is held to what remains of its bound after the allowance for summing. */
static size_t count_outside_bound(tkd_accuracy accuracy, const float *weights,
                                  const float *estimates) {
    /* Most runs hold one pair of values, since floats are dense near 0. */
    size_t count = is_constant(estimates) && is_constant(weights) ? 1 : RUN;
    size_t outside = 0;
    for (size_t i = 0; i < count; i++) {
        double left = tkd_error_bound(accuracy, estimates[i], 1) -
                      estimates[i] * (TKD_BLOCK_ADDITIONS + TKD_SEGMENT_ADDITIONS) * 0x1p-24 - 0.04;
        outside += !(fabs((double)estimates[i] - weights[i]) <= left);
    }
    return outside;
}

/* Walks the floats from -0 to the clamp and beyond. Every backend must give SLEEF's weights, which
 * must never rise, and estimates within the bound. */
static void walk_exponents(float temperature, uint32_t step, uint32_t first) {
    static float logits[RUN], weights[RUN + 1], others[RUN];
    tkd_scale scale = {0, temperature};
    size_t faults = 0;
    weights[RUN] = TKD_BEST_WEIGHT;
    tkd_rough_line line = tkd_rough_line_of(-7.3f * temperature, temperature);
    float rough_factor = (float)tkd_rough_factor(line, 0);
    for (uint32_t bits = first; bits <= tkd_bits_of_float(-32 * temperature); bits += RUN * step) {
        for (uint32_t i = 0; i < RUN; i++)
            logits[i] = tkd_float_of_bits(bits + i * step);
        weights[0] = weights[RUN];
        for (size_t i = 0; i < RUN; i++) {
            weights[i + 1] = (float)(int64_t)tkd_weight(scale, logits[i]);
            faults += weights[i + 1] > weights[i];
        }
        for (size_t index = 0; index + 1 < backend_count(); index++) {
            passes_of(index)->weigh(logits, RUN, scale, others);
            for (size_t i = 0; i < RUN; i++)
                faults += others[i] != weights[i + 1];
            passes_of(index)->estimate_each(logits, RUN, scale, others);
            faults += count_outside_bound(TKD_FINE, weights + 1, others);
            passes_of(index)->rough_each(logits, RUN, line, others);
            for (size_t i = 0; i < RUN; i++)
                others[i] *= rough_factor;
            faults += count_outside_bound(TKD_ROUGH, weights + 1, others);
        }
    }
    ck_assert_uint_eq(faults, 0);
    ck_assert(weights[RUN] == 0);
}

START_TEST(every_exponent_is_within_the_bound) {
    walk_exponents(1, (uint32_t)by_effort(1999, 101, 1), tkd_bits_of_float(-0.0f));
}
END_TEST

/* At T = 1 the division by T is exact. Other temperatures bring in its rounding, and that of
 * log2(e) / T. */
START_TEST(other_temperatures_are_within_the_bound) {
    uint64_t random = 1;
    for (uint64_t round = 0; round < by_effort(4, 10, 100); round++) {
        float temperature =
            round < 2 ? (round ? 0x1p20f : 0x1p-20f) : (float)exp2(6 * random_unit(&random) - 4);
        walk_exponents(temperature, 97, tkd_bits_of_float(-temperature / 16));
    }
}
END_TEST

/* Weights never rise, so it is enough to try each weight that occurs, at the floor made for it. */
START_TEST(no_token_below_a_floor_reaches_its_weight) {
    static const tkd_scale scales[] = {{0, 1}, {23.7f, 0.7f}, {-1e6f, 0.01f}, {1e-40f, 1e-42f}};
    static float floors[RUN], weights[RUN];
    tkd_scale scale = scales[_i];
    uint32_t step = (uint32_t)by_effort(4999, 499, _i ? 101 : 1);
    size_t faults = 0;
    for (uint32_t bits = tkd_bits_of_float(1); bits < tkd_bits_of_float(0x1p40f);
         bits += RUN * step) {
        for (uint32_t i = 0; i < RUN; i++) {
            float weight = fminf(tkd_float_of_bits(bits + i * step), TKD_BEST_WEIGHT);
            floors[i] = tkd_floor_of_weight(scale, weight);
        }
        passes_of(0)->weigh(floors, RUN, scale, weights);
        for (uint32_t i = 0; i < RUN; i++)
            faults += weights[i] >= fminf(tkd_float_of_bits(bits + i * step), TKD_BEST_WEIGHT);
    }
    ck_assert_uint_eq(faults, 0);
}
END_TEST

static const tkd_passes *watched;
static int exact_passes;

static void count_exact_pass(const tkd_blocks *view, tkd_scale scale, float floor,
                             uint64_t *running, uint64_t *surprisal) {
    exact_passes++;
    watched->weigh_view(view, scale, floor, running, surprisal);
}

static void count_whole_list(const float *logits, size_t count, tkd_scale scale, float *weights) {
    exact_passes += count == VOCAB;
    watched->weigh(logits, count, scale, weights);
}

/* A request that counts in `exact_passes` how often the estimates leave it undecided. */
static tkd_request watched_request(size_t index, const tkd_params *params, const float *logits,
                                   size_t vocab, tkd_passes *passes) {
    watched = passes_of(index);
    exact_passes = 0;
    *passes = *watched;
    passes->weigh_view = count_exact_pass;
    passes->weigh = count_whole_list;
    char *memory = temporary(tkd_scratch_bytes(vocab) + 64, 1);
    return (tkd_request){.logits = logits,
                         .mask_limit = TKD_LOW_LOGIT,
                         .vocab = vocab,
                         .params = params,
                         .next_logits = logits,
                         .passes = passes,
                         .scratch = memory + 64 - (uintptr_t)memory % 64};
}

static int32_t watched_token(size_t index, const tkd_params *params, const float *logits,
                             size_t vocab) {
    tkd_passes passes;
    tkd_request request = watched_request(index, params, logits, vocab, &passes);
    int32_t token = -1;
    tkd_outputs outputs = tkd_outputs_of(&token, NULL);
    ck_assert_int_eq(tkd_pipeline.sample(&request, &outputs), TKD_OK);
    return token;
}

/* One token at 0 and the rest at `tail`: every estimate errs the same way, so nothing cancels. */
static float *spike(size_t vocab, float tail) {
    float *logits = temporary(vocab, sizeof *logits);
    for (size_t id = 1; id < vocab; id++)
        logits[id] = tail;
    return logits;
}

START_TEST(an_undecided_draw_takes_the_exact_pass) {
    enum { EDGE = 9000 };
    for (int depth = 1; depth < 28; depth += 2) {
        const float *logits = spike(VOCAB, -0.99f * (float)depth);
        double each = (double)tkd_weight((tkd_scale){0, 1}, logits[1]);
        double total = TKD_BEST_WEIGHT + each * (VOCAB - 1), edge = TKD_BEST_WEIGHT + each * EDGE;
        tkd_params params = seeded_params();
        params.uniforms = &(double){TKD_BEST_WEIGHT / 2 / total};
        ck_assert(watched_token((size_t)_i, &params, logits, VOCAB) == 0 && exact_passes == 0);
        for (int side = 0; side < 2; side++) {
            double uniform = (edge + (side ? 0.5 : -0.5)) / total;
            uniform = nextafter(uniform, side); /* past the rounding of the quotient */
            params.uniforms = &uniform;
            ck_assert_int_eq(watched_token((size_t)_i, &params, logits, VOCAB), EDGE + side);
            ck_assert_int_eq(exact_passes, 1);
        }
    }
}
END_TEST

START_TEST(an_undecided_nucleus_takes_the_exact_pass) {
    for (int depth = 6; depth < 28; depth++) {
        float *logits = spike(VOCAB, -0.99f * (float)depth);
        /* At even depths the best tokens fall steeply enough for the rough estimate to be tried
         * first. At odd depths they are too flat for it. */
        for (size_t block = 1; block < 200; block++)
            logits[block * TKD_BLOCK] =
                fmaxf((float)block * (depth % 2 ? -0.01f : -0.1f), logits[1] + 0.5f);
        double total = 0;
        for (size_t id = 0; id < VOCAB; id++)
            total += (double)tkd_weight((tkd_scale){0, 1}, logits[id]);
        tkd_params params = seeded_params();
        params.uniforms = &(double){ALMOST_ONE}; /* the last token kept */
        for (int side = 0; side < 3; side++) {
            params.top_p = (TKD_BEST_WEIGHT + (side == 2 ? 1e11 : side)) / total;
            ck_assert_int_eq(watched_token((size_t)_i, &params, logits, VOCAB),
                             side ? TKD_BLOCK : 0);
            ck_assert(side == 2 ? depth < 12 || exact_passes == 0 : exact_passes == 1);
        }
    }
}
END_TEST

/* The threshold lies just beside the second token's weight, or well clear of it. */
START_TEST(an_undecided_threshold_takes_the_exact_pass) {
    for (int depth = 8; depth < 28; depth++) {
        float *logits = spike(VOCAB, -0.99f * (float)depth);
        logits[TKD_BLOCK] = -2;
        double total = 0, second = (double)tkd_weight((tkd_scale){0, 1}, -2);
        for (size_t id = 0; id < VOCAB; id++)
            total += (double)tkd_weight((tkd_scale){0, 1}, logits[id]);
        tkd_params params = seeded_params();
        params.uniforms = &(double){ALMOST_ONE}; /* the last token kept */
        static const double offsets[] = {-0.5, 0.5, -1e9, 1e9};
        for (size_t i = 0; i < COUNT(offsets); i++) {
            params.epsilon_cutoff = (second + offsets[i]) / total;
            ck_assert_int_eq(watched_token((size_t)_i, &params, logits, VOCAB),
                             i % 2 ? 0 : TKD_BLOCK);
            ck_assert_int_eq(exact_passes, i < 2);
        }
    }
}
END_TEST

/* The draft's chance puts the verdict just either side of its edge, or well inside it. */
START_TEST(an_undecided_draft_takes_the_exact_pass) {
    for (int depth = 8; depth < 16; depth++) {
        float *logits = spike(VOCAB, -0.99f * (float)depth);
        logits[VOCAB - 1] = 0; /* so that a replacement is easily settled */
        uint64_t total =
            2 * (uint64_t)TKD_BEST_WEIGHT + (VOCAB - 2) * tkd_weight((tkd_scale){0, 1}, logits[1]);
        tkd_params params = seeded_params();
        double edge =
            tkd_probability(TKD_BEST_WEIGHT, total) / tkd_random(&params, TKD_RANDOM_ACCEPT);
        static const double factors[] = {0.9, 0.9999, 0.9999995, 1.0000005};
        for (size_t i = 0; i < COUNT(factors); i++) {
            tkd_passes passes;
            tkd_request request = watched_request((size_t)_i, &params, logits, VOCAB, &passes);
            tkd_proposal proposal = {.token = 0, .chance = (float)(edge * factors[i])};
            tkd_verdict verdict;
            ck_assert_int_eq(tkd_pipeline.verify_token(&request, &proposal, &verdict), TKD_OK);
            ck_assert(verdict.accepted == (factors[i] < 1) && exact_passes == (i > 1));
        }
    }
}
END_TEST

static int32_t replacement_of(const tkd_algorithm *algorithm, tkd_request request,
                              const tkd_proposal *proposal) {
    tkd_verdict verdict;
    exact_passes = 0;
    request.scratch = temporary(algorithm->scratch_bytes(VOCAB) + 64, 1);
    request.scratch = (char *)request.scratch + 64 - (uintptr_t)request.scratch % 64;
    ck_assert_int_eq(algorithm->verify_token(&request, proposal, &verdict), TKD_OK);
    ck_assert(!verdict.accepted);
    return verdict.replacement;
}

/* Two heavy tokens lie at the ends of an even tail. The first one's logit is bisected until the
 * point just leaves it, which no estimate can tell. Well before that, the estimates settle it. */
START_TEST(an_undecided_replacement_takes_the_exact_pass) {
    enum { DRAFTED = 700, WIDTH = VOCAB - 600 };
    for (uint64_t seed = 0; seed < by_effort(3, 6, 36); seed++) {
        float *logits = spike(VOCAB, -12.3f - (float)(seed % 8) / 8),
              *probs = temporary(WIDTH, sizeof *probs);
        logits[VOCAB - 1] = 0;
        logits[DRAFTED] = -7;
        for (size_t id = 0; id < WIDTH; id++)
            probs[id] = id == DRAFTED ? 0.99f : id % 2 ? 1e-7f : 0;
        const tkd_proposal proposals[] = {{DRAFTED, 0.995f, probs, WIDTH, 0.995f},
                                          {.token = DRAFTED, .chance = 1},
                                          {.token = DRAFTED, .chance = 0}};
        const tkd_proposal *proposal = &proposals[seed % COUNT(proposals)];
        tkd_params params = seeded_params();
        params.seed = seed;
        while (fabs(tkd_random(&params, TKD_RANDOM_REPLACE) - 0.25) > 0.15)
            params.seed += 100;
        tkd_passes passes;
        tkd_request request = watched_request((size_t)_i, &params, logits, VOCAB, &passes);
        logits[0] = 0;
        ck_assert(replacement_of(&tkd_pipeline, request, proposal) == 0 && exact_passes == 0);

        float ends[] = {-6, 0};
        while (nextafterf(ends[0], 0) < ends[1]) {
            logits[0] = (ends[0] + ends[1]) / 2;
            ends[replacement_of(&tkd_pipeline, request, proposal) == 0] = logits[0];
        }
        for (size_t side = 0; side < 2; side++) {
            logits[0] = ends[side];
            int32_t token = replacement_of(&tkd_pipeline, request, proposal);
            ck_assert_int_eq(exact_passes, 1);
            ck_assert_int_eq(token, replacement_of(&tkd_reference, request, proposal));
        }

        /* Nor can they tell one token of the tail from the next. */
        logits[0] = -40;
        while (tkd_random(&params, TKD_RANDOM_REPLACE) > 0.001)
            params.seed += 100;
        ck_assert(replacement_of(&tkd_pipeline, request, proposal) < VOCAB - 1 &&
                  exact_passes == 1);
        free_temporaries();
    }
}
END_TEST

void add_error_bounds_tests(TCase *tests) {
    int fast_backends = (int)backend_count() - 1;
    tcase_add_test(tests, every_exponent_is_within_the_bound);
    tcase_add_test(tests, other_temperatures_are_within_the_bound);
    tcase_add_loop_test(tests, no_token_below_a_floor_reaches_its_weight, 0, 4);
    tcase_add_loop_test(tests, an_undecided_draw_takes_the_exact_pass, 0, fast_backends);
    tcase_add_loop_test(tests, an_undecided_nucleus_takes_the_exact_pass, 0, fast_backends);
    tcase_add_loop_test(tests, an_undecided_threshold_takes_the_exact_pass, 0, fast_backends);
    tcase_add_loop_test(tests, an_undecided_draft_takes_the_exact_pass, 0, fast_backends);
    tcase_add_loop_test(tests, an_undecided_replacement_takes_the_exact_pass, 0, fast_backends);
}
