"""A step's inputs: the options that reach the kernels beside the rows' own parameters, and so leave
those as they are. They are a mask on the device, and the filters' numbers."""

from __future__ import annotations

from collections.abc import Collection, Mapping

import numpy as np
import torch
from torch import Tensor

from ._device import OnDevice
from ._host import sent
from ._library import NEEDS_COPY, NEEDS_LIST
from ._resident import ints_on, stays_as_number, step_bitmask

MASKS = ("bitmask", "mask")
# Each number's field of a tkd_cuda_step: its type, and its usual range. A value of the host's
# outside that goes the longer way, which names any fault.
NUMBERS = {
    "temperature": (np.float32, torch.float32, 0, 1e30),
    "top_k": (np.int32, torch.int32, -1, 1 << 30),
    "top_p": (np.float64, torch.float64, 0, 1),
    "min_p": (np.float64, torch.float64, 0, 1),
}
Inputs = dict[str, Tensor]  # by option


def needs_of(inputs: Collection[str]) -> int:
    """The NEEDS_ bits that the rows may have through these inputs."""
    has_mask = "bitmask" in inputs or "mask" in inputs
    return NEEDS_COPY * has_mask | NEEDS_LIST * ("top_p" in inputs or "top_k" in inputs)


class InputReader:
    def __init__(self, call: OnDevice) -> None:
        self.device, self.shape = call.device, call.shape
        self.widths = call.vocab, call.padded_vocab
        self.last_sent: dict[str, tuple[object, Tensor]] = {}

    def split(
        self, options: Mapping[str, object], may_send: bool = True
    ) -> tuple[Inputs, dict[str, object]]:
        """Returns the inputs, and the other options."""
        inputs, others = {}, {}
        for name, value in options.items():
            found = None
            if name in MASKS:
                if options.get("mask" if name == "bitmask" else "bitmask") is None:
                    found = step_bitmask(name, value, self.device, self.shape, self.widths)
            elif name not in NUMBERS:
                others[name] = value
                continue
            elif isinstance(value, Tensor) and stays_as_number(name, value, self.device):
                found = self._from_device(name, value)
            elif may_send:
                found = self._from_host(name, value)
            if found is not None:
                inputs[name] = found
            elif value is not None:
                others[name] = value
        return inputs, others

    def _from_device(self, name: str, value: Tensor) -> Tensor | None:
        if not value.ndim:
            value = value.expand(self.shape)
        if value.shape != self.shape:
            return None
        if name == "top_k":
            return ints_on(self.device, name, value)
        return value.to(NUMBERS[name][1]).contiguous()

    def _from_host(self, name: str, value: object) -> Tensor | None:
        """A number, or an array with one for each row. It is sent only if it has changed."""
        dtype, _, least, most = NUMBERS[name]
        if type(value) not in (int, float, np.ndarray) and not isinstance(value, np.number):
            return None
        array = np.asarray(value)
        key = array.dtype, array.shape, array.tobytes()
        if name in self.last_sent and self.last_sent[name][0] == key:
            return self.last_sent[name][1]
        is_usual = array.dtype.kind in ("i" if name == "top_k" else "if") and array.size
        if not is_usual or array.shape not in ((), self.shape):
            return None
        if not least <= float(array.min()) <= float(array.max()) <= most:
            return None
        by_row = np.empty(self.shape, dtype)
        by_row[...] = array
        self.last_sent[name] = key, sent(by_row, self.device)
        return self.last_sent[name][1]
