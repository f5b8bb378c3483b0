"""`score` on a tensor that one process holds. `given` has the options and the other arguments."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from .._errors import Error
from ._operator import call, first_seed


class Scores(NamedTuple):
    """As `tokendraw.Scores`."""

    logprob: Tensor
    rank: Tensor | None
    entropy: Tensor
    status: Tensor


def score_tensor(logits: Tensor, given: Mapping[str, object]) -> Scores:
    found = call("score", logits, given, first_seed(given, False, None))
    return Scores(found["logprob"], found.get("rank"), found["entropy"], found["status"])


def score_jagged(logits: Tensor, given: Mapping[str, object]) -> Scores:
    """Scores the packed rows. The results are jagged as the logits are."""
    if logits.layout is not torch.jagged or given["lengths"] is not None:
        raise Error("nested logits need layout=torch.jagged, and bring their own lengths")
    logits = logits if logits.lengths() is None else logits.contiguous()
    tokens, lengths = given["tokens"], logits.offsets().diff()
    if isinstance(tokens, Tensor) and tokens.is_nested:
        tokens = tokens.contiguous()
        if not torch.equal(tokens.offsets().diff().cpu(), lengths.cpu()):
            raise Error("tokens must be jagged as the logits are")
        tokens = tokens.values()
    packed = {**given, "tokens": tokens, "lengths": lengths if given["autoregressive"] else None}
    return Scores._make(
        each if each is None else torch.nested.nested_tensor_from_jagged(each, logits.offsets())
        for each in score_tensor(logits.values(), packed)
    )
