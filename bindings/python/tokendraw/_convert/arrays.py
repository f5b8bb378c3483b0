"""From lists, tensors and other libraries' arrays to NumPy's."""

from __future__ import annotations

import array as stdlib_array
import math
import operator
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, SupportsIndex, TypeGuard, TypeVar, cast

import numpy as np
from numpy.ma import MaskedArray  # now, so that no call is ever stopped inside an import
from numpy.typing import NDArray

from .._errors import Error
from .._schema import Array, Shape
from .dlpack import from_dlpack, has_only_dlpack
from .shapes import innermost_lists, is_list, shape_of

if TYPE_CHECKING:
    from torch import Tensor

T = TypeVar("T")
Float = TypeVar("Float", np.float32, np.float64)
_INT32_MAX = 2**31 - 1
_HUGE = 2**62
# Engines pad a vocabulary by far less than this. It bounds how much wider than V anything can be.
MOST_PADDING = 4096


def is_tensor(value: object) -> TypeGuard[Tensor]:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def on_host(value: T, depth: int = 6) -> T:
    """The value, with each tensor in it on the CPU. `depth` stops at a list that holds itself."""
    torch = sys.modules.get("torch")
    moved: object = value
    if torch is None or not depth:
        return value
    if isinstance(value, torch.Tensor):
        moved = value.detach().cpu()
    elif isinstance(value, dict | list | tuple):
        kinds = set(map(type, value.values() if isinstance(value, dict) else value))
        if not any(issubclass(kind, torch.Tensor | list | tuple | dict) for kind in kinds):
            return value
        moved = (
            {key: on_host(each, depth - 1) for key, each in value.items()}
            if isinstance(value, dict)
            else [on_host(each, depth - 1) for each in value]
        )
    return cast(T, moved)


def widened(bf16_bits: Array) -> NDArray[np.float32]:
    return (bf16_bits.astype(np.int32) << 16).view(np.float32)


def measured(name: str, value: object) -> tuple[object, Shape]:
    """The value and its shape, so that a caller can check the size before converting it."""
    if (not hasattr(value, "shape") and not is_list(value)) or has_only_dlpack(value):
        value = as_array(name, value)
    return value, shape_of(value)


def plain_tensor(name: str, tensor: Tensor) -> Tensor:
    """The tensor itself or, for a subclass that has no memory of its own, a copy of its values."""
    torch = sys.modules["torch"]
    if type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__:
        return tensor
    if tensor.is_nested or hasattr(tensor, "device_mesh"):
        raise Error(f"{name} is a {type(tensor).__name__}, which only tokendraw.torch.score takes")
    plain: Tensor = torch.empty(tensor.shape, dtype=tensor.dtype, device=tensor.device)
    return plain.copy_(tensor.detach())


def _cpu_tensor(name: str, tensor: Tensor) -> Tensor:
    if not tensor.is_cpu:
        raise Error(
            f"{name} is on {tensor.device}: call .cpu() first. Only tokendraw.torch, and a "
            "Sampler's sample and draw, take logits on a GPU"
        )
    tensor = plain_tensor(name, tensor)
    tensor = tensor.detach() if tensor.requires_grad else tensor
    return tensor.float() if tensor.dtype is sys.modules["torch"].bfloat16 else tensor


def as_array(name: str, value: object) -> Array:
    """The value as a new array object, whose shape and dtype no other thread can set."""
    if type(value) is np.ndarray:
        return value.view()
    if is_list(value):
        innermost_lists(name, value)
    elif is_tensor(value):
        value = _cpu_tensor(name, value)
    elif isinstance(value, MaskedArray) and np.ma.is_masked(value):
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
    return widened(array) if is_bf16 else array


def as_float(number: float) -> float:
    """An integer beyond any float becomes an infinity."""
    try:
        return float(number)
    except OverflowError:
        return math.inf if number > 0 else -math.inf


def as_floats(name: str, value: object, dtype: type[Float]) -> NDArray[Float]:
    array = as_array(name, value)
    if array.dtype.kind == "O" and all(isinstance(item, int | float) for item in array.flat):
        array = np.reshape([as_float(item) for item in array.reshape(-1).tolist()], array.shape)
    if array.dtype.kind not in "fiub" and array.dtype.name != "bfloat16":
        raise Error(f"{name} must hold real numbers, not {array.dtype}")
    with np.errstate(over="ignore"):  # the library names an infinity that matters
        return np.require(array, dtype, ["C", "A"])


def _is_bool(value: object) -> bool:
    return isinstance(value, bool) or str(getattr(value, "dtype", "")).endswith("bool")


def list_of_integers(name: str, values: object) -> Array:
    """Converts a flat list entry by entry. NumPy would make floats or objects of large integers,
    and text of a list with any text."""
    if not is_list(values):
        return _integers(name, values)
    if len(values) and all(map(_is_bool, values)):
        raise Error(f"{name} must hold integers, not bool")
    numbers = map(operator.index, cast(Iterable[SupportsIndex], values))
    try:
        try:
            packed = stdlib_array.array("q", numbers)
        except OverflowError:
            numbers = map(operator.index, cast(Iterable[SupportsIndex], values))
            packed = stdlib_array.array("q", (max(-_HUGE, min(each, _HUGE)) for each in numbers))
    except TypeError as error:
        raise Error(f"{name} must hold integers: {error}") from None
    return np.frombuffer(packed, np.int64)


def _integers(name: str, value: object) -> Array:
    if is_list(value):
        rows = [list_of_integers(name, row) for row in innermost_lists(name, value)]
        signed = [np.minimum(row, _HUGE) if row.dtype == np.uint64 else row for row in rows]
        joined = np.concatenate([np.empty(0, np.int64), *signed], dtype=np.int64, casting="unsafe")
        return joined.reshape(shape_of(value))
    array = as_array(name, value)
    if array.dtype.kind == "O":
        return list_of_integers(name, array.reshape(-1).tolist()).reshape(array.shape)
    if array.dtype.kind not in "iu" and array.size:
        raise Error(f"{name} must hold integers, not {array.dtype}")
    return array


def as_ints(name: str, value: object) -> NDArray[np.int32]:
    """An int32 copy, since C reads an id again after it has checked it. A value beyond 32 bits
    saturates: it never wraps round into a valid id."""
    array = _integers(name, value)
    if array.size and not np.can_cast(array.dtype, np.int32):
        low = 0 if array.dtype.kind == "u" else -_INT32_MAX
        array = np.minimum(np.maximum(array.reshape(-1), low), _INT32_MAX).reshape(array.shape)
    return array.astype(np.int32, order="C")


def as_words(name: str, value: object) -> Array:
    if is_list(value):
        wide = _integers(name, value).astype(np.int64)
        if wide.size and not -(2**31) <= wide.min() <= wide.max() < 2**32:
            raise Error(f"{name} has a word that does not fit in 32 bits")
        return wide.astype(np.uint32)
    array = as_array(name, value)
    if array.dtype.kind not in "iu" or array.itemsize != 4:
        raise Error(f"{name} must hold packed 32-bit words, not {array.dtype}: see token_bitmask")
    return np.require(array, array.dtype.newbyteorder("="), ["C", "A"])
