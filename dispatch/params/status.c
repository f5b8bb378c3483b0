/* The messages that belong to no step. */
#include "options.h"

#include <stdbool.h>

/* NOLINTBEGIN(bugprone-suspicious-missing-comma): long sentences are split. */
static const char *const messages[] = {
    [TKD_OK] = "success",
    [TKD_ERR_ROWS] = "at least one row failed: see the status of each",
    [TKD_ERR_NULL] = "a required pointer is NULL",
    [TKD_ERR_UNINITIALIZED] = "a struct has the wrong size field: start it from "
                              "tkd_default_params, tkd_batch_of or the like, not from zeros",
    [TKD_ERR_NEWER_STRUCT] = "a struct sets a field that this release of tokendraw does not know",
    [TKD_ERR_MEMORY] = "out of memory",
    [TKD_ERR_BUSY] = "the context is in another call: use one context per thread",
    [TKD_ERR_BACKEND] = "the backend named in the call or in TOKENDRAW_BACKEND is unknown, or "
                        "cannot run on this CPU",
    [TKD_ERR_THREADS] = "threads must be at most 1024",
    [TKD_ERR_DTYPE] = "dtype must be TKD_F32, TKD_F16 or TKD_BF16",
    [TKD_ERR_VOCAB] = "the vocabulary size must be from 1 to 4194304",
    [TKD_ERR_BATCH] = "a batch has at most 16777216 rows, and must fit the address space",
    [TKD_ERR_STRIDE] = "stride must be at least the vocabulary size",
    [TKD_ERR_ALIGNMENT] =
        "the logits, or another array on a GPU, are not aligned to their element size",
    [TKD_ERR_PARAMS_COUNT] = "give one set of parameters for all, or one for each row or request",
    [TKD_ERR_OUTPUTS] =
        "draws must be from 1 to 65536 (1 for drafts, scores and samplers), each width at "
        "most 4194304, and each "
        "output needs the arrays that go with it; only a score on a CPU has a gradient, and then "
        "row_indices must rise",
    [TKD_ERR_PRESET] = "preset must be default, transformers, vllm, llama.cpp or sglang",
    [TKD_ERR_BEAMS] = "beams and width must be from 1 to 1024, and beams must divide the rows",
    [TKD_ERR_DRAFT_LAYOUT] =
        "each draft needs one more row of logits than it has tokens, draft_vocab must be at most "
        "4194304, probs_stride 0 or at least draft_vocab, and bitmasks need their width",
    [TKD_ERR_SLICES] =
        "the slices must lie in the vocabulary, cover it once, be read in rising order "
        "and stay the same from round to round",
    [TKD_ERR_MESSAGE] = "a slice's message is cut short, too long or damaged",
    [TKD_ERR_MESSAGE_VERSION] = "a slice's message has a format that this release does not know",
    [TKD_ERR_OTHER_CALL] =
        "a slice's message is from another call or round: the ranks must agree on "
        "the tag, shape, dtype, parameters and outputs, and on whether they use "
        "the reference backend",
    [TKD_ERR_OTHER_RANK] = "the call failed on another rank",
    [TKD_ERR_NO_CALL] = "the split has no call under way: start one with tkd_split_begin",
    [TKD_ERR_BUILD] =
        "tokendraw was compiled with flags that change its results: compile its files "
        "with -fno-fast-math -ffp-contract=off",
    [TKD_ERR_CUDA] = "CUDA did not start a kernel: tkd_cuda_last_error says why",
    [TKD_ERR_WORKSPACE] = "the workspace must be aligned to 16 bytes and hold at least one row, "
                          "and at most edited_rows rows may have edits",
    [TKD_ERR_LAUNCH_SHAPE] = "blocks_per_row must be at most 64, and threads a multiple of 32 up "
                             "to 512",
    [TKD_ERR_SAVED] = "the bytes are not a saved sampler, or are cut short, too long or damaged",
    [TKD_ERR_SAVED_VERSION] = "the sampler was saved by a later release of tokendraw, and holds "
                              "what this one does not know",
    [TKD_AGAIN] = "the call needs another round",
    [TKD_ERR_NO_TOKEN] = "no token is left to draw: every logit is -inf or masked",
    [TKD_ERR_NAN] = "an allowed token's logit is NaN",
    [TKD_ERR_INFINITY] = "an allowed token's logit is +inf",
    [TKD_ERR_CHANGED] = "the logits or a mask changed while the call was reading them",
    [TKD_ERR_ROW_INDEX] = "the row index is outside the logits",
    [TKD_ERR_RULES] = "rules has an unknown bit, or two kinds of log-probability",
    [TKD_ERR_UNIFORM] = "uniforms must be in [0, 1)",
    [TKD_ERR_PROMPT] = "prompt must be at most 16777216 ids, all in the vocabulary except under an "
                       "engine's preset",
    [TKD_ERR_OUTPUT] = "the output history must be at most 16777216 ids, all in the vocabulary "
                       "except under an engine's preset, and cannot be rolled back past its start",
    [TKD_ERR_COUNTS] = "counts must have ids in the vocabulary, and no count above 16777216",
    [TKD_ERR_ALLOWED] = "allowed must be from 1 to 16777216 ids, all in the vocabulary",
    [TKD_ERR_BITMASK] = "bitmask must have both a pointer and from 1 to 16777216 words",
    [TKD_ERR_QUERY] = "query must have ids in the vocabulary, and no more than query_width",
    [TKD_ERR_DRAFT] =
        "a draft must be at most 1024 tokens, each in the vocabulary, or -1 to end it, and each "
        "parent -1 or an earlier token",
    [TKD_ERR_DRAFT_PROBS] = "draft probabilities must be in [0, 1]",
    [TKD_ERR_DRAFT_PARAMS] =
        "a draft cannot be verified with uniforms, with Mirostat or adaptive-p, or with "
        "windowed counts that lack their history",
    [TKD_ERR_BEAM_SCORE] = "a beam's score must be finite or -inf, before the step and after it",
    [TKD_ERR_TOP_WANTED] = "top_wanted must be at most top_n",
    [TKD_ERR_ORDER] = "order must name only steps that can be ordered, each at most once",
    [TKD_ERR_DRAW] = "draw must be cdf or gumbel, and gumbel cannot go with uniforms",
    [TKD_ERR_ROW_POINTER] = "the row's pointer is NULL, or not aligned to its element size",
    [TKD_ERR_TOKEN] = "a token to score must be in the vocabulary, or -100 or -1 to skip its row",
    [TKD_ERR_NOT_ON_GPU] = "the row asks for a step that the GPU lacks: sample it on the host",
    [TKD_ERR_NO_SEED] = "the row needs a seed: ranks would disagree on fresh randomness, a CUDA "
                        "graph would replay it, or the system has none to give",
    [TKD_ERR_SAMPLER] = "each row needs a sampler of its own, which is in no other call",
    [TKD_ERR_SAMPLER_PARAMS] = "a sampler takes no counts or uniforms, and keeps its own history, "
                               "step and state: to change an option, start from a fresh "
                               "tkd_sampler_params",
    [TKD_ERR_STEP_PARAMS] = "beside samplers, the parameters may hold only a step's masks, lists "
                            "and uniforms: change any other option with tkd_sampler_set",
    [TKD_ERR_SAVE_SIZE] = "the size must be that which tkd_sampler_saved_size gives",
    [TKD_ERR_GRAMMAR] = "the row's grammar failed when it was asked about some tokens",
    [TKD_ERR_NO_GRAMMARS] = "only a draw or its probabilities, from whole rows on a CPU, can ask a "
                            "grammar: give this call a bitmask",
    [TKD_ERR_NO_ROOM] = "the sampler's output on the GPU is full: give it room for more tokens",
    [TKD_ERR_FINISHED] = "the request has ended, by a stop or max_tokens, and takes no more "
                         "tokens: remove its row, or roll it back. In a replay, pad it with -100",
    [TKD_ERR_NO_KEY] =
        "a saved sampler does not hold its watermark_key: set the key again with tkd_sampler_set",
    [TKD_ERR_LENGTHS] = "the lengths must each be at least 0, and add up to the batch's rows",
    [TKD_ERR_GAP] = "this row's options read the history, and an earlier token was skipped or has "
                    "failed: give every token, and mask the loss instead",
    [TKD_ERR_GRADIENT] = "there is no gradient under dynatemp_range, adaptive_target, or an order "
                         "that names the penalties or DRY",
    [TKD_ERR_SEED] = "seed and step must be integers of at most 64 bits",
};
/* NOLINTEND(bugprone-suspicious-missing-comma) */

const char *tkd_status_message(tkd_status status) {
    bool known = status >= 0 && (size_t)status < sizeof messages / sizeof *messages;
    const char *message = known && messages[status] ? messages[status] : tkd_option_message(status);
    return message ? message : "unknown status";
}

const char *tkd_version(void) { return TKD_VERSION; }

const char *tkd_math_name(void) {
#ifdef TKD_WITH_SLEEF
    return "sleef";
#else
    return "own";
#endif
}
