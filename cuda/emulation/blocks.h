/* Runs a grid of blocks on one CPU thread. One grid runs at a time. */
#ifndef EMULATED_BLOCKS_H
#define EMULATED_BLOCKS_H

#include <cstdint>
#include <functional>

/* NOLINTBEGIN(misc-non-private-member-variables-in-classes) */
struct dim3 {
    unsigned x, y;
    constexpr explicit dim3(unsigned width = 1, unsigned height = 1) : x(width), y(height) {}
};
/* NOLINTEND(misc-non-private-member-variables-in-classes) */

extern dim3 threadIdx, blockIdx, blockDim, gridDim;

constexpr unsigned MOST_EMULATED_THREADS = 1024;

void run_grid(const std::function<void()> &kernel, dim3 grid, dim3 block);

/* Aborts unless the whole block comes to the same line. */
void wait_at_barrier(int line);
/* Returns the value that `from_lane` gives. Aborts unless the whole warp comes to a shuffle. */
uint64_t shuffle(uint64_t value, unsigned from_lane);

void count_read(size_t bytes);

#endif
