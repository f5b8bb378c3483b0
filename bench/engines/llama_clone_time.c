/* The time to clone a sampler with a history of 32,000 tokens, and to free the clone. */
#include "tokendraw_llama_request.h"

#include <stdio.h>

static double microseconds_per_clone(struct llama_sampler *sampler) {
    enum { CLONES = 100000 };
    for (llama_token i = 0; i < 32000; i++)
        llama_sampler_accept(sampler, i * 7 % 12000);
    int64_t start = llama_time_us();
    for (int i = 0; i < CLONES; i++)
        llama_sampler_free(llama_sampler_clone(sampler));
    double elapsed = (double)(llama_time_us() - start);
    llama_sampler_free(sampler);
    return elapsed / CLONES;
}

int main(void) {
    tkd_llama_request request = tkd_llama_default_request();
    request.repeat_penalty = 1.1f;
    request.repeat_last_n = -1;
    printf("A clone with 32,000 tokens of history: %.2f us\n",
           microseconds_per_clone(tkd_llama_from_request(&request, NULL, NULL)));
    return 0;
}
