"""From keyword arguments to an array of tkd_params."""

from __future__ import annotations

import math
import os
import struct
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arrays import Shape, as_array, as_floats, as_ints, as_words
from ._errors import Error, UnknownOptionError, integer_in
from ._history import History
from ._rules import rule_change

_LAYOUT = _native.PARAMS_LAYOUT
_STRUCT = np.dtype(
    {
        "names": list(_LAYOUT),
        "formats": [kind for kind, _ in _LAYOUT.values()],
        "offsets": [offset for _, offset in _LAYOUT.values()],
        "itemsize": len(_native.DEFAULT_PARAMS),
    }
)
_DEFAULTS = np.frombuffer(_native.DEFAULT_PARAMS, _STRUCT)[0]
_BIAS = np.dtype([("id", np.int32), ("value", np.float32)])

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
    if kind[0] != "u" or name in ("seed", "step")
}
_NOT_PLAIN: tuple[Any, ...] = ((), 0, 0, None, 0)

Convert = Callable[[str, Any], NDArray[Any]]


def _is_list(value: Any) -> bool:
    return isinstance(value, Sequence) and not isinstance(value, str | bytes)


def _depth(value: Any) -> int:
    """How many levels of lists or axes there are. None counts as an empty list."""
    if not _is_list(value):
        return 1 if value is None or isinstance(value, History) else int(getattr(value, "ndim", 0))
    if len(value) and type(value[0]) is int:
        return 1
    return 1 + max(map(_depth, value), default=0)


