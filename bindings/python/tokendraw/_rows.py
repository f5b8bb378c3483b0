"""A Sampler's rows: their parameters, what those point at, and their histories."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from . import _native
from ._errors import Error
from ._faults import Faults
from ._history import History
from ._keywords import read_options
from ._params import STRUCT, Params
from ._preprocess import ids_at
from ._shapes import Shape, shape_of

_HISTORY_FIELDS = ("prompt.ids", "prompt.count", "output.ids", "output.count")


def _history_of(own: np.void) -> History:
    holds_any = bool(own["rules"] & _native.RULES["HISTORY_HOLDS_ANY_ID"])
    prompt = ids_at(own["prompt.ids"], own["prompt.count"])
    history = History(prompt, rules={"history_holds_any_id": holds_any})
    history.append(ids_at(own["output.ids"], own["output.count"]))
    return history


class Rows:
    """Which rows there are never changes, so a call can hold on to it."""

    def __init__(
        self, memory: bytes = b"", kept: Sequence[object] = (), histories: Sequence[History] = ()
    ) -> None:
        self.memory = bytearray(memory)
        self.array = np.frombuffer(self.memory, STRUCT)
        self.kept = tuple(kept)
        self.histories = tuple(histories)
        self.handles = tuple(history._handle for history in histories)

    @staticmethod
    def check_names(options: Mapping[str, Any]) -> None:
        params = Params((), (1, 1), Faults(False))
        read_options(params, dict.fromkeys(options), ("logprobs", "logprob_ids", "kept", "entropy"))

    @staticmethod
    def of(shape: Shape, vocab: int | None, options: Mapping[str, Any]) -> Rows:
        """A value that cannot be read is an error at once, since it would fail every step."""
        vocab = vocab or (shape_of(options.get("mask")) or (_native.MAX_VOCAB,))[-1]
        params = Params(shape, (vocab, vocab), Faults(False))
        read_options(params, options)
        params.split()
        for row, (_, reason) in params.faults.found.items():
            raise Error(f"row {row}: {reason}")
        given = list(params.histories or [None])
        given *= params.rows // len(given)
        histories = [
            _history_of(own) if history is None else history.copy()
            for own, history in zip(params.array, given, strict=True)
        ]
        for name in _HISTORY_FIELDS:
            params.array[name] = 0
        return Rows(bytes(params.memory), [params.kept] * params.rows, histories)

    def joined(self, other: Rows) -> Rows:
        memory = bytes(self.memory + other.memory)
        return Rows(memory, self.kept + other.kept, self.histories + other.histories)

    def chosen(self, rows: Iterable[int], copies_all: bool = False) -> Rows:
        """No two of them share a history."""
        size, parts, kept, histories, seen = STRUCT.itemsize, [], [], [], set()
        for row in rows:
            history = self.histories[row]
            parts.append(self.memory[row * size : (row + 1) * size])
            kept.append(self.kept[row])
            histories.append(history.copy() if copies_all or row in seen else history)
            seen.add(row)
        return Rows(b"".join(parts), kept, histories)

    def copy_into(self, params: Params) -> None:
        params.memory = self.memory.copy()
        params.array = np.frombuffer(params.memory, STRUCT)
        params.histories, params.has_seeds = self.histories, True
        params.kept.append(self)
