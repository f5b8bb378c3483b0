/* The library's own exp, log and pow against SLEEF's. With TOKENDRAW_MATH_TRIALS=N the test makes N
 * trials, and prints how often the results differ. */
#include "math/numerics.h"
#include "support/support.h"

#include <stdio.h>

/* A declaration in elementary.h that differs from SLEEF's own is an error here. */
#if defined(TKD_WITH_SLEEF) && defined(__x86_64__)
#ifndef __clang__ /* to Clang, SLEEF's `const double` is another type */
#include <sleef.h>
#endif
#endif

static uint64_t ulps_apart(double a, double b) {
    uint64_t bits[2];
    memcpy(bits, (double[]){a, b}, sizeof bits);
    return bits[0] > bits[1] ? bits[0] - bits[1] : bits[1] - bits[0];
}

static void assert_like_libm(double own, double theirs) {
    ck_assert_msg(isnan(theirs) ? isnan(own) : ulps_apart(own, theirs) <= 1, "%a is not %a", own,
                  theirs);
}

START_TEST(special_values) {
    const double values[] = {0, 1, 2, 0.5, 1e-310, 1e308, INFINITY, NAN, 709.7, 745, 40};
    for (size_t i = 0; i < 2 * COUNT(values); i++) {
        double x = i % 2 ? -values[i / 2] : values[i / 2];
        assert_like_libm(tkd_own_exp(x), exp(x));
        assert_like_libm(tkd_own_log(x), log(x));
        for (size_t base = 0; base < COUNT(values); base++)
            assert_like_libm(tkd_own_pow(values[base], x), pow(values[base], x));
    }
}
END_TEST

#ifdef TKD_WITH_SLEEF
START_TEST(every_weight_is_sleefs) {
    uint32_t wrong = 0, stride = getenv("TOKENDRAW_MATH_TRIALS") ? 1 : is_light() ? 10007 : 101;
    for (uint32_t bits = 0x80000000; bits <= tkd_bits_of_float(TKD_LOWEST_EXPONENT); bits += stride)
        wrong += tkd_own_expf(tkd_float_of_bits(bits)) != tkd_expf(tkd_float_of_bits(bits));
    ck_assert_uint_eq(wrong, 0);
}
END_TEST

/* Over the arguments that the library uses: a row's total, an entropy, DRY's base and length. */
START_TEST(the_doubles_are_within_an_ulp) {
    static const char *const names[] = {"log", "exp", "pow"};
    const char *asked = getenv("TOKENDRAW_MATH_TRIALS");
    uint64_t trials = asked ? strtoull(asked, NULL, 10) : is_light() ? 20000 : 500000;
    uint64_t random = 1, doubles = 0, floats = 0, most = 0;
    for (uint64_t trial = 0; trial < trials; trial++) {
        double x = random_unit(&random), y = random_unit(&random);
        double total = ldexp(1 + x, (int)(22 * y)), base = 1 + 3 * x, power = floor(60 * y);
        double own = _i == 0   ? tkd_own_log(total)
                     : _i == 1 ? tkd_own_exp(-16 * x)
                               : tkd_own_pow(base, power);
        double sleef = _i == 0 ? tkd_log(total) : _i == 1 ? tkd_exp(-16 * x) : tkd_pow(base, power);
        uint64_t apart = ulps_apart(own, sleef);
        most = apart > most ? apart : most;
        doubles += own != sleef;
        floats += (float)own != (float)sleef;
    }
    if (asked)
        printf("%s: of %.0f results, %.3f%% differ as doubles, and %.0f as floats\n", names[_i],
               (double)trials, 100 * (double)doubles / (double)trials, (double)floats);
    ck_assert_uint_le(most, 1);
}
END_TEST
#endif

void add_own_math_tests(TCase *tests) {
    tcase_add_test(tests, special_values);
#ifdef TKD_WITH_SLEEF
    tcase_add_test(tests, every_weight_is_sleefs);
    tcase_add_loop_test(tests, the_doubles_are_within_an_ulp, 0, 3);
#endif
}
