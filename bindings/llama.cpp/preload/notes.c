/* Replaces llama.cpp's constructors, to note their arguments. Each still returns llama.cpp's own
 * sampler, unchanged. */
#include "notes.h"

#include "stock.h"

#include <pthread.h>
#include <stdlib.h>

/* A note lasts until its sampler's chain is complete, so there are few. If a note is lost, its
 * sampler is left to llama.cpp. */
#define MOST_NOTES 256

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static sampler_note notes[MOST_NOTES];
static size_t note_count;
/* llama.cpp clones through its constructors, and then copies state that a note would lack. */
static _Thread_local int clone_depth;

static sampler_note *find(const struct llama_sampler *sampler) {
    for (size_t i = note_count; sampler && i-- > 0;)
        if (notes[i].sampler == sampler && notes[i].state == sampler->ctx)
            return &notes[i];
    return NULL;
}

static sampler_note remove_note(sampler_note *entry) {
    sampler_note note = *entry;
    memmove(entry, entry + 1, (size_t)(&notes[--note_count] - entry) * sizeof *entry);
    return note;
}

char noted_letter(const struct llama_sampler *sampler) {
    pthread_mutex_lock(&lock);
    const sampler_note *note = find(sampler);
    char letter = (char)(note ? note->letter : 0);
    pthread_mutex_unlock(&lock);
    return letter;
}

sampler_note take_note(const struct llama_sampler *sampler) {
    pthread_mutex_lock(&lock);
    sampler_note *entry = find(sampler);
    sampler_note note = entry ? remove_note(entry) : (sampler_note){0};
    pthread_mutex_unlock(&lock);
    return note;
}

static struct llama_sampler *with_note(struct llama_sampler *sampler, sampler_note note) {
    if (!sampler || clone_depth) {
        free(note.copies);
        return sampler;
    }
    note.sampler = sampler;
    note.state = sampler->ctx;
    pthread_mutex_lock(&lock);
    if (note_count == MOST_NOTES)
        free(remove_note(notes).copies);
    notes[note_count++] = note;
    pthread_mutex_unlock(&lock);
    return sampler;
}

static struct llama_sampler *noted(struct llama_sampler *sampler, char letter,
                                   tkd_llama_request settings) {
    return with_note(sampler, (sampler_note){.letter = letter, .settings = settings});
}

struct llama_sampler *llama_sampler_clone(const struct llama_sampler *sampler) {
    clone_depth++;
    struct llama_sampler *copy = stock()->clone(sampler);
    clone_depth--;
    return copy;
}

void llama_sampler_free(struct llama_sampler *sampler) {
    free(take_note(sampler).copies);
    stock()->free(sampler);
}

static int32_t narrow(size_t count) { return count < INT32_MAX ? (int32_t)count : INT32_MAX; }

struct llama_sampler *llama_sampler_init_logit_bias(int32_t vocab, int32_t count,
                                                    const llama_logit_bias *bias) {
    struct llama_sampler *sampler = stock()->init_logit_bias(vocab, count, bias);
    size_t entries = count > 0 ? (size_t)count : 0, kept = 0;
    llama_logit_bias *copy = calloc(entries + 1, sizeof *copy);
    if (!copy)
        return sampler;
    for (size_t i = 0; i < entries; i++)
        if (bias[i].token < vocab || vocab <= 0)
            copy[kept++] = bias[i];
    tkd_llama_request settings = {.logit_bias = copy, .logit_bias_count = kept};
    return with_note(sampler, (sampler_note){.letter = BIAS, .settings = settings, .copies = copy});
}

