"""Keeps a watermark's key out of logs and pickles."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ._errors import as_integer
from ._native import KEY_NOT_SAVED, NO_WATERMARK


class Secret:
    """Serves as a key, but is no int, which JSON would write. Its pickle is a lost key."""

    __slots__ = ("_key",)

    def __init__(self, key: int) -> None:
        self._key = key

    def __index__(self) -> int:
        return self._key

    def __repr__(self) -> str:
        return "<secret>"

    def __reduce__(self) -> tuple[type[int], tuple[int]]:
        return int, (KEY_NOT_SAVED,)

    def __deepcopy__(self, seen: object) -> Secret:
        return self


def map_keys(keys: object, function: Callable[[int], object]) -> object:
    """Maps each key of an option, which may have one for each row. A row without stays so."""
    if isinstance(keys, np.ndarray):
        keys = keys.tolist()
    if isinstance(keys, list | tuple):
        return [map_keys(each, function) for each in keys]
    key = None if isinstance(keys, bool) else as_integer(keys)
    return keys if key is None or key == NO_WATERMARK else function(key)
