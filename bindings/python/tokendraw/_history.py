from __future__ import annotations

import threading
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._arrays import as_ints
from ._errors import Error, check, integer_in
from ._rules import rule_change


def _one_sequence(name: str, value: ArrayLike) -> NDArray[np.int32]:
    ids = as_ints(name, value)
    if ids.ndim > 1 and ids.size != ids.shape[-1]:
        raise Error(f"a History is for one request, but {name} has shape {ids.shape}")
    return ids


class History:
    """A request's prompt and output, with counts kept up to date, so that a long history is not
    recounted at each step. Pass it as `history`. To hold negative ids, such as padding, it
    needs the `preset` or `rules` that the calls will have."""

    def __init__(
        self,
        prompt: ArrayLike = (),
        *,
        preset: str | None = None,
        rules: Mapping[str, bool] | None = None,
    ) -> None:
        cleared, added = rule_change("rules", rules)
        bits = rule_change("preset", preset)[1] & ~cleared | added
        self._start_from(_one_sequence("prompt", prompt), bits)

    def _start_from(self, source: object, rules: int = 0) -> None:
        self._handle = _native.new_history(source, rules)
        if isinstance(self._handle, int):
            check(self._handle)
        self._lock = threading.Lock()  # held while a call reads the history without the GIL

    def copy(self) -> History:
        """An independent history, for a request that branches."""
        other = object.__new__(type(self))
        with self._lock:
            other._start_from(self._handle)
        return other

    __copy__ = copy

    def __deepcopy__(self, memo: object) -> History:
        return self.copy()

    def append(self, tokens: ArrayLike) -> None:
        """Adds one output token, or several."""
        ids = _one_sequence("tokens", tokens)
        with self._lock:
            check(_native.change_history("append", self._handle, ids, ids.size))

    def rollback(self, count: int) -> None:
        """Takes back the last `count` output tokens."""
        count = integer_in("count", count, 0, 2**31 - 1)
        with self._lock:
            check(_native.change_history("rollback", self._handle, b"", count))
