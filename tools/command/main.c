/* The tokendraw command: choosing what to run, and `info`. */
#include "check.h"
#include "context.h"
#include "flags.h"
#include "parse.h"
#include "sample.h"
#include "suggest.h"

static int info(const options *given) {
    tkd_context *context = open_context(&given->config);
    printf("tokendraw %s\nbackend: %s\nusable:", tkd_version(), tkd_context_backend(context));
    for (size_t i = 0; tkd_backend_name(i); i++)
        printf(" %s", tkd_backend_name(i));
    printf("\nthreads: %u\nmath: %s\n", tkd_context_threads(context), tkd_math_name());
    tkd_context_destroy(context);
    return 0;
}

static void require_command(const char *typed) {
    static const char *const commands[] = {"sample", "check", "info", "--version", "--help"};
    const size_t count = sizeof commands / sizeof *commands;
    for (size_t i = 0; i < count; i++)
        if (strcmp(typed, commands[i]) == 0)
            return;
    const char *nearest = nearest_name(typed, commands, count);
    if (nearest)
        quit("unknown command '%s': did you mean %s?", typed, nearest);
    quit("unknown command '%s': it must be sample, check or info", typed);
}

static int run(int count, char **arguments) {
    for (int i = 1; i < count; i++) {
        if (strcmp(arguments[i], "--help") == 0 || strcmp(arguments[i], "-h") == 0) {
            print_usage(stdout);
            return 0;
        }
    }
    if (count < 2) {
        print_usage(stderr);
        return EXIT_USAGE;
    }
    require_command(arguments[1]);
    options given = parse_options(count - 2, arguments + 2);
    if (strcmp(arguments[1], "sample") == 0)
        return sample(&given);
    if (strcmp(arguments[1], "check") == 0) {
        if (count - 2 > (given.file != NULL))
            quit("check takes a file and no options");
        return check(&given);
    }
    return info(&given);
}

int main(int count, char **arguments) {
    int status = run(count, arguments);
    if (fflush(stdout) != 0 || ferror(stdout))
        quit("cannot write the output");
    return status;
}
