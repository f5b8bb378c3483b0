#include "host.h"

static int my_parser_accepts(void *parser, int32_t id) { return id != *(int32_t *)parser; }

#include "functions.inc"

int main(void) {
    tkd_outputs outputs = start();
    tkd_params params = tkd_default_params();
    tkd_batch batch = tkd_batch_of(logits, 1, vocab, &params);
    void *parser = &(int32_t){1};
#include "statements.inc"
    assert(tkd_sample(context, &batch, &outputs) == TKD_OK && token == 2);
}