#if TKD_LLAMA_PENALTIES_TAKE_VOCAB
struct llama_sampler *llama_sampler_init_penalties(int32_t vocab, int32_t last_n, float repeat,
                                                   float frequency, float presence) {
    struct llama_sampler *sampler =
        stock()->init_penalties(vocab, last_n, repeat, frequency, presence);
#else
struct llama_sampler *llama_sampler_init_penalties(int32_t last_n, float repeat, float frequency,
                                                   float presence) {
    struct llama_sampler *sampler = stock()->init_penalties(last_n, repeat, frequency, presence);
#endif
    /* To libllama a last_n of -1 is off. Only llama-server makes it the size of the context. */
    return noted(sampler, 'e',
                 (tkd_llama_request){.repeat_last_n = last_n > 0 ? last_n : 0,
                                     .repeat_penalty = repeat,
                                     .frequency_penalty = frequency,
                                     .presence_penalty = presence});
}

/* Returns one block from calloc, with the pointers and then their texts. */
static const char **copy_strings(const char **strings, size_t count) {
    size_t bytes = (count + 1) * sizeof *strings;
    for (size_t i = 0; i < count; i++)
        bytes += strings[i] ? strlen(strings[i]) + 1 : 0;
    const char **copy = calloc(1, bytes);
    char *next = copy ? (char *)(copy + count + 1) : NULL;
    for (size_t i = 0; copy && i < count; i++) {
        if (strings[i]) {
            copy[i] = next;
            next = stpcpy(next, strings[i]) + 1;
        }
    }
    return copy;
}

#if TKD_LLAMA_DRY_TAKES_CONTEXT
struct llama_sampler *llama_sampler_init_dry(const struct llama_vocab *vocab, int32_t context,
                                             float multiplier, float base, int32_t allowed,
                                             int32_t last_n, const char **breakers, size_t count) {
    struct llama_sampler *sampler =
        stock()->init_dry(vocab, context, multiplier, base, allowed, last_n, breakers, count);
    last_n = last_n == -1 || last_n > context ? context : last_n;
#else
struct llama_sampler *llama_sampler_init_dry(const struct llama_vocab *vocab, float multiplier,
                                             float base, int32_t allowed, int32_t last_n,
                                             const char **breakers, size_t count) {
    struct llama_sampler *sampler =
        stock()->init_dry(vocab, multiplier, base, allowed, last_n, breakers, count);
#endif
    count = breakers ? count : 0;
    const char **copy = copy_strings(breakers, count);
    tkd_llama_request settings = {.dry_multiplier = multiplier,
                                  .dry_base = base,
                                  .dry_allowed_length = allowed,
                                  .dry_penalty_last_n = last_n > 0 ? last_n : 0,
                                  .dry_sequence_breakers = copy,
                                  .dry_sequence_breaker_count = count};
    sampler_note note = {.letter = 'd', .settings = settings, .vocab = vocab, .copies = copy};
    return copy ? with_note(sampler, note) : sampler;
}

struct llama_sampler *llama_sampler_init_top_n_sigma(float n) {
    return noted(stock()->init_top_n_sigma(n), 's', (tkd_llama_request){.top_n_sigma = n});
}

struct llama_sampler *llama_sampler_init_top_k(int32_t k) {
    return noted(stock()->init_top_k(k), 'k', (tkd_llama_request){.top_k = k});
}

struct llama_sampler *llama_sampler_init_typical(float p, size_t min_keep) {
    return noted(stock()->init_typical(p, min_keep), 'y',
                 (tkd_llama_request){.typical_p = p, .min_keep = narrow(min_keep)});
}

struct llama_sampler *llama_sampler_init_top_p(float p, size_t min_keep) {
    return noted(stock()->init_top_p(p, min_keep), 'p',
                 (tkd_llama_request){.top_p = p, .min_keep = narrow(min_keep)});
}

struct llama_sampler *llama_sampler_init_min_p(float p, size_t min_keep) {
    return noted(stock()->init_min_p(p, min_keep), 'm',
                 (tkd_llama_request){.min_p = p, .min_keep = narrow(min_keep)});
}

struct llama_sampler *llama_sampler_init_xtc(float p, float threshold, size_t min_keep,
                                             uint32_t seed) {
    return noted(stock()->init_xtc(p, threshold, min_keep, seed), 'x',
                 (tkd_llama_request){.xtc_probability = p,
                                     .xtc_threshold = threshold,
                                     .min_keep = narrow(min_keep),
                                     .seed = seed});
}

struct llama_sampler *llama_sampler_init_temp(float temperature) {
    return noted(stock()->init_temp(temperature), 't',
                 (tkd_llama_request){.temperature = temperature});
}

struct llama_sampler *llama_sampler_init_temp_ext(float temperature, float range, float exponent) {
    return noted(stock()->init_temp_ext(temperature, range, exponent), 't',
                 (tkd_llama_request){.temperature = temperature,
                                     .dynatemp_range = range,
                                     .dynatemp_exponent = exponent});
}

struct llama_sampler *llama_sampler_init_dist(uint32_t seed) {
    return noted(stock()->init_dist(seed), DIST, (tkd_llama_request){.seed = seed});
}

struct llama_sampler *llama_sampler_init_greedy(void) {
    return noted(stock()->init_greedy(), GREEDY, (tkd_llama_request){0});
}

struct llama_sampler *llama_sampler_init_mirostat_v2(uint32_t seed, float tau, float eta) {
    return noted(
        stock()->init_mirostat_v2(seed, tau, eta), MIROSTAT,
        (tkd_llama_request){.seed = seed, .mirostat = 2, .mirostat_tau = tau, .mirostat_eta = eta});
}

/* tokendraw's Mirostat 1 fits its estimate to 100 tokens, as llama.cpp's programs do. Any other
 * number is noted as version -1, which leaves the request to llama.cpp. */
struct llama_sampler *llama_sampler_init_mirostat(int32_t vocab, uint32_t seed, float tau,
                                                  float eta, int32_t fitted) {
    return noted(stock()->init_mirostat(vocab, seed, tau, eta, fitted), MIROSTAT,
                 (tkd_llama_request){.seed = seed,
                                     .mirostat = fitted == 100 ? 1 : -1,
                                     .mirostat_tau = tau,
                                     .mirostat_eta = eta,
                                     .n_vocab = vocab});
}

struct llama_sampler *llama_sampler_init_adaptive_p(float target, float decay, uint32_t seed) {
    return noted(
        stock()->init_adaptive_p(target, decay, seed), ADAPTIVE_P,
        (tkd_llama_request){.seed = seed, .adaptive_target = target, .adaptive_decay = decay});
}
