#include "host.h"

static void all_gather(tkd_message mine, tkd_message *messages) { messages[0] = mine; }

int main(void) {
    tkd_outputs outputs = start();
    tkd_params params = tkd_default_params();
    params.seed = 1;
    tkd_batch batch = tkd_batch_of(NULL, 1, vocab, &params);
    tkd_split *split;
    tkd_status status = tkd_split_create(context, &split);
    tkd_message mine, messages[1];
    const float *shard = logits;
    const uint32_t step = 0, first_id = 0, columns = 4, ranks = 1;
#include "statements.inc"
    assert(status == TKD_OK && token == 1);
}
