#include "bench.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

const library *this_library(void) {
    static const library calls = {tkd_context_create, tkd_context_destroy, tkd_sample,
                                  tkd_probs,          tkd_verify,          tkd_beam_step,
                                  sizeof(tkd_params)};
    return &calls;
}

static void *find(void *handle, const char *name) {
    void *function = handle ? dlsym(handle, name) : NULL;
    if (!function)
        quit("%s", dlerror());
    return function;
}

/* An older build refuses a field that it does not know, even at its default. */
static size_t params_size_of(const library *calls) {
    tkd_context *context;
    if (calls->context_create(NULL, &context) != TKD_OK)
        quit("the other build makes no context");
    const float logit = 0;
    int32_t token;
    tkd_params params = tkd_default_params();
    tkd_batch batch = tkd_batch_of(&logit, 1, 1, &params);
    tkd_outputs outputs = tkd_outputs_of(&token, NULL);
    size_t size = sizeof params;
    while (size && calls->sample(context, &batch, &outputs) != TKD_OK)
        memset((char *)&params + (size -= 8), 0, 8);
    calls->context_destroy(context);
    return size;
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
    calls.params_size = params_size_of(&calls);
    return &calls;
}
