"""Logits, read without a copy where they can be."""

from __future__ import annotations

import functools
import math
import sys

import numpy as np
from numpy.ma import MaskedArray
from numpy.typing import NDArray

from .. import _native
from .._errors import Error
from .._schema import Array, Shape
from .arrays import as_array, as_floats, is_tensor, measured, widened
from .dlpack import from_dlpack, has_only_dlpack


def check_logits_shape(shape: Shape) -> None:
    if not shape or not 1 <= shape[-1] <= _native.MAX_VOCAB:
        raise Error(
            f"logits must have shape [..., V] with V from 1 to {_native.MAX_VOCAB}: got {shape}"
        )
    if (count := math.prod(shape[:-1])) > _native.MAX_ROWS:
        raise Error(f"logits has {count} rows, and a call takes at most {_native.MAX_ROWS}")


@functools.cache
def tensor_dtypes() -> dict[object, int]:
    torch = sys.modules["torch"]
    return {torch.float32: _native.F32, torch.float16: _native.F16, torch.bfloat16: _native.BF16}


def _in_place(value: object) -> _native.Logits | None:
    """Reads a CPU tensor by address. After a model's step, `numpy()` costs more than a row."""
    if not is_tensor(value) or not value.is_cpu or value.is_neg():
        return None
    try:
        dtype, address, strides = tensor_dtypes()[value.dtype], value.data_ptr(), value.stride()
    except (KeyError, RuntimeError):
        return None
    return _native.logits_at(value, address, dtype, value.shape, strides) if address else None


def _as_array(value: object) -> tuple[Array, bool]:
    """The logits in a dtype that the library reads, and whether they are the bits of bfloat16."""
    array, is_bf16 = from_dlpack("logits", value) if has_only_dlpack(value) else (value, False)
    array, shape = measured("logits", array)
    check_logits_shape(shape)
    if isinstance(array, MaskedArray):
        array = MaskedArray(array, dtype=np.float32).filled(-np.inf)
    array = as_array("logits", array)
    check_logits_shape(array.shape)
    if is_bf16 or array.dtype.name == "bfloat16":  # ml_dtypes' bfloat16, which JAX uses
        return array.view(np.int16), True
    is_direct = array.dtype in (np.dtype(np.float32), np.dtype(np.float16))
    return array if is_direct else as_floats("logits", array, np.float32), False


def as_logits(value: object) -> _native.Logits:
    logits = _native.logits_of_array(value, False) or _in_place(value)
    if logits is None:
        array, is_bf16 = _as_array(value)
        logits = _native.logits_of_array(array, is_bf16) or _native.logits_of_array(
            array.copy(), is_bf16
        )
    assert logits is not None
    return logits


def float32_table(value: object) -> NDArray[np.float32]:
    """The logits as [rows, V] float32. The result may share their memory."""
    array, is_bf16 = _as_array(value)
    return np.asarray(widened(array) if is_bf16 else array, np.float32).reshape(-1, array.shape[-1])
