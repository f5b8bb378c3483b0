/* Random numbers, and the token that one selects. */
#include "oracle.h"

/* Philox4x32-10, from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3". */
double oracle_uniform(const tkd_params *params, uint32_t draw_number) {
    const uint64_t word = (uint64_t)1 << 32;
    uint64_t a = params->step % word, b = params->step / word, c = draw_number, d = params->stream;
    for (uint64_t round = 0; round < 10; round++) {
        uint64_t from_a = a * 0xd2511f53, from_c = c * 0xcd9e8d57;
        a = from_c / word ^ b ^ (params->seed % word + round * 0x9e3779b9) % word;
        b = from_c % word;
        c = from_a / word ^ d ^ (params->seed / word + round * 0xbb67ae85) % word;
        d = from_a % word;
    }
    return ldexp((double)((a * word + b) >> 11), -53);
}

bool oracle_selects(const double *masses, size_t vocab, double uniform, int32_t token) {
    if (token < 0 || (size_t)token >= vocab || masses[token] == 0)
        return false;
    double total = 0, before = 0;
    for (size_t id = 0; id < vocab; id++) {
        total += masses[id];
        before += id < (size_t)token ? masses[id] : 0;
    }
    double point = uniform * total;
    return before - ORACLE_ROUNDING <= point && point < before + masses[token] + ORACLE_ROUNDING;
}
