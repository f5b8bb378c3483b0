from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._arrays import as_floats, measured
from ._call import Call
from ._drafts import by_request, read_bitmasks, read_drafts, read_parents, read_probs
from ._errors import Error, integer_in
from ._faults import Faults
from ._help import shows_options
from ._keywords import read_options
from ._logprobs import TopCounts, add_logprobs, logprob_results
from ._options import Ids, Options, Unpack
from ._shapes import innermost_lists, is_list
from ._values import read_float


@dataclass(slots=True)
class Verdict:
    """For each request: how many draft tokens stand, and the token that follows them.

    The other fields are as in a `Result`, with an entry for each row of logits. The first
    `accepted + 1` rows of a request describe the tokens that stand, and the rest are blank. In a
    tree, those are the first row and the row after each token of `path`."""

    accepted: NDArray[np.int64]
    tokens: NDArray[np.int64]
    status: NDArray[np.int32]
    logprob: NDArray[np.float32] | None = None
    rank: NDArray[np.int64] | None = None
    top_ids: NDArray[np.int64] | None = None
    top_logprobs: NDArray[np.float32] | None = None
    id_logprobs: NDArray[np.float32] | None = None
    path: NDArray[np.int64] | None = None
    """With `parents`, [..., longest draft]: the indices of the tokens that stand, and then -1."""


@dataclass(slots=True)
class Continuations:
    """For each request, best first: which beam goes on, with which token, and its new score."""

    beams: NDArray[np.int64]
    tokens: NDArray[np.int64]
    scores: NDArray[np.float32]
    status: NDArray[np.int32]


@shows_options
def verify(
    logits: ArrayLike,
    drafts: ArrayLike | Sequence[ArrayLike | None],
    *,
    parents: ArrayLike | Sequence[ArrayLike | None] | None = None,
    draft_probs: ArrayLike | None = None,
    bitmasks: ArrayLike | None = None,
    logprobs: TopCounts = None,
    logprob_ids: Ids = None,
    **options: Unpack[Options],
) -> Verdict:
    """Speculative decoding: checks draft tokens, so that the result follows the target.

    `drafts` is [..., k] and `logits` [..., k + 1, V]. For drafts of unequal length, pad them with
    -1, or give a list of lists and the rows of all requests end to end. `draft_probs` has a row for
    each draft token; leave it out for n-gram drafts. `bitmasks` has one for each row of logits, in
    place of `bitmask`. Other options take one value, or one per request.

    `parents`, shaped like `drafts` or like one of them, makes each draft a tree: it has the index
    of the token that each follows, or -1. In a tree, and with `draw="gumbel"`, a token stands
    exactly if `sample` would have drawn it, and `draft_probs` is not needed.
    """
    call = Call(logits, options)
    tokens, lengths = read_drafts(call, drafts)
    params = call.params(lengths.shape)
    if call.faults.found:
        params.split()
    accepted, following, status = (np.empty(lengths.shape, np.int32) for _ in range(3))
    decoding: dict[str, Any] = {"requests": lengths.size, "lengths": lengths, "tokens": tokens}
    decoding.update(accepted=accepted, next_tokens=following, status=status)
    decoding |= read_probs(params, draft_probs, tokens, lengths) | read_bitmasks(
        params, bitmasks, lengths
    )
    if parents is not None:
        decoding.update(parents=read_parents(params, parents, lengths), path=np.empty_like(tokens))
    outputs: dict[str, Any] = {}
    if logprobs is not None or logprob_ids is not None:
        outputs["tokens"] = np.empty(call.shape, np.int32)
        add_logprobs(outputs, params, logprobs, logprob_ids, call.shape, lengths.reshape(-1) + 1)
    read_options(params, options, ("parents", "draft_probs", "bitmasks", "logprobs", "logprob_ids"))
    call.run("verify", params, status, outputs, decoding)
    verdict = Verdict(
        accepted.astype(np.int64), following.astype(np.int64), status, **logprob_results(outputs)
    )
    if parents is not None:
        verdict.path = by_request(decoding["path"], lengths)
    return verdict


def _read_scores(scores: Any) -> NDArray[np.float32]:
    """In a list, what is no number becomes a NaN, which fails its own request."""
    if is_list(scores):
        entries = [entry for beams in innermost_lists("scores", scores) for entry in beams]
        numbers = Faults(is_status_wanted=True).read_each(read_float, "scores", entries)
        scores = np.array([np.nan if number is None else number for number in numbers])
    return as_floats("scores", scores, np.float32)


@shows_options
def beam_step(
    logits: ArrayLike, scores: ArrayLike, *, width: int | None = None, **options: Unpack[Options]
) -> Continuations:
    """The best `width` continuations of each request's beams; by default, one for each beam.

    `logits` is [..., beams, V] and `scores` [..., beams]. Options take one value, or one per beam.
    """
    call = Call(logits, options)
    scores, given = measured("scores", scores)
    is_alike = len(call.shape) < 2 or given == call.shape
    if not given or math.prod(given) != math.prod(call.shape) or not is_alike:
        raise Error(f"scores needs shape [..., beams], with one for each row: got {given}")
    beams = integer_in("the number of beams", given[-1], 1, _native.MAX_BEAMS)
    width = integer_in("width", beams if width is None else width, 1, _native.MAX_BEAMS)
    shape = (*given[:-1], width)
    chosen, tokens = np.empty(shape, np.int32), np.empty(shape, np.int32)
    totals, status = np.empty(shape, np.float32), np.empty(shape[:-1], np.int32)
    decoding: dict[str, Any] = {"beams": beams, "width": width, "status": status}
    decoding["scores"] = _read_scores(scores).reshape(given)
    decoding.update(next_beams=chosen, next_tokens=tokens, next_scores=totals)
    params = call.params(call.shape)
    read_options(params, options, ("width",))
    call.run("beam_step", params, status, {}, decoding)
    return Continuations(chosen.astype(np.int64), tokens.astype(np.int64), totals, status)
