"""Shows that a row has failed on a device, without a wait: the kernels note it in pinned memory."""

from __future__ import annotations

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .._errors import RowError
from .._messages import status_message
from .._schema import Shape
from ._host import pinned


class Failures:
    def __init__(self) -> None:
        # Each has a status for each row. A step that is under way may still write to an older one.
        self._blocks: list[tuple[Tensor, NDArray[np.int32], bytes]] = []
        self._has_room_for = 0
        self._rows = 0

    def address_for(self, shape: Shape, device: torch.device) -> int:
        self._rows = math.prod(shape)
        if self._rows >= self._has_room_for:
            self._has_room_for = 2 * self._rows + 1
            block = pinned(np.zeros(self._has_room_for, np.int32))
            block.to(device, non_blocking=True)  # so PyTorch reuses it only after the stream's work
            self._blocks.append((block, block.numpy(), bytes(4 * self._has_room_for)))
        return int(self._blocks[-1][0].data_ptr())

    def retire(self) -> None:
        """Before the steps move to another stream, once the old one is done."""
        self._blocks, self._has_room_for = self._blocks if self.any() else [], 0

    def any(self) -> bool:
        return any(status.tobytes() != zeros for _, status, zeros in self._blocks)

    def take(self) -> RowError:
        torch.cuda.synchronize()
        found = np.zeros(max(len(status) for _, status, _ in self._blocks), np.int32)
        for _, status, _ in self._blocks:
            np.maximum(found[: len(status)], status, out=found[: len(status)])
            status[:] = 0
        failed = np.flatnonzero(found)
        reason = f"it had token -1 in an earlier step: {status_message(found[failed[0]])}"
        return RowError(found[: max(self._rows, failed[-1] + 1)], reason)
