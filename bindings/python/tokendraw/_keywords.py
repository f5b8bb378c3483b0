"""From keyword arguments to Params: which values are for all rows, and which for each."""

from __future__ import annotations

import itertools
import math
import operator
import struct
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.ma import MaskedArray
from numpy.typing import NDArray

from . import _native, _values
from ._arrays import MOST_PADDING, as_array, as_floats, as_ints, as_words, measured
from ._errors import Error, UnknownOptionError
from ._history import History
from ._masks import check_mask_words, packed_mask
from ._messages import did_you_mean
from ._params import STRUCT, Params, Reader
from ._rules import rule_change
from ._shapes import Shape, has_entries, innermost_lists, is_list, length, shape_of

_LAYOUT = _native.PARAMS_LAYOUT

# For each number: the types and the range that need no conversion, and how to store them.
_PLAIN_KINDS: dict[str, tuple[Any, ...]] = {
    "f4": ((float, int), -3e38, 3e38, struct.Struct("=f").pack_into),
    "f8": ((float, int), -3e38, 3e38, struct.Struct("=d").pack_into),
    "i4": ((int,), -(2**31), 2**31 - 1, struct.Struct("=i").pack_into),
    "u8": ((int,), 0, 2**64 - 1, struct.Struct("=Q").pack_into),
}
_PLAIN_FIELDS: dict[str, tuple[Any, ...]] = {
    name: (*_PLAIN_KINDS[kind], offset)
    for name, (kind, offset) in _LAYOUT.items()
    if kind[0] in "fi" or name in ("seed", "step")
}
_NOT_PLAIN: tuple[Any, ...] = ((), 0, 0, None, 0)


def _as_counters(name: str, value: Any) -> NDArray[np.uint64]:
    values = as_array(name, value)
    if values.dtype.kind not in "iu":
        raise Error(f"{name} must hold integers of at most 64 bits")
    return values.astype(np.uint64)


def _is_rows_own(entry: Any) -> bool:
    """Whether an entry is no id but a row's own list, so that the whole has one for each row."""
    return entry is None or has_entries(entry) or isinstance(entry, History | set | frozenset)


def _is_rows_own_sequences(entry: Any, rows: int) -> bool:
    """An empty sequence is never valid, so an empty entry is a row without any."""
    if entry is None or shape_of(entry) == (0,):
        return True
    items = range(min(length(entry), rows)) if has_entries(entry) else ()
    return any(entry[i] is None or has_entries(entry[i]) for i in items)


def read_options(params: Params, options: Mapping[str, Any], own_names: Sequence[str] = ()) -> None:
    """`own_names` are the function's other keywords, to suggest for a mistyped one."""
    if "mask" in options and options["mask"] is not None and options.get("bitmask") is not None:
        raise Error("give mask or bitmask, not both")
    for name, value in options.items():
        # The common case, a plain number for all rows, goes straight into the struct.
        types, low, high, pack, offset = _PLAIN_FIELDS.get(name, _NOT_PLAIN)
        if type(value) in types and low <= value <= high and len(params.array) == 1:
            pack(params.memory, offset, value)
        elif name not in _SETTERS:
            hint = did_you_mean(name, [*_SETTERS, *own_names]) or ": see tokendraw.Options"
            raise UnknownOptionError(f"unknown option {name!r}{hint}")
        elif value is not None:
            _SETTERS[name](params, name, unboxed(value))
    if options.get("seed") is None and not params.has_seeds:
        params.array["seed"] = params.fresh_seed()
    for name in _RULE_OPTIONS:  # in this order, since each refines the one before
        if name in options and options[name] is not None:
            _set_rules(params, name, options[name])
    if params.histories:
        _check_histories(params, options.get("prompt") is not None)
    if params.is_given_output and (params.has_seeds or options.get("seed") is not None):
        _set_default_steps(params, unboxed(options.get("step")))
    if options.get("uniforms") is not None:  # last, since it depends on the number of sets
        _set_uniforms(params, "uniforms", unboxed(options["uniforms"]))


