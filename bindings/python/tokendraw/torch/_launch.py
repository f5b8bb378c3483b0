"""A call of the kernels, with its workspace. It can run again, on logits of the same layout."""

from __future__ import annotations

import ctypes
import math

import numpy as np
import torch
from torch import Tensor

from .._schema import OUTPUTS, Fields
from ._host import sent
from ._library import LaunchStruct, Library, Room, StepStruct

_MOST_WORKSPACE = 1 << 29  # bytes; a larger batch goes in sub-batches
_DTYPES = {name: getattr(torch, output.dtype.__name__) for name, output in OUTPUTS.items()}
_AS_WRITTEN = {"tokens", "status", "probs"}


def dtype_of(result: str) -> torch.dtype:
    return _DTYPES.get(result, torch.float32)


def stream_of(device: int) -> int:
    """The current stream, as Triton finds it: `torch.cuda.current_stream` takes microseconds."""
    return torch._C._cuda_getCurrentRawStream(device)  # type: ignore[no-any-return]


class Launch:
    def __init__(
        self, library: Library, device: torch.device, batch: dict[str, int], outputs: Fields,
        room: Room,
    ) -> None:  # fmt: skip
        """`batch` has the fields of a tkd_batch, except the logits' address."""
        self.library, self.device, self.batch, self.room = library, device, batch, room
        self.kept: list[object] = []  # what the batch points at
        self.rows = batch.get("row_index_count", batch["rows"])
        self.outputs: dict[str, int] = {}
        self.arrays: dict[str, tuple[tuple[int, ...], torch.dtype]] = {}
        self.top_wanted: Tensor | None = None
        for name, value in outputs.items():
            if not isinstance(value, np.ndarray):
                self.outputs[name] = value
            elif name == "top_wanted":
                self.top_wanted = sent(value.astype(np.int32), device)
                self.outputs[name] = self.top_wanted.data_ptr()
            else:
                dtype = torch.float32 if value.dtype.kind == "f" else torch.int32
                self.arrays[name] = value.shape, torch.int64 if name == "tokens" else dtype
        size = min(library.workspace_bytes(self.rows, room, batch["vocab"]), _MOST_WORKSPACE)
        # The kernels also write int32 tokens, which nobody reads. They go after the workspace.
        tokens = math.prod(self.arrays["tokens"][0]) if "tokens" in self.arrays else 0
        self.workspace = torch.empty(size + 4 * tokens, dtype=torch.uint8, device=device)
        start = self.workspace.data_ptr()
        self.outputs["tokens"] = start + size if tokens else 0
        self.struct = LaunchStruct(ctypes.sizeof(LaunchStruct), 0, None, start, size, room.copies)

    def run(
        self, logits: Tensor, stream: int, more: StepStruct | int | None = None
    ) -> dict[str, Tensor]:
        """Enqueues the kernels, and does not wait. Returns new arrays, by field of tkd_outputs."""
        device, struct, arrays = self.device, self.struct, {}
        for name, (shape, dtype) in self.arrays.items():
            array = arrays[name] = torch.empty(size=shape, dtype=dtype, device=device)
            if name == "tokens":
                struct.wide_tokens = array.data_ptr()
            else:
                self.outputs[name] = array.data_ptr()
        if not self.rows:
            return arrays
        struct.stream, self.batch["logits"] = stream, logits.data_ptr()
        if device.index == torch.cuda.current_device():
            self.library.enqueue(struct, self.batch, self.outputs, more)
        else:
            with torch.cuda.device(device):
                self.library.enqueue(struct, self.batch, self.outputs, more)
        return arrays

    def results(self, arrays: dict[str, Tensor]) -> dict[str, Tensor]:
        """The arrays from `run`, with the names and dtypes that a caller gets."""
        if self.top_wanted is not None:  # the kernels write only each row's own top N
            ids = arrays["top_ids"]
            wanted = self.top_wanted.reshape(*ids.shape[:-1], 1)
            is_unwanted = torch.arange(ids.shape[-1], device=ids.device) >= wanted
            ids.masked_fill_(is_unwanted, -1)
            arrays["top_logprobs"].masked_fill_(is_unwanted, -math.inf)
        if arrays.keys() <= _AS_WRITTEN:
            return arrays
        return {
            name: arrays[output.field].to(_DTYPES[name])
            for name, output in OUTPUTS.items()
            if output.field in arrays
        }
