#include "host.h"

int main(void) {
    tkd_outputs outputs = start();
    const uint32_t grammar_mask[] = {~2u};
    tkd_params defaults = tkd_default_params();
    tkd_sampler *sampler;
    assert(tkd_sampler_create(&defaults, &sampler) == TKD_OK);
#include "statements.inc"
    assert(token == 2 || tkd_sampler_params(sampler).temperature != 1);
}
