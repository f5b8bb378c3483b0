"""The words of an error, in the names that a Python caller used."""

from __future__ import annotations

import difflib
import operator
import reprlib
from collections.abc import Iterable, Mapping

from . import _native

_IDS = f"at most {_native.MAX_LIST} ids"
_IN_VOCABULARY = "all in the vocabulary except under an engine's preset"
# These replace the library's messages that name a field of a C struct.
_OWN_MESSAGES = {
    "ROW_INDEX": "rows has a row index outside the logits",
    "ROW_POINTER": "a row of the logits is not aligned in memory",
    "RULES": "logprobs_mode must be raw, processed or untruncated, tolerate_non_finite a bool, and "
    "rules a dict from rules' names to bools, with at most one kind of log-probability",
    "PROMPT": f"prompt must be {_IDS}, {_IN_VOCABULARY}; or left out, if history is a History",
    "OUTPUT": f"history must be {_IDS}, {_IN_VOCABULARY}",
    "COUNTS": f"history is a History, whose ids must be {_IN_VOCABULARY}",
    "BIAS": f"logit_bias must be a dict from {_IDS} in the vocabulary to finite values or -inf",
    "BITMASK": f"bitmask must be from 1 to {_native.MAX_LIST} packed 32-bit words, with a bit for "
    "each token: see token_bitmask. Or mask must have a bool for each",
    "QUERY": "logprob_ids must be ids in the vocabulary, and not many more than it has",
    "BAD_WORDS": f"bad_words_ids must be non-empty lists of ids in the vocabulary, {_IDS} in all",
    "TOP_WANTED": f'logprobs must be None, "all", or an integer from 0 to {_native.MAX_VOCAB}',
    "DRAFT": f"drafts must be at most {_native.MAX_DRAFT} tokens each, in the vocabulary or -1 to "
    "end the draft, and each of parents -1 or the index of an earlier token",
    "DRAFT_PROBS": "draft_probs must have a row of numbers in [0, 1] for each draft token",
    "DRAFT_PARAMS": "verify cannot take uniforms, mirostat_tau or adaptive_target",
    "SAMPLER": "a CUDA graph has more rows than the Sampler, or the row is in a call on another "
    "thread: a Sampler serves one at a time",
    "NO_ROOM": "a CUDA graph has used up the row's room for tokens: read the Sampler's `steps` to "
    "renew it, or give prepare_capture more `tokens`",
    **dict.fromkeys(("SAMPLER_PARAMS", "STEP_PARAMS", "SAVE_SIZE"), "a sampler was misused from C"),
    "NO_KEY": "a pickle does not hold watermark_key: give it to Sampler.restore_watermark_key",
    "BEAM_SCORE": "scores must be finite or -inf, before the step and after it",
}
_BY_STATUS = {_native.STATUSES[name]: message for name, message in _OWN_MESSAGES.items()}


def status_message(status: int, /) -> str:
    """What a status means."""
    return _BY_STATUS.get(operator.index(status)) or _native.status_message(status)


def in_pythons_words(message: str, options: Mapping[str, object]) -> str:
    """The library's reason why no token is left, with the option's name for the field's."""
    mask = (
        "bitmask"
        if options.get("bitmask") is not None
        else "mask"
        if "mask" in options
        else "a mask"
    )
    for field, name in {
        "bad_words": "bad_words_ids",
        "bias": "logit_bias",
        "bitmask": mask,
    }.items():
        message = message.replace(f": {field} ", f": {name} ")
    return message


def shown(value: object) -> str:
    """A repr that stays short and cheap, whatever the value's size."""
    if isinstance(value, int) and value.bit_length() > 200:
        return f"an integer of {value.bit_length()} bits"
    return reprlib.repr(value)


def did_you_mean(name: object, choices: Iterable[str]) -> str:
    """A sentence to append, or nothing if no choice is near."""
    typed, known = str(name)[:60].lower(), list(choices)
    nearest = (
        difflib.get_close_matches(typed, known, 1, 0.8)
        or [choice for choice in known if len(typed) > 2 and typed in choice]
        or difflib.get_close_matches(typed, known, 1, 0.6)
    )
    return f". Did you mean {nearest[0]!r}?" if nearest else ""
