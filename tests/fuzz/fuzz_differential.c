/* libFuzzer: every option, dtype and backend, on whole rows and on slices, against the reference.
 * The input steers a scenario, and the rest of the input overwrites logits, ids and numeric
 * parameters with raw bytes. */
#include "support/scenario.h"

#include <stdio.h>
#include <stdlib.h>

#define MOST_ROWS 3
#define MOST_DRAWS 150 /* of any scenario */

static void overwrite(chooser *from, const void *array, size_t count, size_t size) {
    unsigned char *entry = count ? (unsigned char *)array + choose(from, count) * size : NULL;
    for (size_t i = 0; entry && i < size; i++)
        entry[i] = (unsigned char)choose(from, 256);
}

/* Pointers and their counts are the host's own. Everything else may come from its clients. */
static void overwrite_number(chooser *from, tkd_params *params) {
    const tkd_option *option = tkd_option_at(choose(from, 40));
    if (option)
        overwrite(from, (char *)params + option->offset, 1,
                  option->type == TKD_OPTION_DOUBLE ? 8 : 4);
    else if (choose(from, 2))
        overwrite(from, params->order, TKD_MAX_ORDER, 1);
    else if (choose(from, 2))
        overwrite(from, &params->rules, 1, sizeof params->rules);
    else
        overwrite(from, choose(from, 2) ? &params->seed : &params->step, 1, sizeof params->seed);
}

static void corrupt(scenario *made, chooser *from, double *uniforms) {
    const tkd_batch *batch = &made->batch;
    tkd_params *params = &made->params[choose(from, batch->params_count)];
    const tkd_ids lists[] = {params->prompt,
                             params->output,
                             params->banned,
                             params->query,
                             {params->allowed.ids, params->allowed.ids ? params->allowed.count : 0},
                             {batch->row_indices, batch->row_indices ? batch->rows : 0}};
    size_t list = choose(from, sizeof lists / sizeof *lists);
    size_t draft_vocab = made->drafts.draft_vocab ? made->drafts.draft_vocab : batch->vocab;
    switch (choose(from, 10)) {
    case 0:
        overwrite(from, lists[list].ids, lists[list].count, sizeof(int32_t));
        break;
    case 1:
        overwrite(from, params->bias, 2 * params->bias_count, sizeof(int32_t));
        break;
    case 2:
        overwrite(from, params->counts, 3 * params->counts_count, sizeof(int32_t));
        break;
    case 3:
        params->uniforms = uniforms;
        overwrite(from, uniforms, 2, sizeof *uniforms);
        break;
    case 4:
        overwrite(from, made->beams.scores, made->beams.scores ? batch->rows : 0, sizeof(float));
        overwrite(from, made->drafts.probs,
                  made->drafts.probs ? (batch->rows - made->drafts.requests) * draft_vocab : 0, 4);
        break;
    case 5:
    case 6:
        overwrite(from, batch->logits, batch->vocab, batch->dtype == TKD_F32 ? 4 : 2);
        break;
    default:
        overwrite_number(from, params);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    static tkd_context *contexts[8];
    static size_t count;
    for (tkd_config config = tkd_default_config(); (config.backend = tkd_backend_name(count));) {
        config.threads = 1;
        if (tkd_context_create(&config, &contexts[count++]) != TKD_OK)
            abort();
    }

    chooser from = {0, bytes, size};
    from.state = choose(&from, 65536);
    size_t rows = 1 + choose(&from, MOST_ROWS), most = choose(&from, 4) ? 200 : 5000;
    size_t vocab = 1 + choose(&from, most);
    scenario made;
    double uniforms[MOST_ROWS * MOST_DRAWS] = {0};
    make_scenario(&made, &from, CALL_ANY, rows, vocab);
    while (from.left)
        corrupt(&made, &from, uniforms);

    uint64_t expected = run_scenario(&made, contexts[count - 1]);
    for (size_t i = 0; i + 1 < count; i++) {
        slicing cut = random_slices(vocab, &from.state);
        made.slices = random_below(&from.state, 3) ? NULL : &cut;
        if (run_scenario(&made, contexts[i]) != expected) {
            fprintf(stderr, "%s differs from the reference\n", tkd_backend_name(i));
            abort();
        }
    }
    free_scenario(&made);
    return 0;
}
