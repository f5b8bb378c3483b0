"""The requests of SGLang 1.0: to /generate, which nests its sampling fields, and to the OpenAI
routes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from .._errors import Error
from .._messages import did_you_mean, shown
from .fields import FRACTION, POSITIVE_FRACTION, Fields, Range
from .lax import LaxFields
from .openai import PENALTIES, SEEDS

_GREEDY_BELOW = 1e-6
_NUMBERS = {"top_p": POSITIVE_FRACTION, "min_p": FRACTION, "repetition_penalty": Range(0, 2, True)}
_SAMPLING_PARAMS = (
    "temperature", "top_k", *_NUMBERS, *PENALTIES, "logit_bias", "sampling_seed", "watermark",
    "max_new_tokens", "min_new_tokens", "use_remaining_context", "n", "beam_width", "stop",
    "stop_token_ids", "stop_regex", "ignore_eos", "json_schema", "regex", "ebnf", "structural_tag",
    "choice", "skip_special_tokens", "spaces_between_special_tokens", "no_stop_trim",
    "stream_interval", "custom_params",
)  # fmt: skip
_UNSERVED = {"custom_logit_processor": [""], "watermark": ()}


class _Contract(Fields):
    """The fields of /generate, which converts nothing between types."""

    def as_integer(self, value: object) -> int:
        if isinstance(value, float):
            raise ValueError
        return super().as_integer(value)

    def as_flag(self, value: object) -> bool:
        if not isinstance(value, bool):
            raise ValueError
        return value


def _stops(fields: Fields) -> dict[str, object]:
    limits = ["max_new_tokens", *["max_completion_tokens"] * fields.is_chat(), "max_tokens"]
    stop_ids = fields.stop_ids(fields.any_ids("stop_token_ids"))
    return {
        "stop_ids": None if fields.flag("ignore_eos") else stop_ids,
        **fields.lengths(
            "min_new_tokens" if "min_new_tokens" in fields.body else "min_tokens", *limits
        ),
    }


def _sampling(fields: Fields, seed_name: str) -> dict[str, object]:
    fields.refuse_unserved(_UNSERVED)
    temperature, top_k = fields.number("temperature", None, Range(0)), fields.integer("top_k", None)
    if temperature is not None and temperature < _GREEDY_BELOW:
        temperature, top_k = 0, None
    elif top_k is not None and top_k < 1 and top_k != -1:
        fields.refuse("top_k", "-1, or at least 1")
    return {
        "preset": "sglang",
        "temperature": temperature,
        "top_k": top_k,
        **fields.numbers(**_NUMBERS, **PENALTIES),
        "seed": fields.integer(seed_name, None, SEEDS),
        "logit_bias": fields.bias("logit_bias", Range(-1e30, 1e30)),
        **_stops(fields),
        "thinking_budget": fields.integer("max_thinking_tokens", None, Range(0)),
    }


def _counts(fields: Fields) -> Range:
    return Range(0) if fields.vocab_size is None else Range(0, fields.vocab_size)


def _generate_logprobs(fields: Fields) -> dict[str, object]:
    is_wanted, ids = fields.flag("return_logprob"), fields.tokens("token_ids_logprob")
    top = fields.integer("top_logprobs_num", 0, _counts(fields) if is_wanted else None)
    return {"logprobs": top, "logprob_ids": ids or None} if is_wanted else {}


def _generate(given: Fields) -> dict[str, object]:
    def as_object(value: object) -> Mapping[str, object]:
        if not isinstance(value, Mapping):
            raise ValueError
        return value

    nested = given.get("sampling_params", as_object, "one request's object") or {}
    for name in nested:
        if name not in _SAMPLING_PARAMS:
            hint = did_you_mean(name, _SAMPLING_PARAMS)
            raise Error(f"sampling_params has the unknown field {shown(name)}{hint}")
    given.refuse_unserved(_UNSERVED)
    outer = _Contract(**vars(given))
    options = _sampling(replace(outer, body=nested), "sampling_seed")
    options["thinking_budget"] = outer.integer("max_thinking_tokens", None, Range(0))
    return options | _generate_logprobs(outer)


def _refuse_nulls(fields: Fields) -> None:
    names = [*PENALTIES, "logprobs"]
    if not fields.is_chat():
        names = [*PENALTIES, *_NUMBERS, "temperature", "top_k"]
    for name in names:
        if fields.body.get(name, 0) is None:
            fields.refuse(name, "left out or given a value")


def _openai_logprobs(fields: Fields) -> int | None:
    if not fields.is_chat():
        return fields.integer("logprobs", None, _counts(fields))
    is_wanted = fields.flag("logprobs")
    top = fields.integer("top_logprobs", 0, _counts(fields) if is_wanted else Range(0))
    return top if is_wanted else None


def read(given: Fields) -> dict[str, object]:
    names, fields = given.body.keys(), LaxFields(**vars(given))
    if names & {"prompt", "messages"}:
        _refuse_nulls(fields)
        return _sampling(fields, "seed") | {"logprobs": _openai_logprobs(fields)}
    if names & {"sampling_params", "text", "input_ids"}:
        return _generate(given)
    # Sampling fields alone may come from any route.
    options = _sampling(fields, "sampling_seed" if "sampling_seed" in names else "seed")
    return options | {"logprobs": _openai_logprobs(fields)} | _generate_logprobs(fields)
