"""Describes each option and output once. The numeric options come from the library's own table."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _native

Shape = tuple[int, ...]
Array = NDArray[np.generic]
Fields = dict[str, int | Array]  # a struct of the library's


class Option(NamedTuple):
    kind: str  # which reader converts it
    field: str  # of tkd_params
    status: int  # of a row whose value cannot be read
    help: str


def _option(kind: str, field: str, status: str, help: str) -> Option:
    return Option(kind, field, _native.STATUSES[status], help)


NUMBERS = {
    name: Option("int" if _native.PARAMS_LAYOUT[name][0] == "i4" else "float", name, status, help)
    for name, (status, help) in _native.NUMBERS.items()
}
# Options are read in this order. `preset` is refined by the options up to `rules`, a History's
# counts depend on the rules, the step on the history, and the uniforms on whether rows share a set.
ROW_OPTIONS = NUMBERS | {
    "seed": _option("counter", "seed", "SEED", "up to 64 bits; without one, each call is random"),
    "draw": _option(
        "draw", "draw", "DRAW", '"cdf", or "gumbel", whose tokens survive noise in the logits'
    ),
    "prompt": _option("ids", "prompt", "PROMPT", "the prompt's ids, for the penalties"),
    "logit_bias": _option("bias", "bias", "BIAS", "a dict from id to a value to add"),
    "bitmask": _option(
        "bitmask", "bitmask", "BITMASK", "a bit for each token, in 32-bit words; set means allowed"
    ),
    "mask": _option("mask", "bitmask", "BITMASK", "a bool for each token; True means allowed"),
    "allowed": _option("ids", "allowed", "ALLOWED", "the only ids that can be drawn"),
    "banned": _option("ids", "banned", "BANNED", "ids that cannot be drawn"),
    "bad_words_ids": _option(
        "sequences", "bad_words", "BAD_WORDS", "lists of ids that are never completed"
    ),
    "dry_breakers": _option(
        "sequences", "dry_breakers", "DRY", "lists of ids that end a repeat for DRY"
    ),
    "stop_ids": _option("ids", "stop_ids", "STOPS", "ids that end a request"),
    "stop_sequences": _option(
        "sequences", "stop_sequences", "STOPS", "lists of ids that end a request"
    ),
    "forced_output": _option(
        "ids", "forced_output", "FORCED", "the output's tokens by position; -1 is free"
    ),
    "thinking_start": _option(
        "ids", "thinking_start", "THINKING", "the ids after which thinking_budget counts"
    ),
    "thinking_end": _option("ids", "thinking_end", "THINKING", "the ids that end thinking"),
    "thinking_message": _option(
        "ids", "thinking_message", "THINKING", "ids to force before thinking_end"
    ),
    "watermark_key": _option(
        "key", "watermark_key", "WATERMARK", "a secret of 64 bits, to watermark the draw"
    ),
    "order": _option(
        "order", "order", "ORDER", 'steps to run first, such as ["min_p", "temperature"]'
    ),
    "preset": _option(
        "rules", "rules", "PRESET", 'the rules of "transformers", "vllm", "llama.cpp" or "sglang"'
    ),
    "logprobs_mode": _option("rules", "rules", "RULES", '"raw", "processed" or "untruncated"'),
    "tolerate_non_finite": _option(
        "rules", "rules", "RULES", "NaN is masked, and tokens at +inf share the mass"
    ),
    "rules": _option("rules", "rules", "RULES", "a dict from a rule's name to a bool"),
    "history": _option("history", "output", "OUTPUT", "the output's ids so far, or a History"),
    "step": _option(
        "counter", "step", "SEED", "tells a seed's draws apart; by default, the length of `history`"
    ),
    "uniforms": _option(
        "uniforms", "uniforms", "UNIFORM", "your own random numbers in [0, 1), one for each draw"
    ),
}
CALL_OPTIONS = {
    "rows": "indices of the rows to take",
    "vocab_size": "the real size of a padded vocabulary",
    "preprocessors": "callables (input_ids, logits) that run first",
    "grammar": "a callable from ids to bools, or one for each row; it is asked only what matters",
    "backend": "a name from backends()",
    "threads": "the most threads to use",
    "on_error": '"raise", or "status" to give a failed row token -1',
}
# The names that `order` takes.
EDIT_STEPS = ("penalties", "dry")
FILTER_STEPS = tuple(step for step in _native.STEPS if step not in EDIT_STEPS)
# The options that a Sampler's step adds to the row's own, and does not replace.
CONSTRAINTS = ("logit_bias", "bitmask", "mask", "allowed", "banned", "bad_words_ids")
STOPS = ("stop_ids", "stop_sequences", "max_tokens")  # each asks for the output `finished`
# The options whose usual values the extension takes unconverted, with their fields.
PLAIN = {
    name: option.field
    for name, option in ROW_OPTIONS.items()
    if option.kind in ("float", "int", "counter", "ids", "bitmask")
}
# The status of a row whose value cannot be read, for each option or argument that can fail one.
STATUSES = {name: option.status for name, option in ROW_OPTIONS.items()} | {
    name: _native.STATUSES[status]
    for name, status in {
        "logprobs": "TOP_WANTED", "logprob_ids": "QUERY", "drafts": "DRAFT", "parents": "DRAFT",
        "draft_probs": "DRAFT_PROBS", "bitmasks": "BITMASK",
    }.items()
}  # fmt: skip


class Output(NamedTuple):
    field: str  # of tkd_outputs
    dtype: type[np.generic]
    asked_by: str | None  # an argument, an option, or "stops" for any of STOPS; None for always
    last_axis: str | None  # the field of tkd_outputs with that axis's length, if any


# In the order of a Result's fields.
OUTPUTS = {
    "tokens": Output("tokens", np.int64, None, "draws"),
    "status": Output("status", np.int32, None, None),
    "logprob": Output("logprobs", np.float32, "logprobs", "draws"),
    "rank": Output("ranks", np.int64, "logprobs", "draws"),
    "top_ids": Output("top_ids", np.int64, "logprobs", "top_n"),
    "top_logprobs": Output("top_logprobs", np.float32, "logprobs", "top_n"),
    "id_logprobs": Output("query_logprobs", np.float32, "logprob_ids", "query_width"),
    "kept_ids": Output("kept_ids", np.int64, "kept", "kept_width"),
    "kept_probs": Output("kept_probs", np.float32, "kept", "kept_width"),
    "kept_count": Output("kept_counts", np.int64, "kept", None),
    "mirostat_mu": Output("mirostat_mu", np.float32, "mirostat_tau", "draws"),
    "adaptive_mean": Output("adaptive_mean", np.float32, "adaptive_target", "draws"),
    "entropy": Output("entropy", np.float32, "entropy", None),
    # In a dtype that nobody uses for indices, so that Sampler.remove can take it as a mask.
    "finished": Output("finished", np.int8, "stops", "draws"),
}
OUTPUT_ARGUMENTS = ("n", "logprobs", "logprob_ids", "kept", "entropy")
# For each step with state: the option that turns it on, and the state.
STATES = {output.asked_by: name for name, output in OUTPUTS.items() if output.asked_by in NUMBERS}

DEFAULT_PARAMS = bytes(_native.Params((), 0, 0).memory)
_LAYOUT = {name: (dtype, at) for name, (dtype, at, _) in _native.PARAMS_LAYOUT.items()} | {
    f"{name}_count": ("P", at) for name, (_, _, at) in _native.PARAMS_LAYOUT.items() if at
}
PARAMS_DTYPE = np.dtype(
    {
        "names": list(_LAYOUT),
        "formats": [dtype for dtype, _ in _LAYOUT.values()],
        "offsets": [offset for _, offset in _LAYOUT.values()],
        "itemsize": len(DEFAULT_PARAMS),
    }
)
DEFAULTS = np.frombuffer(DEFAULT_PARAMS, PARAMS_DTYPE)[0]
