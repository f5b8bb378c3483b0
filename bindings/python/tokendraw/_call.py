"""What every call does: lay out the batch, find this thread's context, run, and raise."""

from __future__ import annotations

import ctypes
import itertools
import math
import sys
import threading
from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arrays import as_ints, as_rows, is_tensor, widened_copy
from ._errors import Error, RowError, check, integer_in
from ._params import Params

_contexts = threading.local()


def backends() -> list[str]:
    """The backends usable on this CPU, best first."""
    return [
        str(name)
        for name in itertools.takewhile(bool, map(_native.backend_name, itertools.count()))
    ]


def _context(backend: Any, threads: Any) -> object:
    """A context lives as long as its thread, so scratch is reused and never shared."""
    count = 0 if threads is None else integer_in("threads", threads, 0, _native.MAX_THREADS)
    key = "default" if backend is None and not count else f"{backend} {count}"
    context = getattr(_contexts, key, None)
    if context is None:
        if backend is not None and backend not in backends():
            raise Error(f"backend must be one of {backends()} on this CPU, not {backend!r}")
        context = _native.new_context(backend, count)
        if isinstance(context, int):
            check(context)
        setattr(_contexts, key, context)
    return context


def _ids_at(address: int, count: int) -> NDArray[np.int64]:
    return np.frombuffer(ctypes.string_at(int(address), int(count) * 4), np.int32).astype(np.int64)


class Call:
    def __init__(self, logits: Any, options: Mapping[str, Any]) -> None:
        self.options = options
        self.given = logits
        self.logits, self.dtype, self.shape = as_rows(logits)
        self.padded_vocab = self.logits.shape[1]
        self.indices = None
        if options.get("vocab_size") is not None:
            vocab = integer_in("vocab_size", options["vocab_size"], 1, self.logits.shape[1])
            self.logits = self.logits[:, :vocab]
        if options.get("rows") is not None:
            self.indices = as_ints("rows", options["rows"])
            self.shape = self.indices.shape
        if options.get("on_error", "raise") not in ("raise", "status"):
            raise Error(f"on_error must be 'raise' or 'status', not {options['on_error']!r}")
        self.vocab: int = self.logits.shape[1]

    def _handles(self, params: Params) -> tuple[object, ...]:
        """The History of each set of parameters."""
        if self.options.get("prompt") is not None:
            raise Error("a History holds its own prompt: leave `prompt` out")
        histories = list(itertools.islice(itertools.cycle(params.histories), len(params.array)))
        windows: dict[object, tuple[int, int]] = {}
        for own, history in zip(params.array, histories, strict=True):
            window = own["penalty_window"], own["rules"] & _native.RULES["WINDOW_OF_64"]
            if history is not None and windows.setdefault(history, window) != window:
                raise Error("rows that share a History must share a penalty window")
        return tuple(None if history is None else history._handle for history in histories)

    def _input_ids(self, params: Params) -> Any:
        rows = [
            np.concatenate(
                [_ids_at(own[f"{p}.ids"], own[f"{p}.count"]) for p in ("prompt", "output")]
                if history is None
                else history._tokens()
            ).astype(np.int64)
            for own, history in zip(params.array, itertools.cycle(params.histories or [None]))
        ]
        rows = rows * len(self.logits) if len(rows) == 1 else rows
        wrap = sys.modules["torch"].from_numpy if is_tensor(self.given) else np.asarray
        if len({len(row) for row in rows}) == 1:
            return wrap(np.stack(rows))
        return [wrap(row) for row in rows]

    def _preprocess(self, params: Params) -> None:
        if self.indices is not None:
            if ((self.indices < 0) | (self.indices >= len(self.logits))).any():
                raise Error("rows has an index outside the logits")
            self.logits, self.indices = self.logits[self.indices.reshape(-1)], None
        if params.shape != self.shape:
            raise Error("preprocessors need parameters for each row, which verify does not have")
        input_ids = self._input_ids(params)
        logits: Any = widened_copy(self.logits, self.dtype)
        if is_tensor(self.given):
            logits = sys.modules["torch"].from_numpy(logits)
        steps = self.options["preprocessors"]
        steps = steps if isinstance(steps, Sequence) else [steps]
        if not all(map(callable, steps)):
            raise Error("preprocessors must be a list of callables (input_ids, logits)")
        for step in steps:
            returned = step(input_ids, logits)
            logits = logits if returned is None else returned
        expected = self.logits.shape
        self.logits, self.dtype, _ = as_rows(logits)
        if self.logits.shape != expected:
            raise Error(
                f"a preprocessor turned logits of shape {expected} into {self.logits.shape}"
            )

    def run(self, name: str, params: Params, outputs: dict[str, object]) -> NDArray[np.int32]:
        """Returns the status of each row or request."""
        options = self.options
        context = _context(options.get("backend"), options.get("threads"))
        if options.get("preprocessors") and math.prod(self.shape):
            self._preprocess(params)
        if "bitmask" in options and self.vocab > 2 and self.vocab in params.array["bitmask_words"]:
            raise Error("bitmask has a word for each token, and needs a bit: see token_bitmask")
        logits, rows = self.logits, len(self.logits)
        batch: dict[str, object] = {
            "dtype": self.dtype,
            "logits": logits,
            "rows": rows,
            "vocab": self.vocab,
            "stride": logits.strides[0] // logits.itemsize if rows > 1 else self.vocab,
            "params": params.memory,
            "params_count": len(params.array),
        }
        if self.indices is not None:
            batch.update(row_indices=self.indices, row_index_count=self.indices.size)
        status = cast("NDArray[np.int32]", outputs["status"])
        handles = self._handles(params) if params.histories else ()
        if name in ("verify", "beam_step"):
            outcome = _native.run(name, context, batch, {}, outputs, handles)
        else:
            outcome = _native.run(name, context, batch, outputs, {}, handles)
        if outcome != _native.ERR_ROWS:
            check(outcome)
        elif options.get("on_error") != "status":
            raise RowError(status)
        return status
