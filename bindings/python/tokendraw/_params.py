"""A batch's parameters, and the rows whose values could not be put into them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._errors import Error, RowError
from ._schema import PARAMS_DTYPE, STATUSES

T = TypeVar("T")
Reader = Callable[[str, object], T]
Fault = tuple[int, str]  # why a row's value could not be read: a status and a message


class Params(_native.Params):
    """The sets, with their rows' faults. Defaults are on the class, so most calls set none."""

    wants_status = False  # or else a row that fails raises
    first_seed: int | None = None  # for rows that are given none; by default, random
    draws = 1
    reason: str | None = None  # why the first row has failed, if more is known than its status
    faults: Mapping[int | None, Fault] = {}  # each row's first; the key None means all rows

    @property
    def sets(self) -> NDArray[np.void]:
        """The tkd_params as a structured array. The view goes stale when they are `split`."""
        return np.frombuffer(self.memory, PARAMS_DTYPE)

    def fail(self, row: int | None, fault: Fault) -> None:
        if row is None and not self.wants_status:
            raise Error(fault[1]) from None
        vars(self).setdefault("faults", {}).setdefault(row, fault)
        self.withhold(row)

    def read(self, reader: Reader[T], name: str, value: object, row: int | None = None) -> T | None:
        """The converted value, or None for the default. A bad value fails its row, as None."""
        try:
            return None if value is None else reader(name, value)
        except Exception as error:  # a value can be any object, with methods that raise anything
            reason = str(error) if isinstance(error, Error) else f"{name} cannot be read: {error!r}"
        self.fail(row, (STATUSES[name], reason))
        return None

    def read_each(self, reader: Reader[T], name: str, values: Sequence[object]) -> list[T | None]:
        return [self.read(reader, name, value, row) for row, value in enumerate(values)]

    def put(self, field: str, value: object, row: int | None = None) -> None:
        """Sets a value that has been converted. None leaves the default, or a Sampler's own."""
        if value is not None and not self.set(field, value, row):
            raise TypeError(f"tokendraw has not converted {field}")

    def report_failures(self, status: NDArray[np.int32]) -> None:
        """Writes each fault's status into `status`, which has an entry for each row or for each run
        of rows. Then raises, unless the call wants statuses."""
        entries, reason = status.reshape(-1), self.reason
        is_withheld, first = (
            entries == _native.STATUSES["UNINITIALIZED"],
            np.flatnonzero(entries)[0],
        )
        for row, (cause, why) in self.faults.items():
            entry = None if row is None else row // (self.rows // status.size)
            if entry is None:
                entries[is_withheld] = cause
            elif is_withheld[entry]:
                entries[entry] = cause
                reason = why if entry == first else reason
        if not self.wants_status:
            raise RowError(status, reason)
