from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._call import Call
from ._convert import drafts as convert
from ._convert.arrays import as_floats, measured
from ._convert.options import read_options
from ._convert.shapes import innermost_lists, is_list
from ._convert.values import read_float
from ._errors import Error, integer_in
from ._help import shows_options
from ._options import Ids, Options, Unpack
from ._outputs import TopCounts, is_asked, plan_outputs
from ._schema import OUTPUTS, Fields

Chains = ArrayLike | Sequence[ArrayLike | None]
_LOGPROB_ARGUMENTS = ("logprobs", "logprob_ids")
_LOGPROB_FIELDS = [
    output.field for output in OUTPUTS.values() if output.asked_by in _LOGPROB_ARGUMENTS
]


@dataclass(slots=True)
class Verdict:
    """For each request: how many draft tokens are accepted, and the token that follows them.

    The other fields are as in a `Result`, with an entry for each row of logits. The first
    `accepted + 1` rows of a request describe its accepted tokens and the one that follows, and
    the rest are blank. In a tree, those rows are the first and the one after each of `path`."""

    accepted: NDArray[np.int64]
    tokens: NDArray[np.int64]
    status: NDArray[np.int32]
    logprob: NDArray[np.float32] | None = None
    rank: NDArray[np.int64] | None = None
    top_ids: NDArray[np.int64] | None = None
    top_logprobs: NDArray[np.float32] | None = None
    id_logprobs: NDArray[np.float32] | None = None
    path: NDArray[np.int64] | None = None
    """With `parents`, [..., longest draft]: the indices of the accepted tokens, and then -1."""
    finished: NDArray[np.int8] | None = None
    """For each request: 0, or why `tokens` ends it, as in a `Result`."""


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
    drafts: Chains,
    *,
    parents: Chains | None = None,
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
    of the token that each follows, or -1. In a tree, and with `draw="gumbel"`, a token is accepted
    exactly if `sample` would have drawn it, and `draft_probs` is not needed.
    """
    call = Call(logits, options)
    tokens, lengths = convert.measure_drafts(call.shape, drafts)
    wanted = {"logprobs": logprobs, "logprob_ids": logprob_ids}
    return verify_in(call, tokens, lengths, parents, draft_probs, bitmasks, wanted)


def verify_in(
    call: Call, given: NDArray[np.int32] | list[object], lengths: NDArray[np.int32],
    parents: object, probs: object, bitmasks: object, wanted: Mapping[str, object],
) -> Verdict:  # fmt: skip
    params = call.params(lengths.shape)
    tokens = convert.read_chains(params, given, lengths) if isinstance(given, list) else given
    accepted, following = np.empty(lengths.shape, np.int64), np.empty(lengths.shape, np.int64)
    status, path = np.empty(lengths.shape, np.int32), np.empty_like(tokens)
    drafts: Fields = {"requests": lengths.size, "lengths": lengths, "tokens": tokens}
    drafts |= {"accepted": accepted, "next_tokens": following, "status": status}
    finished = drafts["finished"] = np.empty_like(status)
    drafts |= convert.read_probs(params, probs, tokens, lengths)
    drafts |= convert.read_bitmasks(params, bitmasks, lengths)
    if parents is not None:
        drafts |= {"parents": convert.read_parents(params, parents, lengths), "path": path}
    outputs: Fields = {}
    if any(is_asked(wanted, name) for name in _LOGPROB_ARGUMENTS):
        outputs = plan_outputs(params, wanted, call.shape, lengths.reshape(-1) + 1)
    read_options(params, call.options, ("parents", "draft_probs", "bitmasks", *_LOGPROB_ARGUMENTS))
    call.run(_native.Context.verify, params, outputs, drafts)
    verdict = Verdict(accepted, following, status, *map(outputs.get, _LOGPROB_FIELDS))  # type: ignore[arg-type]
    verdict.path = None if parents is None else convert.by_request(path, lengths)
    verdict.finished = finished.astype(np.int8)
    return verdict


def _read_score(score: object) -> float:
    """A score that is not a number becomes NaN, which fails only its own request."""
    try:
        return read_float("scores", score)
    except Exception:  # a value can be any object, with methods that raise anything
        return math.nan


@shows_options
def beam_step(
    logits: ArrayLike, scores: ArrayLike, *, width: int | None = None, **options: Unpack[Options]
) -> Continuations:
    """The best `width` continuations of each request's beams; by default, one for each beam.

    `logits` is [..., beams, V] and `scores` [..., beams]. Options take one value, or one per beam.
    """
    call = Call(logits, options)
    values, given = measured("scores", scores)
    is_alike = len(call.shape) < 2 or given == call.shape
    if not given or math.prod(given) != math.prod(call.shape) or not is_alike:
        raise Error(f"scores needs shape [..., beams], with one for each row: got {given}")
    if is_list(values):
        values = [
            _read_score(score) for each in innermost_lists("scores", values) for score in each
        ]
    count = integer_in("the number of beams", given[-1], 1, _native.MAX_BEAMS)
    width = integer_in("width", count if width is None else width, 1, _native.MAX_BEAMS)
    shape = (*given[:-1], width)
    step = Continuations(
        np.empty(shape, np.int64), np.empty(shape, np.int64), np.empty(shape, np.float32),
        np.empty(shape[:-1], np.int32),
    )  # fmt: skip
    beams: Fields = {
        "beams": count,
        "width": width,
        "scores": as_floats("scores", values, np.float32),
    }
    beams |= {"next_beams": step.beams, "next_tokens": step.tokens, "next_scores": step.scores}
    params = call.params(call.shape)
    read_options(params, options, ("width",))
    call.run(_native.Context.beam_step, params, {}, beams | {"status": step.status})
    return step
