"""A Sampler's step on a device that can be taken again, on these rows or on others like them."""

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
from ._library import NEEDS_HOST, StepStruct, room_for
from ._step_inputs import MASKS, NUMBERS, InputReader, Inputs, needs_of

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
    def __init__(
        self, call: OnDevice, launch: Launch, device_rows: Sequence[DeviceRow], reader: InputReader
    ) -> None:
        self.launch, self.reader, self.layout = launch, reader, layout_of(call.tensor)
        self.table = launch.workspace.new_empty(8 * len(device_rows))  # of the rows' addresses
        self.addresses: list[int] = []
        self.follow(device_rows)
        self.struct = StepStruct(ctypes.sizeof(StepStruct), 0, self.table.data_ptr())
        self.inputs: set[str] = set()  # the last step's
        self.options = text_of({})  # the step's options, except its inputs
        self.due = math.inf  # the DeviceRows.clock at which the rows must be looked at again

    def follow(self, device_rows: Sequence[DeviceRow]) -> None:
        """Points the step at these rows. Extra rows sit out, and missing ones have no sampler."""
        addresses = [device_row.address for device_row in device_rows[: self.launch.rows]]
        addresses += [0] * (self.launch.rows - len(addresses))
        if addresses != self.addresses:
            self.addresses = addresses
            with writing():
                table = pinned(np.array(addresses, np.uintp).view(np.uint8))
                self.table.copy_(table, non_blocking=True)

    def can_serve(self, device_rows: Sequence[DeviceRow]) -> bool:
        """Whether the launch would do for these rows. One with parameters is for its own alone."""
        needs = [device_row.needs for device_row in device_rows]
        return (
            "params" not in self.launch.batch
            and len(needs) == self.launch.rows
            and not any(bits & NEEDS_HOST for bits in set(needs))
            and self.launch.room.holds(room_for(needs))
        )

    def run(self, logits: Tensor, stream: int, inputs: Inputs) -> dict[str, Tensor]:
        struct = self.struct
        for name in self.inputs:
            if name in MASKS:
                struct.bitmasks, struct.bitmask_words = None, 0
            else:
                setattr(struct, name, None)
        for name, tensor in inputs.items():
            if name in NUMBERS:
                setattr(struct, name, tensor.data_ptr())
            else:
                words = struct.bitmask_words = tensor.shape[-1]
                struct.bitmasks = tensor.data_ptr()
                struct.bitmask_stride = words if tensor.numel() > words else 0
        self.inputs = set(inputs)
        return self.launch.run(logits, stream, struct)

    def again(
        self, logits: Tensor, stream: int, options: Mapping[str, object], may_send: bool = True
    ) -> Result | None:
        """Takes the step again, on logits of its layout. None, and no step, for other options."""
        inputs, others = self.reader.split(options, may_send)
        if text_of(others) != self.options:
            return None
        if inputs and inputs.keys() != self.inputs:
            wanted = room_for([0] * self.launch.rows, needs_of(inputs))
            if not self.launch.room.holds(wanted):
                return None
        return Result(**self.launch.results(self.run(logits, stream, inputs)))
