"""From what users pass to arrays that C can read."""

from __future__ import annotations

import math
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._errors import Error

F32, F16, BF16 = range(3)
_DIRECT = {np.dtype(np.float32): F32, np.dtype(np.float16): F16}
_INT32_MAX = 2**31 - 1

Shape = tuple[int, ...]


def is_tensor(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def _cpu_tensor(name: str, tensor: Any) -> Any:
    if not tensor.is_cpu:
        raise Error(
            f"{name} is on {tensor.device}, and tokendraw runs on the CPU: call .cpu() first"
        )
    return tensor.detach() if tensor.requires_grad else tensor


def as_array(name: str, value: Any) -> NDArray[Any]:
    if type(value) is np.ndarray:
        return value
    if is_tensor(value):
        value = _cpu_tensor(name, value)
        value = value.float() if value.dtype is sys.modules["torch"].bfloat16 else value
    elif isinstance(value, np.ma.MaskedArray) and value.mask.any():
        raise Error(f"{name} cannot have masked entries")
    elif hasattr(value, "__cuda_array_interface__"):
        raise Error(f"{name} is on a GPU, and tokendraw runs on the CPU: copy it to the host first")
    try:
        return np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise Error(f"{name} cannot be read as an array: {error}") from None


def as_floats(name: str, value: Any, dtype: Any) -> NDArray[Any]:
    array = as_array(name, value)
    if array.dtype.kind not in "fiub" and array.dtype.name != "bfloat16":
        raise Error(f"{name} must hold real numbers, not {array.dtype}")
    with np.errstate(over="ignore"):  # the library names an infinity that matters
        return np.require(array, dtype, ["C", "A"])


def as_ints(name: str, value: Any) -> NDArray[np.int32]:
    """A value beyond 32 bits saturates. It never wraps round into a valid id."""
    array = as_array(name, value)
    if array.dtype != np.int32 and array.size:
        is_huge = array.dtype.kind == "O" and all(type(item) is int for item in array.flat)
        if array.dtype.kind not in "iu" and not is_huge:
            raise Error(f"{name} must hold integers, not {array.dtype}")
        if not np.can_cast(array.dtype, np.int32):
            low = 0 if array.dtype.kind == "u" else -_INT32_MAX
            array = np.minimum(np.maximum(array.reshape(-1), low), _INT32_MAX).reshape(array.shape)
    return np.require(array, np.int32, ["C", "A"])


def as_words(name: str, value: Any) -> NDArray[Any]:
    array = as_array(name, value)
    is_narrow = array.dtype.kind in "iu" and array.itemsize == 4
    if not is_narrow and not (isinstance(value, list | tuple) and array.dtype.kind in "iu"):
        raise Error(f"{name} must hold packed 32-bit words, not {array.dtype}: see token_bitmask")
    if not is_narrow and array.size and not -(2**31) <= array.min() <= array.max() < 2**32:
        raise Error(f"{name} has a word that does not fit in 32 bits")
    return np.require(array, array.dtype.newbyteorder("=") if is_narrow else np.uint32, ["C", "A"])


def as_rows(logits: Any) -> tuple[NDArray[Any], int, Shape]:
    """The logits as [rows, V], their dtype's code, and the shape of the batch."""
    code = None
    if type(logits) is not np.ndarray:
        if is_tensor(logits):
            logits, torch = _cpu_tensor("logits", logits), sys.modules["torch"]
            if logits.dtype is torch.bfloat16:
                logits, code = logits.view(torch.int16), BF16
            try:  # noqa: SIM105 (suppress costs half a microsecond)
                logits = logits.numpy()
            except (TypeError, RuntimeError):
                pass  # as_array names the problem
        elif isinstance(logits, np.ma.MaskedArray):
            logits = np.ma.filled(logits.astype(np.float32), -np.inf)
        logits = as_array("logits", logits)
    shape = logits.shape
    if not shape or not 1 <= shape[-1] <= _native.MAX_VOCAB:
        raise Error(
            f"logits must have shape [..., V] with V from 1 to {_native.MAX_VOCAB}: got {shape}"
        )
    count = math.prod(shape[:-1])
    if count > _native.MAX_ROWS:
        raise Error(f"logits has {count} rows, and a call takes at most {_native.MAX_ROWS}")
    if code is None:
        code = _DIRECT.get(logits.dtype)
    if code is None and logits.dtype.name == "bfloat16":  # ml_dtypes, as JAX uses
        logits, code = logits.view(np.int16), BF16
    if code is None:
        logits, code = as_floats("logits", logits, np.float32), F32
    rows = logits if len(shape) == 2 else logits.reshape(count, shape[-1])
    if not rows.flags.carray and not (
        rows.flags.aligned
        and rows.strides[1] == rows.itemsize
        and (count == 1 or rows.strides[0] >= shape[-1] * rows.itemsize)
    ):
        rows = rows.copy()
    return rows, code, shape[:-1]


def widened_copy(rows: NDArray[Any], code: int) -> NDArray[np.float32]:
    if code == BF16:
        return (rows.astype(np.int32) << 16).view(np.float32)
    return rows.astype(np.float32)
