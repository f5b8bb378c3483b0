"""From keyword arguments to Params: which values are for all rows, and which for each."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import TypeVar

import numpy as np
from numpy.ma import MaskedArray

from .. import _native
from .._errors import Error, UnknownOptionError
from .._history import History
from .._messages import did_you_mean
from .._params import Params, Reader
from .._schema import CALL_OPTIONS, PLAIN, ROW_OPTIONS, STATUSES, Array, Shape
from . import values
from .arrays import MOST_PADDING, as_array, as_floats, as_ints, is_tensor, measured
from .masks import read_mask
from .shapes import (
    check_length,
    entries_by_row,
    has_entries,
    innermost_lists,
    is_list,
    length,
    over_batch,
    row_axes,
    shape_of,
    spread_shape,
)  # fmt: skip

T = TypeVar("T")
_RANKS = {name: rank for rank, name in enumerate((*ROW_OPTIONS, *CALL_OPTIONS))}


def check_names(names: Iterable[str], own_names: Sequence[str] = ()) -> None:
    """`own_names` are the function's other keywords, to suggest for a mistyped one."""
    for name in names:
        if name not in _RANKS:
            hint = did_you_mean(name, [*_RANKS, *own_names]) or ": see tokendraw.Options"
            raise UnknownOptionError(f"unknown option {name!r}{hint}")


def read_options(
    params: Params, options: Mapping[str, object], own_names: Sequence[str] = ()
) -> None:
    read_others(params, options, params.update(options, PLAIN), own_names)


def read_others(
    params: Params, options: Mapping[str, object], names: list[str], own_names: Sequence[str]
) -> None:
    """Converts and sets the options in `names`, which `Params.update` has left."""
    if CALL_OPTIONS.keys() >= set(names):
        return
    check_names(names, own_names)
    if options.get("mask") is not None and options.get("bitmask") is not None:
        raise Error("give mask or bitmask, not both")
    if "history" in names and "step" not in names:
        names.append("step")  # again, since the history sets its default
    for name in sorted(names, key=_RANKS.__getitem__):
        if name in ROW_OPTIONS and options.get(name) is not None:
            option, value = ROW_OPTIONS[name], unboxed(options[name])
            if name not in PLAIN or params.update({name: value}, PLAIN):
                _SETTERS[option.kind](params, name, option.field, value)


def unboxed(value: object) -> object:
    """Turns a tensor into an array, if that needs no copy. An array with object or masked entries
    becomes a list, so that a bad entry fails only its own row."""
    if is_tensor(value) and value.is_cpu and not value.requires_grad:
        try:
            return value.numpy()
        except (TypeError, RuntimeError):
            return value  # for as_array to convert, or to name the problem
    if not isinstance(value, np.ndarray) or value.size > _native.MAX_LIST:
        return value
    if value.dtype.kind == "O" and not all(type(item) is int for item in value.flat):
        return value.tolist()
    return (
        list(value)
        if isinstance(value, MaskedArray) and value.ndim and np.ma.is_masked(value)
        else value
    )


def read_rows(
    params: Params, reader: Reader[T], name: str, value: object, is_each: bool, depth: int = 0
) -> list[tuple[T, int | None]]:
    """Reads an option. Returns each good value with its row, or with None if it is for all."""
    given = (
        enumerate(entries_by_row(name, value, params.shape, depth)) if is_each else [(None, value)]
    )
    read = [(params.read(reader, name, entry, row), row) for row, entry in given]
    return [(entry, row) for entry, row in read if entry is not None]


def _put_rows(
    params: Params, field: str, reader: Reader[object], name: str, value: object, is_each: bool,
    depth: int = 0,
) -> None:  # fmt: skip
    for entry, row in read_rows(params, reader, name, value, is_each, depth):
        params.put(field, entry, row)


def _is_rows_own(entry: object) -> bool:
    """Whether an entry is no id but a row's own list, so that the whole has one for each row."""
    return entry is None or has_entries(entry) or isinstance(entry, History | set | frozenset)


def _is_for_each(
    params: Params, value: object, test: Callable[[object], bool] = _is_rows_own
) -> bool:
    """Whether a list has an entry for each row. Any entry that passes `test` shows that, so a bad
    one does not change how the others are read."""
    if not is_list(value):
        return False
    count = length(value)
    return any(test(value[i]) for i in range(count if count <= params.rows else 1))


