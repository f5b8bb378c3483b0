"""`sample`, `probs` and `score` with tensors for results, on the logits' device. They work under
`torch.compile`, with `fullgraph=True` too, and without a seed they follow PyTorch's generator.
`score` and `probs` have gradients."""

from __future__ import annotations

from typing import NamedTuple

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from .._help import shows_options
from .._options import Ids, Options, Unpack
from .._outputs import TopCounts
from ._operator import call, first_seed
from ._scores import Scores, score_jagged, score_tensor

__all__ = ["Result", "Scores", "probs", "sample", "score"]


class Result(NamedTuple):
    """As `tokendraw.Result`, but `finished` may be None where there are no stops."""

    tokens: Tensor
    status: Tensor
    logprob: Tensor | None = None
    rank: Tensor | None = None
    top_ids: Tensor | None = None
    top_logprobs: Tensor | None = None
    id_logprobs: Tensor | None = None
    kept_ids: Tensor | None = None
    kept_probs: Tensor | None = None
    kept_count: Tensor | None = None
    mirostat_mu: Tensor | None = None
    adaptive_mean: Tensor | None = None
    entropy: Tensor | None = None
    finished: Tensor | None = None


@shows_options
def sample(
    logits: Tensor,
    *,
    n: int | None = None,
    logprobs: TopCounts = None,
    logprob_ids: Ids = None,
    kept: int | None = None,
    entropy: bool = False,
    generator: torch.Generator | None = None,
    **options: Unpack[Options],
) -> Result:
    """`tokendraw.sample`. Rows without a seed take one from `generator`, or from PyTorch's own."""
    outputs = {"n": n, "logprobs": logprobs, "logprob_ids": logprob_ids, "kept": kept}
    given = {**options, **outputs, "entropy": bool(entropy)}
    return Result(**call("sample", logits, given, first_seed(options, True, generator)))


@shows_options
def probs(logits: Tensor, **options: Unpack[Options]) -> Tensor:
    """`tokendraw.probs`."""
    return call("probs", logits, {**options}, first_seed(options, False, None))["probs"]


@shows_options
def score(
    logits: Tensor,
    tokens: Tensor,
    *,
    autoregressive: bool = False,
    lengths: ArrayLike | None = None,
    rank: bool = True,
    **options: Unpack[Options],
) -> Scores:
    """`tokendraw.score`: the log-probability and rank of `tokens`, and each row's entropy. The
    logits may also be a jagged nested tensor, or a DTensor with any placements."""
    given = {
        **options,
        "tokens": tokens,
        "autoregressive": bool(autoregressive),
        "lengths": lengths,
        "rank": bool(rank),
    }
    if hasattr(logits, "device_mesh"):
        from ..distributed._scores import (
            score_dtensor,
        )  # only now, since it needs torch.distributed

        return score_dtensor(logits, given)
    return (score_jagged if getattr(logits, "is_nested", False) else score_tensor)(logits, given)
