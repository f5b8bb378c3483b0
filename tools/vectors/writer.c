#include "writer.h"

#include "caller.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#define LONGEST_WRITTEN_OUT 70
#define DIGESTS 8 /* for each long output, so that a failure says roughly where */

/* The fewest digits that read back as the same float. */
static void write_float(uint32_t bits, FILE *to) {
    float value;
    memcpy(&value, &bits, sizeof value);
    char text[32];
    int digits = 0;
    do
        snprintf(text, sizeof text, "%.*g", ++digits, value);
    while (digits < 9 && (float)strtod(text, NULL) != value);
    double near = strtod(text, NULL);
    if (digits < 9 && strstr(text, "e+") && fabs(near) < 1e16)
        snprintf(text, sizeof text, "%.0f", near); /* 100, and not 1e+02 */
    fprintf(to, " %s", text);
}

static void write_output(const expectation *output, case_output name, FILE *to) {
    if (output->count > LONGEST_WRITTEN_OUT) {
        size_t length = (output->count + DIGESTS - 1) / DIGESTS;
        fprintf(to, "digest %s %zu", case_output_names[name], length);
        for (size_t start = 0; start < output->count; start += length)
            fprintf(to, " %" PRIu32, output_digest(output, start, length));
        return;
    }
    fprintf(to, "expect %s", case_output_names[name]);
    for (size_t i = 0; i < output->count; i++)
        if (name >= OUT_FIRST_FLOAT)
            write_float(output_bits(output, i), to);
        else
            fprintf(to, " %" PRId32, (int32_t)output_bits(output, i));
}

static size_t count_cases(line_source source) {
    size_t count = 0;
    for (scanner line; scan_line(&source, &line);)
        count += scan_keyword(&line, "case");
    return count;
}

bool write_vectors(tkd_context *context, const char *text, size_t length, FILE *to) {
    line_source source = {text, text + length, 0}, before = source;
    vector_case current = {0};
    bool is_good = true;
    for (scanner line; is_good && scan_line(&source, &line); before = source) {
        const char *start = line.at;
        fwrite(before.at, 1, (size_t)(start - before.at), to); /* comments and empty lines */
        if (scan_keyword(&line, "case")) {
            free_case(&current);
            is_good = read_case(&before, &current) && call_case(context, &current);
        }
        if (scan_keyword(&line, "cases")) {
            fprintf(to, "cases %zu", count_cases(source));
        } else if (words_left(line) == 2 && scan_keyword(&line, "expect")) {
            case_output name = (case_output)scan_choice(&line, case_output_names);
            write_output(&current.expected[name], name, to);
        } else {
            fwrite(start, 1, (size_t)(line.end - start), to);
        }
        fputc('\n', to);
    }
    if (!is_good)
        fprintf(stderr, "case %s cannot be run: see line %zu\n", current.name.text,
                source.line_number);
    free_case(&current);
    return is_good;
}
