"""Resident options: tensors that stay on the logits' device, since to read one would be to wait for
the stream. Only their shapes are checked here, and the kernels check their values."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .. import _native
from .._convert.arrays import MOST_PADDING, as_ints, on_host
from .._convert.masks import check_mask_size
from .._convert.options import set_streams
from .._convert.shapes import broadcast_indices, row_axes
from .._errors import Error
from .._params import Params
from .._schema import ROW_OPTIONS, Shape
from ._host import sent
from ._library import NEEDS_COPY, NEEDS_LIST

_INTEGERS = (torch.int32, torch.int64)
_FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
_FIELD_TYPES = {"f4": torch.float32, "f8": torch.float64, "i4": torch.int32, "u8": torch.int64}
# The dtypes that can stay on the device, by the kind of option.
_NUMBERS = {"float": _FLOATS, "int": _INTEGERS, "counter": _INTEGERS}
_LISTS = {
    "ids": _INTEGERS,
    "history": _INTEGERS,
    "bitmask": (torch.int32, torch.uint32),
    "mask": (torch.bool,),
}


def _is_on(device: torch.device, value: object, dtypes: tuple[torch.dtype, ...]) -> bool:
    return isinstance(value, Tensor) and value.device == device and value.dtype in dtypes


def stays_as_number(name: str, value: Tensor, device: torch.device) -> bool:
    return name in ROW_OPTIONS and _is_on(device, value, _NUMBERS.get(ROW_OPTIONS[name].kind, ()))


def ints_on(device: torch.device, name: str, value: object) -> Tensor:
    """As `as_ints`, for a device."""
    if isinstance(value, Tensor) and _is_on(device, value, _INTEGERS):
        ints = value.clamp(-(2**31) + 1, 2**31 - 1).int() if value.dtype is torch.int64 else value
        return ints.contiguous()
    return sent(as_ints(name, on_host(value)), device)


def _packed(mask: Tensor, vocab: int) -> Tensor:
    bits = mask.new_zeros((*mask.shape[:-1], -(-vocab // 32) * 32), dtype=torch.uint8)
    bits[..., :vocab] = mask[..., :vocab]
    shifts = torch.arange(8, dtype=torch.uint8, device=mask.device)
    return (bits.unflatten(-1, (-1, 8)) << shifts).sum(-1, dtype=torch.uint8).view(torch.int32)


def resident_options(
    options: Mapping[str, object], device: torch.device, vocab: int
) -> dict[str, Tensor]:
    """The options that can stay. An unusual or wrong one goes to the host, for its messages."""

    def can_stay(name: str, value: Tensor) -> bool:
        kind = ROW_OPTIONS[name].kind if name in ROW_OPTIONS else ""
        if kind not in _LISTS:
            return stays_as_number(name, value, device)
        if not (_is_on(device, value, _LISTS[kind]) and value.ndim and value.numel()):
            return False
        if name == "prompt":  # a History may hold a prompt of its own
            return isinstance(options.get("history"), Tensor | None)
        if name == "mask":
            return options.get("bitmask") is None and 0 <= value.shape[-1] - vocab <= MOST_PADDING
        return name != "bitmask" or options.get("mask") is None

    return {
        name: option.detach()
        for name, option in options.items()
        if isinstance(option, Tensor) and can_stay(name, option)
    }


def step_bitmask(
    name: str, value: object, device: torch.device, shape: Shape, widths: tuple[int, int]
) -> Tensor | None:
    """A step's mask as words, for all rows or for each. None unless it can stay on the device."""
    if not (isinstance(value, Tensor) and _is_on(device, value, _LISTS[name]) and value.ndim):
        return None
    *rows, size = value.shape
    if not size or tuple(rows) not in (shape, (), (1,), (math.prod(shape),)):
        return None
    try:
        check_mask_size(name, size, *widths)
    except Error:
        return None
    return _packed(value, widths[0]) if name == "mask" else value.contiguous()


class Resident:
    """The resident options' part of the parameters. `params` gets only the lengths of the lists."""

    def __init__(self, params: Params, options: dict[str, Tensor]) -> None:
        self.numbers: dict[str, Tensor] = {}  # by field, for all rows or for each
        self.pointers: dict[str, NDArray[np.intp] | int] = {}  # addresses of lists, likewise
        self.kept: list[Tensor] = []  # the tensors at those addresses
        for name, value in options.items():
            if ROW_OPTIONS[name].kind in _LISTS:
                self._add_list(params, name, value)
            else:
                self._add_number(params, name, value)

    @property
    def needs(self) -> int:
        """The NEEDS_ bits that the rows may have through these options."""
        has_penalty = any(name.endswith("_penalty") for name in self.numbers)
        edits = has_penalty or not self.pointers.keys() <= {"prompt", "output"}
        return NEEDS_COPY * edits | NEEDS_LIST * bool(self.numbers.keys() & {"top_p", "top_k"})

    def _add_number(self, params: Params, name: str, value: Tensor) -> None:
        shape = tuple(value.shape)
        if shape:
            value = value.reshape(row_axes(name, shape, params.shape)).expand(params.shape)
            params.split()
        is_int32 = ROW_OPTIONS[name].kind == "int"
        self.numbers[name] = (ints_on(value.device, name, value) if is_int32 else value).reshape(-1)
        if name == "seed" and shape:
            set_streams(params, shape)

    def _add_list(self, params: Params, name: str, value: Tensor) -> None:
        field, rows = ROW_OPTIONS[name].field, tuple(value.shape[:-1])
        starts: NDArray[np.intp] | int = 0
        if rows not in ((), (1,)):
            axes = row_axes(f"{name}, without its last axis,", rows, params.shape)
            starts = np.array(broadcast_indices(axes, params.shape), np.intp)
            params.split()
        if name == "mask":
            table = _packed(value, params.vocab)
        elif name == "bitmask":
            table, widths = value.contiguous(), (params.vocab, params.padded_vocab)
            params.read(lambda *_: check_mask_size(name, table.shape[-1], *widths), name, table)
        else:
            table = ints_on(value.device, name, value)
        self.kept.append(table)
        self.pointers[field] = table.data_ptr() + starts * table.shape[-1] * 4
        params.sets[f"{field}_count"] = table.shape[-1]
        if name == "history":
            params.count_steps()

    def write_numbers(self, sets: Tensor) -> None:
        """Writes the numbers into `sets`, which has the bytes of a tkd_params in each row."""
        for name, values in self.numbers.items():
            kind, offset, _ = _native.PARAMS_LAYOUT[name]
            words = sets.view(_FIELD_TYPES[kind])
            words[:, offset // words.element_size()] = values
