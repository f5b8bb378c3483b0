"""The caller's own steps, which run on a copy of the logits before the kernel."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._convert.arrays import is_tensor
from ._convert.logits import as_logits, float32_table
from ._errors import Error
from ._params import Params

_ANY_ID = _native.RULES["HISTORY_HOLDS_ANY_ID"]


def _input_ids(params: Params) -> list[NDArray[np.int64]]:
    """Each row's prompt and output. A row that is bound to fail borrows a good row's ids, so that
    no preprocessor trips over bad ones."""

    def tokens_in(param_set: np.void) -> list[bytes]:
        parts = ("prompt", "output")
        return [
            ctypes.string_at(int(param_set[part]), int(param_set[f"{part}_count"]) * 4)
            for part in parts
        ]

    if params.samplers:
        rows = [(b"".join(sampler.tokens()), sampler.rules) for sampler in params.samplers]
    else:
        rows = [
            (b"".join(tokens_in(param_set)), int(param_set["rules"])) for param_set in params.sets
        ]
    lists = [np.frombuffer(ids, np.int32).astype(np.int64) for ids, _ in rows]
    if params.wants_status:
        is_good = [
            row not in params.faults
            and (rules & _ANY_ID or ((ids >= 0) & (ids < params.vocab)).all())
            for row, (ids, (_, rules)) in enumerate(zip(lists, rows, strict=True))
        ]
        spare = next((ids for ids, good in zip(lists, is_good, strict=True) if good), lists[0] * 0)
        lists = [ids if good else spare for ids, good in zip(lists, is_good, strict=True)]
    return lists * (params.rows // len(lists))


def _run_steps(
    steps: object, lists: list[NDArray[np.int64]], copy: NDArray[np.float32], as_tensors: bool
) -> object:
    wrap = sys.modules["torch"].from_numpy if as_tensors else np.asarray
    is_table = len({len(ids) for ids in lists}) == 1
    input_ids = wrap(np.stack(lists)) if is_table else [wrap(ids) for ids in lists]
    logits = wrap(copy)
    for step in steps if isinstance(steps, Sequence) else [steps]:
        if not callable(step):
            raise Error("preprocessors must be a list of callables (input_ids, logits)")
        returned = step(input_ids, logits)
        logits = logits if returned is None else returned
    return logits


def preprocess(
    steps: object, given: object, logits: _native.Logits, params: Params
) -> _native.Logits:
    if params.shape != logits.shape:
        raise Error("preprocessors need parameters for each row, which verify does not have")
    indices = np.arange(params.rows) if logits.indices is None else logits.indices.reshape(-1)
    is_inside = (indices >= 0) & (indices < logits.rows)
    if not is_inside.any():
        return logits
    # A bad index borrows a good row for now, and stays bad for the kernel.
    copy = float32_table(given)[np.where(is_inside, indices, indices[is_inside][0]), : logits.vocab]
    result = as_logits(_run_steps(steps, _input_ids(params), copy, is_tensor(given)))
    if (result.rows, result.width) != copy.shape:
        raise Error(
            f"a preprocessor turned logits of shape {copy.shape} into {result.rows, result.width}"
        )
    result.choose(np.where(is_inside, np.arange(params.rows), -1).astype(np.int32))
    return result
