/* tokendraw: [batch, V] logits in, tokens out, with the same bits on every CPU.
 *
 *     tkd_context_create(NULL, &context);            once for each thread
 *     tkd_params params = tkd_default_params();
 *     params.top_k = 40;
 *     tkd_sampler_create(&params, &samplers[row]);   once for each request
 *
 *     tkd_batch batch = tkd_batch_of(logits, rows, vocab, NULL);
 *     tkd_outputs outputs = tkd_outputs_of(tokens, status);
 *     tkd_sample_next(context, &batch, samplers, &outputs);
 *
 * A sampler keeps a request's state. tkd_sample is the same call for those who keep it themselves.
 *
 * Start every struct from its initialiser here, which records the size your program was compiled
 * with, so the program keeps working when fields are appended. The caller owns every array; the
 * library keeps no pointer after a call ends, and never writes to an input. Outputs must not
 * overlap inputs or each other. Inputs must not change during a call. If logits, masks or draft
 * probabilities do, the row gets some token or an error, and no harm is done. docs/sampling.md
 * gives the order of the steps and each tie rule. */
#ifndef TOKENDRAW_H
#define TOKENDRAW_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define TKD_VERSION "0.2.0" /* of this header; tkd_version gives the library's */

#if defined(_WIN32) && defined(TKD_BUILDS_DLL)
#define TKD_API __declspec(dllexport)
#elif defined(__GNUC__) && !defined(_WIN32)
#define TKD_API __attribute__((visibility("default")))
#else
#define TKD_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Limits. Input past one is refused before it is read. ---- */

#define TKD_MAX_VOCAB (1 << 22)    /* also bounds top_n, query_width and kept_width */
#define TKD_MAX_ROWS (1 << 24)     /* rows in one call */
#define TKD_MAX_LIST (1 << 24)     /* entries of a prompt, an output or any other list */
#define TKD_MAX_DRAWS (1 << 16)    /* draws from one row */
#define TKD_MAX_MATCH (1 << 12)    /* n-gram size; DRY counts a longer repeat as this long */
#define TKD_MAX_BREAKERS (1 << 16) /* tokens in all of DRY's sequence breakers */
#define TKD_MAX_THINKING (1 << 8)  /* tokens of thinking_start, thinking_end or thinking_message */
#define TKD_MAX_WATERMARK_WIDTH (1 << 6)
#define TKD_MAX_DRAFT (1 << 10) /* draft tokens of one request */
#define TKD_MAX_BEAMS (1 << 10) /* beams of one request, and continuations returned */
#define TKD_MAX_THREADS (1 << 10)

/* ---- Status. The values never change; new ones may be added. ---- */

typedef int32_t tkd_status;
enum {
    TKD_OK = 0,
    /* The call ran, and at least one row has a status of its own. The other rows are good. */
    TKD_ERR_ROWS = 1,

    /* The whole call is refused, and nothing was written. */
    TKD_ERR_NULL = 2,
    TKD_ERR_UNINITIALIZED = 3, /* a struct skipped its initialiser; also a row's status */
    TKD_ERR_NEWER_STRUCT = 4,  /* a struct sets an unknown field; also a row's status */
    TKD_ERR_MEMORY = 5,
    TKD_ERR_BUSY = 6,
    TKD_ERR_BACKEND = 7,
    TKD_ERR_THREADS = 8,
    TKD_ERR_DTYPE = 9,
    TKD_ERR_VOCAB = 10,
    TKD_ERR_BATCH = 11,
    TKD_ERR_STRIDE = 12,
    TKD_ERR_ALIGNMENT = 13,
    TKD_ERR_PARAMS_COUNT = 14,
    TKD_ERR_OUTPUTS = 15,
    TKD_ERR_PRESET = 16,
    TKD_ERR_BEAMS = 17,
    TKD_ERR_DRAFT_LAYOUT = 18,

    /* A call over slices fails as a whole. */
    TKD_ERR_SLICES = 19,
    TKD_ERR_MESSAGE = 20,
    TKD_ERR_MESSAGE_VERSION = 21,
    TKD_ERR_OTHER_CALL = 22,
    TKD_ERR_OTHER_RANK = 23,
    TKD_ERR_NO_CALL = 24,

    /* No context can be made: compiler flags have changed the library's arithmetic. */
    TKD_ERR_BUILD = 25,

    /* A call of tokendraw_cuda.h is refused, or CUDA fails it. */
    TKD_ERR_CUDA = 26,
    TKD_ERR_WORKSPACE = 27,
    TKD_ERR_LAUNCH_SHAPE = 28,

    /* A saved sampler cannot be loaded. */
    TKD_ERR_SAVED = 29,
    TKD_ERR_SAVED_VERSION = 30,

    /* No error: a call over slices needs another round. */
    TKD_AGAIN = 31,

    /* One row fails for its logits. */
    TKD_ERR_NO_TOKEN = 32,
    TKD_ERR_NAN = 33,
    TKD_ERR_INFINITY = 34,
    TKD_ERR_CHANGED = 35, /* the logits or a mask were seen to change during the call */

    /* One row fails for the parameter named. */
    TKD_ERR_ROW_INDEX = 48,
    TKD_ERR_RULES = 49,
    TKD_ERR_TEMPERATURE = 50,
    TKD_ERR_TOP_P = 51,
    TKD_ERR_MIN_P = 52,
    TKD_ERR_UNIFORM = 53,
    TKD_ERR_PROMPT = 54,
    TKD_ERR_OUTPUT = 55,
    TKD_ERR_COUNTS = 56,
    TKD_ERR_REPETITION_PENALTY = 57,
    TKD_ERR_FREQUENCY_PENALTY = 58,
    TKD_ERR_PRESENCE_PENALTY = 59,
    TKD_ERR_PENALTY_WINDOW = 60,
    TKD_ERR_BIAS = 61,
    TKD_ERR_ALLOWED = 62,
    TKD_ERR_BANNED = 63,
    TKD_ERR_BITMASK = 64,
    TKD_ERR_QUERY = 65,
    TKD_ERR_MIN_KEEP = 66,
    TKD_ERR_TYPICAL_P = 67,
    TKD_ERR_EPSILON_CUTOFF = 68,
    TKD_ERR_ETA_CUTOFF = 69,
    TKD_ERR_NGRAM = 70,
    TKD_ERR_BAD_WORDS = 71,
    TKD_ERR_TOP_N_SIGMA = 72,
    TKD_ERR_XTC = 73,
    TKD_ERR_DRY = 74,
    TKD_ERR_DYNATEMP = 75,
    TKD_ERR_MIROSTAT = 76,
    TKD_ERR_DRAFT = 77,
    TKD_ERR_DRAFT_PROBS = 78,
    TKD_ERR_DRAFT_PARAMS = 79,
    TKD_ERR_BEAM_SCORE = 80,
    TKD_ERR_TOP_WANTED = 81,
    /* For bindings, whose callers can pass a top_k or a seed that the field cannot hold. */
    TKD_ERR_TOP_K = 82,
    TKD_ERR_SEED = 83,

