"""Takes the parameters to the device in one copy, with the lists that they point at."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .. import _native
from .._history import History
from .._params import STRUCT, Params
from ._host import pinned
from ._resident import Resident

_ALIGNMENT = 8
# For each pointer that the kernels follow: the field with its count, and the size of an entry.
_LISTS = {
    **{
        f"{name}.ids": (f"{name}.count", 4)
        for name in ("prompt", "output", "allowed", "banned", "query")
    },
    "bias": ("bias_count", 8),
    "bitmask": ("bitmask_words", 4),
}


class _Parcel:
    """Copies of pieces of the host's memory, end to end, after some room for the parameters."""

    def __init__(self, room: int) -> None:
        self.memory = bytearray(room)
        self.places: dict[tuple[int, int], int] = {}

    def add(self, address: int, size: int) -> int:
        """Returns the copy's offset. Rows that share a list share its copy."""
        if (address, size) not in self.places:
            self.places[address, size] = len(self.memory)
            self.memory += ctypes.string_at(address, size) + bytes(-size % _ALIGNMENT)
        return self.places[address, size]


def _point_at_histories(sets: NDArray[Any], params: Params) -> None:
    """The device counts a history for itself."""
    lists = {id(own): History.tokens(own) for own in params.histories if own is not None}
    params.kept.append(lists)
    for row, history in enumerate(params.histories):
        for name, ids in zip(("prompt", "output"), lists.get(id(history), ()), strict=False):
            sets[f"{name}.ids"][row] = _native.address(ids)
            sets[f"{name}.count"][row] = len(ids)


def upload(
    params: Params, resident: Resident, row_pointers: NDArray[np.int64], device: torch.device
) -> tuple[Tensor, int]:
    """Device memory that starts with the parameters; and the address of `row_pointers` in it."""
    room, memory = len(params.memory), params.memory.copy()
    sets, parcel = np.frombuffer(memory, STRUCT), _Parcel(room)
    _point_at_histories(sets, params)
    uniforms = params.draws * (params.rows if len(sets) == 1 else 1)
    pointers = [pointer for pointer in (*_LISTS, "uniforms") if sets[pointer].any()]
    for pointer in pointers:
        count, size = _LISTS.get(pointer, (None, 8))
        counts = sets[count].tolist() if count else [uniforms] * len(sets)
        lists = zip(sets[pointer].tolist(), counts, strict=True)
        sets[pointer] = [
            address and parcel.add(address, entries * size) for address, entries in lists
        ]
    table_offset = parcel.add(_native.address(row_pointers), row_pointers.nbytes)

    copy = torch.empty(len(parcel.memory), dtype=torch.uint8, device=device)
    start = copy.data_ptr()
    for pointer in pointers:
        sets[pointer][sets[pointer] != 0] += start
    for pointer, addresses in resident.pointers.items():
        sets[pointer] = addresses
    parcel.memory[:room] = memory
    copy.copy_(pinned(np.frombuffer(parcel.memory, np.uint8)), non_blocking=True)
    resident.write_numbers(copy[:room].view(len(sets), -1))
    return copy, start + table_offset
