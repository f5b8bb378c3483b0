/* The repetition, frequency and presence penalties. */
#include "request/validity.h"
#include "steps/step.h"

static const tkd_option options[] = {
    TKD_OPTION(repetition_penalty, TKD_ERR_REPETITION_PENALTY,
               TKD_RANGE(FLT_TRUE_MIN, FLT_MAX,
                         "finite and at least 1, or above 0 under an engine's preset"),
               1, "divides a repeated token's logit"),
    TKD_OPTION(frequency_penalty, TKD_ERR_FREQUENCY_PENALTY, TKD_FINITE, 0,
               "subtracted for each use of a token"),
    TKD_OPTION(presence_penalty, TKD_ERR_PRESENCE_PENALTY, TKD_FINITE, 0,
               "subtracted from a token that was used"),
    TKD_OPTION(penalty_window, TKD_ERR_PENALTY_WINDOW, TKD_INTEGER_FROM(-1), 0,
               "count only the last N tokens"),
};

static const char *field_at_fault(const tkd_params *params, size_t vocab) {
    (void)vocab;
    return tkd_valid_repetition(params) ? NULL : "repetition_penalty";
}

static bool only_lowers(const tkd_params *params) {
    return params->repetition_penalty >= 1 && params->frequency_penalty >= 0 &&
           params->presence_penalty >= 0;
}

static size_t breadth(const tkd_request *request) {
    if (tkd_reads_counts(request))
        return request->params->counts_count;
    return tkd_min_size(tkd_history_length(request), tkd_penalty_window(request->params));
}

/* A counter's top bit says that the repetition penalty applies; the rest is the frequency count. */
#define REPEATED 0x80000000u
#define PREFETCH_AHEAD 24 /* tokens */

/* What a token adds to its counter, which depends on the part of the history that it is in. */
typedef struct {
    uint32_t repeated, occurrences;
} effect;

static const effect of_output = {REPEATED, 1};

static effect of_prompt(const tkd_params *params) {
    return (effect){tkd_rule(params, TKD_RULE_REPETITION_SKIPS_PROMPT) ? 0 : REPEATED,
                    tkd_rule(params, TKD_RULE_FREQUENCY_COUNTS_PROMPT)};
}

static inline void count_token(tkd_counting *counting, int32_t id, effect each) {
    counting->counters[id] = (tkd_counter_of(counting, id) + each.occurrences) | each.repeated;
}

static inline void add_count(tkd_counting *counting, tkd_count more, effect prompt) {
    uint32_t counter = tkd_counter_of(counting, more.id);
    uint32_t repeated = (counter & REPEATED) | (more.in_output ? REPEATED : 0) |
                        (more.in_prompt ? prompt.repeated : 0);
    uint32_t occurrences = more.in_output + more.in_prompt * prompt.occurrences;
    counting->counters[more.id] = repeated | tkd_add_count(counter & ~REPEATED, occurrences);
}

/* Counts the last `*window` of `tokens`, and takes them off the window. `wanted` holds the only
 * tokens to count, or is NULL for all. */
static inline void count_tokens(tkd_counting *counting, const uint64_t *wanted, tkd_ids tokens,
                                const tkd_request *request, effect each, size_t *window) {
    size_t first_id = request->first_id, vocab = request->vocab;
    size_t first = tokens.count - tkd_min_size(tokens.count, *window);
    *window -= tokens.count - first;
    /* In real text many of the tokens are wanted, so a branch for each would be mispredicted. */
    for (size_t i = first; wanted && i < tokens.count;) {
        int32_t found[TKD_CHUNK];
        size_t count = 0;
        for (size_t end = tkd_min_size(i + TKD_CHUNK, tokens.count); i < end; i++) {
            int32_t id = found[count] = tkd_local_id(first_id, tokens.ids[i]);
            if (tkd_is_token(id, vocab))
                count += tkd_has(wanted, id);
        }
        for (size_t j = 0; j < count; j++)
            /* NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): count grows by 1 at most. */
            count_token(counting, found[j], each);
    }
    for (size_t i = first; !wanted && i < tokens.count; i++) {
        int32_t id = tkd_local_id(first_id, tokens.ids[i]);
        size_t ahead = tkd_min_size(i + PREFETCH_AHEAD, tokens.count - 1);
        tkd_prefetch_token(counting, tkd_local_id(first_id, tokens.ids[ahead]));
        if (tkd_is_token(id, vocab))
            count_token(counting, id, each);
    }
}

