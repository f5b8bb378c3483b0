/* For `./dev vectors`: completes the vectors on standard input, with the reference's results. */
#include "writer.h"

int main(void) {
    static char text[1 << 22];
    size_t length = fread(text, 1, sizeof text, stdin);
    tkd_config config = tkd_default_config();
    config.backend = "reference";
    tkd_context *context;
    bool is_good = tkd_context_create(&config, &context) == TKD_OK && feof(stdin) &&
                   write_vectors(context, text, length, stdout);
    tkd_context_destroy(context);
    return !is_good;
}
