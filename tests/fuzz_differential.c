/* libFuzzer: every option, dtype and backend against the reference. The input steers a scenario,
 * and what is left of it overwrites logits, ids and numeric parameters with raw bytes. */
#include "scenario.h"

#include <stdio.h>
#include <stdlib.h>

#define AT(field)                                                                                  \
    { offsetof(tkd_params, field), sizeof(((tkd_params *)0)->field) }

/* Pointers and their counts are the host's own. Everything else may come from its clients. */
static const struct {
    size_t offset, size;
} numbers[] = {
    AT(rules),
    AT(temperature),
    AT(top_k),
    AT(top_p),
    AT(min_p),
    AT(seed),
    AT(step),
    AT(min_keep),
    AT(repetition_penalty),
    AT(frequency_penalty),
    AT(presence_penalty),
    AT(penalty_window),
    AT(typical_p),
    AT(epsilon_cutoff),
    AT(eta_cutoff),
    AT(no_repeat_ngram_size),
    AT(top_n_sigma),
    AT(xtc_probability),
    AT(xtc_threshold),
    AT(dry_multiplier),
    AT(dry_base),
    AT(dry_window),
    AT(dry_allowed_length),
    AT(dynatemp_range),
    AT(dynatemp_exponent),
    AT(mirostat_tau),
    AT(mirostat_eta),
    AT(mirostat_mu),
};

static void overwrite(chooser *from, const void *array, size_t count, size_t size) {
    unsigned char *entry = count ? (unsigned char *)array + choose(from, count) * size : NULL;
    for (size_t i = 0; entry && i < size; i++)
        entry[i] = (unsigned char)choose(from, 256);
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
    size_t number = choose(from, sizeof numbers / sizeof *numbers);
    switch (choose(from, 10)) {
    case 0:
        overwrite(from, lists[number % 6].ids, lists[number % 6].count, sizeof(int32_t));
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
                  made->drafts.probs ? (batch->rows - made->drafts.requests) * batch->vocab : 0, 4);
        break;
    case 5:
    case 6:
        overwrite(from, batch->logits, batch->vocab, batch->dtype == TKD_F32 ? 4 : 2);
        break;
    default:
        overwrite(from, (char *)params + numbers[number].offset, 1, numbers[number].size);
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
    test_level level = (test_level)choose(&from, LEVELS);
    size_t rows = 1 + choose(&from, 3), most = choose(&from, 4) ? 200 : 5000;
    size_t vocab = 1 + choose(&from, most);
    scenario made;
    double uniforms[64] = {0};
    make_scenario(&made, &from, level, rows, vocab);
    while (from.left)
        corrupt(&made, &from, uniforms);

    uint64_t expected = run_scenario(&made, contexts[count - 1]);
    for (size_t i = 0; i + 1 < count; i++) {
        if (run_scenario(&made, contexts[i]) != expected) {
            fprintf(stderr, "%s differs from the reference\n", tkd_backend_name(i));
            abort();
        }
    }
    free_scenario(&made);
    return 0;
}
