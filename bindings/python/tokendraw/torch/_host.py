"""Serves tensors of any device from copies on the host."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Mapping

import torch
from torch import Tensor

from .._call import Call
from .._native import Context
from .._sampling import sample_in, whole_rows
from .._schema import Array
from .._scoring import score_in


@functools.cache
def warn_of_copies(reason: str) -> None:
    message = f"tokendraw copies the logits to the host, which is slow, since {reason}"
    warnings.warn(f"{message}. The tokens are the same.", RuntimeWarning, stacklevel=2)


def run_on_host(
    kind: str, call: Call, arguments: Mapping[str, object], fields: list[str]
) -> list[Tensor]:
    if kind == "probs":
        return [torch.from_numpy(whole_rows(Context.sample, call))]
    result = sample_in(call, arguments) if kind == "sample" else score_in(call, arguments)
    return [torch.from_numpy(getattr(result, field)) for field in fields]


def pinned(array: Array) -> Tensor:
    """A pinned copy, which uploads without waiting for the stream. PyTorch keeps it until read."""
    return torch.from_numpy(array).pin_memory()


def sent(array: Array, device: torch.device) -> Tensor:
    return pinned(array).to(device, non_blocking=True)