# ---- Numbers ----


def _as_counters(name: str, value: object) -> Array:
    array = as_array(name, value)
    if array.dtype.kind not in "iu":
        raise Error(f"{name} must hold integers of at most 64 bits")
    return array.astype(np.uint64)


def set_streams(params: Params, seeds: Shape) -> None:
    """Gives rows that share a seed different streams. A row with its own seed has stream 0, and so
    does not depend on its position."""
    seed_axes = spread_shape(seeds, params.shape)
    params.split()
    if seed_axes is None or math.prod(seeds) >= params.rows:
        params.put("stream", 0)
        return
    shared = tuple(
        size if given == 1 else 1 for given, size in zip(seed_axes, params.shape, strict=True)
    )
    params.put("stream", over_batch(np.arange(math.prod(shared)), shared, params.shape))


def _set_numbers(
    read_one: Reader[object],
    read_array: Reader[Array],
    params: Params,
    name: str,
    field: str,
    value: object,
) -> None:
    if is_list(value):
        entries, shape = entries_by_row(name, value, params.shape), shape_of(value)
        if name == "seed" and params.first_seed is not None:
            fresh = itertools.count(params.first_seed)
            entries = [next(fresh) % 2**64 if entry is None else entry for entry in entries]
        for row, entry in enumerate(params.read_each(read_one, name, entries)):
            params.put(field, entry, row)
    else:
        value, shape = params.read(measured, name, value) or (None, ())
        axes = row_axes(name, shape, params.shape) if shape else ()
        if (array := params.read(read_array, name, value)) is not None:
            params.put(field, over_batch(array, axes, params.shape) if axes else array.item())
    if name == "seed" and shape:
        set_streams(params, shape)


def _read_uniforms(draws: int, name: str, value: object) -> Array:
    if math.prod(shape_of(value)) != draws:
        raise Error(f"{name} needs {draws} values for each row")
    lists = innermost_lists(name, value) if has_entries(value) else [[value]]
    return np.array([values.read_float(name, entry) for each in lists for entry in each])


def _is_laid_out_as(shape: Shape, params: Params) -> bool:
    """Whether uniforms are in the results' order, and not transposed: axes may only be merged."""
    ends = {*itertools.accumulate((1, *params.shape, params.draws), operator.mul)}
    return not params.rows or ends.issuperset(itertools.accumulate(shape, operator.mul))


def _set_uniforms(params: Params, name: str, field: str, value: object) -> None:
    value, shape = params.read(measured, name, value) or (None, ())
    rows, draws = params.rows, params.draws
    fits = math.prod(shape) == rows * draws and (len(shape) < 2 or draws in (1, shape[-1]))
    if is_list(value):
        by_row: object = value
        if fits and len(shape) == 1 and draws > 1:  # the rows' values, end to end
            flat = list(value)
            by_row = [flat[row * draws : (row + 1) * draws] for row in range(rows)]
        elif fits and len(shape) > 1 and len(value) == 1 and rows > 1 and len(params.shape) == 1:
            by_row = value[0]
        _put_rows(params, field, partial(_read_uniforms, draws), name, by_row, True, draws > 1)
    elif shape and not (fits and _is_laid_out_as(shape, params)):
        raise Error(f"{name} needs shape {(*params.shape, draws)}: got {shape}")
    elif (array := params.read(partial(as_floats, dtype=np.float64), name, value)) is not None:
        copy = np.empty(rows * draws)
        copy[:] = array.reshape(-1)
        is_shared = len(params.sets) == 1 and not params.samplers
        params.put(field, copy if is_shared else copy.reshape(*params.shape, draws))


# ---- Lists ----


