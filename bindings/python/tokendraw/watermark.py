"""Detects the watermark that `watermark_key` leaves, and that of vLLM's Gumbel scheme."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._convert.arrays import on_host
from ._convert.values import one_sequence, read_key
from ._errors import integer_in
from ._history import explaining

__all__ = ["OFF", "Detection", "detect"]

OFF = _native.NO_WATERMARK
"""As a row's `watermark_key`, it takes away the sampler's."""


class Detection(NamedTuple):
    p_value: float
    """The chance of so high a score in text that was written without the key."""
    score: float
    scored_tokens: int
    """Those whose context is no repeat. Without the watermark, each adds about 1 to the score."""


def detect(tokens: ArrayLike, key: int, *, width: int = _native.WATERMARK_WIDTH) -> Detection:
    """Tests one output, or any part of it, without its prompt. It may be padded with -1 or -100.
    `width` is the `watermark_width` that it was drawn with."""
    ids = one_sequence("tokens", on_host(tokens)).reshape(-1)
    used = np.flatnonzero((ids != -1) & (ids != -100))
    ids = ids[used[0] : used[-1] + 1] if len(used) else ids[:0]
    width = integer_in("width", width, 1, _native.MAX_WATERMARK_WIDTH)
    with explaining(f"tokens must be ids from 0 to {_native.MAX_VOCAB - 1}"):
        return Detection(*_native.detect(ids, read_key("key", key), width))
