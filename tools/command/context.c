#include "context.h"

_Noreturn static void reject_backend(const char *given) {
    char usable[128] = "";
    for (size_t i = 0; tkd_backend_name(i); i++) {
        size_t length = strlen(usable);
        snprintf(usable + length, sizeof usable - length, "%s%s", i ? ", " : "",
                 tkd_backend_name(i));
    }
    quit("%s must name a backend that this CPU can run: %s",
         given ? "--backend" : "TOKENDRAW_BACKEND", usable);
}

tkd_context *open_context(const tkd_config *config) {
    if (config && config->threads > TKD_MAX_THREADS)
        quit("--threads must be at most %d", TKD_MAX_THREADS);
    tkd_context *context;
    tkd_status status = tkd_context_create(config, &context);
    if (status == TKD_ERR_BACKEND)
        reject_backend(config ? config->backend : NULL);
    if (status != TKD_OK)
        quit("%s", tkd_status_message(status));
    return context;
}