    TKD_ERR_ORDER = 84,
    TKD_ERR_TOP_H = 85,
    TKD_ERR_ADAPTIVE_P = 86,
    TKD_ERR_DRAW = 87,
    TKD_ERR_ROW_POINTER = 88,
    TKD_ERR_TOKEN = 89,
    TKD_ERR_NOT_ON_GPU = 90, /* the row asks for a step that only tkd_sample has */
    TKD_ERR_NO_SEED = 91,    /* the row has no seed, where fresh randomness cannot serve */

    TKD_ERR_SAMPLER = 92,        /* the row's sampler is NULL, or is in another row or call */
    TKD_ERR_SAMPLER_PARAMS = 93, /* the parameters hold what a sampler cannot take */
    TKD_ERR_STEP_PARAMS = 94,    /* a step's parameters hold an option of the sampler */
    TKD_ERR_SAVE_SIZE = 95,

    TKD_ERR_GRAMMAR = 96,     /* the row's grammar has failed to answer */
    TKD_ERR_NO_GRAMMARS = 97, /* the whole call is refused: it takes no grammars */

    TKD_ERR_NO_ROOM = 98, /* the output of a sampler on a GPU is full */

    TKD_ERR_STOPS = 99,
    TKD_ERR_FINISHED = 100, /* the request has ended, and takes no more tokens */
    TKD_ERR_FORCED = 101,
    TKD_ERR_THINKING = 102,
    TKD_ERR_WATERMARK = 103,
    TKD_ERR_NO_KEY = 104, /* the sampler was loaded, and lacks its watermark key */

    TKD_ERR_LENGTHS = 105, /* the whole call is refused */
    TKD_ERR_GAP = 106,     /* a replayed row depends on a token that is missing */
    TKD_ERR_GRADIENT = 107
};

/* A static sentence that names the cause and the valid range. Never NULL. */
TKD_API const char *tkd_status_message(tkd_status status);

/* The release, as "major.minor.patch". */
TKD_API const char *tkd_version(void);

/* Where exp, log and pow come from: "sleef" or "own". docs/building.md says what that changes. */
TKD_API const char *tkd_math_name(void);

/* ---- Contexts. A context owns the scratch memory and serves one call at a time. ---- */

typedef struct tkd_context tkd_context;

/* A host's own thread pool, which must call task(argument, i) once for each i below `count`, on any
 * threads and in any order, and return when all have. No task waits for another. */
typedef void (*tkd_task)(void *argument, uint32_t index);
typedef void (*tkd_parallel_for)(void *pool, uint32_t count, tkd_task task, void *argument);

typedef struct tkd_config {
    uint32_t size;
    /* 1 never enters OpenMP. 0 (the default) takes OpenMP's own count, or a container's CPU quota
     * if that is less. The library uses no more threads than CPUs, and only one for a batch too
     * small to gain. */
    uint32_t threads;
    /* A name from tkd_backend_name. NULL (the default) takes the environment variable
     * TOKENDRAW_BACKEND or, if that is not set, the best backend. */
    const char *backend;
    /* Not 0: use `threads` for every batch, whatever the CPU count. For tests and benchmarks. */
    size_t force_threads;
    /* If not NULL, runs the tasks instead of OpenMP, and is passed `pool`. Then `threads` is the
     * most tasks in one call, and 0 means the CPUs. */
    tkd_parallel_for parallel_for;
    void *pool;
} tkd_config;

static inline tkd_config tkd_default_config(void) {
    tkd_config config;
    memset(&config, 0, sizeof config);
    config.size = sizeof config;
    return config;
}

/* `config` may be NULL. On failure *context is NULL. */
TKD_API tkd_status tkd_context_create(const tkd_config *config, tkd_context **context);
TKD_API void tkd_context_destroy(tkd_context *context); /* accepts NULL */
TKD_API const char *tkd_context_backend(const tkd_context *context);
/* The most threads a call can use. In a build without OpenMP, that is 1 without a parallel_for. */
TKD_API uint32_t tkd_context_threads(const tkd_context *context);
TKD_API size_t tkd_context_scratch_bytes(const tkd_context *context);

/* The backends usable on this CPU, best first, then NULL. The last is "reference". */
TKD_API const char *tkd_backend_name(size_t index);

/* ---- Engine rules: where engines differ, one bit each. 0 is tokendraw's own order. ---- */

