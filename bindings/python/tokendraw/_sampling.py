from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._call import Call
from ._convert.options import read_options, read_others
from ._errors import Error
from ._help import shows_options
from ._native import NO_WATERMARK, Context
from ._options import Ids, Options, Unpack
from ._outputs import TopCounts, plan_outputs
from ._params import Params
from ._schema import OUTPUT_ARGUMENTS, OUTPUTS, PLAIN, STATES, STOPS, Fields

_RESULT_FIELDS = tuple(output.field for output in OUTPUTS.values())
_ASKS_FOR_NO_OUTPUT = frozenset((*STATES, *STOPS)).isdisjoint
_TOKENS, _STATUS = (np.dtype(OUTPUTS[name].dtype) for name in ("tokens", "status"))


@dataclass(slots=True)
class Result:
    """Arrays shaped like the batch, with a last axis for `n` or for a list where there is one.
    What was not asked for is None. A failed row has token -1. `finished` is 0, or why the token
    ends its request: 1 for a stop id, 2 for a stop sequence and 3 for max_tokens."""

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
    finished: NDArray[np.int8] = None  # type: ignore[assignment]  # None stands for zeros

    def __post_init__(self) -> None:
        if self.finished is None:
            del self.finished  # so that a call without stops makes no array
        else:
            self.finished = self.finished.astype(np.int8)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NDArray[np.int8]:
            if name != "finished":
                raise AttributeError(f"a Result has no {name!r}")
            self.finished = np.zeros(self.tokens.shape, np.int8)
            return self.finished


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
    the top N, or with "all" every token. `logprob_ids` adds given tokens' log-probabilities, and
    `kept=N` the best N of the tokens that could have been drawn. `entropy=True` adds the entropy of
    the distribution which the log-probabilities refer to, in nats.
    """
    if n is logprobs is logprob_ids is kept is None and not entropy:
        return sample_in(Call(logits, options), {})
    arguments = n, logprobs, logprob_ids, kept, bool(entropy)
    return sample_in(Call(logits, options), dict(zip(OUTPUT_ARGUMENTS, arguments, strict=True)))


def plan_sample(call: Call, wanted: Mapping[str, object]) -> tuple[Params, Fields]:
    """A call's parameters and unfilled outputs. `wanted` has the arguments that ask for outputs."""
    shape, options = call.shape, call.options
    params = call.params(shape)
    if wanted or not _ASKS_FOR_NO_OUTPUT(options):
        outputs = plan_outputs(params, {**options, **wanted}, shape)
    else:
        outputs = {"tokens": np.empty(shape, _TOKENS), "status": np.empty(shape, _STATUS)}
    if others := params.update(options, PLAIN):
        read_others(params, options, others, OUTPUT_ARGUMENTS)
        lacks_history = "watermark_key" in others and options.get("history") is None
        if lacks_history and (params.sets["watermark_key"] != NO_WATERMARK).any():
            raise Error("watermark_key needs history, the output so far: give [] at its start")
    return params, outputs


def sample_in(
    call: Call, wanted: Mapping[str, object], function: Callable[..., bool] = Context.sample
) -> Result:
    params, outputs = plan_sample(call, wanted)
    call.run(function, params, outputs)
    arrays = outputs.values() if len(outputs) == 2 else map(outputs.get, _RESULT_FIELDS)
    return Result(*arrays)


def plan_whole_rows(call: Call) -> tuple[Params, Fields]:
    params = call.params(call.shape)
    read_options(params, call.options)
    rows, status = np.empty((*call.shape, call.vocab), np.float32), np.empty(call.shape, _STATUS)
    return params, {"probs": rows, "status": status}


def whole_rows(function: Callable[..., bool], call: Call) -> NDArray[np.float32]:
    params, outputs = plan_whole_rows(call)
    call.run(function, params, outputs)
    return cast(NDArray[np.float32], outputs["probs"])


@shows_options
def probs(logits: ArrayLike, **options: Unpack[Options]) -> NDArray[np.float32]:
    """The filtered, renormalised distribution, in vocabulary order.

    With on_error="status", a failed row is all zeros.
    """
    return whole_rows(Context.sample, Call(logits, options))


@shows_options
def edit_logits(logits: ArrayLike, **options: Unpack[Options]) -> NDArray[np.float32]:
    """A copy of the logits after bias, penalties and masks.

    With on_error="status", a failed row is all -inf.
    """
    return whole_rows(Context.edit_logits, Call(logits, options))
