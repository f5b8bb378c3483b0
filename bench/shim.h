/* Google Benchmark, for C. */
#ifndef SHIM_H
#define SHIM_H

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct shim_state shim_state;

/* `run` loops on shim_keep_running, and gives the time of each iteration itself. */
void shim_register(const char *name, void (*run)(shim_state *, void *), void *argument,
                   double min_seconds);
bool shim_keep_running(shim_state *state);
void shim_set_seconds(shim_state *state, double seconds);
void shim_set_counter(shim_state *state, const char *name, double value);
/* Takes Google Benchmark's own flags. */
int shim_main(int count, char **arguments);

#ifdef __cplusplus
}
#endif

#endif
