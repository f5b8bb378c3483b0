"""From what a call is asked for to the fields of a tkd_outputs, with their arrays unfilled."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._convert.arrays import MOST_PADDING
from ._convert.options import read_rows, set_lists, unboxed
from ._convert.shapes import has_entries, shape_of
from ._errors import integer_in
from ._params import Params
from ._schema import OUTPUTS, STOPS, Fields, Shape

TopCount = int | Literal["all"] | None
TopCounts = TopCount | Sequence[TopCount]


def is_asked(wanted: Mapping[str, object], name: str | None) -> bool:
    if name == "stops":
        return any(wanted.get(stop) is not None for stop in STOPS)
    return name is None or (wanted.get(name) is not None and wanted[name] is not False)


def _read_width(name: str, value: object, vocab: int) -> int:
    """How many tokens are wanted by rank. The padding past the vocabulary is cut short."""
    if name == "logprobs" and isinstance(value, str) and value == "all":
        return vocab
    return min(integer_in(name, value, 0, _native.MAX_VOCAB), vocab + MOST_PADDING)


def top_counts(params: Params, logprobs: object, vocab: int) -> NDArray[np.int32]:
    """How many top tokens are wanted, by all rows or by each; -1 for no log-probabilities."""
    is_each = has_entries(logprobs)
    counts = np.full(params.rows if is_each else 1, -1, np.int32)
    for count, row in read_rows(
        params, partial(_read_width, vocab=vocab), "logprobs", logprobs, is_each
    ):
        counts[row or 0] = count
    return counts


def _query_counts(params: Params) -> NDArray[np.uintp]:
    counts: NDArray[np.uintp] = params.sets["query_count"]
    of_samplers = [sampler.query_count for sampler in params.samplers or ()]
    return np.where(counts, counts, np.array(of_samplers, np.uintp)) if of_samplers else counts


def plan_outputs(
    params: Params,
    wanted: Mapping[str, object],
    rows: Shape,
    rows_each: NDArray[np.int32] | None = None,
) -> Fields:
    """Allocates the outputs that `wanted`, the call's arguments and options, asks for. `rows_each`
    is how many rows each set of parameters serves, if not one."""
    widths: dict[str | None, int] = {}
    fields: Fields = {}
    if wanted.get("n") is not None:
        widths["draws"] = params.draws = integer_in("n", wanted["n"], 1, _native.MAX_DRAWS)
    if is_asked(wanted, "kept"):
        widths["kept_width"] = _read_width("kept", wanted["kept"], params.vocab)
    if is_asked(wanted, "logprob_ids"):
        ids = unboxed(wanted["logprob_ids"])
        set_lists(params, "logprob_ids", "query", ids)
        padded = (
            shape_of(ids)[-1:] if isinstance(ids, np.ndarray) and None not in params.faults else ()
        )
        widths["query_width"] = max((int(_query_counts(params).max(initial=0)), *padded))
    if is_asked(wanted, "logprobs"):
        counts = top_counts(params, wanted["logprobs"], params.vocab)
        widths["top_n"] = int(counts.max(initial=0))
        if len(counts) > 1 and counts.min() < widths["top_n"]:
            fields["top_wanted"] = np.repeat(
                np.maximum(counts, 0), 1 if rows_each is None else rows_each
            )
        wants_none = (counts < 0) & (_query_counts(params) == 0)
        for row in () if is_asked(wanted, "entropy") else np.flatnonzero(wants_none).tolist():
            params.change_rules(
                0, _native.RULES["SKIP_LOGPROBS"], row if len(wants_none) > 1 else None
            )
    for field, dtype, asked_by, axis in OUTPUTS.values():
        if is_asked(wanted, asked_by):
            shape = (*rows, widths[axis]) if axis in widths else rows
            is_ragged = axis == "top_n" and "top_wanted" in fields  # rows are written only in part
            blank = -1 if dtype is np.int64 else -np.inf
            written = np.int32 if dtype is np.int8 else dtype
            fields[field] = np.full(shape, blank, dtype) if is_ragged else np.empty(shape, written)
    return fields | {str(axis): width for axis, width in widths.items()}
