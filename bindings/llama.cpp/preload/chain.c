/* When a chain gets the sampler that draws, a fused sampler (fused/fused.h) replaces that sampler
 * and the known ones just before it. */
#include "fused/fused.h"
#include "notes.h"
#include "stock.h"

#include <stdlib.h>

#define MOST_SAMPLERS 32

typedef struct {
    tkd_llama_request request;
    char letters[MOST_SAMPLERS + 2];
    const struct llama_vocab *vocab;
    bool has_min_keep;
} chain_settings;

static bool is_named(const struct llama_sampler *sampler, const char *start) {
    return sampler && sampler->iface && sampler->iface->name &&
           strncmp(llama_sampler_name(sampler), start, strlen(start)) == 0;
}

/* llama.cpp marks a sampler whose settings turn it off. */
static bool is_off(const struct llama_sampler *sampler) { return is_named(sampler, "?"); }

static bool agree_on_min_keep(chain_settings *chain, int32_t min_keep) {
    min_keep = min_keep > 1 ? min_keep : 1;
    bool agrees = !chain->has_min_keep || chain->request.min_keep == min_keep;
    chain->request.min_keep = min_keep;
    chain->has_min_keep = true;
    return agrees;
}

/* Adds a sampler that comes before the draw. False for a chain that no request describes. */
static bool add_filter(chain_settings *chain, const sampler_note *note) {
    tkd_llama_request *request = &chain->request;
    const tkd_llama_request *given = &note->settings;
    size_t count = strlen(chain->letters);
    if (strchr(chain->letters, note->letter))
        return false;
    chain->letters[count] = note->letter;
    switch (note->letter) {
    case BIAS:
        request->logit_bias = given->logit_bias;
        request->logit_bias_count = given->logit_bias_count;
        return count == 0;
    case 'e':
        request->repeat_last_n = given->repeat_last_n;
        request->repeat_penalty = given->repeat_penalty;
        request->frequency_penalty = given->frequency_penalty;
        request->presence_penalty = given->presence_penalty;
        return true;
    case 'd':
        request->dry_multiplier = given->dry_base < 1 ? 0 : given->dry_multiplier; /* as libllama */
        request->dry_base = given->dry_base;
        request->dry_allowed_length = given->dry_allowed_length;
        request->dry_penalty_last_n = given->dry_penalty_last_n;
        request->dry_sequence_breakers = given->dry_sequence_breakers;
        request->dry_sequence_breaker_count = given->dry_sequence_breaker_count;
        chain->vocab = note->vocab;
        return true;
    case 's':
        request->top_n_sigma = given->top_n_sigma;
        return true;
    case 'k':
        request->top_k = given->top_k;
        return true;
    case 'y':
        request->typical_p = given->typical_p;
        return agree_on_min_keep(chain, given->min_keep);
    case 'p':
        request->top_p = given->top_p;
        return agree_on_min_keep(chain, given->min_keep);
    case 'm':
        request->min_p = given->min_p;
        return agree_on_min_keep(chain, given->min_keep);
    case 'x':
        request->xtc_probability = given->xtc_probability;
        request->xtc_threshold = given->xtc_threshold;
        request->seed = given->seed;
        return agree_on_min_keep(chain, given->min_keep);
    case 't':
        request->temperature = given->temperature;
        request->dynatemp_range = given->dynatemp_range;
        request->dynatemp_exponent = given->dynatemp_exponent;
        return true;
    default: /* an earlier draw */
        return false;
    }
}

/* Adds the sampler that ends the chain. False for a chain that no request describes. */
static bool add_draw(chain_settings *chain, const sampler_note *note) {
    tkd_llama_request *request = &chain->request;
    if (note->letter == GREEDY) { /* a temperature of 0, which replaces one just before it */
        char *temperature = strchr(chain->letters, 't');
        if (temperature && !temperature[1])
            *temperature = 0;
        return add_filter(chain, &(sampler_note){.letter = 't'});
    }
    request->seed = note->settings.seed;
    if (note->letter == DIST)
        return true;
    if (note->letter == ADAPTIVE_P) {
        chain->letters[strlen(chain->letters)] = 'a';
        request->adaptive_target = note->settings.adaptive_target;
        request->adaptive_decay = note->settings.adaptive_decay;
        return true;
    }
    request->mirostat = note->settings.mirostat;
    request->n_vocab = note->settings.n_vocab;
    request->mirostat_tau = note->settings.mirostat_tau;
    request->mirostat_eta = note->settings.mirostat_eta;
    return request->mirostat > 0 && !chain->letters[strspn(chain->letters, "bt")] &&
           !(request->dynatemp_range > 0);
}

static struct llama_sampler *sampler_for(const sampler_note *notes, size_t count) {
    chain_settings chain = {.request.temperature = 1};
    chain.request.samplers = chain.letters;
    bool fits = true;
    for (size_t i = 0; fits && i + 1 < count; i++)
        fits = is_off(notes[i].sampler) || add_filter(&chain, &notes[i]);
    const char *cause = "no single draw of tokendraw's does what the chain does";
    struct llama_sampler *own = NULL;
    if (fits && add_draw(&chain, &notes[count - 1]))
        own = tkd_llama_from_request(&chain.request, chain.vocab, &cause);
    if (!own)
        tkd_hand_back("a request", cause);
    return own;
}

static void replace_from(struct llama_sampler *chain, int32_t first, struct llama_sampler *own) {
    struct llama_sampler *replaced = llama_sampler_chain_init(llama_sampler_chain_default_params());
    struct llama_sampler *fused = tkd_fuse(own, replaced);
    if (!fused) {
        llama_sampler_free(own);
        llama_sampler_free(replaced);
        return;
    }
    while (stock()->chain_n(chain) > first)
        stock()->chain_add(replaced, stock()->chain_remove(chain, first));
    stock()->chain_add(chain, fused);
}

static void fuse(struct llama_sampler *chain) {
    int32_t end = stock()->chain_n(chain), first = end;
    while (first > 0 && end - first < MOST_SAMPLERS &&
           noted_letter(stock()->chain_get(chain, first - 1)))
        first--;
    for (int32_t i = 0; i < first; i++) {
        const struct llama_sampler *earlier = stock()->chain_get(chain, i);
        if (noted_letter(earlier) && !is_off(earlier))
            tkd_hand_back("the start of a chain", "it comes before a sampler that tokendraw lacks");
    }
    sampler_note notes[MOST_SAMPLERS];
    size_t count = 0;
    for (int32_t i = first; i < end; i++)
        notes[count++] = take_note(stock()->chain_get(chain, i));
    struct llama_sampler *own = count ? sampler_for(notes, count) : NULL;
    while (count)
        free(notes[--count].copies);
    if (own)
        replace_from(chain, first, own);
}

void llama_sampler_chain_add(struct llama_sampler *chain, struct llama_sampler *sampler) {
    stock()->chain_add(chain, sampler);
    char letter = noted_letter(sampler);
    if (letter != DIST && letter != GREEDY && letter != MIROSTAT && letter != ADAPTIVE_P)
        return;
    if (llama_perf_sampler(chain).n_sample)
        tkd_hand_back("a request", "its chain had accepted tokens before it was complete");
    else
        fuse(chain);
}
