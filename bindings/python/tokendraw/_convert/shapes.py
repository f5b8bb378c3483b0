"""The sizes of what users pass, found without converting it: a range or a broadcast array can be
far larger than memory."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator, Sequence
from typing import Protocol, TypeGuard

import numpy as np

from .._errors import Error
from .._messages import shown
from .._schema import Array, Shape

_MOST_AXES = 32
_PLAINLY_NO_LIST = {int, float, np.ndarray, type(None)}  # is_list skips its slow test


class Entries(Protocol):
    """A list, or an array of any library with at least one axis."""

    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[object]: ...
    def __getitem__(self, index: int, /) -> object: ...


def is_list(value: object) -> TypeGuard[Sequence[object]]:
    """A Python sequence, as opposed to an array."""
    if type(value) in (list, tuple):
        return True
    if type(value) in _PLAINLY_NO_LIST:
        return False
    return isinstance(value, Sequence) and not isinstance(value, str | bytes | memoryview)


def _own_shape(value: object) -> Shape:
    shape = getattr(value, "shape", ())
    return tuple(shape) if isinstance(shape, tuple) else ()


def has_entries(value: object) -> TypeGuard[Entries]:
    return is_list(value) or len(_own_shape(value)) > 0


def length(value: Entries) -> int:
    try:
        return len(value)
    except OverflowError:
        return sys.maxsize


def check_length(name: str, count: int, most: int) -> None:
    if count > most:
        raise Error(f"{name} has {count} entries, and can have at most {most}")


def shape_of(value: object) -> Shape:
    """The shape of an array or a nested list, judged by the first entry at each level."""
    sizes: list[int] = []
    while is_list(value) and len(sizes) <= _MOST_AXES:
        sizes.append(length(value))
        value = value[0] if sizes[-1] else None
    return (*sizes, *_own_shape(value))


def innermost_lists(name: str, value: object) -> list[Entries]:
    """The lists along the last axis of a nested list. Raises unless it is rectangular."""
    lists: list[Entries] = []
    for axis, size in enumerate(shape_of(value)):
        level = [entry for each in lists for entry in each] if axis else [value]
        lists = [each for each in level if has_entries(each) and length(each) == size]
        if len(lists) != len(level):
            raise Error(f"{name} must be rectangular, and its lists differ in length")
    return lists


# ---- A value for each row ----


def _unwrapped(entry: object, depth: int) -> object:
    """Takes a row's entry out of a list of one, as a batch such as [B, 1] may have it. Each row is
    judged alone, so that a bad one does not change how the others are read."""
    shape = shape_of(entry)
    if shape[:1] != (1,) or not has_entries(entry):
        return entry
    inner = entry[0]
    can_be_item = has_entries(inner) or hasattr(inner, "__index__") or isinstance(inner, str)
    return inner if len(shape) > depth or shape[-1] == 0 or not can_be_item else entry


def _flattened(name: str, value: object, batch: Shape, depth: int) -> list[object]:
    if not has_entries(value):
        raise Error(f"{name} cannot be {shown(value)}")
    rows, count = math.prod(batch), length(value)
    leading = {math.prod(batch[:axes]) for axes in range(1, len(batch) + 1)}
    entries = list(value) if count in leading or count == rows else []
    for _ in batch[1:]:
        if len(entries) == rows:
            entries = [_unwrapped(entry, depth) for entry in entries]
            continue
        lists = [entry for entry in entries if has_entries(entry)]
        sizes = set(map(length, lists))
        if len(lists) != len(entries) or len(sizes) != 1 or len(lists) * sizes.pop() not in leading:
            break
        entries = [inner for entry in lists for inner in entry]
    if len(entries) != rows or (count and not entries and count not in leading):
        raise Error(f"{name} needs one value, or one for each of {rows} rows: got {count}")
    return entries


def entries_by_row(name: str, value: object, batch: Shape, depth: int = 0) -> list[object]:
    """Flattens a list that is nested like the batch, broadcasts over it, or has an entry for each
    row. `depth` is how many axes a row's own entry has."""
    try:
        return _flattened(name, value, batch, depth)
    except Error:
        shape = shape_of(value)
        given = shape[: len(shape) - depth]
        if len(given) < 2 or spread_shape(given, batch) is None:
            raise
    axes = row_axes(name, given, batch)
    entries = _flattened(name, value, given, depth)
    return [entries[index] for index in broadcast_indices(axes, batch)]


def spread_shape(given: Shape, batch: Shape) -> Shape | None:
    """`given` with as many axes as the batch, or None unless it broadcasts to that. It may have a
    last axis of 1 where the logits have V, as for `logits / temperature`."""
    if len(given) == len(batch) + 1 and given[-1] == 1:
        given = given[:-1]
    given = (1,) * (len(batch) - len(given)) + given
    fits = len(given) == len(batch) and all(a in (1, b) for a, b in zip(given, batch, strict=True))
    return given if fits else None


def row_axes(name: str, given: Shape, batch: Shape) -> Shape:
    """The shape under which an array with an entry for each row broadcasts over the batch."""
    if given in (batch, (math.prod(batch),)):
        return batch
    axes = spread_shape(given, batch)
    if axes is None:
        raise Error(f"{name} needs one value, or shape {batch}: got {given}")
    # NumPy aligns an array with the last axes, but its user may mean the first.
    ones = (1,) * (len(batch) - len(given))
    first, last = given + ones, ones + given
    if first != last and spread_shape(first, batch):
        raise Error(
            f"{name} has shape {given}, which fits a batch of {batch} in two ways: give "
            f"{first} to go along the first axes, as x[:, None] does, or {last} for the last, "
            f"as x[None] does"
        )
    return axes


def over_batch(array: Array, axes: Shape, batch: Shape, last: Shape = ()) -> Array:
    """Broadcasts with no copy. `axes` is from `row_axes`, and `last` is the shape of one entry."""
    array = array.reshape(axes + last)
    return array if axes == batch else np.broadcast_to(array, batch + last)


def broadcast_indices(axes: Shape, batch: Shape) -> list[int]:
    """For each row of the batch, its flat index in an array of shape `axes` broadcast over it."""
    return list(map(int, over_batch(np.arange(math.prod(axes)), axes, batch).flat))
