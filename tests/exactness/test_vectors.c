/* The release's frozen vectors on every backend, and proof that their runner can fail. */
#include "support/support.h"
#include "vectors/vectors.h"

#define MOST_BYTES (1 << 20)

START_TEST(the_release_is_reproduced) {
    char *text = temporary(MOST_BYTES, 1);
    FILE *file = fopen(ROOT "/tools/vectors/release-0.1.0.txt", "rb");
    ck_assert_ptr_nonnull(file);
    size_t length = fread(text, 1, MOST_BYTES, file);
    fclose(file);
    vectors_result result = run_vectors(BACKEND, text, length, stderr);
    ck_assert_msg(!result.failed, "%zu failed on %s, first %s", result.failed,
                  tkd_backend_name((size_t)_i), result.first_failure);
    ck_assert_uint_ge(result.passed, 379);
}
END_TEST

#define OPENING "format 1\ncases 1\ncase tiny\ncall probs\nvocab 2\nrow 0 0\nexpect returned 0\n"

static const struct {
    const char *text, *failure;
} spoiled[] = {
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
    {OPENING "row 0\nend", "line 8 "},
    {OPENING "set 2:0\nend", "line 8 "},
    {OPENING "stride 3\nend", "line 8 "},
    {OPENING "expect probs 0.5 0.5\nend\ncase uncounted", "line 10 "},
    {OPENING, "line 7 "},
    {"format 2\ncases 1\n", "line 1 "},
    {"", "line 0 "},
};

START_TEST(a_failure_says_where) {
    /* A copy with no NUL after it, so that a sanitizer sees any read past the end. */
    size_t length = strlen(spoiled[_i].text);
    const char *text = memcpy(temporary(length, 1), spoiled[_i].text, length);
    vectors_result result = run_vectors(reference(), text, length, NULL);
    ck_assert_uint_eq(result.failed, 1);
    ck_assert_msg(strstr(result.first_failure, spoiled[_i].failure), "%s", result.first_failure);
}
END_TEST

void add_vectors_tests(TCase *tests) {
    add_backend_test(tests, the_release_is_reproduced);
    tcase_add_loop_test(tests, a_failure_says_where, 0, (int)COUNT(spoiled));
}
