"""Options whose values cannot be put into C's types. Each fails its own row, as C's checks do."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._errors import Error

T = TypeVar("T")

# The library knows the status of each number. Any other option's has its name, unless it is here.
_STATUS_NAMES = {
    "history": "OUTPUT", "logit_bias": "BIAS", "bad_words_ids": "BAD_WORDS", "step": "SEED",
    "dry_breakers": "DRY", "uniforms": "UNIFORM", "logprob_ids": "QUERY",
    "logprobs": "TOP_WANTED", "logprobs_mode": "RULES", "tolerate_non_finite": "RULES",
    "rows": "ROW_INDEX", "drafts": "DRAFT", "bitmasks": "BITMASK", "scores": "BEAM_SCORE",
    "parents": "DRAFT", "mask": "BITMASK",
}  # fmt: skip
# C refuses these rules before it looks at anything else.
SPOILT_RULES = 2**32 - 1


def _status_of(option: str) -> int:
    name = _STATUS_NAMES.get(option, option.upper())
    return _native.OPTION_STATUSES.get(option) or _native.STATUSES[name]


class Faults:
    """The first of each row. Under the row None is one that they all have."""

    def __init__(self, is_status_wanted: bool) -> None:
        self.is_status_wanted = is_status_wanted
        self.found: dict[int | None, tuple[int, str]] = {}

    def add(self, option: str, row: int | None, reason: str) -> None:
        if row is None and not self.is_status_wanted:
            raise Error(reason) from None
        self.found.setdefault(row, (_status_of(option), reason))

    def read(
        self, reader: Callable[[str, Any], T], option: str, value: Any, row: int | None = None
    ) -> T | None:
        """None stands for the default, and is also what a bad value becomes."""
        try:
            return None if value is None else reader(option, value)
        except Exception as error:  # a value can be any object, with methods that raise anything
            reason = (
                str(error) if isinstance(error, Error) else f"{option} cannot be read: {error!r}"
            )
        self.add(option, row, reason)
        return None

    def read_each(
        self, reader: Callable[[str, Any], T], option: str, values: list[Any]
    ) -> list[T | None]:
        return [self.read(reader, option, value, row) for row, value in enumerate(values)]

    def rename(self, status: NDArray[np.int32], rows_each: int) -> str | None:
        """Puts the real causes in `status`, which has one entry for `rows_each` rows. Returns the
        reason for the first failure, if it is one of these."""
        entries = status.reshape(-1)
        is_spoilt, first = entries == _native.STATUSES["RULES"], np.flatnonzero(entries)[0]
        reason = None
        for row, (cause, why) in self.found.items():
            if row is None:
                entries[is_spoilt] = cause
            elif is_spoilt[row // rows_each]:
                entries[row // rows_each] = cause
                reason = why if row // rows_each == first else reason
        return reason
