"""From a request in an engine's names and special values to options for `sample`."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from .._errors import Error
from . import llama, openai, transformers
from .fields import Fields


def _own_names(fields: Fields) -> dict[str, Any]:
    return {**fields.body, "logit_bias": fields.bias("logit_bias")}


_READERS = {
    "default": _own_names,
    "openai": openai.read_openai,
    "vllm": openai.read_vllm,
    "sglang": openai.read_sglang,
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

    `body` is the request's JSON, parsed or not, and `engine` a preset's name or "openai". A field
    that is absent or null takes the engine's default. Add `prompt`, `history` and `step` yourself.
    Fields that hold text need a transformers `tokenizer`. With `vocab_size`, ids that the engine
    would ignore for being too large are dropped.
    """
    if not isinstance(engine, str) or engine not in _READERS:
        raise Error(f"engine must be one of {list(_READERS)}, not {engine!r}")
    if isinstance(body, str | bytes):
        try:
            body = json.loads(body)
        except (ValueError, RecursionError) as error:
            raise Error(f"the request is not JSON: {error}") from None
    if not isinstance(body, Mapping):
        raise Error(f"the request must be a JSON object, not {type(body).__name__}")
    options = _READERS[engine](Fields(body, tokenizer, vocab_size))
    return {name: value for name, value in options.items() if value is not None}
