"""From a request in an engine's names and special values to options for `sample`."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from .._errors import Error
from .._keywords import CALL_OPTIONS
from .._rows import Rows
from .._sampler import check_numbers
from . import llama, openai, sglang, transformers, vllm
from .fields import Fields

_OUTPUTS = ("n", "logprobs", "logprob_ids", "kept", "entropy")


def _own_names(fields: Fields) -> dict[str, Any]:
    for name in CALL_OPTIONS:
        if fields.body.get(name) is not None:
            raise Error(f"a request cannot set {name}: how a call runs is for the server to say")
    Rows.check_names({name: None for name in fields.body if name not in _OUTPUTS})
    return {**fields.body, "logit_bias": fields.bias("logit_bias")}


_READERS = {
    "default": _own_names,
    "openai": openai.read,
    "vllm": vllm.read,
    "sglang": sglang.read,
    "llama.cpp": llama.read,
    "transformers": transformers.read,
}


def from_request(
    body: Mapping[str, Any] | str | bytes,
    engine: str,
    *,
    tokenizer: Any = None,
    vocab_size: int | None = None,
) -> dict[str, Any]:
    """The options that make `sample` do what `engine` does for this request.

    `body` is the request's JSON, parsed or not, and `engine` a preset's name or "openai". What
    the engine would refuse is an Error, and so is a field that tokendraw cannot serve. Add `prompt`
    and `history` yourself. Fields that hold text need a transformers `tokenizer`. With
    `vocab_size`, an id that is too large is refused or dropped, as the engine would.
    """
    if not isinstance(engine, str) or engine not in _READERS:
        raise Error(f"engine must be one of {list(_READERS)}, not {engine!r}")
    if isinstance(body, str | bytes):
        try:
            body = json.loads(body.removeprefix("\ufeff") if isinstance(body, str) else body)
        except (ValueError, RecursionError) as error:
            raise Error(f"the request is not JSON: {error}") from None
    if not isinstance(body, Mapping):
        raise Error(f"the request must be a JSON object, not {type(body).__name__}")
    options = _READERS[engine](Fields(body, tokenizer, vocab_size))
    if engine != "default":  # whose values may be one for each row
        check_numbers(options)
    return {name: value for name, value in options.items() if value is not None}
