"""The log-probabilities that `sample` and `verify` can return, and the arrays for them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arrays import MOST_PADDING
from ._errors import integer_in
from ._keywords import set_list, unboxed
from ._params import Params
from ._shapes import Shape, has_entries

TopCount = int | Literal["all"] | None
TopCounts = TopCount | Sequence[TopCount]


def read_width(name: str, value: Any, vocab: int) -> int:
    """How many tokens are wanted by rank. The padding past the vocabulary is cut short."""
    return min(integer_in(name, value, 0, _native.MAX_VOCAB), vocab + MOST_PADDING)


def top_counts(params: Params, logprobs: Any, vocab: int) -> NDArray[np.int32]:
    """How many top tokens are wanted, for all rows or for each; -1 for no log-probabilities."""

    def read(name: str, value: Any) -> int:
        is_all = isinstance(value, str) and value == "all"
        return vocab if is_all else read_width(name, value, vocab)

    counts = params.read_rows(read, "logprobs", logprobs, has_entries(logprobs))
    return np.array([-1 if count is None else count for count in counts], np.int32)


def add_logprobs(
    outputs: dict[str, Any],
    params: Params,
    logprobs: Any,
    logprob_ids: Any,
    rows: Shape,
    rows_each: NDArray[np.int32] | None = None,
) -> None:
    """Adds to `outputs`, which has "tokens". `rows_each` is how many rows each set of parameters
    serves, if not one."""
    if logprob_ids is not None:
        set_list(params, "logprob_ids", unboxed(logprob_ids), "query.ids", "query.count")
        outputs["query_width"] = width = int(params.array["query.count"].max(initial=0))
        outputs["query_logprobs"] = np.empty((*rows, width), np.float32)
    if logprobs is None or logprobs is False:
        return
    counts = top_counts(params, logprobs, params.vocab)
    outputs["top_n"] = width = int(counts.max(initial=0))
    outputs["logprobs"] = np.empty(outputs["tokens"].shape, np.float32)
    outputs["ranks"] = np.empty(outputs["tokens"].shape, np.int32)
    outputs["top_ids"] = np.empty((*rows, width), np.int32)
    outputs["top_logprobs"] = np.empty((*rows, width), np.float32)
    if counts.min(initial=width) < width:
        wants_none = (counts < 0) & (params.array["query.count"] == 0)
        wants_none &= "entropy" not in outputs  # which that rule would skip too
        params.array["rules"][wants_none] |= _native.RULES["SKIP_LOGPROBS"]
        wanted = np.maximum(counts, 0)
        if len(wanted) > 1:
            outputs["top_wanted"] = wanted if rows_each is None else np.repeat(wanted, rows_each)


def logprob_results(outputs: dict[str, Any]) -> dict[str, Any]:
    """By their names in a result."""
    results = {}
    if "query_logprobs" in outputs:
        results["id_logprobs"] = outputs["query_logprobs"]
    if "logprobs" not in outputs:
        return results
    ids, logprobs = outputs["top_ids"].astype(np.int64), outputs["top_logprobs"]
    if "top_wanted" in outputs:
        unwanted = np.arange(outputs["top_n"], dtype=np.int32) >= outputs["top_wanted"].reshape(
            *ids.shape[:-1], 1
        )
        np.copyto(ids, -1, where=unwanted)
        np.copyto(logprobs, -np.inf, where=unwanted)
    rank = outputs["ranks"].astype(np.int64)
    return results | {
        "logprob": outputs["logprobs"],
        "rank": rank,
        "top_ids": ids,
        "top_logprobs": logprobs,
    }