class Params:
    """One set for all rows, until an option needs one for each."""

    def __init__(self, shape: Shape, draws: int = 1) -> None:
        self.shape = shape
        self.draws = draws
        self.memory = bytearray(_native.DEFAULT_PARAMS)
        self.array = np.frombuffer(self.memory, _STRUCT)
        self.kept: list[object] = []  # what the pointers point at
        self.histories: Sequence[History | None] = ()

    def read(self, options: Mapping[str, Any]) -> None:
        for name, value in options.items():
            # The common case, a plain number for all rows, goes straight into the struct.
            types, low, high, pack, offset = _PLAIN_FIELDS.get(name, _NOT_PLAIN)
            if type(value) in types and low <= value <= high and len(self.array) == 1:
                pack(self.memory, offset, value)
            elif name not in _SETTERS:
                raise UnknownOptionError(f"unknown option {name!r}: see tokendraw.Options")
            elif value is not None:
                _SETTERS[name](self, name, value)
        if options.get("seed") is None:
            self.array["seed"] = int.from_bytes(os.urandom(8), "little")
        for name in _RULE_OPTIONS:  # in this order, since each refines the one before
            if name in options and options[name] is not None:
                self.set_rules(name, options[name])
        if options.get("uniforms") is not None:  # last, since it depends on the number of sets
            self.set_uniforms(options["uniforms"])

    def split(self) -> None:
        rows = math.prod(self.shape)
        if len(self.array) != rows:
            self.memory = self.memory * rows
            self.array = np.frombuffer(self.memory, _STRUCT)
            self.array["stream"] = np.arange(rows)  # as C does for a shared set

    def assign(self, name: str, field: str, values: NDArray[Any]) -> None:
        if values.ndim:
            if values.shape != self.shape and values.shape != (math.prod(self.shape),):
                raise Error(f"{name} needs one value, or shape {self.shape}: got {values.shape}")
            self.split()
        self.array[field] = values.reshape(-1)

    def per_row(self, name: str, value: Any, depth: int = 0) -> list[Any]:
        """Flattens a list that is nested like the batch, or has an entry for each row."""
        if not _is_list(value) and not getattr(value, "ndim", 0):
            raise Error(f"{name} cannot be {value!r}")
        entries, rows = list(value), math.prod(self.shape)
        # A list for a batch such as [B, 1] is nested if it is deeper than its entries should be.
        for _ in self.shape[1:]:
            is_nested = len(entries) != rows or _depth(entries) > depth + 1
            if is_nested and all(_is_list(entry) for entry in entries):
                entries = [inner for entry in entries for inner in entry]
        if len(entries) != rows:
            raise Error(f"{name} needs one entry for each of {rows} rows: got {len(entries)}")
        self.split()
        return entries

    # ---- Numbers ----

    def with_defaults(self, name: str, value: Any) -> Any:
        if not _is_list(value) or all(entry is not None for entry in value):
            return value
        return [_DEFAULTS[name] if entry is None else entry for entry in value]

    def set_float(self, name: str, value: Any) -> None:
        self.assign(name, name, as_floats(name, self.with_defaults(name, value), _STRUCT[name]))

    def set_int(self, name: str, value: Any) -> None:
        self.assign(name, name, as_ints(name, self.with_defaults(name, value)))

    def set_counter(self, name: str, value: Any) -> None:
        """A seed or a step. A negative one stands for its two's complement."""
        if _is_list(value):  # NumPy would make floats of a mix of large and small integers
            entries = self.per_row(name, value)
            if name == "seed":
                entries = [
                    int.from_bytes(os.urandom(8), "little") if e is None else e for e in entries
                ]
            value = np.array(
                [integer_in(name, e, -(2**63), 2**64 - 1) % 2**64 for e in entries], np.uint64
            )
        values = as_array(name, value)
        if values.dtype.kind not in "iu":
            raise Error(f"{name} must hold integers of at most 64 bits")
        self.assign(name, name, values.astype(np.uint64))
        if name == "seed" and values.ndim:
            self.array["stream"] = 0  # a row with its own seed does not depend on its position

    def set_uniforms(self, value: Any) -> None:
        values, rows = as_floats("uniforms", value, np.float64), math.prod(self.shape)
        if not values.ndim:
            values = np.full(rows * self.draws, values)
        if values.size != rows * self.draws or (
            values.ndim > 1 and self.draws > 1 and values.shape[-1] != self.draws
        ):
            raise Error(f"uniforms needs shape {(*self.shape, self.draws)}: got {values.shape}")
        self.kept.append(values)
        self.array["uniforms"] = (
            _native.address(values) + np.arange(len(self.array)) * self.draws * 8
        )

    # ---- Lists ----

    def point(self, pointer: str, count: str | None, arrays: Sequence[NDArray[Any] | None]) -> None:
        """`arrays` has one entry, or one per row. None leaves a row's default."""
        self.kept.append(arrays)
        given = slice(None) if len(arrays) == 1 else np.array([a is not None for a in arrays], bool)
        present = [array for array in arrays if array is not None]
        if present:
            self.array[pointer][given] = [_native.address(array) for array in present]
            if count:
                self.array[count][given] = [array.size for array in present]

    def set_list(self, name: str, value: Any, pointer: str, count: str, convert: Convert) -> None:
        if _is_list(value) and _depth(value) > 1:
            lists = [None if e is None else convert(name, e) for e in self.per_row(name, value, 1)]
            if any(entry is not None and entry.ndim != 1 for entry in lists):
                raise Error(f"each row's {name} must be a flat list")
            self.point(pointer, count, lists)
            return
        table = convert(name, sorted(value) if isinstance(value, set | frozenset) else value)
        if table.ndim <= 1 or table.shape[:-1] == (1,):
            self.point(pointer, count, [table])
            return
        self.kept.append(table)
        starts = (
            np.arange(math.prod(table.shape[:-1])).reshape(table.shape[:-1]) * table.shape[-1] * 4
        )
        self.assign(f"{name}, without its last axis,", pointer, _native.address(table) + starts)
        self.array[count] = table.shape[-1]

    def set_history(self, name: str, value: Any) -> None:
        if isinstance(value, History):
            self.histories = [value]
        elif _is_list(value) and _depth(value) > 1 and any(isinstance(e, History) for e in value):
            self.histories = self.per_row(name, value, 1)
            if not all(entry is None or isinstance(entry, History) for entry in self.histories):
                raise Error("history cannot mix History objects and lists")
        else:
            self.set_list(name, value, "output.ids", "output.count", as_ints)

    def set_bias(self, name: str, value: Any) -> None:
        def pairs(bias: Any) -> NDArray[Any]:
            if not isinstance(bias, Mapping):
                raise Error(f"{name} must be a dict from token id to bias, or one for each row")
            entries = np.empty(len(bias), _BIAS)
            entries["id"] = as_ints(f"the keys of {name}", list(bias))
            entries["value"] = as_floats(name, list(bias.values()), np.float32)
            return entries

        each = [value] if isinstance(value, Mapping) else self.per_row(name, value)
        self.point("bias", "bias_count", [None if bias is None else pairs(bias) for bias in each])

    def set_sequences(self, name: str, value: Any, field: str) -> None:
        # An empty sequence is never valid, so an empty entry is a row without any.
        is_per_row = _depth(value) > 2 or (
            _is_list(value) and any(e is None or (_is_list(e) and not e) for e in value)
        )
        ids: list[NDArray[Any]] = []
        lengths: list[NDArray[Any]] = []
        for sequences in self.per_row(name, value, 2) if is_per_row else [value]:
            sequences = () if sequences is None else sequences
            if not _depth(sequences) or any(s is None or _depth(s) != 1 for s in sequences):
                raise Error(f"{name} must be a list of lists of ids, or one such for each row")
            ids.append(as_ints(name, [token for sequence in sequences for token in sequence]))
            lengths.append(np.array([len(sequence) for sequence in sequences], np.int32))
        self.point(f"{field}.ids", None, ids)
        self.point(f"{field}.lengths", f"{field}.count", lengths)

    # ---- Rules ----

    def set_rules(self, name: str, value: Any) -> None:
        is_one = isinstance(value, str | bool | np.bool_ | Mapping)
        changes = [rule_change(name, e) for e in ([value] if is_one else self.per_row(name, value))]
        cleared, added = np.array(changes, np.uint32).reshape(-1, 2).T
        self.array["rules"] = self.array["rules"] & ~cleared | added


def _read_elsewhere(params: Params, name: str, value: Any) -> None:
    pass


_RULE_OPTIONS = ("preset", "logprobs_mode", "tolerate_non_finite", "rules")
_CALL_OPTIONS = ("rows", "vocab_size", "preprocessors", "backend", "threads", "on_error")
_SETTERS: dict[str, Callable[[Params, str, Any], None]] = {
    **{name: Params.set_float for name, (kind, _) in _LAYOUT.items() if kind[0] == "f"},
    **{name: Params.set_int for name, (kind, _) in _LAYOUT.items() if kind[0] == "i"},
    **{
        name: partial(
            Params.set_list, pointer=f"{name}.ids", count=f"{name}.count", convert=as_ints
        )
        for name in ("prompt", "allowed", "banned")
    },
    **dict.fromkeys(("uniforms", *_RULE_OPTIONS, *_CALL_OPTIONS), _read_elsewhere),
    "seed": Params.set_counter,
    "step": Params.set_counter,
    "history": Params.set_history,
    "logit_bias": Params.set_bias,
    "bitmask": partial(Params.set_list, pointer="bitmask", count="bitmask_words", convert=as_words),
    "bad_words_ids": partial(Params.set_sequences, field="bad_words"),
    "dry_breakers": partial(Params.set_sequences, field="dry_breakers"),
}
