#include <stdio.h>
#include <tokendraw.h>

int main(void) {
    const float logits[2][6] = {{1.0f, 3.5f, 0.2f, 3.0f, -1.0f, 2.5f},
                                {4.0f, 0.5f, 3.8f, 0.0f, 1.0f, -2.0f}};
    const int32_t history[] = {0};

    tkd_params params[2] = {tkd_default_params(), tkd_default_params()};
    params[0].temperature = 0.8f;
    params[0].top_k = 3;
    params[0].top_p = 0.95;
    params[0].seed = 42;
    params[1].temperature = 0; /* greedy */
    params[1].output = (tkd_ids){history, 1};
    params[1].repetition_penalty = 1.2f;

    tkd_batch batch = tkd_batch_of(logits, 2, 6, params);
    batch.params_count = 2;
    int32_t tokens[2] = {0};
    tkd_status status[2] = {0};
    tkd_outputs outputs = tkd_outputs_of(tokens, status);

    tkd_context *context; /* make one per thread, and keep it */
    tkd_status result = tkd_context_create(NULL, &context);
    if (result == TKD_OK)
        result = tkd_sample(context, &batch, &outputs);
    tkd_context_destroy(context);
    if (result != TKD_OK && result != TKD_ERR_ROWS) {
        fprintf(stderr, "%s\n", tkd_status_message(result));
        return 1;
    }
    for (int row = 0; row < 2; row++)
        printf("row %d: token %d (%s)\n", row, tokens[row], tkd_status_message(status[row]));
    return 0;
}