enum {
    TKD_RULE_BIAS_AFTER_PENALTIES = 1 << 0,
    TKD_RULE_REPETITION_BELOW_ONE = 1 << 1,    /* accept 0 < repetition_penalty < 1 */
    TKD_RULE_REPETITION_SKIPS_PROMPT = 1 << 2, /* repetition counts the output only */
    TKD_RULE_FREQUENCY_COUNTS_PROMPT = 1 << 3, /* frequency and presence count the prompt too */
    TKD_RULE_WINDOW_OF_64 = 1 << 4,            /* penalty_window 0 means the last 64 tokens */
    TKD_RULE_TEMPERATURE_LAST = 1 << 5,        /* the filters see T = 1 */
    TKD_RULE_TOP_K_KEEPS_TIES = 1 << 6,
    TKD_RULE_TOP_P_OF_WHOLE_ROW = 1 << 7,     /* top-p comes before top-k */
    TKD_RULE_TOP_P_EXCEEDS = 1 << 8,          /* stop at > p, not at >= p */
    TKD_RULE_MIN_P_FIRST = 1 << 9,            /* before top-p */
    TKD_RULE_TYPICAL_FIRST = 1 << 10,         /* before top-p */
    TKD_RULE_TYPICAL_EXCEEDS = 1 << 11,       /* stop at > p, not at >= p */
    TKD_RULE_RANK_COUNTS_TIES = 1 << 12,      /* rank is the number of logits >= the token's */
    TKD_RULE_LOGPROBS_PROCESSED = 1 << 13,    /* of the final distribution, not the raw logits */
    TKD_RULE_LOGPROBS_UNTRUNCATED = 1 << 14,  /* after edits and temperature, before the filters */
    TKD_RULE_TOLERATE_NON_FINITE = 1 << 15,   /* NaN is masked; +inf tokens share all the mass */
    TKD_RULE_SKIP_LOGPROBS = 1 << 16,         /* this row wants none, and does not pay for them */
    TKD_RULE_BAD_WORDS_SKIP_PROMPT = 1 << 17, /* a bad word must start in the output */
    TKD_RULE_TOP_K_IGNORES_MIN_KEEP = 1 << 18,
    /* The prompt, output and counts may hold ids outside the vocabulary, such as padding. Each
     * takes up a position in windows and repeats, and is never penalised or banned. */
    TKD_RULE_HISTORY_HOLDS_ANY_ID = 1 << 19,
    /* A greedy row has untruncated log-probabilities where it would have processed ones. */
    TKD_RULE_GREEDY_LOGPROBS_UNTRUNCATED = 1 << 20,
    /* TKD_LOW_LOGIT holds even in a row that was scaled or shifted down as a whole. */
    TKD_RULE_MASK_LOW_LOGITS = 1 << 21,
    /* tkd_score too reports on the raw logits. LOGPROBS_PROCESSED and LOGPROBS_UNTRUNCATED each
     * override this rule. */
    TKD_RULE_LOGPROBS_RAW = 1 << 22
};

/* A logit or bias below this is a mask, and reads as -inf. It is above -1e4 in any dtype, and far
 * below what a model gives. docs/sampling.md has the exception for rows that are low throughout. */
#define TKD_LOW_LOGIT (-8192.0f)

/* The rules of "default", "transformers", "vllm", "llama.cpp" or "sglang". */
TKD_API tkd_status tkd_preset_rules(const char *preset, uint32_t *rules);

/* ---- The steps whose order a caller can choose. ---- */

enum {
    TKD_STEP_TOP_N_SIGMA = 1,
    TKD_STEP_TEMPERATURE = 2,
    TKD_STEP_TOP_H = 3,
    TKD_STEP_TOP_K = 4,
    TKD_STEP_TOP_P = 5,
    TKD_STEP_MIN_P = 6,
    TKD_STEP_TYPICAL = 7,
    TKD_STEP_EPSILON = 8,
    TKD_STEP_ETA = 9,
    TKD_STEP_XTC = 10,
    /* Edits. An edit that is ordered after a filter changes only that filter's survivors. */
    TKD_STEP_PENALTIES = 11,
    TKD_STEP_DRY = 12
};

#define TKD_MAX_ORDER 16 /* no step's number is larger */

/* A step's name, such as "top_k". NULL for a number that is no step. */
TKD_API const char *tkd_step_name(uint32_t step);

/* ---- One row's parameters. Every id must be in [0, vocab), unless a rule says otherwise. ---- */

typedef struct tkd_ids {
    const int32_t *ids;
    size_t count;
} tkd_ids;

/* Sequences stored end to end: sequence i has lengths[i] >= 1 ids. */
typedef struct tkd_sequences {
    const int32_t *ids;
    const int32_t *lengths;
    size_t count;
} tkd_sequences;

typedef struct tkd_bias {
    int32_t id;
    float value; /* finite, or -inf to ban the token; the values of a repeated id add up */
} tkd_bias;

typedef struct tkd_count {
    int32_t id;
    uint32_t in_prompt, in_output; /* each at most TKD_MAX_LIST */
} tkd_count;

/* How a token is drawn from the survivors. Both draws are exact, but they give different tokens for
 * the same seed. */
enum {
    TKD_DRAW_CDF = 0, /* one uniform, through the inverse of the cumulative distribution */
    /* The survivor with the largest logit plus noise, where a token's noise depends only on its id
     * and on (seed, step, stream, draw). A small change in the logits then rarely changes the
     * token. This draw cannot go with `uniforms`. */
    TKD_DRAW_GUMBEL = 1
};

/* As `allowed.count` or `row_index_count`, selects everything. A count of 0 always selects nothing,
 * even with NULL. */
#define TKD_ALL SIZE_MAX

/* The default seed. It stands for fresh randomness, and is a value that nobody would choose. */
#define TKD_NO_SEED UINT64_C(0xa6d39c15e70b48f2)

/* Two values that are no watermark key: the default, and what a loaded sampler has for its key. */
#define TKD_NO_WATERMARK UINT64_C(0x7c1fe5b39a04d268)
#define TKD_KEY_NOT_SAVED UINT64_C(0x7c1fe5b39a04d269)
#define TKD_WATERMARK_WIDTH 4 /* the default */

