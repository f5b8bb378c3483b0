/* Runs each case, and compares its outputs with those in the file. */
#include "caller.h"
#include "vectors.h"

#include <inttypes.h>

#define FORMAT 2

/* How an output differs, as the words that follow its name. Empty if it does not. */
typedef struct {
    char text[128];
} difference;

static bool is_nan(uint32_t bits) { return (bits & 0x7fffffff) > 0x7f800000; }

static difference compare_entry(const expectation *expected, scanner *values, size_t index,
                                bool is_float) {
    difference found = {""};
    uint32_t actual = output_bits(expected, index), wanted;
    if (is_float) {
        float value = scan_float(values), actual_value;
        memcpy(&wanted, &value, sizeof wanted);
        memcpy(&actual_value, &actual, sizeof actual);
        if (actual != wanted && !(is_nan(actual) && is_nan(wanted)))
            snprintf(found.text, sizeof found.text, "[%zu] is %.9g, not %.9g", index, actual_value,
                     value);
    } else if (actual != (wanted = scan_32_bits(values))) {
        snprintf(found.text, sizeof found.text, "[%zu] is %" PRId32 ", not %" PRId32, index,
                 (int32_t)actual, (int32_t)wanted);
    }
    return found;
}

static difference compare_digest(const expectation *expected, scanner *values, size_t start,
                                 size_t length) {
    difference found = {""};
    size_t end = start + length < expected->count ? start + length : expected->count;
    if (output_digest(expected, start, length) != scan_32_bits(values))
        snprintf(found.text, sizeof found.text, "[%zu to %zu] has another digest", start, end - 1);
    return found;
}

static difference compare(const expectation *expected, bool is_float) {
    if (!expected->actual)
        return (difference){" is not an output of this call"};
    difference found = {""};
    scanner values = expected->values;
    size_t length = expected->is_digest ? (size_t)scan_unsigned(&values, INT32_MAX) : 1;
    if (!length || words_left(values) != (expected->count + length - 1) / length)
        return (difference){" is given with the wrong number of values"};
    for (size_t i = 0; i < expected->count && !found.text[0]; i += length)
        found = expected->is_digest ? compare_digest(expected, &values, i, length)
                                    : compare_entry(expected, &values, i, is_float);
    return values.faulty ? (difference){" is given with a value that is no number"} : found;
}

static void record_failure(vectors_result *result, FILE *log, const char *message) {
    if (result->failed++ == 0)
        snprintf(result->first_failure, sizeof result->first_failure, "%s", message);
    if (log)
        fprintf(log, "%s\n", message);
}

static void run_case(tkd_context *context, vector_case *read, vectors_result *result, FILE *log) {
    char message[VECTORS_MESSAGE_SIZE] = "";
    if (!call_case(context, read))
        snprintf(message, sizeof message, "case %s: an input has the wrong length",
                 read->name.text);
    for (size_t name = 0; name < OUT_COUNT && !message[0]; name++) {
        if (!read->expected[name].wanted)
            continue;
        difference found = compare(&read->expected[name], name >= OUT_FIRST_FLOAT);
        if (found.text[0])
            snprintf(message, sizeof message, "case %s: %s%s", read->name.text,
                     case_output_names[name], found.text);
    }
    if (message[0])
        record_failure(result, log, message);
    else
        result->passed++;
}

/* 0 if the next line is not this key and a number. */
static size_t read_heading(line_source *source, const char *key) {
    scanner line;
    if (!scan_line(source, &line) || !scan_keyword(&line, key))
        return 0;
    return (size_t)scan_unsigned(&line, INT32_MAX);
}

vectors_result run_vectors(tkd_context *context, const char *text, size_t length, FILE *log) {
    vectors_result result = {0};
    line_source source = {text, text + length, 0};
    size_t cases = read_heading(&source, "format") == FORMAT ? read_heading(&source, "cases") : 0;
    bool readable = cases > 0;
    for (size_t i = 0; readable && i < cases; i++) {
        vector_case read;
        readable = read_case(&source, &read);
        if (readable)
            run_case(context, &read, &result, log);
        free_case(&read);
    }
    scanner extra;
    if (!readable || scan_line(&source, &extra)) {
        char message[VECTORS_MESSAGE_SIZE];
        snprintf(message, sizeof message,
                 "line %zu does not follow format %d, or the text ends there", source.line_number,
                 FORMAT);
        record_failure(&result, log, message);
    }
    return result;
}
