"""One row's value of an option, as C takes it. Each reader checks the size before it converts."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arrays import as_float, as_floats, as_ints, list_of_integers, measured
from ._errors import Error, integer_in
from ._messages import did_you_mean, shown
from ._shapes import has_entries, is_list, length, shape_of

_BIAS = np.dtype([("id", np.int32), ("value", np.float32)])


def read_float(name: str, value: Any) -> float:
    if type(value) is float:
        return value
    if isinstance(value, int):
        return as_float(value)
    if has_entries(value) or isinstance(value, str | bytes):
        raise Error(f"{name} must be a number, not {shown(value)}")
    return float(as_floats(name, value, np.float64).item())


def read_int(name: str, value: Any) -> int:
    if type(value) is int and -(2**31) < value < 2**31:
        return value
    try:
        return max(
            -(2**31) + 1,
            min(operator.index(bool(value) if isinstance(value, np.bool_) else value), 2**31 - 1),
        )
    except TypeError:
        raise Error(f"{name} must be an integer, not {shown(value)}") from None


def read_counter(name: str, value: Any) -> int:
    """A seed or a step. A negative one stands for its two's complement."""
    return integer_in(name, value, -(2**63), 2**64 - 1) % 2**64


def check_length(name: str, count: int, most: int) -> None:
    if count > most:
        raise Error(f"{name} has {count} entries, and can have at most {most}")


def flat_list(name: str, value: Any, most: int) -> Any:
    """The value, once it is seen to be one list of a length within the limit."""
    if type(value) is np.ndarray and value.ndim == 1 and len(value) <= most:
        return value
    if isinstance(value, set | frozenset):
        check_length(name, len(value), most)
        return sorted(value)
    value, shape = measured(name, value)
    if len(shape) != 1:
        raise Error(f"each row's {name} must be a flat list, not {shown(value)}")
    check_length(name, shape[0], most)
    return value


def read_order(name: str, steps: Any) -> bytes:
    if not has_entries(steps) or length(steps) > len(_native.STEPS):
        raise Error(f"{name} must be a list of steps' names, each at most once, not {shown(steps)}")
    for step in steps:
        if not isinstance(step, str) or step not in _native.STEPS:
            hint = did_you_mean(step, _native.STEPS) if isinstance(step, str) else ""
            raise Error(
                f"{name} has {shown(step)}, which is not one of {', '.join(_native.STEPS)}{hint}"
            )
    return bytes(_native.STEPS[step] for step in steps)


_DRAWS = ("cdf", "gumbel")  # by their TKD_DRAW_ values


def read_draw(name: str, draw: Any) -> int:
    if not isinstance(draw, str) or draw not in _DRAWS:
        raise Error(f"{name} must be 'cdf' or 'gumbel', not {shown(draw)}")
    return _DRAWS.index(draw)


def only_entry(value: Any) -> Any:
    return value[0] if type(value) is not float and shape_of(value) == (1,) else value


def read_bias(name: str, bias: Any) -> NDArray[Any]:
    if not isinstance(bias, Mapping):
        raise Error(f"{name} must be a dict from token id to bias, or one for each row")
    check_length(name, len(bias), _native.MAX_LIST)
    ids, values = zip(*bias.items(), strict=True) if bias else ((), ())
    entries = np.empty(len(ids), _BIAS)
    entries["id"] = as_ints(name, list_of_integers(f"the keys of {name}", ids))
    with np.errstate(over="ignore"):  # the library names an infinity that matters
        entries["value"] = [
            read_float(f"each value of {name}", only_entry(value)) for value in values
        ]
    return entries


def read_sequences(name: str, value: Any, most: int) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """The ids end to end, and each sequence's length."""
    problem = f"{name} must be a list of lists of ids, or one such for each row"
    if not has_entries(value):
        raise Error(problem)
    check_length(
        name, length(value) if is_list(value) else max(len(value), math.prod(value.shape)), most
    )
    sequences = list(value)
    if not set(map(type, sequences)) <= {list, tuple} and any(
        len(shape_of(s)) != 1 for s in sequences
    ):
        raise Error(problem)
    lengths = [length(sequence) for sequence in sequences]
    check_length(name, sum(lengths), most)
    ids = as_ints(name, list_of_integers(name, list(itertools.chain.from_iterable(sequences))))
    if len(ids) != sum(lengths):
        raise Error(f"{name} changed while it was being read")
    return ids, np.array(lengths, np.int32)
