/* Runs the CUDA library's tests, on a GPU or on the emulation that it was built with. */
#include "mirror.h"

#include <stdio.h>

#define SKIPPED 77 /* as Meson reads it */

void add_same_bits_tests(TCase *tests);
void add_call_tests(TCase *tests);
void add_sampler_tests(TCase *tests);
void add_read_tests(TCase *tests);

static void reset(void) {
    free_device_memory();
    free_temporaries();
    mirror = (mirror_settings){0};
    pretend_shared_memory(99 << 10);
}

static TCase *new_case(Suite *suite, const char *name) {
    TCase *tests = tcase_create(name);
    tcase_add_checked_fixture(tests, NULL, reset);
    suite_add_tcase(suite, tests);
    return tests;
}

/* With no device, the library's one duty is to say so. */
static int skip(cudaError_t reason) {
    _Alignas(16) static char unread[sizeof(tkd_params)];
    tkd_cuda_launch launch = tkd_cuda_launch_of(NULL, unread, tkd_cuda_workspace_bytes(1, 1));
    tkd_batch batch = tkd_batch_of(unread, 1, 1, (const tkd_params *)unread);
    tkd_outputs outputs = tkd_outputs_of(NULL, NULL);
    if (tkd_cuda_prepare() != TKD_ERR_CUDA ||
        tkd_cuda_sample(&launch, &batch, &outputs) != TKD_ERR_CUDA || !*tkd_cuda_last_error()) {
        printf("A call did not fail, though %s\n", cudaGetErrorString(reason));
        return 1;
    }
    printf("SKIPPED the tests on a GPU: %s\n", tkd_cuda_last_error());
    return SKIPPED;
}

int main(void) {
    int devices = 0;
    cudaError_t error = cudaGetDeviceCount(&devices);
    if (error != cudaSuccess)
        return skip(error);
    Suite *suite =
        suite_create(IS_EMULATED ? "the CUDA kernels, emulated" : "the CUDA kernels, on a GPU");
    add_same_bits_tests(new_case(suite, "same_bits"));
    add_call_tests(new_case(suite, "calls"));
    add_sampler_tests(new_case(suite, "samplers"));
    add_read_tests(new_case(suite, "reads"));
    SRunner *runner = srunner_create(suite);
    srunner_set_fork_status(runner, CK_NOFORK); /* a forked child cannot use CUDA */
    srunner_run_all(runner, CK_ENV);
    bool passed = srunner_ntests_run(runner) > 0 && srunner_ntests_failed(runner) == 0;
    srunner_free(runner);
    free_backends();
    return !passed;
}
