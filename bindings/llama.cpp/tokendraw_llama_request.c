/* Translates llama.cpp's settings to tkd_params. bindings/python/tokendraw/_requests/llama.py does
 * the same in Python, and the two must agree. */
#include "tokendraw_llama_request.h"

#include <float.h>
#include <stdlib.h>

#define DEFAULT_ORDER "edskypmxt"
#define DEFAULT_DRY_BASE 1.75f
/* llama.cpp cuts a breaker's text, and the tokens that follow its first one, to these lengths. */
#define MOST_BREAKER_BYTES 40
#define MOST_BREAKER_TAIL 20

tkd_llama_request tkd_llama_default_request(void) {
    static const char *const breakers[] = {"\n", ":", "\"", "*"};
    return (tkd_llama_request){.seed = LLAMA_DEFAULT_SEED,
                               .samplers = DEFAULT_ORDER,
                               .top_k = 40,
                               .top_p = 0.95f,
                               .min_p = 0.05f,
                               .typical_p = 1,
                               .xtc_threshold = 0.1f,
                               .temperature = 0.8f,
                               .dynatemp_exponent = 1,
                               .repeat_last_n = 64,
                               .repeat_penalty = 1,
                               .dry_base = DEFAULT_DRY_BASE,
                               .dry_allowed_length = 2,
                               .dry_penalty_last_n = 64,
                               .dry_sequence_breakers = breakers,
                               .dry_sequence_breaker_count = sizeof breakers / sizeof *breakers,
                               .mirostat_tau = 5,
                               .mirostat_eta = 0.1f,
                               .adaptive_target = -1,
                               .adaptive_decay = 0.9f};
}

/* ---- Each sampler's settings. A NaN passes through, for tokendraw to refuse. ---- */

static float at_least_zero(float value) { return value < 0 ? 0 : value; }

static bool read_penalties(const tkd_llama_request *request, tkd_params *params) {
    if (request->repeat_last_n == 0 ||
        (request->repeat_penalty == 1 && request->frequency_penalty == 0 &&
         request->presence_penalty == 0))
        return false;
    params->penalty_window = request->repeat_last_n;
    params->repetition_penalty = request->repeat_penalty;
    params->frequency_penalty = request->frequency_penalty;
    params->presence_penalty = request->presence_penalty;
    return true;
}

static bool read_dry(const tkd_llama_request *request, tkd_params *params) {
    if (request->dry_multiplier == 0 || request->dry_penalty_last_n == 0)
        return false;
    params->dry_multiplier = request->dry_multiplier;
    params->dry_base = request->dry_base < 1 ? DEFAULT_DRY_BASE : request->dry_base;
    params->dry_allowed_length = request->dry_allowed_length;
    params->dry_window = request->dry_penalty_last_n;
    return true;
}

static bool read_fraction(float given, double *fraction) {
    if (given >= 1)
        return false;
    *fraction = at_least_zero(given);
    return true;
}

static bool read_xtc(const tkd_llama_request *request, tkd_params *params) {
    if (request->xtc_probability <= 0 || request->xtc_threshold > 0.5f)
        return false;
    params->xtc_probability = request->xtc_probability > 1 ? 1 : request->xtc_probability;
    params->xtc_threshold = at_least_zero(request->xtc_threshold);
    return true;
}

static bool read_temperature(const tkd_llama_request *request, tkd_params *params) {
    float temperature = request->temperature, range = request->dynatemp_range;
    params->temperature = at_least_zero(temperature);
    if (range <= 0 || temperature + range <= 0)
        return temperature != 1;
    if (temperature < 0) /* the same span, from 0 to temperature + range */
        params->temperature = range = (temperature + range) / 2;
    params->dynatemp_range = range;
    params->dynatemp_exponent = request->dynatemp_exponent;
    return true;
}

static float held_to(float value, float least, float most) {
    return value < least ? least : value > most ? most : value;
}

/* To tokendraw a target of 0 is off, so llama.cpp's 0 becomes FLT_MIN, which acts the same. */
static void read_adaptive_p(const tkd_llama_request *request, tkd_params *params) {
    if (request->adaptive_target < 0)
        return;
    params->adaptive_target = held_to(request->adaptive_target, FLT_MIN, 1);
    params->adaptive_decay = held_to(request->adaptive_decay, 0, 0.99f);
    params->adaptive_mean = request->adaptive_target;
}

