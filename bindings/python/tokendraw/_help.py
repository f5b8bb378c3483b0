"""Spells out `**options` for help() and for editors that ask the running function."""

from __future__ import annotations

import inspect
import textwrap
from collections.abc import Callable, Sequence
from typing import TypeVar

from ._options import Options
from ._schema import CALL_OPTIONS, DEFAULTS, NUMBERS, ROW_OPTIONS

Function = TypeVar("Function", bound=Callable[..., object])
_HELPS = {name: option.help for name, option in ROW_OPTIONS.items()} | CALL_OPTIONS


def _default(name: str) -> float | None:
    return round(DEFAULTS[name].item(), 6) if name in NUMBERS and DEFAULTS[name] else None


def shows_options_but(*left_out: str) -> Callable[[Function], Function]:
    return lambda function: shows_options(function, left_out)


def shows_options(function: Function, left_out: Sequence[str] = ()) -> Function:
    signature = inspect.signature(function)
    declared = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
    names = [
        name for name in Options.__annotations__ if name not in (*signature.parameters, *left_out)
    ]
    keyword = inspect.Parameter.KEYWORD_ONLY
    options = [inspect.Parameter(name, keyword, default=_default(name)) for name in names]
    function.__signature__ = signature.replace(parameters=declared + options)  # type: ignore[attr-defined]
    lines = "\n".join(f"{name}: {_HELPS[name]}" for name in names)
    function.__doc__ = (
        f"{inspect.cleandoc(function.__doc__ or '')}\n\n"
        f"Options, up to `rules` for all rows or for each:\n{textwrap.indent(lines, '    ')}"
    )
    return function
