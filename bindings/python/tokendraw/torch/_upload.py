"""Takes the parameters to the device in one copy, with the lists that they point at."""

from __future__ import annotations

import ctypes

import numpy as np
import torch
from torch import Tensor

from .. import _native
from .._params import Params
from .._schema import PARAMS_DTYPE
from ._host import pinned
from ._resident import Resident

_ALIGNMENT = 8
# The pointers that the kernels follow, each with the size of an entry.
LISTS = dict.fromkeys(("prompt", "output", "allowed", "banned", "query", "bitmask"), 4)
LISTS |= {"bias": 8, "uniforms": 8}


class _Parcel:
    """Copies of pieces of the host's memory, end to end, after some room for the parameters."""

    def __init__(self, room: int) -> None:
        self.memory = bytearray(room)
        self.offsets: dict[tuple[int, int], int] = {}

    def add(self, address: int, size: int) -> int:
        """Returns the copy's offset. Rows that share a list share its copy."""
        if (address, size) not in self.offsets:
            self.offsets[address, size] = len(self.memory)
            self.memory += ctypes.string_at(address, size) + bytes(-size % _ALIGNMENT)
        return self.offsets[address, size]


# The indices of the 8-byte words of a tkd_params that hold the pointers of LISTS, and `counts`.
_POINTERS = [_native.PARAMS_LAYOUT[name][1] // _ALIGNMENT for name in (*LISTS, "counts")]


def is_self_contained(params: Params, resident: Resident) -> bool:
    """Whether the parameters are one good set with no pointers, and so can be a kernel argument."""
    if len(params.memory) != PARAMS_DTYPE.itemsize or params.faults:
        return False
    words = memoryview(params.memory).cast("P")
    return not (resident.numbers or resident.pointers or any(map(words.__getitem__, _POINTERS)))


def upload(params: Params, resident: Resident, device: torch.device) -> Tensor:
    """Copies the parameters to the device. Their lists follow them in the tensor returned."""
    room, memory = len(params.memory), params.memory.copy()
    sets, parcel = np.frombuffer(memory, PARAMS_DTYPE), _Parcel(room)
    sets["counts"] = sets["counts_count"] = 0  # the device counts a history for itself
    uniforms = [params.draws * (params.rows if len(sets) == 1 else 1)] * len(sets)
    pointers = [pointer for pointer in LISTS if sets[pointer].any()]
    for pointer in pointers:
        size = LISTS[pointer]
        counts = uniforms if pointer == "uniforms" else sets[f"{pointer}_count"].tolist()
        lists = zip(sets[pointer].tolist(), counts, strict=True)
        sets[pointer] = [
            address and parcel.add(address, entries * size) for address, entries in lists
        ]

    copy = torch.empty(len(parcel.memory), dtype=torch.uint8, device=device)
    start = copy.data_ptr()
    for pointer in pointers:
        sets[pointer][sets[pointer] != 0] += start
    for pointer, addresses in resident.pointers.items():
        sets[pointer] = addresses
    parcel.memory[:room] = memory
    copy.copy_(pinned(np.frombuffer(parcel.memory, np.uint8)), non_blocking=True)
    if resident.numbers:
        resident.write_numbers(copy[:room].view(len(sets), -1))
    return copy
