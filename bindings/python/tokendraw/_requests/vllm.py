"""The completions and chats of vLLM 0.36."""

from __future__ import annotations

from .._errors import Error
from .._keys import Secret
from .._native import NO_WATERMARK
from .fields import FRACTION, INT64, POSITIVE, POSITIVE_FRACTION, Fields, Range
from .lax import LaxFields
from .openai import PENALTIES, SEEDS

_MOST_LOGPROB_IDS = 256
_LEAST_TEMPERATURE = 0.01


def _bad_words(fields: Fields) -> list[list[int]] | None:
    """A word is banned at the start of a text, and after a space if that only changes its ids."""
    sequences = []
    for word in dict.fromkeys(fields.strings("bad_words") or ()):
        bare, spaced = (fields.encode("bad_words", space + word.lstrip()) for space in ("", " "))
        if not bare:
            fields.refuse("bad_words", "words of at least one token")
        is_other_spelling = len(spaced) == len(bare) and spaced[0] != bare[0]
        sequences += [bare, spaced] if is_other_spelling else [bare]
    return sequences or None


def _logprobs(fields: Fields, strict: Fields) -> dict[str, object]:
    counts = Range(-1)
    top: int | None
    if fields.is_chat():
        top = strict.integer("top_logprobs", 0, counts)
        # vLLM tests `logprobs` before it converts it, so the text "false" counts as given.
        is_given = bool(fields.body.get("logprobs"))
        if top and not is_given:
            fields.refuse("logprobs", "true beside top_logprobs")
        top = top if fields.flag("logprobs") else None
    else:
        top = strict.integer("logprobs", None, counts)
        is_given = top is not None
    if ids := fields.tokens("logprob_token_ids"):
        if len(ids) > _MOST_LOGPROB_IDS or not is_given:
            raise Error(f"logprob_token_ids needs logprobs, and at most {_MOST_LOGPROB_IDS} ids")
        return {"logprobs": 0, "logprob_ids": ids}  # the ids replace the top tokens
    if top and fields.vocab_size is not None and top > fields.vocab_size:
        raise Error(f"{top} logprobs are more than the vocabulary has")
    return {"logprobs": "all" if top == -1 else top}


def _stops(fields: Fields) -> dict[str, object]:
    if fields.body.get("min_tokens", 0) is None:
        fields.refuse("min_tokens", "an integer")
    limits = ["max_completion_tokens"] * fields.is_chat() + ["max_tokens"]
    only_echoes = (
        fields.flag("echo") and not fields.is_chat() and fields.integer("max_tokens", None) == 0
    )
    stop_ids = fields.stop_ids(fields.any_ids("stop_token_ids"), not fields.flag("ignore_eos"))
    lengths = {"max_tokens": 1} if only_echoes else fields.lengths("min_tokens", *limits)
    return {"stop_ids": stop_ids, **lengths}


def _thinking_budget(strict: Fields) -> int | None:
    if isinstance(strict.body.get("thinking_token_budget"), float):
        strict.refuse("thinking_token_budget", "an integer")
    budget = strict.integer("thinking_token_budget", -1, Range(-1))
    return None if budget < 0 else budget


def _watermark_key(fields: Fields) -> Secret | int | None:
    """The server's key, unless the request opts out."""
    is_wanted = fields.get("watermarking", fields.as_flag, "true or false")
    if is_wanted and fields.watermark_key is None:
        raise Error("the request asks for watermarking, so from_request needs watermark_key=")
    return NO_WATERMARK if is_wanted is False and fields.watermark_key else fields.watermark_key


def read(strict: Fields) -> dict[str, object]:
    fields = LaxFields(**vars(strict))
    temperature = fields.number("temperature", None, Range(0, 2))
    seed, allowed = fields.integer("seed", None, SEEDS), fields.tokens("allowed_token_ids")
    if allowed == []:
        fields.refuse("allowed_token_ids", "null, or at least one id")
    bias = fields.bias("logit_bias") or {}
    return {
        "preset": "vllm",
        "temperature": temperature and max(temperature, _LEAST_TEMPERATURE),
        **fields.numbers(top_p=POSITIVE_FRACTION, min_p=FRACTION, repetition_penalty=POSITIVE),
        **fields.numbers(**PENALTIES),
        "top_k": fields.integer("top_k", None, Range(-1, INT64[-1])),
        "seed": None if seed == -1 else seed,
        "logit_bias": {id: min(100, max(-100, value)) for id, value in bias.items()} or None,
        "allowed": allowed,
        "bad_words_ids": _bad_words(fields),
        **_logprobs(fields, strict),
        **_stops(fields),
        "thinking_budget": _thinking_budget(strict),
        "watermark_key": _watermark_key(fields),
    }
