"""Takes the parameters to the device in one copy, with the lists that they point at."""

from __future__ import annotations

import ctypes

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .._params import Params
from .._schema import PARAMS_DTYPE
from ._host import pinned
from ._resident import Resident

_ALIGNMENT = 8
# The pointers that the kernels follow, each with the size of an entry.
_LISTS = dict.fromkeys(("prompt", "output", "allowed", "banned", "query", "bitmask"), 4)
_LISTS |= {"bias": 8, "uniforms": 8}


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


def upload(
    params: Params, resident: Resident, row_pointers: NDArray[np.int64], device: torch.device
) -> tuple[Tensor, int]:
    """Device memory that starts with the parameters; and the address of `row_pointers` in it."""
    room, memory = len(params.memory), params.memory.copy()
    sets, parcel = np.frombuffer(memory, PARAMS_DTYPE), _Parcel(room)
    sets["counts"] = sets["counts_count"] = 0  # the device counts a history for itself
    uniforms = [params.draws * (params.rows if len(sets) == 1 else 1)] * len(sets)
    pointers = [pointer for pointer in _LISTS if sets[pointer].any()]
    for pointer in pointers:
        size = _LISTS[pointer]
        counts = uniforms if pointer == "uniforms" else sets[f"{pointer}_count"].tolist()
        lists = zip(sets[pointer].tolist(), counts, strict=True)
        sets[pointer] = [
            address and parcel.add(address, entries * size) for address, entries in lists
        ]
    table_offset = parcel.add(row_pointers.ctypes.data, row_pointers.nbytes)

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
