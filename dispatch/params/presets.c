/* Each engine's rules. docs/engines.md says what each was checked against. */
#include "tokendraw.h"

#define EVERY_ENGINE (TKD_RULE_REPETITION_BELOW_ONE | TKD_RULE_HISTORY_HOLDS_ANY_ID)

static const struct {
    const char *name;
    uint32_t rules;
} presets[] = {
    {"default", 0},
    {"transformers", EVERY_ENGINE | TKD_RULE_TOP_K_KEEPS_TIES | TKD_RULE_LOGPROBS_PROCESSED |
                         TKD_RULE_GREEDY_LOGPROBS_UNTRUNCATED},
    {"vllm", EVERY_ENGINE | TKD_RULE_MIN_P_FIRST | TKD_RULE_RANK_COUNTS_TIES |
                 TKD_RULE_BAD_WORDS_SKIP_PROMPT | TKD_RULE_GREEDY_LOGPROBS_UNTRUNCATED |
                 TKD_RULE_LOGPROBS_RAW},
    {"llama.cpp", EVERY_ENGINE | TKD_RULE_FREQUENCY_COUNTS_PROMPT | TKD_RULE_WINDOW_OF_64 |
                      TKD_RULE_TEMPERATURE_LAST | TKD_RULE_TYPICAL_FIRST |
                      TKD_RULE_TYPICAL_EXCEEDS | TKD_RULE_TOP_K_IGNORES_MIN_KEEP |
                      TKD_RULE_LOGPROBS_RAW},
    {"sglang", EVERY_ENGINE | TKD_RULE_BIAS_AFTER_PENALTIES | TKD_RULE_REPETITION_SKIPS_PROMPT |
                   TKD_RULE_TOP_P_OF_WHOLE_ROW | TKD_RULE_TOP_P_EXCEEDS |
                   TKD_RULE_LOGPROBS_UNTRUNCATED},
};

tkd_status tkd_preset_rules(const char *preset, uint32_t *rules) {
    if (!preset || !rules)
        return TKD_ERR_NULL;
    for (size_t i = 0; i < sizeof presets / sizeof *presets; i++) {
        if (strcmp(preset, presets[i].name) == 0) {
            *rules = presets[i].rules;
            return TKD_OK;
        }
    }
    return TKD_ERR_PRESET;
}
