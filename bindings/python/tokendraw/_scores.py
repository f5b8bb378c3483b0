from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._arrays import as_ints, measured
from ._call import Call
from ._errors import Error
from ._help import shows_options
from ._keywords import read_options
from ._options import Options, Unpack
from ._params import Params
from ._shapes import Shape


@dataclass(slots=True)
class Scores:
    """Arrays shaped like the tokens. A row that was skipped has 0 in each."""

    logprob: NDArray[np.float32]
    rank: NDArray[np.int64]
    entropy: NDArray[np.float32]
    status: NDArray[np.int32]


@shows_options
def score(logits: ArrayLike, tokens: ArrayLike, **options: Unpack[Options]) -> Scores:
    """The log-probability and rank of given tokens, and each row's entropy in nats.

    `logits` is [..., V] and `tokens` [...]. A token of -100 skips its row, which is not read. The
    scores are of the distribution that `sample` draws from under these options, unless
    `logprobs_mode` or a preset names another.
    """
    return score_in(Call(logits, options), tokens)


def plan_score(call: Call, shape: Shape) -> tuple[Params, dict[str, Any]]:
    """`shape` is the tokens'."""
    if shape != call.shape:
        raise Error(f"tokens needs shape {call.shape}, with one for each row: got {shape}")
    params = call.params(shape)
    read_options(params, call.options)
    logprob, entropy = np.empty(shape, np.float32), np.empty(shape, np.float32)
    rank, status = np.empty(shape, np.int32), np.empty(shape, np.int32)
    return params, {"logprobs": logprob, "ranks": rank, "entropy": entropy, "status": status}


def score_in(call: Call, tokens: ArrayLike) -> Scores:
    tokens, shape = measured("tokens", tokens)
    params, outputs = plan_score(call, shape)
    status = outputs["status"]
    call.run("score", params, status, outputs, {"tokens": as_ints("tokens", tokens)})
    rank = outputs["ranks"].astype(np.int64)
    return Scores(outputs["logprobs"], rank, outputs["entropy"], status)
