"""libtokendraw-cuda, which is loaded only when a CUDA tensor comes."""

from __future__ import annotations

import ctypes
import functools
import os
from ctypes import c_char_p, c_int32, c_size_t, c_void_p
from pathlib import Path

from .. import _native
from .._errors import Error, error_for

_SIGNATURES = {
    "workspace_bytes": (c_size_t, [c_size_t, c_size_t]),
    "launch_init": (None, [c_void_p, c_size_t, c_void_p, c_void_p, c_size_t]),
    "sample": (c_int32, [c_void_p, c_char_p, c_char_p]),
    "score": (c_int32, [c_void_p, c_char_p, c_void_p, c_char_p]),
    "last_error": (c_char_p, []),
}
_Launch = ctypes.c_uint64 * 4  # room for a tkd_cuda_launch


class Library:
    def __init__(self, path: str) -> None:
        self._own = ctypes.CDLL(path)
        for name, (result, arguments) in _SIGNATURES.items():
            function = getattr(self._own, f"tkd_cuda_{name}")
            function.restype, function.argtypes = result, arguments

    def workspace_bytes(self, rows: int, vocab: int) -> int:
        return int(self._own.tkd_cuda_workspace_bytes(rows, vocab))

    def enqueue(
        self,
        stream: int,
        workspace: tuple[int, int],
        batch: dict[str, int],
        outputs: dict[str, int],
        scored: int | None,
    ) -> None:
        """`workspace` is an address and a size. Every address is the device's."""
        own, launch = self._own, _Launch()
        own.tkd_cuda_launch_init(launch, ctypes.sizeof(launch), stream, *workspace)
        packed_batch, packed_outputs = _native.structs_of(batch, outputs)
        if scored is None:
            status = own.tkd_cuda_sample(launch, packed_batch, packed_outputs)
        else:
            status = own.tkd_cuda_score(launch, packed_batch, scored, packed_outputs)
        if status == _native.STATUSES["CUDA"]:
            raise RuntimeError(f"CUDA did not start a kernel: {own.tkd_cuda_last_error().decode()}")
        if status:
            raise error_for(status)


@functools.cache
def cuda_library() -> Library | None:
    """None if the package was built without it."""
    named = os.environ.get("TOKENDRAW_CUDA_LIBRARY")
    own = Path(_native.__file__).with_name("libtokendraw-cuda.so")
    if not named:
        return Library(str(own)) if own.exists() else None
    try:
        return Library(named)
    except (OSError, AttributeError) as error:
        raise Error(f"TOKENDRAW_CUDA_LIBRARY must name a libtokendraw-cuda.so: {error}") from None
