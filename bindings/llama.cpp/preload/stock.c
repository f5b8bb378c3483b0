/* Finds the program's libllama, and checks that it fits. This library does not link one, so that
 * preloading it never changes which libllama a program gets. */
#include "stock.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static _Noreturn void stop(const char *problem) {
    fprintf(stderr,
            "tokendraw cannot start: %s. libtokendraw-llama.so supports llama.cpp b9222 and "
            "llama-cpp-python 0.3.24 and 0.3.38, with a shared libllama. This one was built with "
            "-Dllama=" TKD_LLAMA_PREFIX "; build it with your program's.\n",
            problem);
    _Exit(EXIT_FAILURE);
}

typedef void *symbol_finder(void *handle, const char *name);

static symbol_finder *system_dlsym(void) {
    static const char *const versions[] = {"GLIBC_2.34", "GLIBC_2.17", "GLIBC_2.2.5"};
    static _Atomic(symbol_finder *) known;
    for (size_t i = 0; !known && i < sizeof versions / sizeof *versions; i++)
        known = (symbol_finder *)dlvsym(RTLD_NEXT, "dlsym", versions[i]);
    if (!known)
        stop("the C library's dlsym was not found");
    return known;
}

static int note_libllama(struct dl_phdr_info *object, size_t size, void *path) {
    (void)size;
    const char *slash = strrchr(object->dlpi_name, '/');
    if (strncmp(slash ? slash + 1 : object->dlpi_name, "libllama.so", strlen("libllama.so")) != 0)
        return 0;
    *(const char **)path = object->dlpi_name;
    return 1;
}

static const char *path_of_libllama(void) {
    const char *path = NULL;
    dl_iterate_phdr(note_libllama, (void *)&path);
    return path;
}

static stock_functions functions;

static bool is_off(struct llama_sampler *sampler) {
    bool off = llama_sampler_name(sampler)[0] == '?';
    functions.free(sampler);
    return off;
}

/* Two constructors have changed their integer arguments between releases, and libllama has no
 * version to ask for. So each is called with enough arguments for either form, chosen so that the
 * sampler is on under one form and off under the other. Floats travel in registers of their own. */
static bool has_our_signatures(void *library) {
    struct llama_sampler *(*penalties)(int32_t, int32_t, float, float, float);
    struct llama_sampler *(*dry)(void *, intptr_t, intptr_t, intptr_t, void *, size_t, float,
                                 float);
    penalties = (__typeof__(penalties))system_dlsym()(library, "llama_sampler_init_penalties");
    dry = (__typeof__(dry))system_dlsym()(library, "llama_sampler_init_dry");
    return is_off(penalties(1, 0, 2, 0, 0)) == TKD_LLAMA_PENALTIES_TAKE_VOCAB &&
           is_off(dry(NULL, 1, 0, 1, NULL, 0, 1, 2)) != TKD_LLAMA_DRY_TAKES_CONTEXT;
}

static void *require(void *library, const char *name) {
    void *function = system_dlsym()(library, name);
    if (!function)
        stop("the program's libllama is too old or too new");
    return function;
}

static void find_functions(void) {
    const char *path = path_of_libllama();
    /* Python loads libllama privately. It must be global for this library's calls to find it. */
    void *library = path ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL) : NULL;
    if (!library)
        stop("the program has no shared libllama");
#define FIND(name)                                                                                 \
    functions.name = (__typeof__(functions.name))require(library, "llama_sampler_" #name);
    REPLACED(FIND)
#define FIND_GETTER(name)                                                                          \
    functions.name = (__typeof__(functions.name))require(library, "llama_get_sampled_" #name);
    REPLACED_GETTERS(FIND_GETTER)
    if (!has_our_signatures(library))
        stop("the program's libllama has another sampler interface");
}

const stock_functions *stock(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_functions);
    return &functions;
}

void *next_definition(const char *name) {
    Dl_info own;
    struct link_map *object = NULL;
    dladdr1(&functions, &own, (void **)&object, RTLD_DL_LINKMAP);
    while (object && (object = object->l_next)) {
        void *library = dlopen(object->l_name, RTLD_LAZY | RTLD_NOLOAD);
        void *found = library ? system_dlsym()(library, name) : NULL;
        if (found)
            return found;
        if (library)
            dlclose(library);
    }
    stop("the program's libllama-common is too old or too new");
}

/* A program with llama.cpp linked in would never call this library, and nothing would say so. */
__attribute__((constructor)) static void refuse_static_programs(void) {
    static const char *const programs[] = {"llama", "llama-server", "llama-cli",
                                           "llama-completion"};
    for (size_t i = 0; i < sizeof programs / sizeof *programs; i++)
        if (strcmp(program_invocation_short_name, programs[i]) == 0 && !path_of_libllama())
            stop("the program has no shared libllama");
}

static void *replacement_for(void *function, const char *name) {
#define OFFER(replaced)                                                                            \
    if (strcmp(name, "llama_sampler_" #replaced) == 0 && function == (void *)stock()->replaced)    \
        return (void *)llama_sampler_##replaced;
    REPLACED(OFFER)
    return function;
}

/* ctypes looks each function up in libllama itself, which a preloaded library does not affect. Any
 * other lookup must go on as a tail call, since its result can depend on the caller. */
void *dlsym(void *restrict handle, const char *restrict name) {
    bool is_for_a_library = handle != RTLD_DEFAULT && handle != RTLD_NEXT;
    if (!is_for_a_library || strncmp(name, "llama_sampler_", strlen("llama_sampler_")) != 0)
        return system_dlsym()(handle, name);
    void *function = system_dlsym()(handle, name);
    return function && path_of_libllama() ? replacement_for(function, name) : function;
}
