/* The tokendraw command: `sample` and `info`. */
#include "command.h"

static tkd_outputs make_outputs(const options *given, size_t rows, size_t vocab) {
    size_t draws = (size_t)given->draws;
    if (draws < 1 || draws > TKD_MAX_DRAWS)
        quit("--n must be from 1 to %d", TKD_MAX_DRAWS);
    tkd_outputs outputs =
        tkd_outputs_of(allocate(rows, draws * sizeof(int32_t)), allocate(rows, sizeof(tkd_status)));
    outputs.draws = (uint32_t)draws;
    if (given->logprobs >= 0) {
        outputs.logprobs = allocate(rows, draws * sizeof(float));
        outputs.ranks = allocate(rows, draws * sizeof(int32_t));
        outputs.top_n = (size_t)given->logprobs < vocab ? (size_t)given->logprobs : vocab;
        outputs.top_ids = allocate(rows, outputs.top_n * sizeof(int32_t));
        outputs.top_logprobs = allocate(rows, outputs.top_n * sizeof(float));
    }
    return outputs;
}

static void print_row(const tkd_outputs *outputs, size_t row) {
    for (size_t draw = 0, at = row * outputs->draws; draw < outputs->draws; draw++, at++) {
        printf("%s%d", draw ? " " : "", outputs->tokens[at]);
        if (outputs->logprobs && outputs->status[row] == TKD_OK)
            printf(" logprob=%.6g rank=%d", outputs->logprobs[at], outputs->ranks[at]);
    }
    for (size_t i = 0, at = row * outputs->top_n; i < outputs->top_n; i++, at++)
        if (outputs->top_ids[at] >= 0)
            printf("%s%d:%.6g", i ? "," : " top=", outputs->top_ids[at], outputs->top_logprobs[at]);
    putchar('\n');
}

static int sample(const options *given) {
    if (!given->file)
        quit("sample needs a .npy file: see tokendraw --help");
    npy_logits logits = load_logits(given->file);
    if ((size_t)given->vocab > logits.vocab)
        quit("--vocab is %d, but the rows hold %zu logits", given->vocab, logits.vocab);
    tkd_params params = given->params;
    tkd_batch batch = tkd_batch_of(logits.data, logits.rows, logits.vocab, &params);
    batch.dtype = logits.dtype;
    batch.vocab = given->vocab ? (size_t)given->vocab : logits.vocab;
    batch.row_indices = given->rows.ids;
    batch.row_index_count = given->rows.ids ? given->rows.count : TKD_ALL;
    size_t rows = given->rows.ids ? given->rows.count : logits.rows;
    tkd_outputs outputs = make_outputs(given, rows, batch.vocab);
    if (given->has_uniform) {
        double *uniforms = allocate(rows, outputs.draws * sizeof *uniforms);
        for (size_t i = 0; i < rows * outputs.draws; i++)
            uniforms[i] = given->uniform;
        params.uniforms = uniforms;
    }

    tkd_context *context = open_context(&given->config);
    tkd_status status = tkd_sample(context, &batch, &outputs);
    tkd_context_destroy(context);
    if (status != TKD_OK && status != TKD_ERR_ROWS)
        quit("%s", tkd_status_message(status));
    for (size_t row = 0; row < rows; row++) {
        print_row(&outputs, row);
        if (outputs.status[row] != TKD_OK)
            fprintf(stderr, "tokendraw: row %zu: %s\n", row,
                    tkd_status_message(outputs.status[row]));
    }
    return status == TKD_OK ? 0 : EXIT_ROW_FAILED;
}

static int info(const options *given) {
    tkd_context *context = open_context(&given->config);
    printf("tokendraw %s\nbackend: %s\nusable:", tkd_version(), tkd_context_backend(context));
    for (size_t i = 0; tkd_backend_name(i); i++)
        printf(" %s", tkd_backend_name(i));
    printf("\nthreads: %u\n", tkd_context_threads(context));
    tkd_context_destroy(context);
    return 0;
}

static int run(int count, char **arguments) {
    for (int i = 1; i < count; i++) {
        if (strcmp(arguments[i], "--help") == 0 || strcmp(arguments[i], "-h") == 0) {
            print_usage(stdout);
            return 0;
        }
    }
    if (count < 2) {
        print_usage(stderr);
        return EXIT_USAGE;
    }
    options given = parse_options(count - 2, arguments + 2);
    if (strcmp(arguments[1], "sample") == 0)
        return sample(&given);
    if (strcmp(arguments[1], "check") == 0) {
        if (count - 2 > (given.file != NULL))
            quit("check takes a file and no options");
        return check(&given);
    }
    if (strcmp(arguments[1], "info") == 0 || strcmp(arguments[1], "--version") == 0)
        return info(&given);
    quit("unknown command '%s': it must be sample, check or info", arguments[1]);
}

int main(int count, char **arguments) {
    int status = run(count, arguments);
    if (fflush(stdout) != 0 || ferror(stdout))
        quit("cannot write the output");
    return status;
}