/* A field's default is 0 or NULL, and means "off", unless another is given. */
typedef struct tkd_params {
    uint32_t size;
    uint32_t rules;    /* TKD_RULE_ bits */
    float temperature; /* finite and >= 0; 0 is greedy. Default 1 */
    int32_t top_k;     /* <= 0 is off */
    double top_p;      /* [0, 1]; 0 keeps one token. Default 1, off */
    double min_p;      /* [0, 1] */

    /* By default, TKD_NO_SEED, each row of each call takes fresh randomness from the system. With a
     * seed, draws are a pure function of (seed, step, stream): advance `step` for each token. Where
     * one set of parameters serves a batch, row i takes stream + i. */
    uint64_t seed;
    uint64_t step;
    uint32_t stream;
    int32_t min_keep; /* >= 0: no filter but top-n-sigma and Mirostat leaves fewer tokens */
    /* Your own randomness, for TKD_DRAW_CDF: one value in [0, 1) per draw. Where one set of
     * parameters serves a batch, [rows, draws] values. */
    const double *uniforms;

    /* Penalties. The history is `prompt` followed by `output`. */
    tkd_ids prompt;
    tkd_ids output;
    /* If not NULL, the penalties read these counts instead of counting the history. The counts must
     * already respect the window. tkd_history keeps them for you. */
    const tkd_count *counts;
    size_t counts_count;
    float repetition_penalty; /* finite and >= 1. Default 1, off */
    float frequency_penalty;  /* finite */
    float presence_penalty;   /* finite */
    int32_t penalty_window;   /* the last n tokens; -1 is all; 0 is all, or 64 by rule */

    /* Constraints. A token must pass all of them. */
    const tkd_bias *bias;
    size_t bias_count;
    tkd_ids allowed; /* any order; empty is an error. Default count TKD_ALL, off */
    tkd_ids banned;
    /* As xgrammar and llguidance fill it: token t is allowed if bit t % 32 of word t / 32 is set.
     * Tokens past the last word are forbidden. */
    const uint32_t *bitmask;
    size_t bitmask_words;

    tkd_ids query; /* ids whose log-probabilities go to tkd_outputs.query_logprobs */

    /* Samplers as transformers defines them. */
    double typical_p;             /* [0, 1]. Default 1, off */
    double epsilon_cutoff;        /* [0, 1) */
    double eta_cutoff;            /* [0, 1) */
    tkd_sequences bad_words;      /* never complete one of these after the history */
    int32_t no_repeat_ngram_size; /* [0, TKD_MAX_MATCH] */

    /* Samplers as llama.cpp defines them. */
    float top_n_sigma;          /* finite; <= 0 is off */
    tkd_sequences dry_breakers; /* a repeat does not reach across one of these */
    float dry_multiplier;       /* finite and >= 0 */
    float dry_base;             /* finite and >= 1. Default 1.75 */
    int32_t dry_allowed_length; /* >= 0. Default 2 */
    int32_t dry_window;         /* the last n tokens; 0 and -1 are all */
    double xtc_probability;     /* [0, 1]; the coin comes from (seed, step, stream) */
    double xtc_threshold;       /* [0, 1]; above 0.5 is off. Default 0.1 */
    float dynatemp_range;       /* finite and >= 0 */
    float dynatemp_exponent;    /* finite and >= 0. Default 1 */
    float mirostat_tau;         /* finite and >= 0; above 0 turns Mirostat on */
    float mirostat_eta;         /* finite and >= 0. Default 0.1 */
    float mirostat_mu;          /* finite: the last tkd_outputs.mirostat_mu; 0 starts at 2 * tau */
    uint32_t reserved;          /* 0 */

    /* TKD_STEP_ numbers, each at most once, and then zeros. These steps run first, in this order,
     * and the rest follow in the order that the rules give. An edit that is not named comes before
     * every filter. */
    uint8_t order[TKD_MAX_ORDER];

    double top_h; /* [0, 1], as transformers defines it */

    /* More samplers as llama.cpp defines them. */
    int32_t mirostat_version; /* 1 or 2; 0 means 2 */
    float adaptive_target; /* [0, 1]; above 0 turns adaptive-p on, which cannot go with Mirostat */
    float adaptive_decay;  /* [0, 0.99]. Default 0.9 */
    float adaptive_mean;   /* finite and >= 0: the last tkd_outputs.adaptive_mean; 0 starts at the
                              target */

    uint64_t draw; /* a TKD_DRAW_ value */

    /* Stops. A row whose output has ended fails with TKD_ERR_FINISHED. */
    tkd_ids stop_ids;
    tkd_sequences stop_sequences; /* each must lie wholly in the output */
    /* >= 0: until the output is this long, stop ids are banned, and nothing stops it. */
    int32_t min_tokens;
    int32_t max_tokens;  /* >= min_tokens, or 0 for no limit */
    size_t reserved_too; /* 0 */

    /* The output's tokens by position, with -1 where the draw is free. A forced token overrules the
     * logits and every constraint, and teaches Mirostat and adaptive-p nothing. */
    tkd_ids forced_output;

    /* Once `thinking_budget` tokens follow the history's last `thinking_start`, with no
     * `thinking_end` among them, `thinking_message` and then `thinking_end` are forced. */
    tkd_ids thinking_start, thinking_end, thinking_message;
    int32_t thinking_budget; /* >= 0. Default -1, off */

    /* The watermark: the draw's noise comes from the key and the output's last `watermark_width`
     * tokens. It cannot go with `uniforms`, with more than one draw, or with beams. */
    int32_t watermark_width; /* [1, TKD_MAX_WATERMARK_WIDTH]. Default 4 */
    uint64_t watermark_key;  /* a secret. Default TKD_NO_WATERMARK, off */
} tkd_params;

/* Writes the defaults into a struct of `size` bytes. For bindings; C calls tkd_default_params. */
TKD_API void tkd_params_init(tkd_params *params, size_t size);

static inline tkd_params tkd_default_params(void) {
    tkd_params params;
    tkd_params_init(&params, sizeof params);
    return params;
}

typedef struct tkd_fault {
    const char *field;   /* a field of tkd_params, such as "top_p" */
    const char *message; /* says what the field must be */
} tkd_fault;

/* Checks parameters as a call would, so that a request can be refused before it has logits. `vocab`
 * is 0 if it is not yet known. The values of `uniforms` are not read. On failure, `fault` gets two
 * static strings, unless it is NULL. */
TKD_API tkd_status tkd_params_check(const tkd_params *params, size_t vocab, tkd_fault *fault);

/* ---- The numbers of tkd_params as data, for bindings and command lines. ---- */

enum { TKD_OPTION_FLOAT = 0, TKD_OPTION_DOUBLE = 1, TKD_OPTION_INT32 = 2 };

typedef struct tkd_option {
    const char *name; /* of the field in tkd_params */
    size_t offset;
    uint32_t type;
    tkd_status status;  /* of a row whose value is out of range */
    double least, most; /* both allowed; a rule or another option may narrow them */
    double initial;
    const char *message; /* the name, and then what the value must be */
    const char *help;
} tkd_option;

/* Describes each float, double and int32_t field in turn. NULL after the last. */
TKD_API const tkd_option *tkd_option_at(size_t index);

/* ---- A grammar that is too slow to fill a bitmask for each token. ---- */

/* Sets allowed[i], which starts as 0, if ids[i] may come next. Returns 0, or any other value to
 * fail the row. A row calls its check from one thread, never twice for a token, and for at most
 * 1024 tokens at a time. Other rows may call theirs meanwhile. */
typedef int (*tkd_check)(void *state, const int32_t *ids, size_t count, uint8_t *allowed);

/* A row gives what it would under the grammar's whole mask, and asks only about the tokens that
 * could change that: docs/sampling.md says which. */
typedef struct tkd_grammar {
    tkd_check check; /* NULL allows every token */
    void *state;
} tkd_grammar;

/* ---- A batch of logits. ---- */

enum { TKD_F32 = 0, TKD_F16 = 1, TKD_BF16 = 2 };

