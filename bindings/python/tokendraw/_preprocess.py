"""The caller's own steps, which run on a copy of the logits before the kernel."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arrays import as_logits, as_table
from ._errors import Error
from ._history import History
from ._params import Params


def ids_at(address: int, count: int) -> NDArray[np.int32]:
    return np.frombuffer(ctypes.string_at(int(address), int(count) * 4), np.int32)


def _without_failed_rows(params: Params, lists: list[NDArray[np.int64]]) -> list[NDArray[np.int64]]:
    """A row that is bound to fail borrows a good row's ids, so that no step trips over its own."""
    holds_any = params.array["rules"] & _native.RULES["HISTORY_HOLDS_ANY_ID"]
    is_good = [
        row not in params.faults.found
        and (holds_any[row] or ((ids >= 0) & (ids < params.vocab)).all())
        for row, ids in enumerate(lists)
    ]
    spare = lists[is_good.index(True)] if any(is_good) else np.zeros_like(lists[0])
    return [ids if good else spare for ids, good in zip(lists, is_good, strict=True)]


def _input_ids(params: Params, rows: int) -> list[NDArray[np.int64]]:
    lists = []
    for own, history in zip(
        params.array, params.histories or [None] * len(params.array), strict=True
    ):
        parts = [ids_at(own[f"{part}.ids"], own[f"{part}.count"]) for part in ("prompt", "output")]
        lists.append(
            np.concatenate(parts if history is None else History.tokens(history), dtype=np.int64)
        )
    if params.faults.is_status_wanted:
        lists = _without_failed_rows(params, lists)
    return lists * rows if len(lists) == 1 else lists


def preprocess(
    steps: Any, copy: NDArray[np.float32], params: Params, as_tensors: bool
) -> tuple[NDArray[Any], int]:
    """The new logits, and their dtype's code."""
    steps = steps if isinstance(steps, Sequence) else [steps]
    if not all(map(callable, steps)):
        raise Error("preprocessors must be a list of callables (input_ids, logits)")
    wrap = sys.modules["torch"].from_numpy if as_tensors else np.asarray
    expected, lists = copy.shape, _input_ids(params, len(copy))
    is_table = len({len(ids) for ids in lists}) == 1
    input_ids = wrap(np.stack(lists)) if is_table else [wrap(ids) for ids in lists]
    logits = wrap(copy)
    for step in steps:
        returned = step(input_ids, logits)
        logits = logits if returned is None else returned
    logits, dtype = as_logits(logits)
    rows = as_table(logits)
    if rows.shape != expected:
        raise Error(f"a preprocessor turned logits of shape {expected} into {rows.shape}")
    return rows, dtype
