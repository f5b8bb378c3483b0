"""The structs and constants of release 0.1.0, as its header has them."""

import ctypes
from ctypes import c_double, c_float, c_int32, c_size_t, c_uint32, c_uint64, c_void_p
from typing import Any

ALL = c_size_t(-1).value
DTYPES = ["f32", "f16", "bf16"]
PRESETS = ["default", "transformers", "vllm", "llama.cpp", "sglang"]
RULES = [
    "BIAS_AFTER_PENALTIES", "REPETITION_BELOW_ONE", "REPETITION_SKIPS_PROMPT",
    "FREQUENCY_COUNTS_PROMPT", "WINDOW_OF_64", "TEMPERATURE_LAST", "TOP_K_KEEPS_TIES",
    "TOP_P_OF_WHOLE_ROW", "TOP_P_EXCEEDS", "MIN_P_FIRST", "TYPICAL_FIRST", "TYPICAL_EXCEEDS",
    "RANK_COUNTS_TIES", "LOGPROBS_PROCESSED", "LOGPROBS_UNTRUNCATED", "TOLERATE_NON_FINITE",
    "SKIP_LOGPROBS", "BAD_WORDS_SKIP_PROMPT", "TOP_K_IGNORES_MIN_KEEP",
]  # fmt: skip


def fields(*runs: tuple[Any, str]) -> list[tuple[str, Any]]:
    return [(name, kind) for kind, names in runs for name in names.split()]


class List(ctypes.Structure):
    """tkd_ids, and any other pointer that is followed by its count."""

    _fields_ = fields((c_void_p, "entries"), (c_size_t, "count"))


class Sequences(ctypes.Structure):
    _fields_ = fields((c_void_p, "ids lengths"), (c_size_t, "count"))


PARAMS_FIELDS = fields(
    (c_uint32, "size rules"),
    (c_float, "temperature"),
    (c_int32, "top_k"),
    (c_double, "top_p min_p"),
    (c_uint64, "seed step"),
    (c_uint32, "stream"),
    (c_int32, "min_keep"),
    (c_void_p, "uniforms"),
    (List, "prompt output counts"),
    (c_float, "repetition_penalty frequency_penalty presence_penalty"),
    (c_int32, "penalty_window"),
    (List, "bias allowed banned bitmask query"),
    (c_double, "typical_p epsilon_cutoff eta_cutoff"),
    (Sequences, "bad_words"),
    (c_int32, "no_repeat_ngram_size"),
    (c_float, "top_n_sigma"),
    (Sequences, "dry_breakers"),
    (c_float, "dry_multiplier dry_base"),
    (c_int32, "dry_allowed_length dry_window"),
    (c_double, "xtc_probability xtc_threshold"),
    (c_float, "dynatemp_range dynatemp_exponent mirostat_tau mirostat_eta mirostat_mu"),
    (c_uint32, "reserved"),
)
PARAMETERS = {name: kind for name, kind in PARAMS_FIELDS if name not in ("size", "reserved")}


class Params(ctypes.Structure):
    _fields_ = PARAMS_FIELDS


class Config(ctypes.Structure):
    _fields_ = fields(
        (c_uint32, "size threads"), (ctypes.c_char_p, "backend"), (c_size_t, "force_threads")
    )


class Batch(ctypes.Structure):
    _fields_ = fields(
        (c_uint32, "size dtype"),
        (c_void_p, "logits"),
        (c_size_t, "rows vocab stride"),
        (c_void_p, "params"),
        (c_size_t, "params_count params_size"),
        (List, "row_indices"),
    )


class Outputs(ctypes.Structure):
    _fields_ = fields(
        (c_uint32, "size draws"),
        (c_void_p, "tokens status logprobs ranks"),
        (c_size_t, "top_n"),
        (c_void_p, "top_ids top_logprobs"),
        (c_size_t, "query_width"),
        (c_void_p, "query_logprobs"),
        (c_size_t, "kept_width"),
        (c_void_p, "kept_ids kept_probs kept_counts probs mirostat_mu"),
    )


class Drafts(ctypes.Structure):
    _fields_ = fields(
        (c_uint32, "size requests"),
        (c_void_p, "lengths tokens probs"),
        (c_size_t, "probs_stride"),
        (c_void_p, "bitmasks"),
        (c_size_t, "bitmask_words"),
        (c_void_p, "accepted next_tokens status"),
    )


class Beams(ctypes.Structure):
    _fields_ = fields(
        (c_uint32, "size beams"),
        (c_size_t, "width"),
        (c_void_p, "scores next_beams next_tokens next_scores status"),
    )