def set_lists(params: Params, name: str, field: str, value: object) -> None:
    convert = partial(read_mask, params) if field == "bitmask" else as_ints
    most = _native.MAX_VOCAB if name == "mask" else _native.MAX_LIST
    if name == "logprob_ids":  # the longest list sets the width of every row's result
        most = min((params.vocab or most) + MOST_PADDING, _native.MAX_VOCAB)
    takes_plain = field != "bitmask" and most == _native.MAX_LIST

    def read_row(name: str, entry: object) -> Array:
        return convert(name, values.flat_list(name, entry, most))

    def read_table(name: str, table: object) -> Array:
        check_length(name, math.prod(shape[-1:]), most)
        return (
            convert(name, table).reshape(shape or 1) if field != "bitmask" else convert(name, table)
        )

    if takes_plain and params.set(field, value):
        return
    if _is_for_each(params, value):
        for row, entry in enumerate(entries_by_row(name, value, params.shape, 1)):
            if not (takes_plain and params.set(field, entry, row)):
                params.put(field, params.read(read_row, name, entry, row), row)
    elif isinstance(value, set | frozenset):
        params.put(field, params.read(read_row, name, value))
    else:
        value, shape = params.read(measured, name, value) or (None, ())
        is_shared = shape[:-1] in ((), (1,))
        axes = (
            ()
            if is_shared
            else row_axes(f"{name}, without its last axis,", shape[:-1], params.shape)
        )
        if (table := params.read(read_table, name, value)) is not None:
            params.put(
                field, over_batch(table, axes, params.shape if axes else (), table.shape[-1:])
            )


def _set_history(params: Params, name: str, field: str, value: object) -> None:
    is_each = _is_for_each(params, value)
    given = entries_by_row(name, value, params.shape, 1) if is_each else [value]
    histories = {
        row if is_each else None: entry
        for row, entry in enumerate(given)
        if isinstance(entry, History)
    }
    if not histories:
        set_lists(params, name, field, value)
    elif is_each:
        set_lists(
            params,
            name,
            field,
            [None if row in histories else entry for row, entry in enumerate(given)],
        )
    for row, history in histories.items():
        for target in range(params.rows) if row is None and len(params.sets) > 1 else [row]:
            if not params.attach(history._for_a_call(), target):
                params.fail(
                    target,
                    (STATUSES["prompt"], "a History holds its own prompt: leave `prompt` out"),
                )
    params.count_steps()


def _set_sequences(params: Params, name: str, field: str, value: object) -> None:
    def is_rows_own(entry: object) -> bool:
        """An empty sequence is never valid, so an empty entry is a row with no sequences."""
        if not has_entries(entry):
            return entry is None
        items = range(min(length(entry), params.rows))
        return shape_of(entry) == (0,) or any(
            entry[i] is None or has_entries(entry[i]) for i in items
        )

    is_each = _is_for_each(params, value, is_rows_own) or len(shape_of(value)) > 2
    for (ids, lengths), row in read_rows(params, values.read_sequences, name, value, is_each, 2):
        params.put(field, ids, row)
        params.put(f"{field}_lengths", lengths, row)


# ---- The rest ----


def _set_bias(params: Params, name: str, field: str, value: object) -> None:
    _put_rows(params, field, values.read_bias, name, value, is_list(value))


def _set_order(params: Params, name: str, field: str, value: object) -> None:
    _put_rows(params, field, values.read_order, name, value, _is_for_each(params, value), 1)


def _set_draw(params: Params, name: str, field: str, value: object) -> None:
    _put_rows(params, field, values.read_draw, name, value, has_entries(value))


def _set_key(params: Params, name: str, field: str, value: object) -> None:
    _put_rows(params, field, values.read_key, name, value, has_entries(value))


def _set_rules(params: Params, name: str, field: str, value: object) -> None:
    for (cleared, added), row in read_rows(
        params, values.read_rules, name, value, has_entries(value)
    ):
        params.change_rules(cleared, added, row)


_SETTERS: dict[str, Callable[[Params, str, str, object], None]] = {
    "float": partial(_set_numbers, values.read_float, partial(as_floats, dtype=np.float64)),
    "int": partial(_set_numbers, values.read_int, as_ints),
    "counter": partial(_set_numbers, values.read_counter, _as_counters),
    **dict.fromkeys(("ids", "bitmask", "mask"), set_lists),
    "uniforms": _set_uniforms,
    "history": _set_history,
    "bias": _set_bias,
    "sequences": _set_sequences,
    "order": _set_order,
    "draw": _set_draw,
    "key": _set_key,
    "rules": _set_rules,
}
