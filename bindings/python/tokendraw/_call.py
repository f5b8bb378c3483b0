"""What every call does: lay out the batch, find this thread's context, run, and raise."""

from __future__ import annotations

import itertools
import math
import threading
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arrays import (
    as_indexed_table,
    as_ints,
    as_logits,
    as_table,
    is_tensor,
    measured,
    widened_copy,
)
from ._errors import Error, RowError, check, integer_in
from ._faults import Faults
from ._messages import shown
from ._params import Params
from ._preprocess import preprocess
from ._shapes import Shape
from ._values import check_length

_contexts = threading.local()


def backends() -> list[str]:
    """The backends usable on this CPU, best first."""
    return [
        str(name)
        for name in itertools.takewhile(bool, map(_native.backend_name, itertools.count()))
    ]


def context_for(backend: Any, threads: Any) -> object:
    """A context lives as long as its thread, so scratch is reused and never shared."""
    count = 0 if threads is None else integer_in("threads", threads, 0, _native.MAX_THREADS)
    key = "default" if backend is None and not count else f"{backend} {count}"
    context = getattr(_contexts, key, None)
    if context is None:
        if backend is not None and backend not in backends():
            raise Error(f"backend must be one of {backends()} on this CPU, not {shown(backend)}")
        context = _native.new_context(backend, count)
        if isinstance(context, int):
            check(context)
        setattr(_contexts, key, context)
    return context


def faults_under(on_error: Any) -> Faults:
    if on_error is not None and on_error not in ("raise", "status"):
        raise Error(f"on_error must be 'raise' or 'status', not {shown(on_error)}")
    return Faults(on_error == "status")


class Call:
    is_split = keeps_state = False
    first_seed: int | None = None  # for rows that are given none; by default, random

    def __init__(self, logits: Any, options: Mapping[str, Any]) -> None:
        self.options = options
        self.given = logits
        array, self.dtype = as_logits(logits)
        self.shape: Shape = array.shape[:-1]
        indexed = as_indexed_table(array) if array.ndim > 2 else None
        self.indices: NDArray[np.int32] | None
        self.logits, self.indices = indexed or (as_table(array), None)
        self.padded_vocab = self.logits.shape[1]
        if options.get("vocab_size") is not None:
            vocab = integer_in("vocab_size", options["vocab_size"], 1, self.logits.shape[1])
            self.logits = self.logits[:, :vocab]
        if options.get("rows") is not None:
            indices, shape = measured("rows", options["rows"])
            check_length("rows", math.prod(shape), _native.MAX_ROWS)
            chosen = as_ints("rows", indices)
            if self.indices is not None:
                is_inside = (chosen >= 0) & (chosen < len(self.indices))
                chosen = np.where(is_inside, self.indices[chosen * is_inside], np.int32(-1))
            self.indices, self.shape = chosen, chosen.shape
        self.faults = faults_under(options.get("on_error"))
        self.vocab: int = self.logits.shape[1]

    def params(self, shape: Shape) -> Params:
        params = Params(shape, (self.vocab, self.padded_vocab), self.faults)
        if self.first_seed is not None:
            seeds = itertools.count(self.first_seed)
            params.fresh_seed = lambda: next(seeds) % 2**64
        return params

    def split_arguments(self, context: object) -> tuple[Any, ...]:
        return ()

    def _preprocess(self, params: Params) -> None:
        if params.shape != self.shape:
            raise Error("preprocessors need parameters for each row, which verify does not have")
        if self.indices is not None:
            indices = self.indices.reshape(-1)
            is_inside = (indices >= 0) & (indices < len(self.logits))
            if not is_inside.any():
                return
            # A bad index borrows a good row for now, and stays bad for the kernel.
            self.logits = self.logits[np.where(is_inside, indices, indices[is_inside][0])]
            self.indices = np.where(is_inside, np.arange(len(indices)), -1).astype(np.int32)
        copy = widened_copy(self.logits, self.dtype)
        self.logits, self.dtype = preprocess(
            self.options["preprocessors"], copy, params, is_tensor(self.given)
        )

    def run(
        self,
        name: str,
        params: Params,
        status: NDArray[np.int32],
        outputs: dict[str, Any],
        decoding: dict[str, Any] | None = None,
    ) -> None:
        """`status` is in `outputs` or `decoding`, and has an entry for each row or request."""
        options, faults = self.options, self.faults
        context = context_for(options.get("backend"), options.get("threads"))
        if options.get("preprocessors") and math.prod(self.shape):
            self._preprocess(params)
        if faults.found:
            params.spoil_faulty_rows()
        logits, rows = self.logits, len(self.logits)
        batch: dict[str, object] = {
            "dtype": self.dtype,
            "logits": logits[:1],  # contiguous, for its address
            "rows": rows,
            "vocab": self.vocab,
            "stride": logits.strides[0] // logits.itemsize if rows > 1 else self.vocab,
            "params": params.memory,
            "params_count": len(params.array),
        }
        if self.indices is not None:
            batch.update(row_indices=self.indices, row_index_count=self.indices.size)
        if decoding or params.histories or self.is_split:
            handles = tuple(None if own is None else own._handle for own in params.histories)
            rank = self.split_arguments(context)
            outcome = _native.run(name, context, batch, outputs, decoding or {}, handles, *rank)
        else:
            outcome = _native.run(name, context, batch, outputs)
        if outcome == _native.ERR_ROWS:
            self.report_failures(params, status)
        else:
            check(outcome)

    def report_failures(self, params: Params, status: NDArray[np.int32]) -> None:
        faults = self.faults
        reason = faults.rename(status, params.rows // status.size) if faults.found else None
        if not faults.is_status_wanted:
            raise RowError(status, reason)
