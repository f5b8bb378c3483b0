"""From what users pass to arrays that C can read."""

from __future__ import annotations

import array as stdlib_array
import itertools
import math
import operator
import sys
from typing import Any

import numpy as np
from numpy.ma import MaskedArray  # now, so that no call is ever stopped inside an import
from numpy.typing import NDArray

from . import _native
from ._dlpack import from_dlpack, has_only_dlpack
from ._errors import Error
from ._shapes import Shape, innermost_lists, is_list, shape_of

F32, F16, BF16 = range(3)
_DIRECT = {np.dtype(np.float32): F32, np.dtype(np.float16): F16}
_INT32_MAX = 2**31 - 1
_HUGE = 2**62
# Engines pad a vocabulary by far less than this. It bounds how much wider than V anything can be.
MOST_PADDING = 4096


def is_tensor(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def _cpu_tensor(name: str, tensor: Any) -> Any:
    if not tensor.is_cpu:
        raise Error(
            f"{name} is on {tensor.device}: call .cpu() first, or give logits on that device to "
            "tokendraw.torch"
        )
    return tensor.detach() if tensor.requires_grad else tensor


def measured(name: str, value: Any) -> tuple[Any, Shape]:
    """The value and its shape, to check before it is converted."""
    if (not hasattr(value, "shape") and not is_list(value)) or has_only_dlpack(value):
        value = as_array(name, value)
    return value, shape_of(value)


def as_array(name: str, value: Any) -> NDArray[Any]:
    """An array object of our own, whose shape and dtype no other thread can set."""
    if type(value) is np.ndarray:
        return value.view()
    if is_list(value):
        innermost_lists(name, value)
    if is_tensor(value):
        value = _cpu_tensor(name, value)
        value = value.float() if value.dtype is sys.modules["torch"].bfloat16 else value
    elif isinstance(value, MaskedArray) and value.mask.any():
        raise Error(f"{name} cannot have masked entries")
    elif hasattr(value, "__cuda_array_interface__"):
        raise Error(f"{name} is on a GPU: copy it to the host first, or use tokendraw.torch")
    try:
        if not has_only_dlpack(value):
            return np.asarray(value).view()
    except (ValueError, TypeError, RuntimeError) as error:
        if is_tensor(value) or not hasattr(value, "__dlpack__"):
            raise Error(f"{name} cannot be read as an array: {error}") from None
    array, is_bf16 = from_dlpack(name, value)
    return widened_copy(array, BF16) if is_bf16 else array


def as_float(number: float) -> float:
    """An integer beyond any float becomes an infinity."""
    try:
        return float(number)
    except OverflowError:
        return math.inf if number > 0 else -math.inf


def as_floats(name: str, value: Any, dtype: Any) -> NDArray[Any]:
    array = as_array(name, value)
    if array.dtype.kind == "O" and all(isinstance(item, int | float) for item in array.flat):
        array = np.reshape([as_float(item) for item in array.flat], array.shape)
    if array.dtype.kind not in "fiub" and array.dtype.name != "bfloat16":
        raise Error(f"{name} must hold real numbers, not {array.dtype}")
    with np.errstate(over="ignore"):  # the library names an infinity that matters
        return np.require(array, dtype, ["C", "A"])


def _is_bool(value: Any) -> bool:
    return isinstance(value, bool) or str(getattr(value, "dtype", "")).endswith("bool")


def list_of_integers(name: str, values: Any) -> NDArray[Any]:
    """NumPy would make floats or objects of large integers, and text of a list with any text."""
    if not is_list(values):
        return _integers(name, values)
    if len(values) and all(map(_is_bool, values)):
        raise Error(f"{name} must hold integers, not bool")
    try:
        try:
            packed = stdlib_array.array("q", values if type(values) is list else iter(values))
        except OverflowError:
            packed = stdlib_array.array(
                "q", (max(-_HUGE, min(operator.index(v), _HUGE)) for v in values)
            )
    except TypeError as error:
        raise Error(f"{name} must hold integers: {error}") from None
    return np.frombuffer(packed, np.int64)


def _integers(name: str, value: Any) -> NDArray[Any]:
    if is_list(value):
        rows = [list_of_integers(name, row) for row in innermost_lists(name, value)]
        return (
            rows[0].reshape(shape_of(value)) if len(rows) == 1 else _joined(rows, shape_of(value))
        )
    array = as_array(name, value)
    if array.dtype.kind == "O":
        return list_of_integers(name, array.reshape(-1).tolist()).reshape(array.shape)
    if array.dtype.kind not in "iu" and array.size:
        raise Error(f"{name} must hold integers, not {array.dtype}")
    return array


def _joined(rows: list[NDArray[Any]], shape: Shape) -> NDArray[Any]:
    signed = [
        np.minimum(row, _HUGE).astype(np.int64) if row.dtype == np.uint64 else row for row in rows
    ]
    return np.concatenate(signed).reshape(shape) if rows else np.empty(shape, np.int64)


def as_ints(name: str, value: Any) -> NDArray[np.int32]:
    """A copy, since C reads an id again after it has checked it. A value beyond 32 bits saturates:
    it never wraps round into a valid id."""
    if type(value) is np.ndarray and value.dtype == np.int32:
        return value.copy()
    if type(value) is list and value and type(value[0]) is int:
        try:  # the usual list of ids needs no second pass
            return np.frombuffer(stdlib_array.array("i", value), np.int32)
        except (TypeError, OverflowError):
            pass
    array = _integers(name, value)
    if array.size and not np.can_cast(array.dtype, np.int32):
        low = 0 if array.dtype.kind == "u" else -_INT32_MAX
        array = np.minimum(np.maximum(array.reshape(-1), low), _INT32_MAX).reshape(array.shape)
    return array.astype(np.int32, order="C")


def as_words(name: str, value: Any) -> NDArray[Any]:
    if is_list(value):
        array = _integers(name, value)
        if array.size and not -(2**31) <= array.min() <= array.max() < 2**32:
            raise Error(f"{name} has a word that does not fit in 32 bits")
        return array.astype(np.uint32)
    array = as_array(name, value)
    if array.dtype.kind not in "iu" or array.itemsize != 4:
        raise Error(f"{name} must hold packed 32-bit words, not {array.dtype}: see token_bitmask")
    return np.require(array, array.dtype.newbyteorder("="), ["C", "A"])


def count_rows(shape: Shape) -> int:
    if not shape or not 1 <= shape[-1] <= _native.MAX_VOCAB:
        raise Error(
            f"logits must have shape [..., V] with V from 1 to {_native.MAX_VOCAB}: got {shape}"
        )
    count = math.prod(shape[:-1])
    if count > _native.MAX_ROWS:
        raise Error(f"logits has {count} rows, and a call takes at most {_native.MAX_ROWS}")
    return count


def as_logits(logits: Any) -> tuple[NDArray[Any], int]:
    """An array of the same shape, and its dtype's code."""
    code = None
    if type(logits) is not np.ndarray and is_tensor(logits):
        logits, torch = _cpu_tensor("logits", logits), sys.modules["torch"]
        if logits.dtype is torch.bfloat16:
            logits, code = logits.view(torch.int16), BF16
        try:  # noqa: SIM105 (suppress costs half a microsecond)
            logits = logits.numpy()
        except (TypeError, RuntimeError):
            pass  # as_array names the problem
    if type(logits) is not np.ndarray and has_only_dlpack(logits):
        logits, is_bf16 = from_dlpack("logits", logits)
        code = BF16 if is_bf16 else None
    if type(logits) is not np.ndarray:
        logits, shape = measured("logits", logits)
        count_rows(shape)
        if isinstance(logits, MaskedArray):
            logits = MaskedArray(logits, dtype=np.float32).filled(-np.inf)
    logits = as_array("logits", logits)
    count_rows(logits.shape)
    if code is None:
        code = _DIRECT.get(logits.dtype)
    if code is None and logits.dtype.name == "bfloat16":  # ml_dtypes, as JAX uses
        logits, code = logits.view(np.int16), BF16
    if code is None:
        logits, code = as_floats("logits", logits, np.float32), F32
    return logits, code


def as_table(logits: NDArray[Any]) -> NDArray[Any]:
    """[rows, V], with contiguous rows that are evenly spaced."""
    rows = logits if logits.ndim == 2 else logits.reshape(-1, logits.shape[-1])
    if not rows.flags.carray and not (
        rows.flags.aligned
        and rows.strides[1] == rows.itemsize
        and (len(rows) == 1 or rows.strides[0] >= rows.shape[1] * rows.itemsize)
    ):
        rows = rows.copy()
    return rows


def as_indexed_table(logits: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.int32]] | None:
    """For rows that lie unevenly, as in `logits[:, :-1]`: a table that spans them all, and each
    one's place in it. None if they need no such thing, or a copy."""
    axes = [axis for axis in zip(logits.shape[:-1], logits.strides, strict=False) if axis[0] != 1]
    is_even = all(a[1] == b[0] * b[1] for a, b in itertools.pairwise(axes))
    if is_even or not logits.size or not logits.flags.aligned:
        return None
    spacing, width = math.gcd(*(stride for _, stride in axes)), logits.shape[-1]
    is_forward = min(stride for _, stride in axes) >= 0 and logits.strides[-1] == logits.itemsize
    if not is_forward or spacing < width * logits.itemsize:
        return None
    places = sum(np.ix_(*(np.arange(size) * (stride // spacing) for size, stride in axes)))
    count = int(np.max(places)) + 1
    if count > _native.MAX_ROWS:
        return None
    table = np.lib.stride_tricks.as_strided(logits, (count, width), (spacing, logits.itemsize))
    return table, np.reshape(places, -1).astype(np.int32)


def widened_copy(rows: NDArray[Any], code: int) -> NDArray[np.float32]:
    if code == BF16:
        return (rows.astype(np.int32) << 16).view(np.float32)
    return rows.astype(np.float32)