def unboxed(value: Any) -> Any:
    """An array in which one row can have what is no number becomes a list, to be read by row."""
    if not isinstance(value, np.ndarray) or value.size > _native.MAX_LIST:
        return value
    if value.dtype.kind == "O" and not all(type(item) is int for item in value.flat):
        return value.tolist()
    return (
        list(value) if isinstance(value, MaskedArray) and value.ndim and value.mask.any() else value
    )


def _is_per_row(params: Params, value: Any, is_rows_own: Callable[[Any], bool]) -> bool:
    """Any entry can tell, so that a bad one does not change how the others are read."""
    count = length(value) if is_list(value) else 0
    return any(is_rows_own(value[i]) for i in range(count if count <= params.rows else 1))


def _or_as_they_are(params: Params, name: str, entries: list[Any]) -> list[Any]:
    """None leaves a row with the default, or with its own value in a Sampler."""
    if all(entry is not None for entry in entries):
        return entries
    old = params.array[name].tolist()
    return [
        own if new is None else new
        for own, new in zip(old, entries * (len(old) // len(entries)), strict=True)
    ]


# ---- Numbers ----


def _set_number(
    params: Params, name: str, value: Any, read_one: Reader, read_array: Reader
) -> None:
    if is_list(value):
        entries = params.faults.read_each(read_one, name, params.per_row(name, value))
        if name == "seed":
            entries = [params.fresh_seed() if entry is None else entry for entry in entries]
        values: Any = _or_as_they_are(params, name, entries)
        with np.errstate(over="ignore"):  # the library names an infinity that matters
            values = np.array(values, STRUCT[name])
        shape = shape_of(value)
    else:
        value, shape = params.faults.read(measured, name, value) or (None, ())
        chosen = params.places_in(name, shape) if shape else slice(None)
        values = params.faults.read(read_array, name, value)
        if values is None:
            return
        with np.errstate(over="ignore"):
            values = np.asarray(values, STRUCT[name]).reshape(-1)[chosen]
    params.array[name] = values
    if name == "seed" and shape:
        params.set_streams(shape)


def _read_uniforms(params: Params, name: str, value: Any) -> list[float]:
    if math.prod(shape_of(value)) != params.draws:
        raise Error(f"{name} needs {params.draws} values for each row")
    lists = innermost_lists(name, value) if has_entries(value) else [[value]]
    entries = [entry for each in lists for entry in each]
    return [_values.read_float(name, entry) for entry in entries]


def _is_laid_out_as(shape: Shape, params: Params) -> bool:
    """Whether uniforms run as the results do, and not transposed: axes may only be merged."""
    ends = {*itertools.accumulate((1, *params.shape, params.draws), operator.mul)}
    return not params.rows or ends.issuperset(itertools.accumulate(shape, operator.mul))


def _set_uniforms(params: Params, name: str, value: Any) -> None:
    value, shape = params.faults.read(measured, name, value) or (None, ())
    rows, draws = params.rows, params.draws
    fits = math.prod(shape) == rows * draws and (len(shape) < 2 or draws in (1, shape[-1]))
    is_given = np.ones(1, bool)
    if is_list(value):
        if fits and len(shape) == 1 and draws > 1:  # the rows' values, end to end
            value = list(value)
            value = [value[row * draws : (row + 1) * draws] for row in range(rows)]
        elif fits and len(shape) > 1 and len(value) == 1 and rows > 1 and len(params.shape) == 1:
            value = value[0]
        each = params.faults.read_each(
            partial(_read_uniforms, params), name, params.per_row(name, value, draws > 1)
        )
        is_given = np.array([own is not None for own in each], bool)
        values: Any = np.array([own or [0.0] * draws for own in each], np.float64)
    elif shape and not (fits and _is_laid_out_as(shape, params)):
        raise Error(f"{name} needs shape {(*params.shape, draws)}: got {shape}")
    else:
        values = params.faults.read(partial(as_floats, dtype=np.float64), name, value)
        if values is None:
            return
    own_copy = np.empty(rows * draws)
    own_copy[:] = values.reshape(-1)
    params.kept.append(own_copy)
    starts = _native.address(own_copy) + np.arange(len(params.array)) * draws * 8
    params.array[name] = starts * is_given


# ---- Lists ----


def read_masks(params: Params, name: str, value: Any) -> NDArray[Any]:
    words = as_words(name, value)
    if words.ndim:
        check_mask_words(params, name, words.shape[-1])
    return words


def set_list(params: Params, name: str, value: Any, pointer: str, count: str) -> None:
    convert = partial(read_masks, params) if pointer == "bitmask" else as_ints
    most = _native.MAX_LIST
    if name == "logprob_ids":  # the longest list sets the width of every row's result
        most = min(params.vocab + MOST_PADDING, _native.MAX_VOCAB)

    def read_row(name: str, own: Any) -> NDArray[Any]:
        return convert(name, _values.flat_list(name, own, most))

    def read_table(name: str, table: Any) -> NDArray[Any]:
        _values.check_length(name, math.prod(shape[-1:]), most)
        return convert(name, table).reshape(shape)

    if _is_per_row(params, value, _is_rows_own):
        params.point(
            pointer, count, params.faults.read_each(read_row, name, params.per_row(name, value, 1))
        )
        return
    if isinstance(value, set | frozenset):
        params.point(pointer, count, [params.faults.read(read_row, name, value)])
        return
    value, shape = params.faults.read(measured, name, value) or (None, ())
    is_shared = shape[:-1] in ((), (1,))
    if not is_shared:
        chosen = params.places_in(f"{name}, without its last axis,", shape[:-1])
    table = params.faults.read(read_table, name, value)
    if is_shared:
        params.point(pointer, count, [table])
    elif table is not None:
        params.kept.append(table)
        starts = np.arange(math.prod(shape[:-1]))[chosen] * shape[-1] * 4
        params.array[pointer] = _native.address(table) + starts
        params.array[count] = shape[-1]


def _set_mask(params: Params, name: str, value: Any) -> None:
    pack = partial(packed_mask, params)

    def read_row(name: str, own: Any) -> NDArray[Any]:
        return pack(name, _values.flat_list(name, own, _native.MAX_VOCAB))

    if _is_per_row(params, value, _is_rows_own):
        each = params.faults.read_each(read_row, name, params.per_row(name, value, 1))
        params.point("bitmask", "bitmask_words", each)
        return
    value, shape = params.faults.read(measured, name, value) or (None, ())
    if shape[:-1] not in ((), (1,)):
        params.places_in(f"{name}, without its last axis,", shape[:-1])
    if (words := params.faults.read(pack, name, value)) is not None:
        set_list(params, name, words, "bitmask", "bitmask_words")


def _set_history(params: Params, name: str, value: Any) -> None:
    params.is_given_output = True
    if isinstance(value, History):
        params.histories = [value]
        return
    if _is_per_row(params, value, _is_rows_own):
        entries = params.per_row(name, value, 1)
        histories = [entry if isinstance(entry, History) else None for entry in entries]
        if any(history is not None for history in histories):
            params.histories = histories
            value = [None if isinstance(entry, History) else entry for entry in entries]
    set_list(params, name, value, "output.ids", "output.count")


def _set_default_steps(params: Params, given: Any) -> None:
    """The output's length, so that a seed gives each token a random number of its own."""
    if given is not None and not is_list(given):
        return
    lengths = params.array["output.count"].copy()
    for row, history in enumerate(params.histories):
        if history is not None:
            lengths[row] = _native.output_length(history._handle)
    lacks_step = given is None or [step is None for step in params.per_row("step", given)]
    np.copyto(params.array["step"], lengths, where=lacks_step)


def _check_histories(params: Params, has_prompts: bool) -> None:
    if len(params.histories) != len(params.array):
        params.histories = list(params.histories) * len(params.array)
    if has_prompts:
        for row in np.flatnonzero(params.array["prompt.count"]).tolist():
            if params.histories[row] is not None:
                reason = "a History holds its own prompt: leave `prompt` out"
                params.faults.add("prompt", row if len(params.array) > 1 else None, reason)
    if len(params.array) > 1 and not params.faults.is_status_wanted:
        rules = params.array["rules"] & _native.RULES["WINDOW_OF_64"]
        windows = zip(params.array["penalty_window"].tolist(), rules.tolist(), strict=True)
        uses = {(id(h), w) for h, w in zip(params.histories, windows, strict=True) if h is not None}
        if len(uses) != len({history for history, _ in uses}):
            raise Error("rows that share a History must share a penalty window")


def _set_bias(params: Params, name: str, value: Any) -> None:
    params.point(
        "bias", "bias_count", params.read_rows(_values.read_bias, name, value, is_list(value))
    )


def _set_sequences(params: Params, name: str, value: Any, field: str, most: int) -> None:
    is_each = (
        _is_per_row(params, value, partial(_is_rows_own_sequences, rows=params.rows))
        or len(shape_of(value)) > 2
    )
    each = params.read_rows(partial(_values.read_sequences, most=most), name, value, is_each, 2)
    params.point(f"{field}.ids", None, [own and own[0] for own in each])
    params.point(f"{field}.lengths", f"{field}.count", [own and own[1] for own in each])


# ---- Order, draw and rules ----


def _set_order(params: Params, name: str, value: Any) -> None:
    is_each = _is_per_row(params, value, _is_rows_own)
    orders = params.read_rows(_values.read_order, name, value, is_each, 1)
    params.array[name] = _or_as_they_are(params, name, orders)


def _set_draw(params: Params, name: str, value: Any) -> None:
    draws = params.read_rows(_values.read_draw, name, value, has_entries(value))
    params.array[name] = _or_as_they_are(params, name, draws)


def _set_rules(params: Params, name: str, value: Any) -> None:
    changes = [
        own or (0, 0) for own in params.read_rows(rule_change, name, value, has_entries(value))
    ]
    cleared, added = np.array(changes, np.uint32).reshape(-1, 2).T
    params.array["rules"] = params.array["rules"] & ~cleared | added


def _read_elsewhere(params: Params, name: str, value: Any) -> None:
    pass


def _number(read_one: Reader, read_array: Reader) -> Callable[[Params, str, Any], None]:
    return partial(_set_number, read_one=read_one, read_array=read_array)


_FLOAT = _number(_values.read_float, partial(as_floats, dtype=np.float64))
_INT = _number(_values.read_int, as_ints)
_COUNTER = _number(_values.read_counter, _as_counters)
_RULE_OPTIONS = ("preset", "logprobs_mode", "tolerate_non_finite", "rules")
CALL_OPTIONS = ("rows", "vocab_size", "preprocessors", "backend", "threads", "on_error")
_SETTERS: dict[str, Callable[[Params, str, Any], None]] = {
    **{name: _FLOAT for name, (kind, _) in _LAYOUT.items() if kind[0] == "f"},
    **{name: _INT for name, (kind, _) in _LAYOUT.items() if kind[0] == "i"},
    **{
        name: partial(set_list, pointer=f"{name}.ids", count=f"{name}.count")
        for name in ("prompt", "allowed", "banned")
    },
    **dict.fromkeys(("uniforms", *_RULE_OPTIONS, *CALL_OPTIONS), _read_elsewhere),
    "order": _set_order,
    "draw": _set_draw,
    "seed": _COUNTER,
    "step": _COUNTER,
    "history": _set_history,
    "logit_bias": _set_bias,
    "bitmask": partial(set_list, pointer="bitmask", count="bitmask_words"),
    "mask": _set_mask,
    "bad_words_ids": partial(_set_sequences, field="bad_words", most=_native.MAX_LIST),
    "dry_breakers": partial(_set_sequences, field="dry_breakers", most=_native.MAX_BREAKERS),
}
