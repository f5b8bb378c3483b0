"""The sizes of what users pass, found without converting it: a range or a broadcast array can be
far larger than memory."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import Error
from ._messages import shown

Shape = tuple[int, ...]
_MOST_AXES = 32
_PLAINLY_NO_LIST = {int, float, np.ndarray, type(None)}  # to spare them a slow test


def is_list(value: Any) -> bool:
    """A Python sequence, as opposed to an array."""
    if type(value) in (list, tuple):
        return True
    if type(value) in _PLAINLY_NO_LIST:
        return False
    return isinstance(value, Sequence) and not isinstance(value, str | bytes | memoryview)


def _own_shape(value: Any) -> Shape:
    shape = getattr(value, "shape", ())
    return tuple(shape) if isinstance(shape, tuple) else ()


def has_entries(value: Any) -> bool:
    return is_list(value) or len(_own_shape(value)) > 0


def length(value: Any) -> int:
    try:
        return len(value)
    except OverflowError:
        return sys.maxsize


def shape_of(value: Any) -> Shape:
    """A list is taken to be like its first entry throughout."""
    sizes: list[int] = []
    while is_list(value) and len(sizes) <= _MOST_AXES:
        sizes.append(length(value))
        value = value[0] if sizes[-1] else None
    return (*sizes, *_own_shape(value))


def innermost_lists(name: str, value: Any) -> list[Any]:
    """The last axis of a nested list, once it is seen to be rectangular."""
    shape, level = shape_of(value), [value]
    for axis, size in enumerate(shape):
        if not all(has_entries(each) and length(each) == size for each in level):
            raise Error(f"{name} must be rectangular, and its lists differ in length")
        if axis + 1 < len(shape):
            level = [entry for each in level for entry in each]
    return level


def _is_wrapped(entry: Any, depth: int) -> bool:
    """In a batch such as [B, 1], whether a row's entry is inside a list of one. Each row is asked
    alone, so that a bad one does not change how the others are read."""
    shape = shape_of(entry)
    if shape[:1] != (1,):
        return False
    inner = entry[0]
    can_be_item = has_entries(inner) or hasattr(inner, "__index__") or isinstance(inner, str)
    return len(shape) > depth or shape[-1] == 0 or not can_be_item


def entries_by_row(name: str, value: Any, batch: Shape, depth: int = 0) -> list[Any]:
    """Flattens a list that is nested like the batch, or has an entry for each row. `depth` is how
    many axes a row's own entry has."""
    if not has_entries(value):
        raise Error(f"{name} cannot be {shown(value)}")
    rows, count = math.prod(batch), length(value)
    leading = {math.prod(batch[:axes]) for axes in range(1, len(batch) + 1)}
    entries = list(value) if count in leading or count == rows else []
    for _ in batch[1:]:
        if len(entries) == rows:
            entries = [entry[0] if _is_wrapped(entry, depth) else entry for entry in entries]
            continue
        sizes = {length(entry) if has_entries(entry) else -1 for entry in entries}
        if len(sizes) != 1 or len(entries) * sizes.pop() not in leading:
            break
        entries = [inner for entry in entries for inner in entry]
    if len(entries) != rows or (count and not entries and count not in leading):
        raise Error(f"{name} needs one value, or one for each of {rows} rows: got {count}")
    return entries


def spread_shape(given: Shape, batch: Shape) -> Shape | None:
    """`given` with as many axes as the batch, if it broadcasts to that. It may have a last axis of
    1 in the vocabulary's place, as for `logits / temperature`."""
    if len(given) == len(batch) + 1 and given[-1] == 1:
        given = given[:-1]
    given = (1,) * (len(batch) - len(given)) + given
    fits = len(given) == len(batch) and all(a in (1, b) for a, b in zip(given, batch, strict=True))
    return given if fits else None


def check_one_reading(name: str, given: Shape, batch: Shape) -> None:
    """NumPy lays an array along the last axes, but its user may mean the first."""
    ones = (1,) * (len(batch) - len(given))
    first, last = given + ones, ones + given
    if first != last and spread_shape(first, batch) and spread_shape(last, batch):
        raise Error(
            f"{name} has shape {given}, which fits a batch of {batch} in two ways: give "
            f"{first} to go along the first axes, as x[:, None] does, or {last} for the last, "
            f"as x[None] does"
        )


def places(own: Shape, batch: Shape) -> NDArray[np.intp]:
    """For each row of the batch, its place in an array that is broadcast over it."""
    return np.broadcast_to(np.arange(math.prod(own)).reshape(own), batch).reshape(-1)
