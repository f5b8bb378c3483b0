"""OpenAI's requests, with the ranges of its API reference."""

from __future__ import annotations

from .._errors import Error
from .fields import FRACTION, INT64, Fields, Range

PENALTIES = dict.fromkeys(("frequency_penalty", "presence_penalty"), Range(-2, 2))
SEEDS = Range(INT64[0], INT64[-1])


def _logprobs(fields: Fields) -> int | None:
    if not fields.is_chat():
        return fields.integer("logprobs", None, Range(0, 5))
    top = fields.integer("top_logprobs", 0, Range(0, 20))
    if top and not fields.flag("logprobs"):
        fields.refuse("logprobs", "true beside top_logprobs")
    return top if fields.flag("logprobs") else None


def read(fields: Fields) -> dict[str, object]:
    for name in ("top_k", "min_p", "repetition_penalty"):
        if fields.body.get(name) is not None:
            raise Error(f"OpenAI's API has no {name}: read this request as vllm's or sglang's")
    return {
        **fields.numbers(temperature=Range(0, 2), top_p=FRACTION, **PENALTIES),
        "seed": fields.integer("seed", None, SEEDS),
        "logit_bias": fields.bias("logit_bias", Range(-100, 100)),
        "logprobs": _logprobs(fields),
        **fields.lengths(None, "max_completion_tokens", "max_tokens"),
        "stop_ids": fields.stop_ids(None),
    }
