"""A Sampler's rows: their parameters, what those point at, and their histories."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from . import _native
from ._errors import Error
from ._faults import Faults
from ._history import History
from ._keywords import read_options, set_list, unboxed
from ._logprobs import TopCount, top_counts
from ._masks import check_mask_shape, check_mask_words
from ._params import STRUCT, Params
from ._preprocess import ids_at
from ._shapes import Shape, shape_of

ROW_OUTPUTS = ("logprobs", "logprob_ids")
_WORDS: dict[int, TopCount] = {-1: None, _native.MAX_VOCAB: "all"}  # for top_counts' numbers
_HISTORY_FIELDS = ("prompt.ids", "prompt.count", "output.ids", "output.count")


class Row(NamedTuple):
    history: History
    kept: object  # what its parameters point at
    logprobs: TopCount
    mask_shape: Shape | None  # if its mask was read before the vocabulary was known
    fault: tuple[int, str] | None  # of a value that could not be read


def _history_of(name: str, own: np.void) -> History:
    holds_any = bool(own["rules"] & _native.RULES["HISTORY_HOLDS_ANY_ID"])
    prompt = ids_at(own["prompt.ids"], own["prompt.count"])
    history = History(prompt, rules={"history_holds_any_id": holds_any})
    history.append(ids_at(own["output.ids"], own["output.count"]))
    return history


def _histories(params: Params) -> list[History]:
    given = list(params.histories or [None])
    given *= params.rows // len(given)
    return [
        history.copy()
        if history is not None
        else params.faults.read(_history_of, "prompt", own, row) or History()
        for row, (own, history) in enumerate(zip(params.array, given, strict=True))
    ]


class Rows:
    """Which rows there are never changes, so a call can hold on to it."""

    def __init__(self, memory: bytes = b"", each: Sequence[Row] = ()) -> None:
        self.memory = bytearray(memory)
        self.array = np.frombuffer(self.memory, STRUCT)
        self.each = tuple(each)
        self.histories = tuple(row.history for row in each)
        self.handles = tuple(history._handle for history in self.histories)
        self.outputs: dict[str, Any] = {}  # by the names in ROW_OUTPUTS
        if any(row.logprobs is not None for row in each):
            self.outputs["logprobs"] = [row.logprobs for row in each]
        if self.array["query.count"].any():
            self.outputs["logprob_ids"] = [None] * len(each)  # the parameters hold them

    @staticmethod
    def check_names(options: Mapping[str, Any]) -> None:
        params = Params((), (1, 1), Faults(False))
        read_options(params, dict.fromkeys(options), (*ROW_OUTPUTS, "kept", "entropy"))

    @staticmethod
    def of(
        shape: Shape, widths: tuple[int, int] | None, given: Mapping[str, Any], keeps_faults: bool
    ) -> Rows:
        """A value that cannot be read is an error now or, with `keeps_faults`, at every step."""
        options = dict(given)
        logprobs, logprob_ids = (options.pop(name, None) for name in ROW_OUTPUTS)
        has_early_mask = not widths and options.get("mask") is not None
        mask_shape = shape_of(options["mask"]) if has_early_mask else None
        guess = (mask_shape or (_native.MAX_VOCAB,))[-1]
        params = Params(shape, widths or (guess, guess), Faults(keeps_faults))
        params.knows_vocab = widths is not None
        read_options(params, options, ROW_OUTPUTS)
        if logprob_ids is not None:
            set_list(params, "logprob_ids", unboxed(logprob_ids), "query.ids", "query.count")
        tops = top_counts(params, None if logprobs is False else logprobs, _native.MAX_VOCAB)
        params.split()
        histories, faults = _histories(params), params.faults.found
        for row, (_, reason) in () if keeps_faults else faults.items():
            raise Error(f"row {row}: {reason}" if shape else reason)
        for name in _HISTORY_FIELDS:
            params.array[name] = 0
        counts = [_WORDS.get(top, top) for top in np.broadcast_to(tops, params.rows).tolist()]
        each = [
            Row(history, params.kept, count, mask_shape, faults.get(row, faults.get(None)))
            for row, (history, count) in enumerate(zip(histories, counts, strict=True))
        ]
        return Rows(bytes(params.memory), each)

    def joined(self, other: Rows) -> Rows:
        return Rows(bytes(self.memory + other.memory), self.each + other.each)

    def chosen(self, rows: Iterable[int], copies_all: bool = False) -> Rows:
        """No two of them share a history."""
        size, parts, each, seen = STRUCT.itemsize, [], [], set()
        for row in rows:
            own, is_copied = self.each[row], copies_all or row in seen
            parts.append(self.memory[row * size : (row + 1) * size])
            each.append(own._replace(history=own.history.copy()) if is_copied else own)
            seen.add(row)
        return Rows(b"".join(parts), each)

    def copy_into(self, params: Params) -> None:
        params.memory = self.memory.copy()
        params.array = np.frombuffer(params.memory, STRUCT)
        params.histories, params.has_seeds = self.histories, True
        params.kept.append(self)
        faults, words = params.faults, self.array["bitmask_words"].tolist()
        for row, own in enumerate(self.each):
            if own.fault:
                faults.found.setdefault(row, own.fault)
            elif own.mask_shape:
                faults.read(partial(check_mask_shape, params), "mask", own.mask_shape, row)
            elif words[row]:
                faults.read(partial(check_mask_words, params), "bitmask", words[row], row)
