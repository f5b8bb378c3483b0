"""One row's value of an option, as C takes it. Each reader checks the size before it converts."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._errors import Error, as_integer, integer_in
from .._messages import did_you_mean, shown, status_message
from .arrays import as_float, as_floats, as_ints, list_of_integers, measured
from .shapes import check_length, has_entries, is_list, length, shape_of

_BIAS = np.dtype([("id", np.int32), ("value", np.float32)])
_DRAWS = ("cdf", "gumbel")  # by their TKD_DRAW_ values
_RULES = {name.lower(): bit for name, bit in _native.RULES.items()}
_LOGPROB_MODES = ("raw", "processed", "untruncated")
_LOGPROB_BITS = sum(_RULES[f"logprobs_{mode}"] for mode in _LOGPROB_MODES)
_PRESET_BITS = sum(_RULES.values()) - _RULES["tolerate_non_finite"] - _RULES["skip_logprobs"]

# ---- Numbers ----


def read_float(name: str, value: object) -> float:
    if isinstance(value, int | float):
        return as_float(value)
    if has_entries(value) or isinstance(value, str | bytes):
        raise Error(f"{name} must be a number, not {shown(value)}")
    return float(as_floats(name, value, np.float64).item())


def read_int(name: str, value: object) -> int:
    number = as_integer(bool(value) if isinstance(value, np.bool_) else value)
    if number is None:
        raise Error(f"{name} must be an integer, not {shown(value)}")
    return max(-(2**31) + 1, min(number, 2**31 - 1))


def read_counter(name: str, value: object) -> int:
    """Reads a seed or a step. A negative one means its two's complement."""
    return integer_in(name, value, -(2**63), 2**64 - 1) % 2**64


def read_key(name: str, value: object) -> int:
    """A watermark's key, which no message may show."""
    key = None if isinstance(value, bool) else as_integer(value)
    if key is None or not 0 <= key < 2**64:
        raise Error(f"{name} must be an integer from 0 to 2**64 - 1")
    return key


# ---- Lists ----


def flat_list(name: str, value: object, most: int) -> object:
    """The value, once it is seen to be one list of a length within the limit."""
    if isinstance(value, set | frozenset):
        check_length(name, len(value), most)
        return sorted(value)
    value, shape = measured(name, value)
    if len(shape) != 1:
        raise Error(f"each row's {name} must be a flat list, not {shown(value)}")
    check_length(name, shape[0], most)
    return value


def one_sequence(name: str, value: object) -> NDArray[np.int32]:
    """One request's token, or its several tokens, as int32."""
    value, shape = measured(name, value)
    if len(shape) > 1 and math.prod(shape) != shape[-1]:
        raise Error(f"{name} is for one request, but has shape {shape}")
    check_length(name, math.prod(shape), _native.MAX_LIST)
    return as_ints(name, value)


def read_bias(name: str, bias: object) -> NDArray[np.int64]:
    """The dict as an array, in which each entry holds the bits of a tkd_bias."""
    if not isinstance(bias, Mapping):
        raise Error(f"{name} must be a dict from token id to bias, or one for each row")
    check_length(name, len(bias), _native.MAX_LIST)
    ids, values = zip(*bias.items(), strict=True) if bias else ((), ())
    entries = np.empty(len(ids), _BIAS)
    entries["id"] = as_ints(name, list_of_integers(f"the keys of {name}", ids))
    with np.errstate(over="ignore"):  # the library names an infinity that matters
        entries["value"] = [read_float(f"each value of {name}", value) for value in values]
    return entries.view(np.int64)


def read_sequences(name: str, value: object) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """The ids end to end, and each sequence's length."""
    most = _native.MAX_BREAKERS if name == "dry_breakers" else _native.MAX_LIST
    problem = f"{name} must be a list of lists of ids, or one such for each row"
    if not has_entries(value):
        raise Error(problem)
    check_length(
        name, max(length(value), 0 if is_list(value) else math.prod(shape_of(value))), most
    )
    given = list(value)
    sequences = [
        entry
        for entry in given
        if has_entries(entry) and (type(entry) in (list, tuple) or len(shape_of(entry)) == 1)
    ]
    if len(sequences) != len(given):
        raise Error(problem)
    lengths = list(map(length, sequences))
    check_length(name, sum(lengths), most)
    ids = as_ints(name, list_of_integers(name, list(itertools.chain.from_iterable(sequences))))
    if len(ids) != sum(lengths):
        raise Error(f"{name} changed while it was being read")
    return ids, np.array(lengths, np.int32)


# ---- Names ----


def read_order(name: str, steps: object) -> bytes:
    if not has_entries(steps) or length(steps) > len(_native.STEPS):
        raise Error(f"{name} must be a list of steps' names, each at most once, not {shown(steps)}")
    for step in steps:
        if not isinstance(step, str) or step not in _native.STEPS:
            hint = did_you_mean(step, _native.STEPS) if isinstance(step, str) else ""
            raise Error(
                f"{name} has {shown(step)}, which is not one of {', '.join(_native.STEPS)}{hint}"
            )
    return bytes(_native.STEPS[str(step)] for step in steps)


def read_draw(name: str, draw: object) -> int:
    if not isinstance(draw, str) or draw not in _DRAWS:
        raise Error(f"{name} must be 'cdf' or 'gumbel', not {shown(draw)}")
    return _DRAWS.index(draw)


def _preset_rules(preset: object) -> int:
    rules = _native.preset_rules(preset) if isinstance(preset, str) else None
    if rules is None:
        raise Error(f"{status_message(_native.STATUSES['PRESET'])}, not {shown(preset)}")
    return rules


def _is_on(name: str, switch: object) -> bool:
    """A rule's switch as a bool. Text is refused, since Python would take "false" for true."""
    is_scalar = isinstance(switch, int | float) or getattr(switch, "shape", None) == ()
    if not is_scalar or isinstance(switch, str):
        raise Error(f"{name} must be True or False, not {shown(switch)}")
    return bool(switch)


def read_rules(name: str, value: object) -> tuple[int, int]:
    """The bits of tkd_params.rules that an option clears, and those that it then sets."""
    if value is None:
        return 0, 0
    if name == "preset":
        return _PRESET_BITS, _preset_rules(value)
    if name == "logprobs_mode":
        if not isinstance(value, str) or value not in _LOGPROB_MODES:
            raise Error(f"logprobs_mode must be raw, processed or untruncated, not {shown(value)}")
        return _LOGPROB_BITS, _RULES[f"logprobs_{value}"]
    switches = value if name == "rules" else {name: value}
    if not isinstance(switches, Mapping):
        raise Error(f"rules must be a dict from a rule's name to True or False, not {shown(value)}")
    cleared = added = 0
    for rule, switch in switches.items():
        if rule not in _RULES:
            raise Error(f"rules has the unknown name {shown(rule)}{did_you_mean(rule, _RULES)}")
        if switch is not None:
            cleared |= _RULES[rule]
            added |= _RULES[rule] * _is_on(rule, switch)
    return cleared, added
