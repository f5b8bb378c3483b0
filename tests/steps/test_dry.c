/* The penalties that DRY gives to repeats, including one longer than the limit. */
#include "support/support.h"

START_TEST(dry) {
    const float logits[5] = {0};
    tkd_params params = seeded_params();
    params.prompt = IDS(0, 1, 2, 3, 1, 2);
    params.output = IDS(4, 0, 1, 2);
    params.dry_multiplier = 1;
    params.dry_base = 3;
    assert_close(edited_of(BACKEND, params, logits, 5), FLOATS(0, 0, 0, -3, -1));
    params.dry_window = 7;
    assert_close(edited_of(BACKEND, params, logits, 5), FLOATS(0, 0, 0, 0, -1));
    params.dry_window = 0;
    params.dry_breakers = (tkd_sequences){IDS(4, 0).ids, IDS(2).ids, 1};
    assert_close(edited_of(BACKEND, params, logits, 5), FLOATS(0, 0, 0, -1, -1));
    params.dry_breakers.lengths = IDS(1).ids;
    assert_close(edited_of(BACKEND, params, logits, 5), FLOATS(0, 0, 0, -3, 0));
}
END_TEST

START_TEST(a_repeat_longer_than_the_limit) {
    tkd_params params = seeded_params();
    params.output = (tkd_ids){temporary(TKD_MAX_MATCH + 300, sizeof(int32_t)), TKD_MAX_MATCH + 300};
    params.dry_multiplier = 1;
    params.dry_base = 2;
    params.dry_allowed_length = TKD_MAX_MATCH - 3;
    assert_close(edited_of(BACKEND, params, FLOATS(0, 0)), FLOATS(-8, 0));
    params.no_repeat_ngram_size = TKD_MAX_MATCH;
    assert_close(edited_of(BACKEND, params, FLOATS(0, 0)), FLOATS(NONE, 0));
}
END_TEST

void add_dry_tests(TCase *tests) {
    add_backend_test(tests, dry);
    add_backend_test(tests, a_repeat_longer_than_the_limit);
}
