"""An array of tkd_params, and what keeps its pointers good."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._errors import Error
from ._faults import SPOILT_RULES, Faults
from ._history import History
from ._shapes import Shape, check_one_reading, entries_by_row, places, shape_of, spread_shape

_LAYOUT = _native.PARAMS_LAYOUT
STRUCT = np.dtype(
    {
        "names": list(_LAYOUT),
        "formats": [kind for kind, _ in _LAYOUT.values()],
        "offsets": [offset for _, offset in _LAYOUT.values()],
        "itemsize": len(_native.DEFAULT_PARAMS),
    }
)

Reader = Callable[[str, Any], Any]


def _random_seed() -> int:
    return int.from_bytes(os.urandom(8), "little")


class Params:
    """One set for all rows, until an option needs one for each."""

    def __init__(self, shape: Shape, widths: tuple[int, int], faults: Faults) -> None:
        self.shape = shape
        self.rows = math.prod(shape)
        self.vocab, self.padded_vocab = widths
        self.knows_vocab = True  # a Sampler may not, before its first step
        self.faults = faults
        self.draws = 1
        self.fresh_seed: Callable[[], int] = _random_seed
        self.has_seeds = False  # from before the options are read
        self.is_given_output = False
        self.memory = bytearray(_native.DEFAULT_PARAMS)
        self.array = np.frombuffer(self.memory, STRUCT)
        self.kept: list[object] = []  # what the pointers point at
        self.histories: Sequence[History | None] = ()  # one for all rows, or one for each

    def split(self) -> None:
        if len(self.array) != self.rows:
            self.memory = self.memory * self.rows
            self.array = np.frombuffer(self.memory, STRUCT)
            self.array["stream"] = np.arange(self.rows)  # as C does for a shared set

    def chosen(self, rows: NDArray[np.intp], faults: Faults) -> Params:
        """A set for each of these rows, with the random numbers that it has here."""
        own = Params((len(rows),), (self.vocab, self.padded_vocab), faults)
        is_shared = len(self.array) == 1
        sets = [0] * len(rows) if is_shared else rows.tolist()
        size = STRUCT.itemsize
        own.memory = bytearray().join(self.memory[row * size : (row + 1) * size] for row in sets)
        own.array = np.frombuffer(own.memory, STRUCT)
        if is_shared:  # as C does
            own.array["stream"] += rows.astype(np.uint32)
            if self.array["uniforms"][0]:
                own.array["uniforms"] += rows.astype(np.uintp) * self.draws * 8
        own.histories = [self.histories[row] for row in sets] if self.histories else ()
        own.kept = self.kept
        return own

    def per_row(self, name: str, value: Any, depth: int = 0) -> list[Any]:
        try:
            entries = entries_by_row(name, value, self.shape, depth)
        except Error:
            shape = shape_of(value)
            given = shape[: len(shape) - depth]
            own = spread_shape(given, self.shape) if len(given) > 1 else None
            if own is None:
                raise
            check_one_reading(name, given, self.shape)
            entries = entries_by_row(name, value, given, depth)
            entries = [entries[place] for place in places(own, self.shape)]
        self.split()
        return entries

    def places_in(self, name: str, shape: Shape) -> NDArray[np.intp] | slice:
        """Where each row's entry is in an array of this shape, once that is flat."""
        own = spread_shape(shape, self.shape)
        is_whole = shape in (self.shape, (self.rows,))
        if not is_whole and own is None:
            raise Error(f"{name} needs one value, or shape {self.shape}: got {shape}")
        if not is_whole:
            check_one_reading(name, shape, self.shape)
        self.split()
        return slice(None) if is_whole or own is None else places(own, self.shape)

    def set_streams(self, seeds: Shape) -> None:
        """A row with its own seed does not depend on its position. Rows that share one differ."""
        own = spread_shape(seeds, self.shape)
        if own is None or math.prod(seeds) >= self.rows:
            self.array["stream"] = 0
            return
        shared = tuple(
            size if given == 1 else 1 for given, size in zip(own, self.shape, strict=True)
        )
        self.array["stream"] = places(shared, self.shape)

    def spoil_faulty_rows(self) -> None:
        for row in self.faults.found:
            self.array["rules"][slice(None) if row is None else row] = SPOILT_RULES

    def point(self, pointer: str, count: str | None, arrays: Sequence[NDArray[Any] | None]) -> None:
        """`arrays` has one entry, or one per row. None leaves a row's default."""
        self.kept.append(arrays)
        given = slice(None) if len(arrays) == 1 else np.array([a is not None for a in arrays], bool)
        present = [array for array in arrays if array is not None]
        if present:
            self.array[pointer][given] = [_native.address(array) for array in present]
            if count:
                self.array[count][given] = [array.size for array in present]

    def read_rows(
        self, reader: Reader, name: str, value: Any, is_per_row: bool, depth: int = 0
    ) -> list[Any]:
        """One value for all rows, or one for each. None is a default, or a fault."""
        if is_per_row:
            return self.faults.read_each(reader, name, self.per_row(name, value, depth))
        return [self.faults.read(reader, name, value)]
