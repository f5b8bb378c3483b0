/* Runs every suite, or the one that CK_RUN_SUITE names. */
#include "support.h"

#include <stdio.h>

/* meson.build defines SUITES, as SUITE(name) for each. */
#define SUITE(name) void add_##name##_tests(TCase *tests);
SUITES
#undef SUITE

static void add_suite(SRunner *runner, const char *name, void (*add_tests)(TCase *)) {
    Suite *suite = suite_create(name);
    TCase *tests = tcase_create(name);
    tcase_add_checked_fixture(tests, NULL, free_temporaries);
    add_tests(tests);
    suite_add_tcase(suite, tests);
    srunner_add_suite(runner, suite);
}

static void report_backends(void) {
    static const char *const all[] = {"avx512", "avx2", "neon", "generic", "scalar", "reference"};
    printf("Backends:");
    for (size_t i = 0; i < COUNT(all); i++) {
        bool usable = false;
        for (size_t j = 0; j < backend_count(); j++)
            usable |= strcmp(all[i], tkd_backend_name(j)) == 0;
        printf(" %s%s", all[i], usable ? "" : " (skipped: not usable here)");
    }
    puts(strcmp(tkd_math_name(), "sleef") == 0 ? "" : "; SLEEF (skipped: not in this build)");
    fflush(stdout);
}

int main(void) {
    unsetenv("TOKENDRAW_BACKEND");
    report_backends();
    SRunner *runner = srunner_create(NULL);
#define SUITE(name) add_suite(runner, #name, add_##name##_tests);
    SUITES
    /* The tests share their contexts, and some fork for themselves. */
    srunner_set_fork_status(runner, CK_NOFORK);
    srunner_run_all(runner, CK_ENV);
    bool passed = srunner_ntests_run(runner) > 0 && srunner_ntests_failed(runner) == 0;
    srunner_free(runner);
    free_backends();
    return !passed;
}
