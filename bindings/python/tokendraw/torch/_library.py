"""libtokendraw-cuda, which is loaded only when a CUDA tensor comes."""

from __future__ import annotations

import ctypes
import functools
import operator
import os
from collections.abc import Sequence
from ctypes import c_char_p, c_int32, c_size_t, c_uint32, c_void_p
from pathlib import Path
from typing import NamedTuple

import torch

from .. import _native
from .._errors import Error, error_for
from .._schema import PARAMS_DTYPE

NEEDS_HOST, NEEDS_COPY, NEEDS_LIST = 1, 2, 4
_SIGNATURES = {
    "prepare": (c_int32, []),
    "needs": (c_uint32, [c_void_p]),
    "workspace_bytes_for": (c_size_t, [c_size_t, c_size_t, c_uint32, c_size_t]),
    "sample": (c_int32, [c_void_p] * 3),
    "score": (c_int32, [c_void_p] * 4),
    "sample_next": (c_int32, [c_void_p] * 4),
    "last_error": (c_char_p, []),
}


class Room(NamedTuple):
    """What a workspace holds, beside what every row takes."""

    copies: int
    has_lists: bool

    def holds(self, other: Room) -> bool:
        return self.copies >= other.copies and self.has_lists >= other.has_lists


def room_for(needs: Sequence[int], more: int = 0) -> Room:
    """For rows with these NEEDS_ bits. All of them also have the bits of `more`."""
    copies = len(needs) if more & NEEDS_COPY else sum(bits & NEEDS_COPY > 0 for bits in needs)
    return Room(copies, functools.reduce(operator.or_, needs, more) & NEEDS_LIST > 0)


class LaunchStruct(ctypes.Structure):
    _fields_ = (
        ("size", c_uint32), ("shape", c_uint32), ("stream", c_void_p), ("workspace", c_void_p),
        ("workspace_bytes", c_size_t), ("edited_rows", c_size_t), ("params", c_char_p),
        ("wide_tokens", c_void_p),
    )  # fmt: skip


class StepStruct(ctypes.Structure):
    _fields_ = (
        ("size", c_uint32), ("only_draws", c_uint32), ("samplers", c_void_p),
        ("bitmasks", c_void_p), ("bitmask_words", c_size_t), ("bitmask_stride", c_size_t),
        ("has_failed", c_void_p), ("temperature", c_void_p), ("top_k", c_void_p),
        ("top_p", c_void_p), ("min_p", c_void_p), ("spare_room", c_size_t),
    )  # fmt: skip


class Library:
    def __init__(self, path: str) -> None:
        self._own = ctypes.CDLL(path)
        self._refusals: dict[int, str | None] = {}  # by device
        for name, (result, arguments) in _SIGNATURES.items():
            function = getattr(self._own, f"tkd_cuda_{name}")
            function.restype, function.argtypes = result, arguments

    def why_not_on(self, device: int) -> str | None:
        """Why the kernels cannot run on a device, or None. The first call loads them there."""
        if device not in self._refusals:
            with torch.cuda.device(device):
                status = self._own.tkd_cuda_prepare()
            self._refusals[device] = self._own.tkd_cuda_last_error().decode() if status else None
        return self._refusals[device]

    def needs(self, sets: bytearray) -> list[int]:
        """The NEEDS_ bits of each tkd_params."""
        start, needs = ctypes.addressof(ctypes.c_char.from_buffer(sets)), self._own.tkd_cuda_needs
        return [needs(start + at) for at in range(0, len(sets), PARAMS_DTYPE.itemsize)]

    def workspace_bytes(self, rows: int, room: Room, vocab: int) -> int:
        return int(self._own.tkd_cuda_workspace_bytes_for(rows, *room, vocab))

    def enqueue(
        self,
        launch: LaunchStruct,
        batch: dict[str, int],
        outputs: dict[str, int],
        more: StepStruct | int | None,
    ) -> None:
        """`more` is a Sampler's step, the address of the tokens to score, or None to sample."""
        library, first = self._own, ctypes.addressof(launch)
        packed_batch, packed_outputs = _native.structs_of(batch, outputs)
        if more is None:
            status = library.tkd_cuda_sample(first, packed_batch, packed_outputs)
        elif isinstance(more, int):
            status = library.tkd_cuda_score(first, packed_batch, more, packed_outputs)
        else:
            step = ctypes.addressof(more)
            status = library.tkd_cuda_sample_next(first, packed_batch, step, packed_outputs)
        if status == _native.STATUSES["CUDA"]:
            raise RuntimeError(
                f"CUDA did not start a kernel: {library.tkd_cuda_last_error().decode()}"
            )
        if status:
            raise error_for(status)


@functools.cache
def cuda_library() -> Library | None:
    """The CUDA library, or None if the package was built without it."""
    named = os.environ.get("TOKENDRAW_CUDA_LIBRARY")
    bundled = Path(_native.__file__).with_name("libtokendraw-cuda.so")
    if not named:
        return Library(str(bundled)) if bundled.exists() else None
    try:
        return Library(named)
    except (OSError, AttributeError) as error:
        raise Error(f"TOKENDRAW_CUDA_LIBRARY must name a libtokendraw-cuda.so: {error}") from None
