#include <stdio.h>
#include <tokendraw.h>

/* In place of a model: the logits that follow each of four tokens. */
static const float model[4][4] = {{0, 3, 2, 1}, {1, 0, 3, 2}, {2, 1, 0, 3}, {3, 2, 1, 0}};

int main(void) {
    int32_t token = 0;
    tkd_params params = tkd_default_params();
    params.temperature = 0.8f;
    params.top_p = 0.95;
    params.repetition_penalty = 1.2f;
    params.prompt.ids = &token;
    params.prompt.count = 1;
    params.seed = 42;

    tkd_context *context;        /* one for each thread */
    tkd_sampler *sampler = NULL; /* one for each request: it keeps the step and the history */
    tkd_status status = tkd_context_create(NULL, &context);
    if (status == TKD_OK)
        status = tkd_sampler_create(&params, &sampler);

    for (int i = 0; i < 8 && status == TKD_OK; i++) {
        tkd_status of_row;
        tkd_batch batch = tkd_batch_of(model[token], 1, 4, NULL);
        tkd_outputs outputs = tkd_outputs_of(&token, &of_row);
        status = tkd_sample_next(context, &batch, &sampler, &outputs);
        if (status == TKD_OK)
            printf("%d ", token);
        else if (status == TKD_ERR_ROWS)
            status = of_row;
    }
    printf("(%s)\n", tkd_status_message(status));
    tkd_sampler_destroy(sampler);
    tkd_context_destroy(context);
    return status != TKD_OK;
}
