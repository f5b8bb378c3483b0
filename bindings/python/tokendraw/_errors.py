from __future__ import annotations

import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native


class Error(ValueError):
    """A bad argument."""


class UnknownOptionError(Error, TypeError):
    """Also a TypeError, as Python's own complaint about a keyword is."""


class RowError(Error):
    """At least one row failed. `status` has an entry for each row, 0 for the good ones."""

    def __init__(self, status: NDArray[np.int32]) -> None:
        super().__init__(status)
        self.status = status

    def __str__(self) -> str:
        failed = np.flatnonzero(self.status)
        others = f" (and {len(failed) - 1} more rows failed)" if len(failed) > 1 else ""
        return (
            f"row {failed[0]}: {_native.status_message(int(self.status.flat[failed[0]]))}{others}"
        )


def check(status: int) -> None:
    if status:
        kind = MemoryError if status == _native.ERR_MEMORY else Error
        raise kind(_native.status_message(status))


def integer_in(name: str, value: Any, low: int, high: int) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        number = low - 1
    if not low <= number <= high:
        raise Error(f"{name} must be an integer from {low} to {high}, not {value!r}")
    return number
