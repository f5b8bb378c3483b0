/* Each thread of a block is a fiber, which runs until it must wait. The order of blocks, warps and
 * lanes keeps changing, and shared memory starts as rubbish, so that a kernel which depends on
 * either goes wrong. ThreadSanitizer is told of the barriers alone, and so finds a block's races.
 *
 * This file itself must be compiled without a sanitizer. */
#include "blocks.h"

#include "cuda_runtime_api.h"

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <sys/mman.h>
#include <ucontext.h>

dim3 threadIdx, blockIdx, blockDim, gridDim;
emulated_reads reads_so_far;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names, and ThreadSanitizer's. */
extern "C" {
extern char __start_emulated_shared[], __stop_emulated_shared[];
__attribute__((weak)) void *__tsan_get_current_fiber();
__attribute__((weak)) void *__tsan_create_fiber(unsigned flags);
__attribute__((weak)) void __tsan_switch_to_fiber(void *fiber, unsigned flags);
__attribute__((weak)) void __tsan_acquire(void *address);
__attribute__((weak)) void __tsan_release(void *address);
}
/* NOLINTEND(bugprone-reserved-identifier) */

namespace {

constexpr unsigned WARP = 32, WITHOUT_ORDERING = 1;
constexpr size_t STACK_BYTES = 1 << 18;
constexpr int AT_SHUFFLE = -1, AT_END = -2; /* any other `waits_at` is a barrier's line */

struct Fiber {
    void *resume[5];
    void *sanitized;
    bool has_started;
    int waits_at;
    uint64_t offered, received;
    unsigned from_lane;
};

Fiber scheduler, fibers[MOST_EMULATED_THREADS];
const std::function<void()> *running;
unsigned phase; /* counts the barriers */
char barriers[2];
uint32_t shuffled_by = 1;

[[noreturn]] void fail(const char *what, int line) {
    fprintf(stderr, "emulated block (%u, %u): %s (%d)\n", blockIdx.x, blockIdx.y, what, line);
    abort();
}

/* The builtins save no signal mask, which would cost more than all the rest. */
__attribute__((noinline)) void jump_to(Fiber &to) { __builtin_longjmp(to.resume, 1); }

void serve();

__attribute__((noinline)) void start(Fiber &fiber) {
    static ucontext_t context;
    void *stack =
        mmap(nullptr, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (stack == MAP_FAILED || getcontext(&context) != 0) // NOLINT(performance-no-int-to-ptr)
        fail("no fiber can be made", 0);
    context.uc_stack = {stack, 0, STACK_BYTES};
    makecontext(&context, serve, 0);
    fiber.has_started = true;
    if (fiber.sanitized)
        __tsan_switch_to_fiber(fiber.sanitized, WITHOUT_ORDERING);
    setcontext(&context);
}

__attribute__((noinline)) void switch_fiber(Fiber &from, Fiber &to) {
    if (__builtin_setjmp(from.resume))
        return;
    if (!to.has_started) {
        to.sanitized = __tsan_create_fiber ? __tsan_create_fiber(0) : nullptr;
        start(to);
    }
    if (to.sanitized)
        __tsan_switch_to_fiber(to.sanitized, WITHOUT_ORDERING);
    jump_to(to);
}

/* arrive and depart tell ThreadSanitizer that work before a barrier precedes work after it. Two
 * addresses alternate, or a thread would also be ordered after those already at the next
 * barrier. */
void arrive() {
    if (__tsan_release)
        __tsan_release(&barriers[(phase + 1) % 2]);
}

void depart() {
    if (__tsan_acquire)
        __tsan_acquire(&barriers[phase % 2]);
}

void wait_at(int where) {
    fibers[threadIdx.x].waits_at = where;
    switch_fiber(fibers[threadIdx.x], scheduler);
}

void serve() {
    for (;;) {
        depart();
        (*running)();
        arrive();
        wait_at(AT_END);
    }
}

/* Calls visit(i) for each i below `count`, from some start, upwards or downwards. */
template <class Visit> void in_some_order(unsigned count, Visit visit) {
    shuffled_by = shuffled_by * 1664525 + 1013904223;
    unsigned first = (shuffled_by >> 8) % count, step = shuffled_by >> 31 ? 1 : count - 1;
    for (unsigned done = 0, i = first; done < count; done++, i = (i + step) % count)
        visit(i);
}

void run_warp(unsigned warp) {
    Fiber *lanes = fibers + (size_t)warp * WARP;
    for (bool shuffles = true; shuffles;) {
        in_some_order(WARP, [&](unsigned lane) {
            threadIdx.x = warp * WARP + lane;
            switch_fiber(scheduler, lanes[lane]);
        });
        for (unsigned lane = 0; lane < WARP; lane++) {
            if (lanes[lane].waits_at != lanes[0].waits_at)
                fail("the lanes of a warp wait at different places", lanes[lane].waits_at);
            lanes[lane].received = lanes[lanes[lane].from_lane].offered;
        }
        shuffles = lanes[0].waits_at == AT_SHUFFLE;
    }
}

void run_block() {
    memset(__start_emulated_shared, (int)(shuffled_by >> 24 | 1),
           (size_t)(__stop_emulated_shared - __start_emulated_shared));
    arrive();
    do {
        phase++;
        in_some_order(blockDim.x / WARP, run_warp);
        for (unsigned thread = 0; thread < blockDim.x; thread += WARP)
            if (fibers[thread].waits_at != fibers[0].waits_at)
                fail("its warps wait at different places", fibers[thread].waits_at);
    } while (fibers[0].waits_at != AT_END);
    phase++;
    depart();
}

} // namespace

void wait_at_barrier(int line) {
    arrive();
    wait_at(line);
    depart();
}

uint64_t shuffle(uint64_t value, unsigned from_lane) {
    Fiber &own = fibers[threadIdx.x];
    own.offered = value;
    own.from_lane = from_lane;
    wait_at(AT_SHUFFLE);
    return own.received;
}

void count_read(size_t bytes) { reads_so_far.in_all += bytes; }

void run_grid(const std::function<void()> &kernel, dim3 grid, dim3 block) {
    static std::mutex one_grid;
    std::lock_guard<std::mutex> lock(one_grid);
    scheduler.has_started = true;
    scheduler.sanitized = __tsan_get_current_fiber ? __tsan_get_current_fiber() : nullptr;
    running = &kernel;
    gridDim = grid;
    blockDim = block;
    in_some_order(grid.x * grid.y, [&](unsigned number) {
        blockIdx = dim3(number % grid.x, number / grid.x);
        size_t before = reads_so_far.in_all;
        run_block();
        if (reads_so_far.in_all - before > reads_so_far.most_by_a_block)
            reads_so_far.most_by_a_block = reads_so_far.in_all - before;
    });
    running = nullptr;
}
