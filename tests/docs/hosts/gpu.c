/* For the emulation, whose device memory is the host's. */
#include "host.h"

#include <tokendraw_cuda.h>

int main(void) {
    const size_t rows = 1;
    void *stream = NULL, *workspace = malloc(tkd_cuda_workspace_bytes(rows, vocab));
    const tkd_params defaults = tkd_default_params(), *params = &defaults;
    int32_t *tokens = &token, status[] = {-1};
#include "statements.inc"
    assert(*status == TKD_OK && token == 1);
}
