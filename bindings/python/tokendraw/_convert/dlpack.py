"""Arrays of libraries that NumPy knows only through DLPack."""

from __future__ import annotations

import ctypes
from typing import Protocol, cast

import numpy as np

from .._errors import Error
from .._schema import Array

_HOST_DEVICES = (1, 3, 11)  # the CPU, and memory that CUDA or ROCm has pinned on it
_BFLOAT, _UNSIGNED = 4, 1
_FAILURES = (BufferError, RuntimeError, TypeError, ValueError)


class _Producer(Protocol):
    def __dlpack__(self, **wishes: object) -> object: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...


class _Tensor(ctypes.Structure):
    """The start of DLTensor."""

    _fields_ = (
        ("data", ctypes.c_void_p), ("device", ctypes.c_int32 * 2), ("axes", ctypes.c_int32),
        ("code", ctypes.c_uint8), ("bits", ctypes.c_uint8),
    )  # fmt: skip


class _Versioned(ctypes.Structure):
    """The start of DLManagedTensorVersioned."""

    _fields_ = (
        ("version", ctypes.c_uint32 * 2), ("manager", ctypes.c_void_p * 2),
        ("flags", ctypes.c_uint64), ("tensor", _Tensor),
    )  # fmt: skip


_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _AsIntegers:
    """Exports a bfloat16 array as 16-bit integers, since NumPy has no bfloat16."""

    def __init__(self, array: _Producer) -> None:
        self.array, self.__dlpack_device__ = array, array.__dlpack_device__

    def __dlpack__(self, **wishes: object) -> object:
        capsule = self.array.__dlpack__(**wishes)
        address = _pointer_in(capsule, name := _name_of(capsule))
        is_versioned = name == b"dltensor_versioned"
        tensor = (
            _Versioned.from_address(address).tensor
            if is_versioned
            else _Tensor.from_address(address)
        )
        if (tensor.code, tensor.bits) != (_BFLOAT, 16):
            raise BufferError("NumPy has no such dtype")
        tensor.code = _UNSIGNED
        return capsule


def has_only_dlpack(value: object) -> bool:
    kind = type(value)
    return hasattr(kind, "__dlpack__") and not hasattr(kind, "__array__")


def from_dlpack(name: str, value: object) -> tuple[Array, bool]:
    """A NumPy view of the array, and whether it holds the bits of bfloat16."""
    array = cast(_Producer, value)
    if array.__dlpack_device__()[0] not in _HOST_DEVICES:
        raise Error(f"{name} is on a GPU: copy it to the host first, or use tokendraw.torch")
    try:
        return np.from_dlpack(array), False  # type: ignore[arg-type]
    except _FAILURES as error:
        try:
            return np.from_dlpack(_AsIntegers(array)).view(np.int16), True  # type: ignore[arg-type]
        except _FAILURES:
            raise Error(f"{name} cannot be read as an array: {error}") from None
