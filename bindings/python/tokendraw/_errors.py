from __future__ import annotations

import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._messages import shown, status_message


class Error(ValueError):
    """A bad argument."""


class UnknownOptionError(Error, TypeError):
    """Also a TypeError, as Python's own complaint about a keyword is."""


class RowError(Error):
    """At least one row failed. `status` has an entry for each row, 0 for the good ones."""

    def __init__(self, status: NDArray[np.int32], reason: str | None = None) -> None:
        super().__init__(status, reason)
        self.status = status
        self._reason = reason  # of the first, where more is known than its status

    def __str__(self) -> str:
        failed = np.flatnonzero(self.status)
        others = f" (and {len(failed) - 1} more rows failed)" if len(failed) > 1 else ""
        reason = self._reason or status_message(self.status.flat[failed[0]])
        return f"row {failed[0]}: {reason}{others}"


def check(status: int) -> None:
    if status:
        kind = MemoryError if status == _native.ERR_MEMORY else Error
        raise kind(status_message(status))


def integer_in(name: str, value: Any, low: int, high: int) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        number = low - 1
    if not low <= number <= high:
        raise Error(f"{name} must be an integer from {low} to {high}, not {shown(value)}")
    return number