typedef struct tkd_batch {
    uint32_t size;
    uint32_t dtype;     /* default TKD_F32 */
    const void *logits; /* aligned as one element; nothing past a row's `vocab` is read */
    size_t rows;        /* 0 is fine: there is nothing to do */
    size_t vocab;       /* [1, TKD_MAX_VOCAB]; for a padded vocabulary, the real size */
    size_t stride;      /* elements from row to row, >= vocab. Default vocab */
    const tkd_params *params;
    size_t params_count; /* 1 (the default) for all rows, or one set per row */
    size_t params_size;  /* sizeof(tkd_params) */
    /* The call has `row_index_count` rows, and row i reads logits row row_indices[i]. Parameters
     * and outputs follow i. An index may repeat. Default count TKD_ALL: every row, in order. */
    const int32_t *row_indices;
    size_t row_index_count;
    /* If not NULL, [rows]: where each row of logits starts. `logits` and `stride` are not read.
     * An entry that is NULL or misaligned fails its row. */
    const void *const *row_pointers;
    /* If not NULL, a grammar for each row of the call, on top of the row's other constraints. Only
     * tkd_sample, tkd_sample_next, tkd_draw_next and tkd_probs take them. */
    const tkd_grammar *grammars;
} tkd_batch;

static inline tkd_batch tkd_batch_of(const void *logits, size_t rows, size_t vocab,
                                     const tkd_params *params) {
    tkd_batch batch;
    memset(&batch, 0, sizeof batch);
    batch.size = sizeof batch;
    batch.logits = logits;
    batch.rows = rows;
    batch.vocab = vocab;
    batch.stride = vocab;
    batch.params = params;
    batch.params_count = 1;
    batch.params_size = sizeof *params;
    batch.row_index_count = TKD_ALL;
    return batch;
}

/* ---- Sampling. ---- */

/* Why a request has ended. Where several reasons hold, the lowest is given. */
enum {
    TKD_NOT_FINISHED = 0,
    TKD_FINISHED_STOP_ID = 1,
    TKD_FINISHED_STOP_SEQUENCE = 2,
    TKD_FINISHED_MAX_TOKENS = 3
};

/* Each array is dense, and may be NULL: what is not asked for is not computed. Unused entries and
 * all those of a failed row hold id -1, probability 0, log-probability -inf and rank 0. */
typedef struct tkd_outputs {
    uint32_t size;
    uint32_t draws;     /* per row, all after one XTC coin; [1, TKD_MAX_DRAWS]. Default 1 */
    int32_t *tokens;    /* [rows, draws] */
    tkd_status *status; /* [rows] */

    /* Natural logarithms, of the raw logits unless a TKD_RULE_LOGPROBS_ bit is set. */
    float *logprobs; /* [rows, draws]; needs `tokens` */
    int32_t *ranks;  /* [rows, draws], from 1; needs `tokens` */
    size_t top_n;
    int32_t *top_ids;      /* [rows, top_n], by rank; needed if top_n > 0 */
    float *top_logprobs;   /* [rows, top_n]; needed if top_n > 0 */
    size_t query_width;    /* at least each row's query.count */
    float *query_logprobs; /* [rows, query_width]; needed if query_width > 0 */

    /* The tokens that could be drawn. */
    size_t kept_width;
    int32_t *kept_ids;    /* [rows, kept_width], by rank; needed if kept_width > 0 */
    float *kept_probs;    /* [rows, kept_width]; needed if kept_width > 0 */
    int32_t *kept_counts; /* [rows]; can exceed kept_width */
    float *probs; /* [rows, vocab], in vocabulary order; with the tail that is never drawn */

    float *mirostat_mu; /* [rows, draws]: the state after each draw; needs `tokens` */

    /* If not NULL, [rows]: how many of the top tokens each row wants, at most top_n. A row writes
     * only that many of its entries, so that it does not pay for another's longer list. */
    const uint32_t *top_wanted;

    float *adaptive_mean; /* [rows, draws]: the state after each draw; needs `tokens` */

    /* [rows], in nats, of the distribution that the log-probabilities refer to. 0 for a row that
     * gets no log-probabilities. */
    float *entropy;

    /* [rows, draws]: 0, or why the token ends the request, as a TKD_FINISHED_ value. Needs
     * `tokens`. */
    int32_t *finished;

    /* For tkd_score and tkd_replay on a CPU: the gradient, with respect to each row's logits, of
     * logprob_weights[row] * its log-probability + entropy_weights[row] * its entropy. Which tokens
     * are kept counts as constant. Padding, and a row that fails or is skipped, get zeros. */
    /* [batch.rows, gradient_width], in the logits' dtype. It follows the logits and not the call: a
     * row that row_indices leaves out is not written, and those indices that are valid must rise.
     */
    void *gradient;
    size_t gradient_width;                          /* at least vocab */
    const float *logprob_weights, *entropy_weights; /* each [rows], or NULL for zeros */
} tkd_outputs;

static inline tkd_outputs tkd_outputs_of(int32_t *tokens, tkd_status *status) {
    tkd_outputs outputs;
    memset(&outputs, 0, sizeof outputs);
    outputs.size = sizeof outputs;
    outputs.draws = 1;
    outputs.tokens = tokens;
    outputs.status = status;
    return outputs;
}

/* Draws tokens for each row. Like every call on a batch, it returns TKD_OK, TKD_ERR_ROWS, or the
 * reason why the whole call was refused. */
TKD_API tkd_status tkd_sample(tkd_context *context, const tkd_batch *batch,
                              const tkd_outputs *outputs);

#define TKD_SKIP_ROW (-100) /* as PyTorch's losses skip a label */

/* What tkd_sample would report, had it drawn tokens[row]. It describes the distribution that the
 * parameters define, unless a TKD_RULE_LOGPROBS_ bit is set. `draws` must be 1, `tokens` may be
 * NULL, and neither `mirostat_mu` nor `adaptive_mean` can be asked for. A row with TKD_SKIP_ROW, or
 * with the -1 of a failed draw, is not read. Its status is TKD_OK and its log-probability 0, and
 * its other entries are blank. */
TKD_API tkd_status tkd_score(tkd_context *context, const tkd_batch *batch, const int32_t *tokens,
                             const tkd_outputs *outputs);

/* The filtered, renormalised distribution, [rows, vocab]. With the filters off this is the
 * temperature-softmax. `status` may be NULL. */
