"""Arrays of libraries that NumPy knows only through DLPack."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import Error

_HOST_DEVICES = (1, 3, 11)  # the CPU, and memory that CUDA or ROCm has pinned on it
_BFLOAT, _UNSIGNED = 4, 1


class _Tensor(ctypes.Structure):
    """The start of DLTensor."""

    _fields_ = (
        ("data", ctypes.c_void_p), ("device", ctypes.c_int32 * 2), ("axes", ctypes.c_int32),
        ("code", ctypes.c_uint8), ("bits", ctypes.c_uint8),
    )  # fmt: skip


_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _AsIntegers:
    """NumPy has no bfloat16, so this passes such an array on as its bits."""

    def __init__(self, array: Any) -> None:
        self.capsule, self.__dlpack_device__ = array.__dlpack__(), array.__dlpack_device__
        tensor = _Tensor.from_address(_pointer_in(self.capsule, b"dltensor"))
        if (tensor.code, tensor.bits) != (_BFLOAT, 16):
            raise TypeError("NumPy has no such dtype")
        tensor.code = _UNSIGNED

    def __dlpack__(self, **wishes: Any) -> Any:
        return self.capsule


def has_only_dlpack(value: Any) -> bool:
    kind = type(value)
    return hasattr(kind, "__dlpack__") and not hasattr(kind, "__array__")


def from_dlpack(name: str, array: Any) -> tuple[NDArray[Any], bool]:
    """With no copy; and whether it holds the bits of bfloat16."""
    if array.__dlpack_device__()[0] not in _HOST_DEVICES:
        raise Error(f"{name} is on a GPU: copy it to the host first, or use tokendraw.torch")
    failures = (BufferError, RuntimeError, TypeError, ValueError)
    try:
        return np.from_dlpack(array), False
    except failures as error:
        try:
            bits: Any = _AsIntegers(array)
            return np.from_dlpack(bits).view(np.int16), True
        except failures:
            raise Error(f"{name} cannot be read as an array: {error}") from None
