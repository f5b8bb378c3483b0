/* A tokendraw sampler from llama.cpp's own settings, with its names and special values. Compile
 * tokendraw_llama_request.c as well as tokendraw_llama.c. */
#ifndef TOKENDRAW_LLAMA_REQUEST_H
#define TOKENDRAW_LLAMA_REQUEST_H

#include "tokendraw_llama.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The names are those of a request to llama-server. */
typedef struct tkd_llama_request {
    uint32_t seed; /* LLAMA_DEFAULT_SEED, the default, is random, and changes at each reset */
    /* The samplers to use, in order, in the letters of --sampling-seq. Default "edskypmxt". Of
     * those that are on, none may come twice. "a" runs last. */
    const char *samplers;
    int32_t min_keep;

    int32_t top_k;           /* <= 0 is off. Default 40 */
    float top_p;             /* >= 1 is off. Default 0.95 */
    float min_p;             /* <= 0 is off, and above 1 keeps one token. Default 0.05 */
    float typical_p;         /* >= 1, the default, is off */
    float top_n_sigma;       /* <= 0 is off */
    float xtc_probability;   /* <= 0 is off */
    float xtc_threshold;     /* above 0.5 is off. Default 0.1 */
    float temperature;       /* <= 0 is greedy. Default 0.8 */
    float dynatemp_range;    /* <= 0 is off */
    float dynatemp_exponent; /* Default 1 */

    int32_t repeat_last_n; /* 0 is off, and -1 is the whole history. Default 64 */
    float repeat_penalty;  /* Default 1 */
    float frequency_penalty, presence_penalty;

    float dry_multiplier;       /* 0 is off */
    float dry_base;             /* below 1 means the default, 1.75 */
    int32_t dry_allowed_length; /* Default 2 */
    int32_t dry_penalty_last_n; /* 0 is off, and -1 is the whole history. Default 64 */
    const char *const *dry_sequence_breakers; /* Default: newline, colon, double quote, asterisk */
    size_t dry_sequence_breaker_count;

    int32_t mirostat;   /* 1 or 2 replaces `samplers` with the temperature and that Mirostat */
    float mirostat_tau; /* Default 5 */
    float mirostat_eta; /* Default 0.1 */
    int32_t n_vocab;    /* for Mirostat 1 without a vocabulary; 0 goes by the candidates */

    float adaptive_target; /* needs "a" among the samplers; below 0, the default, is off */
    float adaptive_decay;  /* Default 0.9 */

    const llama_logit_bias *logit_bias; /* an id that is not a token is passed over */
    size_t logit_bias_count;
} tkd_llama_request;

tkd_llama_request tkd_llama_default_request(void);

/* Makes a sampler as tkd_llama_sampler does. The sampler keeps no pointer into the request. `vocab`
 * may be NULL for a sampler that is used in a chain and has no DRY breakers. Returns NULL for a
 * request that tokendraw cannot serve, with a static sentence in *cause unless that is NULL: give
 * that request to llama.cpp's own samplers. */
struct llama_sampler *tkd_llama_from_request(const tkd_llama_request *request,
                                             const struct llama_vocab *vocab, const char **cause);

#ifdef __cplusplus
}
#endif

#endif
