"""What every call does: find the logits and this thread's context, run, and raise."""

from __future__ import annotations

import functools
import itertools
import math
import threading
from collections.abc import Callable, Mapping
from typing import cast

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._convert.arrays import as_ints, measured
from ._convert.logits import as_logits
from ._convert.shapes import check_length
from ._errors import Error, integer_in
from ._grammar import under_grammars
from ._messages import in_pythons_words, shown
from ._params import Params
from ._preprocess import preprocess
from ._schema import CALL_OPTIONS, Fields, Shape

_NO_CALL_OPTIONS = frozenset(CALL_OPTIONS).isdisjoint
_ROW_BY_ROW = (_native.Context.sample, _native.Context.draw, _native.Context.score)


def backends() -> list[str]:
    """The backends usable on this CPU, best first."""
    names = itertools.takewhile(bool, map(_native.backend_name, itertools.count()))
    return [str(name) for name in names]


def _new_context(backend: str | None, threads: int) -> _native.Context:
    if backend is not None and backend not in backends():
        raise Error(f"backend must be one of {backends()} on this CPU, not {shown(backend)}")
    return _native.Context(backend, threads)


class _Contexts(threading.local):
    """Each thread's contexts. They live as long as it does, so scratch is reused and not shared."""

    def __init__(self) -> None:
        self.find = functools.cache(_new_context)

    def __getattr__(self, name: str) -> _native.Context:
        """Makes `default` at its first use, so that a bad TOKENDRAW_BACKEND fails no import."""
        context = vars(self)[name] = _native.Context(None, 0)
        return context


_contexts = _Contexts()


class Call:
    """One call's logits and options. Defaults are on the class, so most calls set none of them."""

    wants_status = False
    first_seed: int | None = None  # for rows that are given none; by default, random
    context_key: tuple[str | None, int] | None = None  # the backend and the threads
    preprocessors: object = None
    grammar: object = None

    def __init__(self, logits: object, options: Mapping[str, object]) -> None:
        self.given, self.options = logits, options
        self.logits = found = _native.logits_of_array(logits, False) or as_logits(logits)
        self.shape, self.vocab, self.padded_vocab = found.shape, found.vocab, found.width
        if not _NO_CALL_OPTIONS(options):
            rows = self.read_call_options()
            found.vocab = self.vocab
            if rows is not None:
                found.choose(as_ints("rows", rows))
                self.shape = found.shape

    def read_call_options(self) -> object:
        """Reads the options that apply to the whole call. Returns `rows`, with its size checked."""
        rows, vocab, self.preprocessors, self.grammar, backend, threads, on_error = map(
            self.options.get, CALL_OPTIONS
        )
        if vocab is not None:
            self.vocab = integer_in("vocab_size", vocab, 1, self.padded_vocab)
        if on_error is not None and on_error not in ("raise", "status"):
            raise Error(f"on_error must be 'raise' or 'status', not {shown(on_error)}")
        self.wants_status = on_error == "status"
        if backend is not None or threads is not None:
            count = 0 if threads is None else integer_in("threads", threads, 0, _native.MAX_THREADS)
            self.context_key = None if backend is None else str(backend), count
        if self.grammar is not None:  # so that it runs on the caller's thread
            self.context_key = None if backend is None else str(backend), 1
        if rows is not None:
            rows, self.shape = measured("rows", rows)
            check_length("rows", math.prod(self.shape), _native.MAX_ROWS)
        return rows

    def params(self, shape: Shape) -> Params:
        params = Params(shape, self.vocab, self.padded_vocab)
        if self.wants_status:
            params.wants_status = True
        if self.first_seed is not None:
            params.first_seed = self.first_seed
            params.put("seed", self.first_seed)
        return params

    def run(
        self, function: Callable[..., bool], params: Params, outputs: Fields, *more: object
    ) -> None:
        """Calls `function`, a method of Context, and reports the rows that failed. The statuses are
        in `outputs`, or in the struct that starts `more`."""
        context = (
            _contexts.default if self.context_key is None else _contexts.find(*self.context_key)
        )
        logits = self.logits
        if self.preprocessors and params.rows:
            logits = preprocess(self.preprocessors, self.given, logits, params)
        if self.grammar is not None:
            with under_grammars(self.grammar, logits, params.rows):
                if not function(context, logits, params, outputs, *more):
                    self._explain(context, logits, params, outputs)
                    self.fail(function, params, outputs)
        elif not function(context, logits, params, outputs, *more):
            if function in _ROW_BY_ROW:
                self._explain(context, logits, params, outputs)
            self.fail(function, params, more[0] if more and isinstance(more[0], dict) else outputs)

    def _explain(
        self, context: _native.Context, logits: _native.Logits, params: Params, outputs: Fields
    ) -> None:
        """If the error will be about a row with no token left, finds what removed the last one."""
        status = np.ravel(outputs["status"])
        row = int(status.nonzero()[0][0])
        if self.wants_status or status[row] != _native.STATUSES["NO_TOKEN"]:
            return
        if cause := context.why_no_token(logits, params, {}, row):
            params.reason = in_pythons_words(cause, self.options)

    def fail(self, function: Callable[..., bool], params: Params, results: Fields) -> None:
        """Reports the rows that have failed. Subclasses undo or ignore a failure here."""
        params.report_failures(cast(NDArray[np.int32], results["status"]))
