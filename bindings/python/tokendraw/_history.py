from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import TypedDict

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._convert.values import one_sequence, read_rules
from ._errors import Error, StatusError, check_format, integer_in

_FORMAT = 1  # of a pickle
# Opens a block in which a row has caught up with its device. The bool: will the block change it?
_Holding = Callable[[bool], AbstractContextManager[None]]


class _Pickled(TypedDict):
    version: int
    rules: int
    prompt: bytes
    output: bytes
    attributes: dict[str, object]


@contextmanager
def explaining(problem: str) -> Iterator[None]:
    """Raises `problem` in place of the library's message, if it refuses a prompt or an output."""
    try:
        yield
    except StatusError as error:
        is_of_ids = error.code in (_native.STATUSES["PROMPT"], _native.STATUSES["OUTPUT"])
        raise Error(problem if is_of_ids else str(error)) from None


BAD_IDS = (
    f"must be ids from 0 to {_native.MAX_VOCAB - 1}, unless there is an engine's preset, and a "
    f"prompt and an output can each hold {_native.MAX_LIST}"
)
TOO_FAR = "count is more than the output has, and a request cannot be rolled back into its prompt"


class History:
    """A request's prompt and output, with counts kept up to date, so that a long history is not
    recounted at each step. Pass it as `history`. To hold negative ids, such as padding, it
    needs the `preset` or `rules` that the calls will have. It can be copied and pickled."""

    __module__ = "tokendraw"  # the name that a pickle holds

    def __init__(
        self,
        prompt: ArrayLike | None = (),
        *,
        preset: str | None = None,
        rules: Mapping[str, bool] | None = None,
    ) -> None:
        cleared, added = read_rules("rules", rules)
        self._rules = read_rules("preset", preset)[1] & ~cleared | added
        ids = one_sequence("prompt", () if prompt is None else prompt)
        with explaining(f"prompt {BAD_IDS}"):
            self._handle = _native.History(ids, self._rules)

    def tokens(self) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        """Copies of the prompt and of the output."""
        prompt, output = self._handle.tokens()
        return np.frombuffer(prompt, np.int32).copy(), np.frombuffer(output, np.int32).copy()

    def append(self, tokens: ArrayLike) -> None:
        """Adds one output token, or several."""
        with explaining(f"tokens {BAD_IDS}"):
            self._handle.append(one_sequence("tokens", tokens))

    def rollback(self, count: int) -> None:
        """Takes back the last `count` output tokens."""
        with explaining(TOO_FAR):
            self._handle.rollback(integer_in("count", count, 0, 2**31 - 1))

    def copy(self) -> History:
        """An independent history, for a request that branches. It takes constant time."""
        other = object.__new__(type(self))
        vars(other).update(vars(self), _handle=_native.History(self._handle, 0))
        return other

    def _for_a_call(self) -> _native.History:
        return self._handle

    def __copy__(self) -> History:
        return self.copy()

    def __getstate__(self) -> _Pickled:
        prompt, output = (ids.astype("<i4").tobytes() for ids in History.tokens(self))
        attributes = {
            name: each for name, each in vars(self).items() if name not in ("_handle", "_rules")
        }
        return _Pickled(
            version=_FORMAT, rules=self._rules, prompt=prompt, output=output, attributes=attributes
        )

    def __setstate__(self, state: _Pickled) -> None:
        check_format("History", state["version"], _FORMAT)
        vars(self).update(state["attributes"])
        self._rules = state["rules"]
        self._handle = _native.History(
            np.frombuffer(state["prompt"], "<i4").astype(np.int32), self._rules
        )
        History.append(self, np.frombuffer(state["output"], "<i4"))


class _RowHandle:
    """Makes a Sampler's row look like a _native.History. It leaves the row's step alone."""

    def __init__(self, row: _native.Sampler, holding: _Holding) -> None:
        self.row, self.holding = row, holding

    def tokens(self) -> tuple[bytes, bytes]:
        with self.holding(False):
            return self.row.tokens()

    def append(self, tokens: NDArray[np.int32]) -> None:
        with self.holding(True):
            step = self.row.step
            self.row.accept(tokens)
            self.row.step = step

    def rollback(self, count: int) -> None:
        with self.holding(True):
            step = self.row.step
            self.row.rollback(count)
            self.row.step = step


class RowHistory(History):
    """A view of a Sampler's row. Its copies and pickles are plain Histories."""

    def __init__(self, row: _native.Sampler, holding: _Holding) -> None:
        vars(self).update(_handle=_RowHandle(row, holding), _rules=row.rules)

    def copy(self) -> History:
        prompt, output = self.tokens()
        any_id = bool(self._rules & _native.RULES["HISTORY_HOLDS_ANY_ID"])
        other = History(prompt, rules={"history_holds_any_id": any_id})
        other.append(output)
        return other

    def _for_a_call(self) -> _native.History:
        return self.copy()._handle

    def __reduce_ex__(self, protocol: object) -> tuple[object, ...]:
        return History, (), self.copy().__getstate__()
