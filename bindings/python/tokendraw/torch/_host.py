"""Serves tensors of any device from copies on the host."""

from __future__ import annotations

import functools
import warnings
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from .._call import Call
from .._sampling import sample_in, whole_rows
from .._scores import score_in

_CAN_HOLD_TENSORS = (Tensor, list, tuple, dict)


def on_host(value: Any) -> Any:
    """The value, with each tensor in it on the CPU."""
    if isinstance(value, Tensor):
        return value.detach().cpu()
    if type(value) is dict:
        return {key: on_host(each) for key, each in value.items()}
    is_list = type(value) in (list, tuple)
    if is_list and any(issubclass(kind, _CAN_HOLD_TENSORS) for kind in set(map(type, value))):
        return [on_host(each) for each in value]
    return value


@functools.cache
def warn_of_copies(reason: str) -> None:
    message = f"tokendraw copies the logits to the host, which is slow, since {reason}"
    warnings.warn(f"{message}. The tokens are the same.", RuntimeWarning, stacklevel=2)


def run_on_host(kind: str, call: Call, arguments: list[Any], fields: list[str]) -> list[Tensor]:
    if kind == "probs":
        return [torch.from_numpy(whole_rows("sample", call))]
    result = sample_in(call, *arguments) if kind == "sample" else score_in(call, *arguments)
    return [torch.from_numpy(getattr(result, field)) for field in fields]


def pinned(array: NDArray[Any]) -> Tensor:
    """A copy from any other memory may wait for the stream. PyTorch keeps this until it is read."""
    return torch.from_numpy(array).pin_memory()