/* Reads one sampler's settings. Returns, as the readers above do, whether the sampler is on. */
static bool read_sampler(char letter, const tkd_llama_request *request, tkd_params *params) {
    switch (letter) {
    case 'e':
        return read_penalties(request, params);
    case 'd':
        return read_dry(request, params);
    case 's':
        return (params->top_n_sigma = at_least_zero(request->top_n_sigma)) != 0;
    case 'k':
        return (params->top_k = request->top_k) > 0;
    case 'y':
        return read_fraction(request->typical_p, &params->typical_p);
    case 'p':
        return read_fraction(request->top_p, &params->top_p);
    case 'm':
        return (params->min_p = at_least_zero(request->min_p)) != 0;
    case 'x':
        return read_xtc(request, params);
    case 't':
        return read_temperature(request, params);
    case 'a': /* adaptive-p runs last, so it is not a part of the order */
        read_adaptive_p(request, params);
        return false;
    default: /* llama.cpp skips other letters */
        return false;
    }
}

/* ---- The samplers' order ---- */

static uint8_t step_of(char letter) {
    static const char letters[] = "stkpmyxed";
    static const uint8_t steps[] = {TKD_STEP_TOP_N_SIGMA, TKD_STEP_TEMPERATURE, TKD_STEP_TOP_K,
                                    TKD_STEP_TOP_P,       TKD_STEP_MIN_P,       TKD_STEP_TYPICAL,
                                    TKD_STEP_XTC,         TKD_STEP_PENALTIES,   TKD_STEP_DRY};
    return steps[strchr(letters, letter) - letters];
}

static bool set_order(const char *letters, tkd_params *params) {
    for (size_t i = 0; letters[i]; i++)
        if (memchr(letters, letters[i], i))
            return false;
    if (strncmp(letters, "de", 2) != 0) { /* edits in their usual place need no naming */
        letters += *letters == 'e';
        letters += *letters == 'd';
    }
    for (size_t i = 0; letters[i]; i++)
        params->order[i] = step_of(letters[i]);
    return true;
}

static bool read_chain(const tkd_llama_request *request, tkd_params *params) {
    char active[sizeof DEFAULT_ORDER] = "";
    size_t count = 0;
    for (const char *next = request->samplers ? request->samplers : ""; *next; next++) {
        char letter = *next;
        if (!read_sampler(letter, request, params))
            continue;
        if (letter == 'm' && params->min_p > 1) { /* one token even in a tie, as with top-p 0 */
            params->min_p = params->top_p = 0;
            count -= count && active[count - 1] == 'p';
            letter = 'p';
        }
        if (count == sizeof active - 1)
            return false;
        active[count++] = letter;
    }
    params->min_keep = request->min_keep > 0 ? request->min_keep : 0;
    return set_order(active, params);
}

/* Returns why the request cannot be served, or NULL. */
static const char *read_numbers(const tkd_llama_request *request, tkd_params *params) {
    tkd_preset_rules("llama.cpp", &params->rules);
    params->seed = request->seed;
    if (request->repeat_last_n < -1 || request->dry_penalty_last_n < -1)
        return "repeat_last_n and dry_penalty_last_n must be at least -1";
    if (request->mirostat == 0 && request->samplers && strchr(request->samplers, 'i'))
        return "tokendraw has no infill sampler";
    if (request->mirostat == 0)
        return read_chain(request, params) ? NULL : "the samplers name one twice";
    if (request->mirostat < 0 || request->mirostat > 2 || !(request->mirostat_tau > 0))
        return "mirostat must be 0, 1 or 2, with mirostat_tau above 0";
    params->mirostat_version = request->mirostat;
    params->temperature = at_least_zero(request->temperature);
    params->mirostat_tau = request->mirostat_tau;
    params->mirostat_eta = request->mirostat_eta;
    return NULL;
}

/* ---- DRY's breakers, from text to tokens ---- */

typedef struct {
    int32_t ids[TKD_MAX_BREAKERS], lengths[TKD_MAX_BREAKERS];
    size_t id_count, count;
} breaker_list;

/* Lists `token` as a breaker if its text holds the breaker's. If its text ends with the breaker's
 * start, lists `token` followed by the tokens of the rest. False if the list is full. */
