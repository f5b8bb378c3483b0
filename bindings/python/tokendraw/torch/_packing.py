"""Options as an operator can take them: a text, with the tensors and numbers set apart. So a new
step or temperature does not make a new graph."""

from __future__ import annotations

import ast
import functools
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from .._errors import Error


def pack(value: object, tensors: list[Tensor], integers: list[int]) -> str:
    """The value as a Python literal. Its tensors and numbers go to `tensors` and `integers`, and
    leave a tuple (kind, index) behind. Dynamo traces this function."""
    if value is None or isinstance(value, bool | str):
        return f"{value!r}"
    if isinstance(value, int | torch.SymInt):
        if not -(2**63) <= value < 2**64:
            return f"{int(value)!r}"
        integers.append(value - 2**64 if value >= 2**63 else value)  # operators take only int64
        return f"('{'unsigned' if value >= 2**63 else 'integer'}', {len(integers) - 1})"
    if isinstance(value, float | torch.SymFloat):
        tensors.append(torch.ones((), dtype=torch.float64, device="cpu") * value)
        return f"('float', {len(tensors) - 1})"
    if isinstance(value, Tensor | np.ndarray | np.generic):
        tensors.append(torch.as_tensor(value).detach())
        return f"('tensor', {len(tensors) - 1})"
    if isinstance(value, dict):
        entries = [f"{key!r}: {pack(each, tensors, integers)}" for key, each in value.items()]
        return "{" + ", ".join(entries) + "}"
    if isinstance(value, list | tuple | range | set | frozenset):
        return "[" + ", ".join([pack(each, tensors, integers) for each in value]) + "]"
    raise Error(f"under torch.compile, an option cannot be a {type(value).__name__}")


_parsed = functools.lru_cache(256)(ast.literal_eval)


def unpack(
    text: str, tensors: Sequence[Tensor], integers: Sequence[int], is_real: bool
) -> dict[str, object]:
    def restored(value: object) -> object:
        if isinstance(value, dict):
            return {key: restored(each) for key, each in value.items()}
        if isinstance(value, list):
            return [restored(each) for each in value]
        if not isinstance(value, tuple):
            return value
        kind, index = value
        if kind in ("integer", "unsigned"):
            return integers[index] + (2**64 if kind == "unsigned" and is_real else 0)
        return tensors[index].item() if kind == "float" and is_real else tensors[index]

    return {name: restored(value) for name, value in _parsed(text).items()}
