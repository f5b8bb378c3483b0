from __future__ import annotations

import operator
from typing import SupportsIndex, cast

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._messages import shown, status_message


class Error(ValueError):
    """A bad argument."""


class UnknownOptionError(Error, TypeError):
    """Also a TypeError, as Python's own complaint about a keyword is."""


class StatusError(Error):
    """A status other than OK that the library has returned, in `code`."""

    def __init__(self, code: int) -> None:
        super().__init__(code)
        self.code = code

    def __str__(self) -> str:
        return status_message(self.code)


class RowError(Error):
    """At least one row failed. `status` has an entry for each row, 0 for the good ones."""

    def __init__(self, status: NDArray[np.int32], reason: str | None = None) -> None:
        super().__init__(status, reason)
        self.status = status
        self._reason = reason  # why the first row failed, if more is known than its status

    def __str__(self) -> str:
        failed = np.flatnonzero(self.status)
        others = f" ({len(failed)} rows failed in all)" if len(failed) > 1 else ""
        reason = self._reason or status_message(self.status.flat[failed[0]])
        return f"row {failed[0]}: {reason}{others}"


def error_for(status: int) -> Exception:
    """The exception for a status. The extension module calls this by name."""
    is_memory = status == _native.STATUSES["MEMORY"]
    return MemoryError(status_message(status)) if is_memory else StatusError(status)


def as_integer(value: object) -> int | None:
    try:
        return operator.index(cast(SupportsIndex, value))
    except TypeError:
        return None


def integer_in(name: str, value: object, low: int, high: int) -> int:
    number = as_integer(value)
    if number is None or not low <= number <= high:
        raise Error(f"{name} must be an integer from {low} to {high}, not {shown(value)}")
    return number


def check_format(what: str, found: int, known: int) -> None:
    if found != known:
        raise Error(
            f"this {what} was pickled in format {found}, and this release of tokendraw reads "
            f"format {known}: upgrade it"
        )
