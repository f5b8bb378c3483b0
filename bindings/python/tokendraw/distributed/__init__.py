"""Sampling and scoring where each rank of torch.distributed holds a slice of the vocabulary."""

from __future__ import annotations

from dataclasses import dataclass, fields

from numpy.typing import ArrayLike
from torch import Tensor
from torch.distributed import ProcessGroup

from .._help import shows_options
from .._options import Ids, Options, Unpack
from .._outputs import TopCounts
from .._sampling import Result, sample_in
from .._schema import OUTPUT_ARGUMENTS
from ..torch import Scores
from ._link import call_on
from ._scores import row_ids_of, score_shard
from ._shard import ShardCall

__all__ = ["ShardResult", "sample", "score"]
_FIELDS = [field.name for field in fields(Result)]


@dataclass(slots=True)
class ShardResult(Result):
    """A Result that is the same on every rank, with counts of the call's communication."""

    rounds: int = 0
    collectives: int = 0
    """One for each round, and a second where a message had outgrown those of the last call."""
    bytes_sent: int = 0
    """What each rank sent in those collectives, padding included."""


@shows_options
def sample(  # type: ignore[misc]  # vocab_size is one of the Options, and is required here
    shard: ArrayLike,
    *,
    vocab_start: int,
    vocab_size: int,
    group: ProcessGroup | None = None,
    n: int | None = None,
    logprobs: TopCounts = None,
    logprob_ids: Ids = None,
    kept: int | None = None,
    entropy: bool = False,
    **options: Unpack[Options],
) -> ShardResult:
    """What `tokendraw.sample` gives for whole rows, bit for bit, without gathering them.

    `shard` is this rank's columns of the logits, from `vocab_start` on. Any past `vocab_size` are
    padding. Every rank of `group` must call this with the same options, whose ids count from the
    start of the whole vocabulary. An error or a Ctrl-C on one rank is raised on all.
    """
    wanted = dict(
        zip(OUTPUT_ARGUMENTS, (n, logprobs, logprob_ids, kept, bool(entropy)), strict=True)
    )
    with call_on(group) as link:
        call = ShardCall(shard, vocab_start, vocab_size, options, link)
        result = sample_in(call, wanted, call.sample_slices)
    outcome = ShardResult(*(getattr(result, name) for name in _FIELDS))
    outcome.rounds, outcome.collectives, outcome.bytes_sent = (
        link.rounds,
        link.collectives,
        link.bytes_sent,
    )
    return outcome


@shows_options
def score(  # type: ignore[misc]  # as for sample
    shard: Tensor,
    tokens: Tensor,
    *,
    vocab_start: int,
    vocab_size: int,
    group: ProcessGroup | None = None,
    autoregressive: bool = False,
    lengths: ArrayLike | None = None,
    rank: bool = True,
    **options: Unpack[Options],
) -> Scores:
    """What `tokendraw.torch.score` gives for whole rows, bit for bit, on every rank.

    The shards are as for `sample`, on a device that `group` carries. Every rank must give the same
    tokens and options, and go backward from the same loss. Each gets its own shard's gradient.
    """
    given = {**options, "vocab_size": vocab_size, "tokens": tokens, "lengths": lengths}
    given |= {"autoregressive": bool(autoregressive), "rank": bool(rank)}
    return score_shard(shard, vocab_start, [group], row_ids_of(shard, tokens), [], given)
