"""`sample`, `probs` and `score` with tensors for results, on the logits' device. They work under
`torch.compile`, with `fullgraph=True` too, and without a seed they follow PyTorch's generator.
`score` and `probs` have gradients."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from .._help import shows_options
from .._options import Ids, Options, Unpack
from .._outputs import TopCounts
from ._operator import call

__all__ = ["Result", "Scores", "probs", "sample", "score"]


class Result(NamedTuple):
    """As `tokendraw.Result`."""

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


class Scores(NamedTuple):
    """As `tokendraw.Scores`."""

    logprob: Tensor
    rank: Tensor
    entropy: Tensor
    status: Tensor


def _first_seed(
    options: Mapping[str, object], draws: bool, generator: torch.Generator | None
) -> Tensor | None:
    """A seed for rows that have none. None, leaving the generator alone, if no row may use it."""
    seed = options.get("seed")
    lacks_one = seed is None or (isinstance(seed, list | tuple) and any(s is None for s in seed))
    if not lacks_one or not (draws or options.get("xtc_probability") is not None):
        return None
    if generator is None:
        return torch.randint(2**62, (), device="cpu")
    return torch.randint(2**62, (), generator=generator, device=generator.device).cpu()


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
    return Result(**call("sample", logits, given, _first_seed(options, True, generator)))


@shows_options
def probs(logits: Tensor, **options: Unpack[Options]) -> Tensor:
    """`tokendraw.probs`."""
    return call("probs", logits, {**options}, _first_seed(options, False, None))["probs"]


@shows_options
def score(logits: Tensor, tokens: Tensor, **options: Unpack[Options]) -> Scores:
    """`tokendraw.score`: the log-probability and rank of `tokens`, and each row's entropy."""
    given = {**options, "tokens": tokens}
    return Scores(**call("score", logits, given, _first_seed(options, False, None)))