static bool add_overlaps(breaker_list *list, const struct llama_vocab *vocab, llama_token token,
                         const char *text, size_t text_size, const char *breaker) {
    size_t size = 0;
    while (breaker && size < MOST_BREAKER_BYTES && breaker[size])
        size++;
    for (size_t start = 0; size && start < text_size; start++) {
        size_t overlap = text_size - start < size ? text_size - start : size;
        if (text[start] != breaker[0] || memcmp(text + start, breaker, overlap) != 0)
            continue;
        llama_token sequence[4 * MOST_BREAKER_BYTES] = {token};
        int32_t tail = overlap == size
                           ? 0
                           : llama_tokenize(vocab, breaker + overlap, (int32_t)(size - overlap),
                                            sequence + 1, 4 * MOST_BREAKER_BYTES - 1, false, false);
        size_t length = 1 + (size_t)(tail < MOST_BREAKER_TAIL ? tail : MOST_BREAKER_TAIL);
        if (tail < 0 || list->id_count + length > TKD_MAX_BREAKERS)
            return false;
        memcpy(list->ids + list->id_count, sequence, length * sizeof *sequence);
        list->id_count += length;
        list->lengths[list->count++] = (int32_t)length;
        if (overlap == size)
            break;
    }
    return true;
}

static const char *read_breakers(const tkd_llama_request *request, const struct llama_vocab *vocab,
                                 breaker_list *list, tkd_params *params) {
    if (!vocab || !request->dry_sequence_breakers)
        return "DRY's breakers need their strings and the vocabulary";
#ifdef LLAMA_DRY_MAX_SEQ_BREAKERS
    if (request->dry_sequence_breaker_count > LLAMA_DRY_MAX_SEQ_BREAKERS)
        return "DRY has more breakers than llama.cpp uses";
#endif
    for (llama_token token = 0; token < llama_vocab_n_tokens(vocab); token++) {
        char text[4096];
        int32_t size = llama_detokenize(vocab, &token, 1, text, sizeof text, false, true);
        for (size_t i = 0; i < request->dry_sequence_breaker_count; i++)
            if (size < 0 || !add_overlaps(list, vocab, token, text, (size_t)size,
                                          request->dry_sequence_breakers[i]))
                return "DRY's breakers come to more than 65536 tokens";
    }
    params->dry_breakers = (tkd_sequences){list->ids, list->lengths, list->count};
    return NULL;
}

/* Returns the least vocabulary that holds n_vocab and the biased ids. */
static int32_t read_bias(const tkd_llama_request *request, int32_t limit, tkd_bias *bias,
                         tkd_params *params) {
    int32_t width = request->n_vocab > 1 ? request->n_vocab : 1;
    params->bias = bias;
    for (size_t i = 0; i < request->logit_bias_count; i++) {
        llama_logit_bias entry = request->logit_bias[i];
        if (entry.token < 0 || entry.token >= limit)
            continue;
        bias[params->bias_count++] = (tkd_bias){entry.token, entry.bias};
        width = entry.token < width ? width : entry.token + 1;
    }
    return width;
}

static const char *make_sampler(const tkd_llama_request *request, const struct llama_vocab *vocab,
                                struct llama_sampler **sampler) {
    if (!request || (request->logit_bias_count && !request->logit_bias))
        return tkd_status_message(TKD_ERR_NULL);
    if (request->logit_bias_count > TKD_MAX_LIST)
        return tkd_status_message(TKD_ERR_BIAS);
    tkd_params params = tkd_default_params();
    const char *cause = read_numbers(request, &params);
    if (cause)
        return cause;

    /* One block for the sampler to own: the breakers, if there are any, and then the bias. */
    bool has_breakers = params.dry_multiplier != 0 && request->dry_sequence_breaker_count;
    size_t bias_offset = has_breakers ? sizeof(breaker_list) : 0;
    char *lists = calloc(1, bias_offset + (request->logit_bias_count + 1) * sizeof(tkd_bias));
    if (!lists)
        return tkd_status_message(TKD_ERR_MEMORY);
    int32_t limit = vocab ? llama_vocab_n_tokens(vocab) : TKD_MAX_VOCAB;
    int32_t width = read_bias(request, limit, (tkd_bias *)(lists + bias_offset), &params);
    if (has_breakers)
        cause = read_breakers(request, vocab, (breaker_list *)lists, &params);
    tkd_status status = TKD_OK;
    if (!cause)
        *sampler = tkd_llama_sampler(&params, vocab ? limit : width, &status);
    if (!*sampler) {
        free(lists);
        return cause ? cause : tkd_status_message(status);
    }
    tkd_llama_configure(*sampler, lists, request->seed == LLAMA_DEFAULT_SEED, !vocab);
    return NULL;
}

struct llama_sampler *tkd_llama_from_request(const tkd_llama_request *request,
                                             const struct llama_vocab *vocab, const char **cause) {
    struct llama_sampler *sampler = NULL;
    const char *problem = make_sampler(request, vocab, &sampler);
    if (cause)
        *cause = problem;
    return sampler;
}
