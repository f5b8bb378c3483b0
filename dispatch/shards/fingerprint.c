#include "fingerprint.h"

#include "../formats/hash.h"
#include "../params/options.h"
#include "../params/param_lists.h"
#include "steps/table.h"

static uint64_t mix_list(uint64_t hash, const void *words, size_t count) {
    return tkd_mix_words(hash, words, count, false);
}

static uint64_t mix_sequences(uint64_t hash, tkd_sequences sequences) {
    size_t ids = 0;
    for (size_t i = 0; i < sequences.count; i++)
        ids += (size_t)sequences.lengths[i];
    return mix_list(mix_list(hash, sequences.lengths, sequences.count), sequences.ids, ids);
}

/* The order of the counts follows a history's past, which ranks need not share. */
static uint64_t mix_history(uint64_t hash, const tkd_params *params) {
    uint64_t sum = 0;
    for (size_t i = 0; i < params->counts_count; i++) {
        tkd_count count = params->counts[i];
        sum += tkd_mix(tkd_mix(0, (uint32_t)count.id),
                       (uint64_t)count.in_prompt << 32 | count.in_output);
    }
    hash = tkd_mix(hash, sum);
    if (params->counts && !tkd_reads_history(params))
        return hash;
    hash = mix_list(hash, params->prompt.ids, params->prompt.count);
    return mix_list(hash, params->output.ids, params->output.count);
}

/* An empty list changes nothing, so the fingerprint of format 1 stands. */
static uint64_t mix_unless_empty(uint64_t hash, const tkd_params *params, tkd_list_kind kind) {
    tkd_param_list list = tkd_get_list(params, kind);
    if (!list.count)
        return hash;
    hash = mix_list(tkd_mix_text(hash, tkd_list_name(kind)), list.lengths,
                    tkd_length_words(kind, list.count));
    return mix_list(hash, list.entries, tkd_entry_words(kind, list));
}

static uint64_t mix_lists(uint64_t hash, const tkd_params *params) {
    _Static_assert(sizeof(tkd_bias) == 2 * sizeof(uint32_t), "a bias is two words");
    hash = mix_history(hash, params);
    hash = mix_list(hash, params->bias, 2 * params->bias_count);
    hash = mix_list(hash, params->allowed.ids, params->allowed.ids ? params->allowed.count : 0);
    hash = mix_list(hash, params->banned.ids, params->banned.count);
    hash = mix_list(hash, params->bitmask, params->bitmask_words);
    hash = mix_list(hash, params->query.ids, params->query.count);
    for (tkd_list_kind kind = TKD_LIST_DRY_BREAKERS + 1; kind < TKD_LIST_COUNT; kind++)
        hash = mix_unless_empty(hash, params, kind);
    return mix_sequences(mix_sequences(hash, params->bad_words), params->dry_breakers);
}

static uint64_t mix_outputs(uint64_t hash, const tkd_outputs *outputs) {
    const void *arrays[] = {outputs->tokens,      outputs->logprobs, outputs->ranks,
                            outputs->kept_counts, outputs->probs,    outputs->entropy};
    uint64_t wanted = 0;
    for (size_t i = 0; i < sizeof arrays / sizeof *arrays; i++)
        wanted |= (uint64_t)(arrays[i] != NULL) << i;
    hash = tkd_mix(tkd_mix(hash, wanted), outputs->draws);
    return tkd_mix(tkd_mix(tkd_mix(hash, outputs->top_n), outputs->query_width),
                   outputs->kept_width);
}

uint64_t tkd_fingerprint_row(uint64_t hash, const tkd_params *params, const tkd_outputs *outputs) {
    uint64_t seed = params->seed == TKD_NO_SEED ? 0 : params->seed;    /* as format 1 has it */
    uint32_t rules = params->rules & ~(uint32_t)TKD_RULE_LOGPROBS_RAW; /* a rule for scores only */
    hash = tkd_mix(tkd_mix(hash, seed), params->step);
    hash = tkd_mix(tkd_mix(tkd_mix(hash, params->stream), rules), params->draw);
    if (tkd_has_watermark(params)) /* 32 bits of a hash: too few to give the key away */
        hash = tkd_mix(hash, tkd_watermark_of(params->watermark_key, &(int32_t){-1}, 1).kind);
    for (size_t i = 0; i < TKD_MAX_ORDER && params->order[i]; i++)
        hash = tkd_mix(hash, params->order[i]);
    for (uint32_t i = 0; params->uniforms && outputs->tokens && i < outputs->draws; i++)
        hash = tkd_mix_double(hash, params->uniforms[i]);
    return mix_outputs(mix_lists(tkd_mix(hash, tkd_hash_options(params)), params), outputs);
}
