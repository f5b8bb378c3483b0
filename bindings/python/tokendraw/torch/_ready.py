"""A Sampler's step on a device that can be taken again, for as long as no row changes."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Mapping, Sequence

import numpy as np
from torch import Tensor

from . import Result
from ._device import OnDevice
from ._device_rows import DeviceRow, writing
from ._host import pinned
from ._launch import Launch
from ._library import StepStruct
from ._resident import step_bitmask

MASKS = ("bitmask", "mask")
_SCALARS = {int, float, bool, str, type(None)}


def layout_of(logits: Tensor) -> tuple[object, ...]:
    return logits.shape, logits.stride(), logits.dtype, logits.device


def _is_plain(value: object) -> bool:
    if type(value) is dict:
        value = [*value, *value.values()]
    return _SCALARS.issuperset(map(type, value)) if type(value) is list else type(value) in _SCALARS


def text_of(options: Mapping[str, object]) -> str | None:
    """A key that tells a step's options from any others. None if they hold arrays or the like."""
    return repr(options) if all(map(_is_plain, options.values())) else None


class ReadyStep:
    def __init__(self, call: OnDevice, launch: Launch, device_rows: Sequence[DeviceRow]) -> None:
        self.launch, self.layout = launch, layout_of(call.tensor)
        self.shape, self.widths = call.shape, (call.vocab, call.padded_vocab)
        self.table = launch.workspace.new_empty(8 * len(device_rows))  # of the rows' addresses
        self.follow(device_rows)
        self.struct = StepStruct(ctypes.sizeof(StepStruct), 0, self.table.data_ptr())
        self.takes_bitmask = launch.room.copies == len(device_rows)
        self.options = text_of({})  # the step's options, except a mask on the device
        self.due = math.inf  # the DeviceRows.clock at which a row's output may be full

    def follow(self, device_rows: Sequence[DeviceRow]) -> None:
        """Points the step at these rows. Extra rows sit out, and missing ones have no sampler."""
        addresses = np.zeros(self.launch.rows, np.uintp)
        addresses[: len(device_rows)] = [
            device_row.address for device_row in device_rows[: len(addresses)]
        ]
        with writing():
            self.table.copy_(pinned(addresses.view(np.uint8)), non_blocking=True)

    def run(self, logits: Tensor, stream: int, bitmask: Tensor | None) -> dict[str, Tensor]:
        struct = self.struct
        if bitmask is None:
            struct.bitmasks, struct.bitmask_words = None, 0
        else:
            words = struct.bitmask_words = bitmask.shape[-1]
            struct.bitmasks = bitmask.data_ptr()
            struct.bitmask_stride = words if bitmask.numel() > words else 0
        return self.launch.run(logits, stream, struct)

    def again(self, logits: Tensor, stream: int, options: Mapping[str, object]) -> Result | None:
        """Takes the step again. None, and no step, if the options or the logits' layout differ."""
        bitmask, others = None, {}
        for name, value in options.items():
            if name in MASKS and bitmask is None and self.takes_bitmask:
                bitmask = step_bitmask(name, value, self.launch.device, self.shape, self.widths)
                if bitmask is not None:
                    continue
            if value is not None or name not in MASKS:
                others[name] = value
        if text_of(others) != self.options or self.layout != layout_of(logits):
            return None
        return Result(**self.launch.results(self.run(logits, stream, bitmask)))
