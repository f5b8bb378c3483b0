"""Spells out `**options` for help() and for editors that ask the running function."""

from __future__ import annotations

import inspect
import textwrap
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from . import _native
from ._options import Options
from ._params import STRUCT

Function = TypeVar("Function", bound=Callable[..., Any])

# The library describes each number itself.
_HELPS = _native.OPTION_HELPS | {
    "seed": "up to 64 bits; without one, each call is random",
    "step": "tells a seed's draws apart; by default, the length of `history`",
    "uniforms": "your own random numbers in [0, 1), one for each draw",
    "draw": '"cdf", or "gumbel", whose tokens survive noise in the logits',
    "prompt": "the prompt's ids, for the penalties",
    "history": "the output's ids so far, or a History",
    "logit_bias": "a dict from id to a value to add",
    "bitmask": "a bit for each token, in 32-bit words; set means allowed",
    "mask": "a bool for each token; True means allowed",
    "allowed": "the only ids that can be drawn",
    "banned": "ids that cannot be drawn",
    "bad_words_ids": "lists of ids that are never completed",
    "dry_breakers": "lists of ids that end a repeat for DRY",
    "order": 'steps to run first, such as ["min_p", "temperature"]',
    "preset": 'the rules of "transformers", "vllm", "llama.cpp" or "sglang"',
    "logprobs_mode": '"raw", "processed" or "untruncated"',
    "tolerate_non_finite": "NaN is masked, and tokens at +inf share the mass",
    "rules": "a dict from a rule's name to a bool",
    "rows": "indices of the rows to take",
    "vocab_size": "the real size of a padded vocabulary",
    "preprocessors": "callables (input_ids, logits) that run first",
    "backend": "a name from backends()",
    "threads": "the most threads to use",
    "on_error": '"raise", or "status" to give a failed row token -1',
}
_INITIAL = np.frombuffer(_native.DEFAULT_PARAMS, STRUCT)[0]


def _default(name: str) -> float | None:
    is_shown = name in _native.OPTION_HELPS and _INITIAL[name] != 0
    return round(_INITIAL[name].item(), 6) if is_shown else None


def shows_options_but(*left_out: str) -> Callable[[Function], Function]:
    return lambda function: shows_options(function, left_out)


def shows_options(function: Function, left_out: Sequence[str] = ()) -> Function:
    signature = inspect.signature(function)
    own = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
    names = [
        name for name in Options.__annotations__ if name not in (*signature.parameters, *left_out)
    ]
    keyword = inspect.Parameter.KEYWORD_ONLY
    options = [inspect.Parameter(name, keyword, default=_default(name)) for name in names]
    function.__signature__ = signature.replace(parameters=own + options)  # type: ignore[attr-defined]
    lines = "\n".join(f"{name}: {_HELPS[name]}" for name in names)
    function.__doc__ = (
        f"{inspect.cleandoc(function.__doc__ or '')}\n\n"
        f"Options, up to `rules` for all rows or for each:\n{textwrap.indent(lines, '    ')}"
    )
    return function
