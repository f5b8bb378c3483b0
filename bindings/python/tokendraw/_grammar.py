"""The caller's grammars, as the library calls them."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._errors import Error, RowError
from ._messages import shown

Grammar = Callable[[NDArray[np.int64]], ArrayLike]
_CHECK = ctypes.CFUNCTYPE(
    ctypes.c_int, ctypes.c_size_t, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_void_p
)


def _for_each_row(given: object, rows: int) -> Sequence[Grammar | None]:
    each = given if isinstance(given, list | tuple) else [given] * rows
    if len(each) != rows or not all(grammar is None or callable(grammar) for grammar in each):
        raise Error(
            f"grammar must be a callable, or a list with one or None for each of {rows} rows: "
            f"got {shown(given)}"
        )
    return cast(Sequence[Grammar | None], each)


def _answer(grammar: Grammar, ids: bytes) -> bytes:
    asked = np.frombuffer(ids, np.int32).astype(np.int64)
    allowed = np.asarray(returned := grammar(asked))
    if allowed.dtype != bool or allowed.shape != asked.shape:
        raise Error(
            f"a grammar must return a bool for each of the {len(asked)} ids: "
            f"got a {type(returned).__name__} of {allowed.dtype}, with shape {allowed.shape}"
        )
    return allowed.tobytes()


@contextmanager
def under_grammars(given: object, logits: _native.Logits, rows: int) -> Iterator[None]:
    """Attaches the grammars to the logits for the block. What a grammar raises fails its row, and
    becomes the cause of the RowError."""
    grammars = _for_each_row(given, rows)
    errors: dict[int, BaseException] = {}

    def check(row: int, ids: int, count: int, allowed: int) -> bool:
        try:
            if (grammar := grammars[row]) is not None:
                ctypes.memmove(allowed, _answer(grammar, ctypes.string_at(ids, 4 * count)), count)
        except BaseException as error:  # an exception cannot pass through C
            errors[row] = error
        return row in errors

    callback = _CHECK(check)
    address = ctypes.cast(callback, ctypes.c_void_p).value
    table = np.array(
        [(0 if row_grammar is None else address, row) for row, row_grammar in enumerate(grammars)],
        np.uintp,
    )
    logits.grammars = table.ctypes.data
    try:
        yield
    except RowError as failure:
        cause = errors.get(int(np.flatnonzero(failure.status)[0]))
        if cause is None:
            raise
        reason = str(cause) if isinstance(cause, Error) else f"its grammar raised {cause!r}"
        raise RowError(failure.status, reason) from cause
    finally:
        logits.grammars = 0
        for error in errors.values():
            if not isinstance(error, Exception):  # such as KeyboardInterrupt
                raise error
