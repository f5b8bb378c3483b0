from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._arrays import as_ints
from ._call import Call
from ._errors import integer_in
from ._options import Ids, Options
from ._params import Params

if TYPE_CHECKING:
    from typing_extensions import Unpack

TopCount = int | Literal["all"] | None


@dataclass(slots=True)
class Result:
    """Arrays shaped like the batch, with a last axis for `n` or for a list where there is one.
    What was not asked for is None. A failed row has token -1."""

    tokens: NDArray[np.int64]
    status: NDArray[np.int32]
    logprob: NDArray[np.float32] | None = None
    rank: NDArray[np.int64] | None = None
    top_ids: NDArray[np.int64] | None = None
    top_logprobs: NDArray[np.float32] | None = None
    id_logprobs: NDArray[np.float32] | None = None
    kept_ids: NDArray[np.int64] | None = None
    kept_probs: NDArray[np.float32] | None = None
    kept_count: NDArray[np.int64] | None = None
    mirostat_mu: NDArray[np.float32] | None = None


# Each further output: its field in tkd_outputs, and in Result.
_FURTHER = {
    "logprobs": "logprob",
    "ranks": "rank",
    "top_ids": "top_ids",
    "top_logprobs": "top_logprobs",
    "query_logprobs": "id_logprobs",
    "kept_ids": "kept_ids",
    "kept_probs": "kept_probs",
    "kept_counts": "kept_count",
    "mirostat_mu": "mirostat_mu",
}


def _top_counts(params: Params, logprobs: Any, vocab: int, may_skip: bool) -> NDArray[np.int32]:
    """How many top tokens are wanted, for all rows or for each; -1 for no log-probabilities."""
    is_each = isinstance(logprobs, Sequence) or getattr(logprobs, "ndim", 0) > 0
    is_one = isinstance(logprobs, str) or not is_each
    wanted = [logprobs] if is_one else params.per_row("logprobs", logprobs)
    wanted = [vocab if isinstance(n, str) and n == "all" else n for n in wanted]
    counts = [-1 if n is None else integer_in("logprobs", n, 0, _native.MAX_VOCAB) for n in wanted]
    if may_skip and -1 in counts:
        params.set_rules("skip_logprobs", [count < 0 for count in counts])
    return np.array(counts, np.int32)


def sample(
    logits: ArrayLike,
    *,
    n: int | None = None,
    logprobs: TopCount | Sequence[TopCount] = None,
    logprob_ids: Ids = None,
    kept: int | None = None,
    **options: Unpack[Options],
) -> Result:
    """Draws a token from each row of `logits`, which has shape [..., V] and is never modified.

    `n` draws that many from each row. `logprobs=N` adds the token's log-probability and rank, and
    the top N, or with "all" every token. `logprob_ids` adds those of given tokens, and `kept=N` the
    best N of the tokens that could have been drawn. See `Options` for the rest.
    """
    call = Call(logits, options)
    logprobs = None if logprobs is False else logprobs
    shape = drawn = call.shape
    params = Params(shape)
    if n is not None:
        params.draws = integer_in("n", n, 1, _native.MAX_DRAWS)
        drawn = (*shape, params.draws)
    tokens = np.empty(drawn, np.int32)
    outputs: dict[str, Any] = {
        "draws": params.draws,
        "tokens": tokens,
        "status": np.empty(shape, np.int32),
    }
    if logprobs is not None:
        counts = _top_counts(params, logprobs, call.vocab, may_skip=logprob_ids is None)
        outputs["top_n"] = width = int(counts.max(initial=0))
        outputs["logprobs"] = np.empty(drawn, np.float32)
        outputs["ranks"] = np.empty(drawn, np.int32)
        outputs["top_ids"] = np.empty((*shape, width), np.int32)
        outputs["top_logprobs"] = np.empty((*shape, width), np.float32)
    if logprob_ids is not None:
        params.set_list("logprob_ids", logprob_ids, "query.ids", "query.count", as_ints)
        outputs["query_width"] = width = int(params.array["query.count"].max(initial=0))
        outputs["query_logprobs"] = np.empty((*shape, width), np.float32)
    if kept is not None:
        outputs["kept_width"] = width = integer_in("kept", kept, 0, _native.MAX_VOCAB)
        outputs["kept_ids"] = np.empty((*shape, width), np.int32)
        outputs["kept_probs"] = np.empty((*shape, width), np.float32)
        outputs["kept_counts"] = np.empty(shape, np.int32)
    if options.get("mirostat_tau") is not None:
        outputs["mirostat_mu"] = np.empty(drawn, np.float32)
    params.read(options)

    status = call.run("sample", params, outputs)
    result = Result(tokens.astype(np.int64), status)
    if logprobs is not None and len(counts) > 1:
        unwanted = np.arange(outputs["top_n"]) >= counts.reshape(*shape, 1)
        outputs["top_ids"][unwanted], outputs["top_logprobs"][unwanted] = -1, -np.inf
    if len(outputs) > 3:
        for field in _FURTHER.keys() & outputs.keys():
            array = outputs[field]
            setattr(
                result,
                _FURTHER[field],
                array.astype(np.int64) if array.dtype == np.int32 else array,
            )
    return result


def _whole_rows(name: str, logits: ArrayLike, options: Options) -> NDArray[np.float32]:
    call = Call(logits, options)
    params = Params(call.shape)
    params.read(options)
    rows = np.empty((*call.shape, call.vocab), np.float32)
    call.run(name, params, {"probs": rows, "status": np.empty(call.shape, np.int32)})
    return rows


def probs(logits: ArrayLike, **options: Unpack[Options]) -> NDArray[np.float32]:
    """The filtered, renormalised distribution, in vocabulary order.

    With on_error="status", a failed row is all zeros.
    """
    return _whole_rows("sample", logits, options)


def edit_logits(logits: ArrayLike, **options: Unpack[Options]) -> NDArray[np.float32]:
    """A copy of the logits after bias, penalties and masks.

    With on_error="status", a failed row is all -inf.
    """
    return _whole_rows("edit_logits", logits, options)