TKD_API tkd_status tkd_probs(tkd_context *context, const tkd_batch *batch, float *probs,
                             tkd_status *status);

/* The logits after bias, penalties and masks, [rows, vocab]. Only bad parameters fail a row, which
 * is then all -inf. Every NaN has the bits 0x7fc00000. `status` may be NULL. */
TKD_API tkd_status tkd_edit_logits(tkd_context *context, const tkd_batch *batch, float *edited,
                                   tkd_status *status);

/* ---- Sampling over slices of the vocabulary. docs/slices.md says what each row costs. ----
 *
 * Each rank holds some columns of the logits, and gets what tkd_sample gives for whole rows:
 *
 *     tkd_split_begin(split, &batch, &outputs, step);
 *     do {
 *         tkd_split_write(split, &slice, &mine);
 *         ... every rank sends its message to every other ...
 *         tkd_split_read(split, messages, ranks);
 *     } while ((status = tkd_split_end_round(split)) == TKD_AGAIN);
 *
 * Only the last status needs checking. A failure lasts until the round ends, and a rank that has
 * failed still writes a message, which fails the others in the same round. */

typedef struct tkd_split tkd_split;

typedef struct tkd_slice {
    uint32_t size;
    uint32_t first_id;  /* of its first column */
    const void *logits; /* the batch's rows, in its dtype; the same values in every round */
    size_t count;       /* columns, without any padding; may be 0 */
    size_t stride;      /* elements from row to row, >= count. Default count */
    const void *const *row_pointers; /* as in tkd_batch, to each row's first column */
} tkd_slice;

static inline tkd_slice tkd_slice_of(const void *logits, uint32_t first_id, size_t count) {
    tkd_slice slice;
    memset(&slice, 0, sizeof slice);
    slice.size = sizeof slice;
    slice.first_id = first_id;
    slice.logits = logits;
    slice.count = count;
    slice.stride = count;
    return slice;
}

/* Plain bytes, the same on every kind of machine. They need no alignment. */
typedef struct tkd_message {
    const void *bytes;
    size_t length;
} tkd_message;

/* A split holds one call at a time, and keeps its memory for the next. It runs on the context,
 * which must outlive the split's calls and is free between them. On failure *split is NULL. */
TKD_API tkd_status tkd_split_create(tkd_context *context, tkd_split **split);
TKD_API void tkd_split_destroy(tkd_split *split); /* accepts NULL */

/* Starts a call, and gives up any that is under way. `batch` describes whole rows, with ids counted
 * from their start; its logits are not read. Every rank must give the same parameters, ask for the
 * same outputs and have the same `tag`, which tells calls apart that are otherwise alike. A row
 * that draws at random needs a seed or uniforms, and otherwise fails with TKD_ERR_NO_SEED. The
 * arrays that the structs point at must last, unchanged, until the call ends. */
TKD_API tkd_status tkd_split_begin(tkd_split *split, const tkd_batch *batch,
                                   const tkd_outputs *outputs, uint64_t tag);

/* Writes this round's message for a slice. The bytes last until the split next writes or begins. A
 * message is at most the slice's logits, 6 bytes for each row of the call, and 40 bytes more. */
TKD_API tkd_status tkd_split_write(tkd_split *split, const tkd_slice *slice, tkd_message *message);

/* Takes messages of this round, this rank's own among them, in any order. The split keeps none of
 * them. The function may be called again for slices that lie further on, as with the tiles of an
 * output layer. */
TKD_API tkd_status tkd_split_read(tkd_split *split, const tkd_message *messages, size_t count);

/* The slices read must have covered the row, and be the same in every round. Returns TKD_AGAIN, or
 * ends the call as tkd_sample does. If a call that has begun fails, each row fails with it. */
TKD_API tkd_status tkd_split_end_round(tkd_split *split);

/* ---- A history that keeps its own counts, so that a step does not recount it. ---- */

typedef struct tkd_history tkd_history;

/* Every id, here and when appended, must be in [0, TKD_MAX_VOCAB). */
TKD_API tkd_status tkd_history_create(const int32_t *prompt, size_t count, tkd_history **history);
/* As tkd_history_create, but takes any id if `rules` has TKD_RULE_HISTORY_HOLDS_ANY_ID. */
TKD_API tkd_status tkd_history_create_with_rules(const int32_t *prompt, size_t count,
                                                 uint32_t rules, tkd_history **history);
/* Copies in constant time: the history and its copy share their memory until one changes. They may
 * be on different threads. */
TKD_API tkd_status tkd_history_copy(const tkd_history *history, tkd_history **copy);
TKD_API void tkd_history_destroy(tkd_history *history); /* accepts NULL */
/* Adds output tokens. A failure changes nothing. */
TKD_API tkd_status tkd_history_append(tkd_history *history, const int32_t *tokens, size_t count);
/* Takes back the last `count` output tokens, as for a rejected draft. */
TKD_API tkd_status tkd_history_rollback(tkd_history *history, size_t count);
/* Points `prompt` and `output` at the history's tokens, until the history next changes. */
TKD_API tkd_status tkd_history_tokens(const tkd_history *history, tkd_ids *prompt, tkd_ids *output);
/* Points prompt, output and counts at the history, for the window and rules that `params` holds.
 * Attach again after any change to the history. The cost follows the change, not the length. */
TKD_API tkd_status tkd_history_attach(tkd_history *history, tkd_params *params);

/* ---- Speculative decoding. ---- */

/* A request with k draft tokens owns k + 1 consecutive rows of the batch: the target's logits
 * before each draft token and after the last. The batch has one set of parameters per request, or
 * one for all. Position i uses step + i and sees the draft tokens before it as output. */
