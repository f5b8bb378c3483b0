"""Which options a Sampler takes where, and how it keeps them."""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress

from . import _native
from ._convert.arrays import on_host
from ._convert.shapes import check_length, shape_of
from ._errors import Error
from ._keys import map_keys
from ._options import Ids, Options
from ._outputs import TopCounts
from ._schema import CALL_OPTIONS, OUTPUT_ARGUMENTS, STATES, STOPS

KEPT_BY_ROWS = (
    "seed", "step", "prompt", "history", *STATES.values(), *STOPS, "min_tokens", "forced_output",
    "thinking_start", "thinking_end", "thinking_message", "thinking_budget", "watermark_key",
    "watermark_width",
)  # fmt: skip
FOR_ONE_STEP = ("uniforms", "grammar")
NOT_FOR_A_ROW = (*CALL_OPTIONS, "uniforms", "n", "kept", "entropy")
HAS_ONLY_OPTIONS = frozenset((*KEPT_BY_ROWS, *OUTPUT_ARGUMENTS)).isdisjoint


class RowOptions(Options, total=False):
    logprobs: TopCounts
    logprob_ids: Ids


class StepOptions(RowOptions, total=False):
    kept: int | None
    entropy: bool


def refuse(options: Mapping[str, object], names: Iterable[str], reason: str) -> None:
    for name in names:
        if options.get(name) is not None:
            raise Error(f"{name} {reason}")


def without_none(options: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in options.items() if value is not None}


def snapshot(name: str, value: object) -> object:
    """A copy of an option, since the rows may be made after the caller has changed it."""
    check_length(name, (0, *shape_of(value))[-1], _native.MAX_LIST)
    with suppress(TypeError):  # what cannot be copied is read as it is
        return copy.deepcopy(on_host(value))
    return value


def joined(name: str, first: object, second: object) -> list[object]:
    """Two lists as one. A single id counts as a list."""
    parts = [
        each if isinstance(each, Collection) and getattr(each, "ndim", 1) != 0 else [each]
        for each in (first, second)
    ]
    check_length(name, sum(map(len, parts)), _native.MAX_LIST)
    return [entry for part in parts for entry in part]


def change_keys(options: dict[str, object], function: Callable[[int], object]) -> None:
    if "watermark_key" in options:
        options["watermark_key"] = map_keys(options["watermark_key"], function)
