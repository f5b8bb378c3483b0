from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._call import Call
from ._errors import integer_in
from ._help import shows_options
from ._keywords import read_options
from ._logprobs import TopCounts, add_logprobs, logprob_results, read_width
from ._options import Ids, Options, Unpack
from ._params import Params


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
    adaptive_mean: NDArray[np.float32] | None = None
    entropy: NDArray[np.float32] | None = None


@shows_options
def sample(
    logits: ArrayLike,
    *,
    n: int | None = None,
    logprobs: TopCounts = None,
    logprob_ids: Ids = None,
    kept: int | None = None,
    entropy: bool = False,
    **options: Unpack[Options],
) -> Result:
    """Draws a token from each row of `logits`, which has shape [..., V] and is never modified.

    `n` draws that many from each row. `logprobs=N` adds the token's log-probability and rank, and
    the top N, or with "all" every token. `logprob_ids` adds those of given tokens, and `kept=N` the
    best N of the tokens that could have been drawn. `entropy=True` adds that of the
    distribution which the log-probabilities refer to, in nats.
    """
    return sample_in(Call(logits, options), n, logprobs, logprob_ids, kept, entropy)


def plan_sample(
    call: Call,
    n: int | None,
    logprobs: TopCounts,
    logprob_ids: Ids,
    kept: int | None,
    entropy: bool,
) -> tuple[Params, dict[str, Any]]:
    """The parameters, and the fields of a tkd_outputs with their arrays still to be filled."""
    options = call.options
    shape = drawn = call.shape
    params = call.params(shape)
    if n is not None:
        params.draws = integer_in("n", n, 1, _native.MAX_DRAWS)
        drawn = (*shape, params.draws)
    tokens, status = np.empty(drawn, np.int32), np.empty(shape, np.int32)
    outputs: dict[str, Any] = {"draws": params.draws, "tokens": tokens, "status": status}
    if entropy:
        outputs["entropy"] = np.empty(shape, np.float32)
    if logprobs is not None or logprob_ids is not None:
        add_logprobs(outputs, params, logprobs, logprob_ids, shape)
    if kept is not None:
        outputs["kept_width"] = width = read_width("kept", kept, call.vocab)
        outputs["kept_ids"] = np.empty((*shape, width), np.int32)
        outputs["kept_probs"] = np.empty((*shape, width), np.float32)
        outputs["kept_counts"] = np.empty(shape, np.int32)
    if call.keeps_state or options.get("mirostat_tau") is not None:
        outputs["mirostat_mu"] = np.empty(drawn, np.float32)
    if call.keeps_state or options.get("adaptive_target") is not None:
        outputs["adaptive_mean"] = np.empty(drawn, np.float32)
    read_options(params, options, ("n", "logprobs", "logprob_ids", "kept", "entropy"))
    return params, outputs


def sample_in(
    call: Call,
    n: int | None,
    logprobs: TopCounts,
    logprob_ids: Ids,
    kept: int | None,
    entropy: bool,
) -> Result:
    params, outputs = plan_sample(call, n, logprobs, logprob_ids, kept, entropy)
    tokens, status = outputs["tokens"], outputs["status"]
    call.run("sample", params, status, outputs)
    if len(outputs) == 3:
        return Result(tokens.astype(np.int64), status)
    result = Result(tokens.astype(np.int64), status, **logprob_results(outputs))
    result.mirostat_mu = outputs.get("mirostat_mu")
    result.adaptive_mean = outputs.get("adaptive_mean")
    result.entropy = outputs.get("entropy")
    if kept is not None:
        result.kept_ids = outputs["kept_ids"].astype(np.int64)
        result.kept_probs = outputs["kept_probs"]
        result.kept_count = outputs["kept_counts"].astype(np.int64)
    return result


def plan_whole_rows(call: Call) -> tuple[Params, dict[str, Any]]:
    params = call.params(call.shape)
    read_options(params, call.options)
    rows, status = np.empty((*call.shape, call.vocab), np.float32), np.empty(call.shape, np.int32)
    return params, {"probs": rows, "status": status}


def whole_rows(name: str, call: Call) -> NDArray[np.float32]:
    params, outputs = plan_whole_rows(call)
    call.run(name, params, outputs["status"], outputs)
    rows: NDArray[np.float32] = outputs["probs"]
    return rows


@shows_options
def probs(logits: ArrayLike, **options: Unpack[Options]) -> NDArray[np.float32]:
    """The filtered, renormalised distribution, in vocabulary order.

    With on_error="status", a failed row is all zeros.
    """
    return whole_rows("sample", Call(logits, options))


@shows_options
def edit_logits(logits: ArrayLike, **options: Unpack[Options]) -> NDArray[np.float32]:
    """A copy of the logits after bias, penalties and masks.

    With on_error="status", a failed row is all -inf.
    """
    return whole_rows("edit_logits", Call(logits, options))