static inline void add_counts(tkd_counting *counting, const tkd_request *request) {
    const tkd_params *params = request->params;
    const tkd_count *counts = params->counts;
    size_t first_id = request->first_id, vocab = request->vocab;
    effect prompt = of_prompt(params);
    for (size_t i = 0, length = params->counts_count; i < length; i++) {
        tkd_count more = counts[i];
        more.id = tkd_local_id(first_id, more.id);
        size_t ahead = tkd_min_size(i + PREFETCH_AHEAD, length - 1);
        tkd_prefetch_token(counting, tkd_local_id(first_id, counts[ahead].id));
        if (tkd_is_token(more.id, vocab))
            add_count(counting, more, prompt);
    }
}

#define AT_ONCE 4 /* counts that are tested with one branch */

/* A long history spends its time here, so there is one branch for several counts. */
static inline bool may_want_any(const tkd_count *counts, const uint64_t *wanted, size_t first_id,
                                uint32_t vocab) {
    uint64_t found = 0;
    for (size_t i = 0; i < AT_ONCE; i++) {
        uint32_t id = (uint32_t)tkd_local_id(first_id, counts[i].id);
        id = id < vocab - 1 ? id : vocab - 1;
        found |= wanted[id / TKD_BLOCK] >> id % TKD_BLOCK;
    }
    return found & 1;
}

static inline void add_wanted_counts(tkd_counting *counting, const uint64_t *wanted,
                                     const tkd_request *request) {
    const tkd_params *params = request->params;
    const tkd_count *counts = params->counts;
    size_t first_id = request->first_id, vocab = request->vocab;
    for (size_t i = 0, length = params->counts_count; i < length;) {
        while (i + AT_ONCE <= length &&
               !may_want_any(counts + i, wanted, first_id, (uint32_t)vocab))
            i += AT_ONCE;
        for (size_t end = tkd_min_size(i + AT_ONCE, length); i < end; i++) {
            tkd_count more = counts[i];
            more.id = tkd_local_id(first_id, more.id);
            if (tkd_is_token(more.id, vocab) && tkd_has(wanted, more.id))
                add_count(counting, more, of_prompt(params));
        }
    }
}

static void count_history(tkd_edits *edits) {
    const tkd_request *request = edits->request;
    const tkd_params *params = edits->params;
    size_t window = tkd_penalty_window(params);
    effect prompt = of_prompt(params);
    const uint64_t *wanted = edits->is_sparse ? edits->visible : NULL;
    tkd_counting counting = tkd_start_counting(edits);
    count_tokens(&counting, wanted, request->draft, request, of_output, &window);
    if (tkd_reads_counts(request) && wanted) {
        add_wanted_counts(&counting, wanted, request);
    } else if (tkd_reads_counts(request)) {
        add_counts(&counting, request);
    } else {
        count_tokens(&counting, wanted, params->output, request, of_output, &window);
        if (prompt.occurrences || (prompt.repeated && params->repetition_penalty != 1))
            count_tokens(&counting, wanted, params->prompt, request, prompt, &window);
    }
    tkd_stop_counting(edits, &counting);
}

/* tkd_repeat and tkd_count_penalty, with look-ups in place of branches that a history would
 * mispredict. Where a penalty does not apply, its operand changes no bit. */
static void penalise(tkd_edits *edits) {
    const tkd_params *params = edits->params;
    const float repetition[] = {1, params->repetition_penalty};
    const float presence[] = {0, params->presence_penalty}, frequency = params->frequency_penalty;
    const float temperature = edits->temperature;
    const uint32_t *counters = edits->scratch->counters;
    count_history(edits);
    for (size_t i = 0; i < edits->count; i++) {
        int32_t id = edits->ids[i];
        uint32_t count = counters[id] & ~REPEATED;
        float logit = edits->logits[id];
        bool is_repeated = counters[id] & REPEATED, is_positive = logit > 0;
        logit =
            logit * repetition[is_repeated & !is_positive] / repetition[is_repeated & is_positive];
        float penalty = (float)(int32_t)count * frequency + presence[count != 0];
        edits->logits[id] = tkd_subtract(logit, penalty * temperature);
    }
}

const tkd_step tkd_penalties_step = {
    .number = TKD_STEP_PENALTIES,
    .name = "penalties",
    .options = TKD_OPTIONS(options),
    .field_at_fault = field_at_fault,
    .status = TKD_ERR_REPETITION_PENALTY,
    .is_on = tkd_has_penalties,
    .edit = penalise,
    .only_lowers = only_lowers,
    .breadth = breadth,
};
