#include "bench.h"

#include <dlfcn.h>
#include <stdlib.h>

const library *this_library(void) {
    static const library calls = {tkd_context_create, tkd_context_destroy, tkd_sample,
                                  tkd_probs,          tkd_verify,          tkd_beam_step};
    return &calls;
}

static void *find(void *handle, const char *name) {
    void *function = handle ? dlsym(handle, name) : NULL;
    if (!function)
        quit("%s", dlerror());
    return function;
}

const library *other_library(void) {
    static library calls;
    const char *path = getenv("TOKENDRAW_AGAINST");
    if (!path || calls.sample)
        return path ? &calls : NULL;
    int flags = RTLD_NOW | RTLD_LOCAL;
#ifdef RTLD_DEEPBIND
    flags |= RTLD_DEEPBIND; /* so that the other build's own calls do not reach this one */
#endif
    void *handle = dlopen(path, flags);
#define FIND(name) calls.name = (__typeof__(calls.name))find(handle, "tkd_" #name)
    FIND(context_create);
    FIND(context_destroy);
    FIND(sample);
    FIND(probs);
    FIND(verify);
    FIND(beam_step);
    return &calls;
}
