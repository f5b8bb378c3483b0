#include "shim.h"

#include <benchmark/benchmark.h>

struct shim_state {
    benchmark::State &state;
};

void shim_register(const char *name, void (*run)(shim_state *, void *), void *argument,
                   double min_seconds) {
    auto body = [run, argument](benchmark::State &state) {
        shim_state wrapped{state};
        run(&wrapped, argument);
    };
    // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): the registry owns it
    benchmark::RegisterBenchmark(name, body)->UseManualTime()->MinTime(min_seconds);
}

bool shim_keep_running(shim_state *state) { return state->state.KeepRunning(); }

void shim_set_seconds(shim_state *state, double seconds) { state->state.SetIterationTime(seconds); }

void shim_set_counter(shim_state *state, const char *name, double value) {
    state->state.counters[name] = value;
}

int shim_main(int count, char **arguments) {
    benchmark::Initialize(&count, arguments);
    if (benchmark::ReportUnrecognizedArguments(count, arguments))
        return 2;
    benchmark::RunSpecifiedBenchmarks();
    benchmark::Shutdown();
    return 0;
}