typedef struct tkd_drafts {
    uint32_t size;
    uint32_t requests;
    const int32_t *lengths; /* [requests], each in [0, TKD_MAX_DRAFT] */
    /* The requests' draft tokens, end to end. A draft ends early at its first -1, and the entries
     * and rows that pad it are not read. */
    const int32_t *tokens;
    /* [draft tokens, draft_vocab]: the distributions they were drawn from. NULL for drafts that
     * were chosen, not drawn, such as n-gram matches. */
    const float *probs;
    size_t probs_stride; /* elements from row to row of `probs`; 0 means draft_vocab */
    /* If not NULL, [rows, bitmask_words]: a mask for each position, instead of params.bitmask. */
    const uint32_t *bitmasks;
    size_t bitmask_words;

    int32_t *accepted;    /* out, [requests]: how many draft tokens are accepted; 0 on failure */
    int32_t *next_tokens; /* out, [requests]: the replacement or bonus token; -1 on failure */
    tkd_status *status;   /* out, [requests]; may be NULL */

    /* The size of the drafter's vocabulary, where it is padded otherwise than the target's; 0 means
     * vocab. A draft token that only the drafter has is rejected. */
    size_t draft_vocab;
    /* If not NULL, what tkd_sample would report for each row of the batch, had it drawn the
     * accepted or next token at that position. `draws` must be 1. The rows after a request's next
     * token are filled as failed ones are, and each row has its request's status. */
    const tkd_outputs *outputs;

    /* If not NULL, [draft tokens]: each draft is a tree. A token follows the earlier token of its
     * own draft that has this index, or the history if the index is -1. Row i + 1 of a request is
     * the logits after its token i, and a position's step is `step` plus its depth. */
    const int32_t *parents;
    /* Out, [draft tokens]; may be NULL. For each request, the indices of the accepted tokens, in
     * order, and then -1. */
    int32_t *path;

    /* Out, [requests]; may be NULL. 0, or why the next token ends the request. A draft token that
     * ends it is given as the next token, and is not counted in `accepted`. */
    int32_t *finished;
} tkd_drafts;

static inline tkd_drafts tkd_drafts_of(uint32_t requests, const int32_t *lengths,
                                       const int32_t *tokens) {
    tkd_drafts drafts;
    memset(&drafts, 0, sizeof drafts);
    drafts.size = sizeof drafts;
    drafts.requests = requests;
    drafts.lengths = lengths;
    drafts.tokens = tokens;
    return drafts;
}

/* The accepted tokens and the next one follow the target's distribution, filters included, or
 * else the request fails. Whether it fails does not depend on the seed.
 *
 * Under TKD_DRAW_GUMBEL or a watermark, and in a tree, a draft token is accepted exactly if
 * tkd_sample would have drawn it. So the tokens are those that the seed gives without a draft, a
 * request fails where tkd_sample would, and `probs` is not read. */
TKD_API tkd_status tkd_verify(tkd_context *context, const tkd_batch *batch,
                              const tkd_drafts *drafts);

/* ---- Beam search. ---- */

/* Each request owns `beams` consecutive rows. A continuation scores its beam's score plus its raw
 * log-probability after that row's bias, penalties and masks; temperature and filters play no
 * part. Ties go to the lower beam, then to the better rank in that beam. A score that overflows
 * to +inf fails its request. */
typedef struct tkd_beams {
    uint32_t size;
    uint32_t beams;      /* [1, TKD_MAX_BEAMS] */
    size_t width;        /* continuations wanted per request, [1, TKD_MAX_BEAMS] */
    const float *scores; /* [rows]: finite, or -inf for a beam that is out */

    /* Out, each [requests, width], best first. Unused entries hold -1, -1 and -inf. */
    int32_t *next_beams; /* within the request */
    int32_t *next_tokens;
    float *next_scores;
    tkd_status *status; /* out, [requests]; may be NULL */
} tkd_beams;

static inline tkd_beams tkd_beams_of(uint32_t beams, size_t width, const float *scores) {
    tkd_beams step;
    memset(&step, 0, sizeof step);
    step.size = sizeof step;
    step.beams = beams;
    step.width = width;
    step.scores = scores;
    return step;
}

TKD_API tkd_status tkd_beam_step(tkd_context *context, const tkd_batch *batch,
                                 const tkd_beams *beams);

/* ---- Samplers. A sampler is one request: its options, seed, step and history, and the state of
 * Mirostat or adaptive-p. It belongs to one thread at a time, and to no context. A function that
 * fails leaves it as it was, and one that fails to make a sampler writes NULL. ---- */

typedef struct tkd_sampler tkd_sampler;

/* Copies and checks `params`, lists and history included. Ids are checked against the vocabulary
 * when the sampler meets its logits. Without a seed the sampler takes one from the system. A `step`
 * of 0 stands for the length of the output. `counts` and `uniforms` must be NULL. */
TKD_API tkd_status tkd_sampler_create(const tkd_params *params, tkd_sampler **sampler);
TKD_API void tkd_sampler_destroy(tkd_sampler *sampler); /* accepts NULL */

/* As tkd_sample, with samplers[i] for row i, and then each sampler accepts its token. The sampler
 * of a row that fails stays as it was. `outputs` needs `tokens`, and one draw.
 *
 * batch->params may be NULL. Otherwise it applies to this step alone. Start it from
 * tkd_default_params, and set only these:
 * - `bitmask`, `allowed`, `banned`, `bad_words` and `bias`, which apply on top of the sampler's;
 * - `query` and `dry_breakers`, which replace the sampler's;
 * - `uniforms`, and TKD_RULE_SKIP_LOGPROBS. */
TKD_API tkd_status tkd_sample_next(tkd_context *context, const tkd_batch *batch,
                                   tkd_sampler *const *samplers, const tkd_outputs *outputs);

/* As tkd_sample_next, but the token is not accepted, so that a grammar can check it first. Each
 * draw takes a step, so a second draw has fresh randomness, which is the seed's under a watermark
 * too. */
TKD_API tkd_status tkd_draw_next(tkd_context *context, const tkd_batch *batch,
                                 tkd_sampler *const *samplers, const tkd_outputs *outputs);

/* As tkd_verify, with a sampler for each request. The sampler accepts the request's accepted draft
 * tokens and its next token. batch->params is as for tkd_sample_next, and drafts->bitmasks too
 * apply on top. Like tkd_verify, this call refuses Mirostat and adaptive-p. */
TKD_API tkd_status tkd_verify_next(tkd_context *context, const tkd_batch *batch,
                                   tkd_sampler *const *samplers, const tkd_drafts *drafts);

/* Scores whole outputs, as tkd_score would with each token's predecessors in the history. Output i
 * has the next lengths.ids[i] rows of the batch, and starts from samplers[i], which is left as it
 * was. batch->params is as for tkd_sample_next, with a set for each row. A skipped token is no part
 * of the history, so where one lies between two others, the later rows that read the history or
 * the step fail with TKD_ERR_GAP. */
TKD_API tkd_status tkd_replay(tkd_context *context, const tkd_batch *batch,
                              tkd_sampler *const *samplers, tkd_ids lengths, const int32_t *tokens,
                              const tkd_outputs *outputs);

