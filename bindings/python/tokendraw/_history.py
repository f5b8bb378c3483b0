from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._arrays import as_ints, measured
from ._errors import Error, check, integer_in
from ._rules import rule_change
from ._values import check_length

_FORMAT = 1  # of a pickle


def _one_sequence(name: str, value: Any) -> NDArray[np.int32]:
    value, shape = measured(name, () if value is None and name == "prompt" else value)
    if len(shape) > 1 and math.prod(shape) != shape[-1]:
        raise Error(f"a History is for one request, but {name} has shape {shape}")
    check_length(name, math.prod(shape), _native.MAX_LIST)
    return as_ints(name, value)


def _check(status: int, name: str) -> None:
    if status and status != _native.ERR_MEMORY:
        raise Error(
            f"{name} must be ids from 0 to {_native.MAX_VOCAB - 1}, unless the History has an "
            f"engine's preset, and its prompt and output can each hold {_native.MAX_LIST}"
        )
    check(status)


class History:
    """A request's prompt and output, with counts kept up to date, so that a long history is not
    recounted at each step. Pass it as `history`. To hold negative ids, such as padding, it
    needs the `preset` or `rules` that the calls will have. It can be copied and pickled."""

    __module__ = "tokendraw"  # the name that a pickle holds

    def __init__(
        self,
        prompt: ArrayLike | None = (),
        *,
        preset: str | None = None,
        rules: Mapping[str, bool] | None = None,
    ) -> None:
        cleared, added = rule_change("rules", rules)
        self._rules = rule_change("preset", preset)[1] & ~cleared | added
        self._start_from(_one_sequence("prompt", prompt))

    def _start_from(self, source: object) -> None:
        handle = _native.new_history(source, self._rules)
        if isinstance(handle, int):
            _check(handle, "prompt")
        self._handle = handle

    def tokens(self) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        """Copies of the prompt and of the output."""
        prompt, output = _native.history_tokens(self._handle)
        return np.frombuffer(prompt, np.int32), np.frombuffer(output, np.int32)

    def copy(self) -> History:
        """An independent history, for a request that branches."""
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        other._start_from(self._handle)
        return other

    __copy__ = copy

    def __getstate__(self) -> dict[str, Any]:
        prompt, output = (ids.astype("<i4").tobytes() for ids in History.tokens(self))
        own = {
            name: value for name, value in vars(self).items() if name not in ("_handle", "_rules")
        }
        return {
            "version": _FORMAT,
            "rules": self._rules,
            "prompt": prompt,
            "output": output,
            "attributes": own,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["version"] != _FORMAT:
            raise Error(
                f"this History was pickled in format {state['version']}, and this release of "
                f"tokendraw reads format {_FORMAT}: upgrade it"
            )
        vars(self).update(state["attributes"])
        self._rules = state["rules"]
        self._start_from(np.frombuffer(state["prompt"], "<i4").astype(np.int32))
        History.append(self, np.frombuffer(state["output"], "<i4"))

    def append(self, tokens: ArrayLike) -> None:
        """Adds one output token, or several."""
        _check(_native.change_history(self._handle, 0, _one_sequence("tokens", tokens)), "tokens")

    def rollback(self, count: int) -> None:
        """Takes back the last `count` output tokens."""
        status = _native.change_history(self._handle, integer_in("count", count, 0, 2**31 - 1), b"")
        if status == _native.STATUSES["OUTPUT"]:
            raise Error(f"count is {count}, and a History cannot be rolled back into its prompt")
        check(status)
