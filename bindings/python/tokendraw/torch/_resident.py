"""Options that are tensors on the logits' device, and stay there: to read one would be to wait for
the stream. Only their shapes are checked here, and the kernels check their values."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .. import _native
from .._arrays import MOST_PADDING, as_ints
from .._masks import check_mask_words
from .._params import Params
from .._shapes import spread_shape
from ._host import on_host, pinned

_LAYOUT = _native.PARAMS_LAYOUT
_INTEGERS = (torch.int32, torch.int64)
_FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
_FIELD_TYPES = {"f4": torch.float32, "f8": torch.float64, "i4": torch.int32, "u8": torch.int64}
_NUMBERS = {
    **{name: _FLOATS for name, (kind, _) in _LAYOUT.items() if kind[0] == "f"},
    **{name: _INTEGERS for name, (kind, _) in _LAYOUT.items() if kind[0] == "i"},
    **dict.fromkeys(("seed", "step"), _INTEGERS),
}
# The dtypes of each list, and its fields.
_LISTS = {
    **{
        name: (_INTEGERS, f"{name}.ids", f"{name}.count")
        for name in ("prompt", "allowed", "banned")
    },
    "history": (_INTEGERS, "output.ids", "output.count"),
    "bitmask": ((torch.int32, torch.uint32), "bitmask", "bitmask_words"),
    "mask": ((torch.bool,), "bitmask", "bitmask_words"),
}


def _is_on(device: torch.device, value: Any, dtypes: tuple[torch.dtype, ...]) -> bool:
    return isinstance(value, Tensor) and value.device == device and value.dtype in dtypes


def ints_on(device: torch.device, name: str, value: Any) -> Tensor:
    """As `as_ints`, for a device."""
    if not _is_on(device, value, _INTEGERS):
        return pinned(as_ints(name, on_host(value))).to(device, non_blocking=True)
    if value.dtype is torch.int64:
        value = value.clamp(-(2**31) + 1, 2**31 - 1).int()
    return value.contiguous()


def _packed(mask: Tensor, vocab: int) -> Tensor:
    bits = mask.new_zeros((*mask.shape[:-1], -(-vocab // 32) * 32), dtype=torch.uint8)
    bits[..., :vocab] = mask[..., :vocab]
    shifts = torch.arange(8, dtype=torch.uint8, device=mask.device)
    return (bits.unflatten(-1, (-1, 8)) << shifts).sum(-1, dtype=torch.uint8).view(torch.int32)


def resident_options(
    options: Mapping[str, Any], device: torch.device, vocab: int
) -> dict[str, Tensor]:
    """Those that can stay. What is unusual or wrong goes to the host, which knows what to say."""

    def can_stay(name: str, value: Any) -> bool:
        if name not in _LISTS:
            return _is_on(device, value, _NUMBERS.get(name, ()))
        if not (_is_on(device, value, _LISTS[name][0]) and value.ndim and value.numel()):
            return False
        if name == "prompt":  # a History may hold another
            return isinstance(options.get("history"), Tensor | None)
        if name == "mask":
            return options.get("bitmask") is None and 0 <= value.shape[-1] - vocab <= MOST_PADDING
        return name != "bitmask" or options.get("mask") is None

    return {name: value.detach() for name, value in options.items() if can_stay(name, value)}


class Resident:
    """Their part of the parameters. `params` itself gets only the lengths of the lists."""

    def __init__(self, params: Params, options: dict[str, Tensor]) -> None:
        self.numbers: dict[str, Tensor] = {}  # by field, for all rows or for each
        self.pointers: dict[str, NDArray[np.intp] | int] = {}  # likewise
        self.kept: list[Tensor] = []  # what those point at
        for name, value in options.items():
            (self._add_list if name in _LISTS else self._add_number)(params, name, value)

    def _add_number(self, params: Params, name: str, value: Tensor) -> None:
        shape = tuple(value.shape)
        if shape and not isinstance(params.places_in(name, shape), slice):
            value = value.reshape(spread_shape(shape, params.shape)).expand(params.shape)
        is_int32 = _LAYOUT[name][0] == "i4"
        self.numbers[name] = (ints_on(value.device, name, value) if is_int32 else value).reshape(-1)
        if name == "seed":
            params.has_seeds = True
            if shape:
                params.set_streams(shape)

    def _add_list(self, params: Params, name: str, value: Tensor) -> None:
        _, pointer, count = _LISTS[name]
        rows = tuple(value.shape[:-1])
        is_shared = rows in ((), (1,))
        chosen = 0 if is_shared else params.places_in(f"{name}, without its last axis,", rows)
        if name == "mask":
            table = _packed(value, params.vocab)
        elif name == "bitmask":
            table = value.contiguous()
            params.faults.read(
                lambda _, words: check_mask_words(params, name, words), name, table.shape[-1]
            )
        else:
            table = ints_on(value.device, name, value)
        self.kept.append(table)
        starts = np.arange(math.prod(rows))[chosen] * table.shape[-1] * 4
        self.pointers[pointer] = table.data_ptr() + starts
        params.array[count] = table.shape[-1]
        params.is_given_output |= name == "history"

    def write_numbers(self, sets: Tensor) -> None:
        """`sets` has the bytes of a tkd_params in each row."""
        for name, values in self.numbers.items():
            kind, offset = _LAYOUT[name]
            words = sets.view(_FIELD_TYPES[kind])
            words[:, offset // words.element_size()] = values