/* As tkd_split_begin, with samplers[i] for row i. The samplers accept their tokens as the call
 * ends, and must last, unchanged, until then. Each rank has its own, made with the same seed. */
TKD_API tkd_status tkd_split_begin_next(tkd_split *split, const tkd_batch *batch,
                                        tkd_sampler *const *samplers, const tkd_outputs *outputs,
                                        uint64_t tag);

/* Adds tokens to the output. Each token takes a step, except the first after a draw, since the draw
 * took that step. Mirostat and adaptive-p learn only from a token that has just been drawn. If the
 * request would end before the last of them, none is added. */
TKD_API tkd_status tkd_sampler_accept(tkd_sampler *sampler, const int32_t *tokens, size_t count);

/* Makes these the next tokens that the sampler draws, in place of any that were still to be forced.
 * They keep their positions in `forced_output`, so after a rollback they come again. */
TKD_API tkd_status tkd_sampler_force(tkd_sampler *sampler, const int32_t *tokens, size_t count);

/* 0, or why the request has ended, as a TKD_FINISHED_ value. */
TKD_API int32_t tkd_sampler_finished(const tkd_sampler *sampler);

/* Counts a draw that was made elsewhere from tkd_sampler_params, as on a GPU. It takes a step as
 * tkd_draw_next does, but Mirostat and adaptive-p learn nothing from it. */
TKD_API tkd_status tkd_sampler_count_draw(tkd_sampler *sampler);

/* Takes back any draws that were not accepted, and the last `count` tokens of the output. The step
 * and the state go back too, so the same logits give the same tokens again. Options stay. */
TKD_API tkd_status tkd_sampler_rollback(tkd_sampler *sampler, size_t count);

/* Writes a sampler's parameters into `size` bytes. For bindings; C calls tkd_sampler_params. */
TKD_API void tkd_sampler_params_init(tkd_params *params, size_t size, const tkd_sampler *sampler);

/* The parameters with which tkd_sample would draw the sampler's next token. Their lists and history
 * are the sampler's, and last until it next changes. */
static inline tkd_params tkd_sampler_params(const tkd_sampler *sampler) {
    tkd_params params;
    tkd_sampler_params_init(&params, sizeof params, sampler);
    return params;
}

/* Changes options: take tkd_sampler_params, change some, and give them back. Only the lists that
 * are new are checked and copied. The history, the step and the states must be the present ones, so
 * parameters from before a draw or a rollback are refused. */
TKD_API tkd_status tkd_sampler_set(tkd_sampler *sampler, const tkd_params *params);

/* As tkd_sampler_set, but `step`, `mirostat_mu` and `adaptive_mean` may change too. */
TKD_API tkd_status tkd_sampler_set_with_state(tkd_sampler *sampler, const tkd_params *params);

/* Applies a step's parameters, as tkd_sample_next takes them, to every step from now on. */
TKD_API tkd_status tkd_sampler_constrain(tkd_sampler *sampler, const tkd_params *params);

/* A sampler that draws the same tokens. Cloning takes constant time: the two samplers share their
 * memory until one changes. They may be on different threads. */
TKD_API tkd_status tkd_sampler_clone(const tkd_sampler *sampler, tkd_sampler **clone);

/* A clone with random numbers of its own, as for n > 1. They follow from the sampler's seed, stream
 * and step, and from `number`. Under a watermark, a sampler with watermark_width tokens of output
 * gives TKD_ERR_WATERMARK, since its branches would all have one text. */
TKD_API tkd_status tkd_sampler_branch(const tkd_sampler *sampler, uint32_t number,
                                      tkd_sampler **branch);

/* The number of bytes that tkd_sampler_save would write now. */
TKD_API size_t tkd_sampler_saved_size(const tkd_sampler *sampler);
/* Writes plain bytes, which need no alignment. `size` must be tkd_sampler_saved_size. */
TKD_API tkd_status tkd_sampler_save(const tkd_sampler *sampler, void *bytes, size_t size);
/* Loads saved bytes, on any kind of CPU and in any later release. The new sampler goes on exactly
 * as the saved one would, and can roll back as far. A watermark key is never saved: until
 * tkd_sampler_set gives it again, the sampler's draws fail with TKD_ERR_NO_KEY. */
TKD_API tkd_status tkd_sampler_load(const void *bytes, size_t size, tkd_sampler **sampler);

/* For a row that has failed with TKD_ERR_NO_TOKEN: returns that status again, and gives `fault` the
 * field that removed the last token, or "logits". `samplers` is NULL for a call without them. A row
 * that is not so failed gives TKD_OK, or the status of its parameters. */
TKD_API tkd_status tkd_why_no_token(tkd_context *context, const tkd_batch *batch,
                                    tkd_sampler *const *samplers, size_t row, tkd_fault *fault);

/* ---- Detecting a watermark. ---- */

typedef struct tkd_detection {
    double p_value; /* the chance of so high a score in text that was written without the key */
    double score;   /* without the watermark, about 1 for each scored token */
    uint64_t scored_tokens; /* those whose `width` preceding tokens are not a repeat */
} tkd_detection;

/* `tokens` is an output, or any part of one, without its prompt. */
TKD_API tkd_status tkd_watermark_detect(const int32_t *tokens, size_t count, uint64_t key,
                                        int32_t width, tkd_detection *detection);

/* ---- For other languages, which cannot call the inline functions above. Each writes what its
 * inline counterpart returns into a struct of `size` bytes, which may be from an older or a newer
 * header. A struct that is filled by hand lacks those defaults: a batch with row_index_count 0 has
 * no rows. ---- */

TKD_API void tkd_config_init(tkd_config *config, size_t size);
/* `params` must have been initialised: its size is read. */
TKD_API void tkd_batch_init(tkd_batch *batch, size_t size, const void *logits, size_t rows,
                            size_t vocab, const tkd_params *params);
TKD_API void tkd_outputs_init(tkd_outputs *outputs, size_t size, int32_t *tokens,
                              tkd_status *status);
TKD_API void tkd_slice_init(tkd_slice *slice, size_t size, const void *logits, uint32_t first_id,
                            size_t count);
TKD_API void tkd_drafts_init(tkd_drafts *drafts, size_t size, uint32_t requests,
                             const int32_t *lengths, const int32_t *tokens);
TKD_API void tkd_beams_init(tkd_beams *step, size_t size, uint32_t beams, size_t width,
                            const float *scores);

#ifdef __cplusplus
}
#endif

#endif
