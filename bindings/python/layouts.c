#include "layouts.h"

/* NOLINTBEGIN(bugprone-sizeof-expression): the size of a pointer is what is meant. */
#define FIELD(type, name)                                                                          \
    { #name, offsetof(type, name), sizeof(((type *)0)->name) }

/* Those that tkd_option_at does not describe. */
const field params_fields[] = {FIELD(tkd_params, rules),
                               FIELD(tkd_params, seed),
                               FIELD(tkd_params, step),
                               FIELD(tkd_params, order),
                               FIELD(tkd_params, draw),
                               FIELD(tkd_params, stream),
                               FIELD(tkd_params, uniforms),
                               FIELD(tkd_params, prompt.ids),
                               FIELD(tkd_params, prompt.count),
                               FIELD(tkd_params, output.ids),
                               FIELD(tkd_params, output.count),
                               FIELD(tkd_params, counts),
                               FIELD(tkd_params, counts_count),
                               FIELD(tkd_params, bias),
                               FIELD(tkd_params, bias_count),
                               FIELD(tkd_params, allowed.ids),
                               FIELD(tkd_params, allowed.count),
                               FIELD(tkd_params, banned.ids),
                               FIELD(tkd_params, banned.count),
                               FIELD(tkd_params, bitmask),
                               FIELD(tkd_params, bitmask_words),
                               FIELD(tkd_params, query.ids),
                               FIELD(tkd_params, query.count),
                               FIELD(tkd_params, bad_words.ids),
                               FIELD(tkd_params, bad_words.lengths),
                               FIELD(tkd_params, bad_words.count),
                               FIELD(tkd_params, dry_breakers.ids),
                               FIELD(tkd_params, dry_breakers.lengths),
                               FIELD(tkd_params, dry_breakers.count),
                               {NULL, 0, 0}};

const field batch_fields[] = {FIELD(tkd_batch, dtype),
                              FIELD(tkd_batch, logits),
                              FIELD(tkd_batch, rows),
                              FIELD(tkd_batch, vocab),
                              FIELD(tkd_batch, stride),
                              FIELD(tkd_batch, params),
                              FIELD(tkd_batch, params_count),
                              FIELD(tkd_batch, row_indices),
                              FIELD(tkd_batch, row_index_count),
                              FIELD(tkd_batch, row_pointers),
                              {NULL, 0, 0}};

const field outputs_fields[] = {FIELD(tkd_outputs, draws),       FIELD(tkd_outputs, tokens),
                                FIELD(tkd_outputs, status),      FIELD(tkd_outputs, logprobs),
                                FIELD(tkd_outputs, ranks),       FIELD(tkd_outputs, top_n),
                                FIELD(tkd_outputs, top_ids),     FIELD(tkd_outputs, top_logprobs),
                                FIELD(tkd_outputs, query_width), FIELD(tkd_outputs, query_logprobs),
                                FIELD(tkd_outputs, kept_width),  FIELD(tkd_outputs, kept_ids),
                                FIELD(tkd_outputs, kept_probs),  FIELD(tkd_outputs, kept_counts),
                                FIELD(tkd_outputs, probs),       FIELD(tkd_outputs, mirostat_mu),
                                FIELD(tkd_outputs, top_wanted),  FIELD(tkd_outputs, adaptive_mean),
                                FIELD(tkd_outputs, entropy),     {NULL, 0, 0}};

const field drafts_fields[] = {FIELD(tkd_drafts, requests),      FIELD(tkd_drafts, lengths),
                               FIELD(tkd_drafts, tokens),        FIELD(tkd_drafts, probs),
                               FIELD(tkd_drafts, probs_stride),  FIELD(tkd_drafts, bitmasks),
                               FIELD(tkd_drafts, bitmask_words), FIELD(tkd_drafts, accepted),
                               FIELD(tkd_drafts, next_tokens),   FIELD(tkd_drafts, status),
                               FIELD(tkd_drafts, draft_vocab),   FIELD(tkd_drafts, parents),
                               FIELD(tkd_drafts, path),          {NULL, 0, 0}};

const field beams_fields[] = {FIELD(tkd_beams, beams),       FIELD(tkd_beams, width),
                              FIELD(tkd_beams, scores),      FIELD(tkd_beams, next_beams),
                              FIELD(tkd_beams, next_tokens), FIELD(tkd_beams, next_scores),
                              FIELD(tkd_beams, status),      {NULL, 0, 0}};
/* NOLINTEND(bugprone-sizeof-expression) */

#define RULE(name)                                                                                 \
    { #name, TKD_RULE_##name }

const constant rule_constants[] = {RULE(BIAS_AFTER_PENALTIES),
                                   RULE(REPETITION_BELOW_ONE),
                                   RULE(REPETITION_SKIPS_PROMPT),
                                   RULE(FREQUENCY_COUNTS_PROMPT),
                                   RULE(WINDOW_OF_64),
                                   RULE(TEMPERATURE_LAST),
                                   RULE(TOP_K_KEEPS_TIES),
                                   RULE(TOP_P_OF_WHOLE_ROW),
                                   RULE(TOP_P_EXCEEDS),
                                   RULE(MIN_P_FIRST),
                                   RULE(TYPICAL_FIRST),
                                   RULE(TYPICAL_EXCEEDS),
                                   RULE(RANK_COUNTS_TIES),
                                   RULE(LOGPROBS_PROCESSED),
                                   RULE(LOGPROBS_UNTRUNCATED),
                                   RULE(TOLERATE_NON_FINITE),
                                   RULE(SKIP_LOGPROBS),
                                   RULE(BAD_WORDS_SKIP_PROMPT),
                                   RULE(TOP_K_IGNORES_MIN_KEEP),
                                   RULE(HISTORY_HOLDS_ANY_ID),
                                   RULE(GREEDY_LOGPROBS_UNTRUNCATED),
                                   RULE(MASK_LOW_LOGITS),
                                   RULE(LOGPROBS_RAW),
                                   {NULL, 0}};

#define STATUS(name)                                                                               \
    { #name, TKD_ERR_##name }

/* Those that Python gives, or has its own words for, beside the options' own. */
const constant status_constants[] = {
    STATUS(PRESET),       STATUS(ROW_INDEX),  STATUS(RULES),       STATUS(UNIFORM),
    STATUS(PROMPT),       STATUS(OUTPUT),     STATUS(COUNTS),      STATUS(BIAS),
    STATUS(ALLOWED),      STATUS(BANNED),     STATUS(BITMASK),     STATUS(QUERY),
    STATUS(BAD_WORDS),    STATUS(DRY),        STATUS(DRAFT),       STATUS(DRAFT_PROBS),
    STATUS(DRAFT_PARAMS), STATUS(BEAM_SCORE), STATUS(TOP_WANTED),  STATUS(SEED),
    STATUS(ORDER),        STATUS(DRAW),       STATUS(ROW_POINTER), STATUS(NOT_ON_GPU),
    STATUS(CUDA),         {NULL, 0}};
