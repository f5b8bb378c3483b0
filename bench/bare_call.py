"""Times the C call alone, for comparison with Python's. ./dev bench builds the library."""

from __future__ import annotations

import ctypes as c
import functools
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

LIBRARY = Path(__file__).resolve().parents[1] / "build/bench/bench/libbare-call.so"


@functools.cache
def _library() -> c.CDLL:
    library = c.CDLL(str(LIBRARY))
    library.bare_call.restype = c.c_double
    library.bare_call.argtypes = [
        c.c_void_p, *[c.c_size_t] * 3, c.c_char_p, c.c_float, c.c_int32, c.c_double, c.c_int,
        c.c_int, c.c_void_p,
    ]  # fmt: skip
    return library


def bare_seconds(
    logits: NDArray[np.float32],
    preset: str = "default",
    temperature: float = 1,
    top_k: int = 0,
    top_p: float = 1,
    draw: str = "cdf",
    bitmask: NDArray[np.int32] | None = None,
    is_stateless: bool = False,
) -> float:
    """The seconds that tkd_sample_next or tkd_sample takes for these rows, timed inside C."""
    seconds: float = _library().bare_call(
        logits.ctypes.data, *logits.shape, logits.strides[0] // 4, preset.encode(), temperature,
        top_k, top_p, draw == "gumbel", is_stateless,
        None if bitmask is None else bitmask.ctypes.data,
    )  # fmt: skip
    if seconds < 0:
        raise SystemExit("the C call failed")
    return seconds
