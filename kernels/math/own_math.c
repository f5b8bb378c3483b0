/* The leading terms of each series are carried in two doubles, so that one rounding is left. */
#include "own_math.h"

typedef struct {
    double high, low;
} wide;

static TKD_ON_DEVICE const wide ln2 = {0x1.62e42fefa39efp-1, 0x1.abc9e3b39803fp-56};

static TKD_ON_DEVICE wide exact_sum(double a, double b) {
    double sum = a + b, of_b = sum - a;
    return (wide){sum, (a - (sum - of_b)) + (b - of_b)};
}

/* Dekker's product: the products of halves of 26 bits are exact. */
static TKD_ON_DEVICE wide exact_product(double a, double b) {
    double spread_a = a * (0x1p27 + 1), a_high = spread_a - (spread_a - a), a_low = a - a_high;
    double spread_b = b * (0x1p27 + 1), b_high = spread_b - (spread_b - b), b_low = b - b_high;
    double product = a * b;
    return (wide){product,
                  a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low};
}

static TKD_ON_DEVICE wide add(wide a, wide b) {
    wide sum = exact_sum(a.high, b.high);
    return exact_sum(sum.high, sum.low + a.low + b.low);
}

static TKD_ON_DEVICE wide multiply(wide a, wide b) {
    wide product = exact_product(a.high, b.high);
    return exact_sum(product.high, product.low + a.high * b.low + a.low * b.high);
}

static TKD_ON_DEVICE wide divide(double a, wide b) {
    double first = a / b.high;
    wide back = exact_product(first, b.high);
    return (wide){first, (a - back.high - back.low - first * b.low) / b.high};
}

/* For a positive, finite x. ln m = 2 (s + s^3 / 3 + s^5 / 5 + ...), where s = (m - 1) / (m + 1). */
static TKD_ON_DEVICE wide wide_log(double x) {
    static const double inverses[] = {1.0 / 25, 1.0 / 23, 1.0 / 21, 1.0 / 19, 1.0 / 17, 1.0 / 15,
                                      1.0 / 13, 1.0 / 11, 1.0 / 9,  1.0 / 7,  1.0 / 5};
    static const wide third = {1.0 / 3, 0x1p-54 / 3};
    int octaves;
    double mantissa = frexp(x, &octaves);
    if (mantissa < 0.7071) {
        mantissa *= 2;
        octaves--;
    }
    wide s = divide(mantissa - 1, exact_sum(mantissa, 1)), square = multiply(s, s);
    double tail = 0;
    for (size_t i = 0; i < sizeof inverses / sizeof *inverses; i++)
        tail = (tail + inverses[i]) * square.high;
    wide half = add(s, multiply(multiply(s, square), add(third, (wide){tail, 0})));
    return add(multiply(ln2, (wide){(double)octaves, 0}), (wide){2 * half.high, 2 * half.low});
}

#define PAST_ANY_EXPONENT 750 /* e^750 overflows, and e^-750 rounds to 0 */

/* e^r = 1 + r + r^2 (1/2 + r / 3! + ...), for what is left of x after its whole octaves. */
static TKD_ON_DEVICE double wide_exp(wide x) {
    static const double inverses[] = {
        1.0 / 1307674368000, 1.0 / 87178291200, 1.0 / 6227020800, 1.0 / 479001600, 1.0 / 39916800,
        1.0 / 3628800,       1.0 / 362880,      1.0 / 40320,      1.0 / 5040,      1.0 / 720,
        1.0 / 120,           1.0 / 24,          1.0 / 6};
    if (!(fabs(x.high) < PAST_ANY_EXPONENT))
        return x.high < 0 ? 0 : x.high * INFINITY;
    int octaves = (int)(x.high / ln2.high + (x.high < 0 ? -0.5 : 0.5));
    wide r = add(x, multiply(ln2, (wide){(double)-octaves, 0}));
    double tail = 0;
    for (size_t i = 0; i < sizeof inverses / sizeof *inverses; i++)
        tail = (tail + inverses[i]) * r.high;
    wide sum = add((wide){1, 0}, add(r, multiply(multiply(r, r), exact_sum(0.5, tail))));
    return ldexp(sum.high, octaves);
}

TKD_ON_DEVICE double tkd_own_exp(double x) { return wide_exp((wide){x, 0}); }

TKD_ON_DEVICE double tkd_own_log(double x) {
    if (x > 0)
        return x < INFINITY ? wide_log(x).high : x;
    return x == 0 ? -(double)INFINITY : NAN;
}

TKD_ON_DEVICE double tkd_own_pow(double base, double exponent) {
    if (exponent == 0 || base == 1)
        return 1;
    if (!(base > 0 && base < INFINITY))
        return tkd_own_exp(exponent * tkd_own_log(base));
    wide logarithm = wide_log(base);
    double roughly = exponent * logarithm.high;
    return fabs(roughly) < PAST_ANY_EXPONENT ? wide_exp(multiply(logarithm, (wide){exponent, 0}))
                                             : tkd_own_exp(roughly);
}
