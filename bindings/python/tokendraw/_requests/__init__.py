"""From a request in an engine's names and special values to options for `sample`."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

from .._convert.options import check_names
from .._convert.values import one_sequence, read_key
from .._errors import Error
from .._keys import Secret
from .._masks import Tokenizer
from .._native import MAX_VOCAB
from .._params import Params
from .._rows import new_rows
from .._schema import CALL_OPTIONS, NUMBERS, OUTPUT_ARGUMENTS
from . import llama, openai, sglang, transformers, vllm
from .fields import Fields


def _own_names(fields: Fields) -> dict[str, object]:
    for name in (*CALL_OPTIONS, "watermark_key", "watermark_width"):
        if fields.body.get(name) is not None:
            raise Error(f"a request cannot set {name}: how a call runs is for the server to say")
    check_names([name for name in fields.body if name not in OUTPUT_ARGUMENTS], OUTPUT_ARGUMENTS)
    stops = {"stop_ids": fields.stop_ids(fields.tokens("stop_ids"))} if fields.eos_ids else {}
    return {**fields.body, "logit_bias": fields.bias("logit_bias"), **stops}


_READERS = {
    "default": _own_names,
    "openai": openai.read,
    "vllm": vllm.read,
    "sglang": sglang.read,
    "llama.cpp": llama.read,
    "transformers": transformers.read,
}


def from_request(
    body: Mapping[str, object] | str | bytes,
    engine: str,
    *,
    tokenizer: Tokenizer | None = None,
    vocab_size: int | None = None,
    eos_ids: int | Sequence[int] = (),
    watermark_key: int | None = None,
) -> dict[str, Any]:
    """The options that make `sample` do what `engine` does for this request.

    `body` is the request's JSON, parsed or not, and `engine` a preset's name or "openai". What
    the engine would refuse is an Error, and so is a field that tokendraw cannot serve. Add `prompt`
    and `history` yourself. Fields that hold text need a transformers `tokenizer`. With
    `vocab_size`, an id that is too large is refused or dropped, as the engine would. `eos_ids` end
    the model's text, and `watermark_key` is the server's. Each applies unless the request opts out.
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
    ends = tuple(one_sequence("eos_ids", eos_ids).reshape(-1).tolist())
    if not all(0 <= id < (vocab_size or MAX_VOCAB) for id in ends):
        raise Error("eos_ids must be in the vocabulary")
    key = None if watermark_key is None else Secret(read_key("watermark_key", watermark_key))
    options = _READERS[engine](Fields(body, tokenizer, vocab_size, ends, key))
    if engine != "vllm":  # whose requests can opt out
        options["watermark_key"] = key
    if engine != "default":  # the default engine's values may be one for each row
        numbers = {name: options.get(name) for name in (*NUMBERS, "preset", "rules", "order")}
        del numbers["thinking_budget"]  # its start and end may be the server's to add
        new_rows(Params((), 0, 0), numbers)  # a value out of range would fail its row at every step
    return {name: value for name, value in options.items() if value is not None}
