from __future__ import annotations

import threading

from numpy.typing import ArrayLike

from . import _native
from ._arrays import as_ints
from ._errors import check, integer_in


class History:
    """A request's prompt and output, with counts kept up to date, so that a long history is not
    recounted at each step. Pass it as `history`."""

    def __init__(self, prompt: ArrayLike = ()) -> None:
        self._handle = _native.new_history(as_ints("prompt", prompt))
        if isinstance(self._handle, int):
            check(self._handle)
        self._lock = threading.Lock()  # held while a call reads the history without the GIL

    def append(self, tokens: ArrayLike) -> None:
        """Adds one output token, or several."""
        ids = as_ints("tokens", tokens)
        with self._lock:
            check(_native.change_history("append", self._handle, ids, ids.size))

    def rollback(self, count: int) -> None:
        """Takes back the last `count` output tokens."""
        count = integer_in("count", count, 0, 2**31 - 1)
        with self._lock:
            check(_native.change_history("rollback", self._handle, b"", count))
