#include "steps/table.h"

extern const tkd_step tkd_bias_step, tkd_penalties_step, tkd_dry_step, tkd_banned_step,
    tkd_ngram_step, tkd_bad_words_step, tkd_top_n_sigma_step, tkd_temperature_step, tkd_top_p_step,
    tkd_top_k_step, tkd_min_p_step, tkd_typical_step, tkd_epsilon_step, tkd_eta_step, tkd_xtc_step,
    tkd_mirostat_step, tkd_top_h_step, tkd_adaptive_p_step, tkd_min_tokens_step, tkd_stops_step,
    tkd_forced_step, tkd_thinking_step, tkd_watermark_step;

const tkd_step_slot tkd_step_slots[] = {
    {.step = &tkd_bias_step, .unless = TKD_RULE_BIAS_AFTER_PENALTIES},
    {.step = &tkd_penalties_step},
    {.step = &tkd_dry_step},
    {.step = &tkd_bias_step, .when = TKD_RULE_BIAS_AFTER_PENALTIES},
    {.step = &tkd_banned_step},
    {.step = &tkd_ngram_step},
    {.step = &tkd_bad_words_step},
    {.step = &tkd_min_tokens_step},

    {.step = &tkd_top_n_sigma_step},
    {.step = &tkd_temperature_step, .unless = TKD_RULE_TEMPERATURE_LAST},
    {.step = &tkd_top_h_step},
    {.step = &tkd_top_p_step, .when = TKD_RULE_TOP_P_OF_WHOLE_ROW},
    {.step = &tkd_top_k_step},
    {.step = &tkd_min_p_step, .when = TKD_RULE_MIN_P_FIRST},
    {.step = &tkd_typical_step, .when = TKD_RULE_TYPICAL_FIRST},
    {.step = &tkd_top_p_step, .unless = TKD_RULE_TOP_P_OF_WHOLE_ROW},
    {.step = &tkd_min_p_step, .unless = TKD_RULE_MIN_P_FIRST},
    {.step = &tkd_typical_step, .unless = TKD_RULE_TYPICAL_FIRST},
    {.step = &tkd_epsilon_step},
    {.step = &tkd_eta_step},
    {.step = &tkd_xtc_step},
    {.step = &tkd_temperature_step, .when = TKD_RULE_TEMPERATURE_LAST},
    {.step = &tkd_mirostat_step},
    {.step = &tkd_adaptive_p_step},

    {.step = &tkd_stops_step},
    {.step = &tkd_forced_step},
    {.step = &tkd_thinking_step},
    {.step = &tkd_watermark_step},
};

const size_t tkd_step_slot_count = sizeof tkd_step_slots / sizeof *tkd_step_slots;
_Static_assert(sizeof tkd_step_slots / sizeof *tkd_step_slots <= TKD_MAX_STEP_SLOTS,
               "a plan must hold them");

const tkd_step *const tkd_stateful_steps[] = {&tkd_mirostat_step, &tkd_adaptive_p_step};

const tkd_step *tkd_step_numbered(uint32_t number) {
    for (size_t i = 0; number && i < tkd_step_slot_count; i++)
        if (tkd_step_slots[i].step->number == number)
            return tkd_step_slots[i].step;
    return NULL;
}

bool tkd_reads_history(const tkd_params *params) {
    for (size_t i = 0; i < tkd_step_slot_count; i++)
        if (tkd_step_slots[i].step->reads_history && tkd_step_slots[i].step->is_on(params))
            return true;
    return false;
}

bool tkd_has_state(const tkd_params *params) {
    for (size_t i = 0; i < TKD_STATE_COUNT; i++)
        if (tkd_stateful_steps[i]->is_on(params))
            return true;
    return false;
}
