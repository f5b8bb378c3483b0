/* The frozen vectors on every backend; what they cover; and proof that their runner can fail. */
#include "math/numerics.h"
#include "support/support.h"
#include "vectors/case.h"
#include "vectors/vectors.h"
#include "vectors/writer.h"

START_TEST(every_case_is_reproduced) {
    const char *text = frozen_vectors();
    vectors_result result = run_vectors(BACKEND, text, strlen(text), stderr);
    ck_assert_msg(!result.failed, "%zu failed on %s, first %s", result.failed,
                  tkd_backend_name((size_t)_i), result.first_failure);
    ck_assert_uint_ge(result.passed, 600);
}
END_TEST

START_TEST(the_library_writes_the_file_from_its_inputs) {
    const char *text = frozen_vectors();
    char *inputs = temporary(strlen(text), 1), *end = inputs, *written;
    for (const char *line = text; *line; line = strchr(line, '\n') + 1) {
        bool is_output = strncmp(line, "expect ", 7) == 0 || strncmp(line, "digest ", 7) == 0;
        end += is_output ? sprintf(end, "expect %.*s\n", (int)strcspn(line + 7, " \n"), line + 7)
                         : sprintf(end, "%.*s\n", (int)strcspn(line, "\n"), line);
    }
    size_t length, same = 0;
    FILE *file = open_memstream(&written, &length);
    ck_assert(write_vectors(backend(0), inputs, (size_t)(end - inputs), file));
    fclose(file);
    while (text[same] && written[same] == text[same])
        same++;
    free(written);
    ck_assert_msg(same == length && !text[same], "it differs at: %.80s", text + same);
}
END_TEST

/* Whether some case fails once `needle` in its text has been overwritten with `eraser`. */
static bool some_case_needs(const char *text, const char *needle, const char *eraser) {
    for (const char *at = text; (at = strstr(at, "\ncase ")); at++) {
        size_t length = (size_t)(strstr(at, "\nend\n") - at) + 5;
        char *one = malloc(length + 32);
        sprintf(one, "format 2\ncases 1%.*s", (int)length, at);
        char *found = strstr(strstr(one, "\ncall "), needle); /* past the name */
        vectors_result result = {0};
        if (found) {
            memcpy(found, eraser, tkd_min_size(strlen(eraser), strlen(needle)));
            result = run_vectors(backend(0), one, strlen(one), NULL);
        }
        free(one);
        if (strncmp(result.first_failure, "case ", 5) == 0)
            return true;
    }
    return false;
}

static void assert_key_matters(const char *text, const char *key) {
    char needle[64];
    sprintf(needle, "\n%s ", key);
    ck_assert_msg(some_case_needs(text, needle, "\n#"), "no case depends on %s", key);
}

START_TEST(each_parameter_and_rule_decides_some_case) {
    static const char *const others[] = {"seed",          "step",
                                         "stream",        "uniforms",
                                         "prompt",        "output",
                                         "counts",        "bias",
                                         "allowed",       "banned",
                                         "bitmask",       "query",
                                         "bad_words",     "dry_breakers",
                                         "order",         "draw",
                                         "stop_ids",      "stop_sequences",
                                         "forced_output", "thinking_start",
                                         "thinking_end",  "thinking_message",
                                         "watermark_key"};
    const char *text = frozen_vectors();
    for (size_t i = 0; i < COUNT(others); i++)
        assert_key_matters(text, others[i]);
    for (size_t i = 0; tkd_option_at(i); i++)
        assert_key_matters(text, tkd_option_at(i)->name);
    for (const char *const *rule = case_rule_names; *rule; rule++) {
        char needle[64];
        sprintf(needle, " %s", *rule);
        ck_assert_msg(some_case_needs(text, needle, "                                "),
                      "no case depends on %s", *rule);
    }
}
END_TEST

#define OPENING "format 2\ncases 1\ncase tiny\ncall probs\nvocab 2\nrow 0 0\nexpect returned 0\n"

static const struct {
    const char *text, *failure;
} corrupted[] = {
    {OPENING "expect probs 0.5 0.50000006\nend", "case tiny: probs[1] is 0.5, not 0.50000006"},
    {OPENING "banned 0\nexpect probs -0 1\nend", "case tiny: probs[0] is 0, not -0"},
    {OPENING "expect probs nan 0.5\nend", "case tiny: probs[0] is 0.5, not nan"},
    {OPENING "expect probs 0.5 0.5\nexpect status 33\nend", "case tiny: status[0] is 0, not 33"},
    {OPENING "digest probs 2 7\nend", "case tiny: probs[0 to 1] has another digest"},
    {OPENING "expect probs 0.5\nend", "probs is given with the wrong number of values"},
    {OPENING "expect probs 0.5 0.5x\nend", "probs is given with a value that is no number"},
    {OPENING "expect probs 0.5 0.5\nexpect ranks 1\nend", "ranks is not an output of this call"},
    {OPENING "uniforms 0 0\nend", "case tiny: an input has the wrong length"},
    {OPENING "top_q 1\nend", "line 8 "},
    {OPENING "top_k 1 2\nend", "line 8 "},
    {OPENING "rules UNKNOWN\nend", "line 8 "},
    {OPENING "order top_q\nend", "line 8 "},
    {OPENING "actions next jump\nend", "line 8 "},
    {OPENING "row 0\nend", "line 8 "},
    {OPENING "set 2:0\nend", "line 8 "},
    {OPENING "stride 3\nend", "line 8 "},
    {OPENING "expect probs 0.5 0.5\nend\ncase uncounted", "line 10 "},
    {OPENING, "line 7 "},
    {"format 3\ncases 1\n", "line 1 "},
    {"", "line 0 "},
};

START_TEST(a_failure_says_where) {
    /* A copy with no NUL after it, so that a sanitizer sees any read past the end. */
    size_t length = strlen(corrupted[_i].text);
    const char *text = memcpy(temporary(length, 1), corrupted[_i].text, length);
    vectors_result result = run_vectors(reference(), text, length, NULL);
    ck_assert_uint_eq(result.failed, 1);
    ck_assert_msg(strstr(result.first_failure, corrupted[_i].failure), "%s", result.first_failure);
}
END_TEST

void add_vectors_tests(TCase *tests) {
    add_backend_test(tests, every_case_is_reproduced);
    if (!is_light()) { /* these are about the file, and so alike in every build */
        tcase_add_test(tests, the_library_writes_the_file_from_its_inputs);
        tcase_add_test(tests, each_parameter_and_rule_decides_some_case);
    }
    tcase_add_loop_test(tests, a_failure_says_where, 0, (int)COUNT(corrupted));
}
