from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._arrays import as_floats, as_ints, as_words
from ._call import Call
from ._errors import Error, integer_in
from ._options import Options
from ._params import Params

if TYPE_CHECKING:
    from typing_extensions import Unpack


@dataclass(slots=True)
class Verdict:
    """For each request: how many draft tokens stand, and the token that follows them."""

    accepted: NDArray[np.int64]
    tokens: NDArray[np.int64]
    status: NDArray[np.int32]


@dataclass(slots=True)
class Continuations:
    """For each request, best first: which beam goes on, with which token, and its new score."""

    beams: NDArray[np.int64]
    tokens: NDArray[np.int64]
    scores: NDArray[np.float32]
    status: NDArray[np.int32]


def verify(
    logits: ArrayLike,
    drafts: ArrayLike | Sequence[ArrayLike],
    *,
    draft_probs: ArrayLike | None = None,
    bitmasks: ArrayLike | None = None,
    **options: Unpack[Options],
) -> Verdict:
    """Speculative decoding: checks draft tokens, so that the result follows the target.

    `drafts` is [..., k] and `logits` [..., k + 1, V]. For drafts of unequal length, give a list of
    lists, and the rows of all requests end to end. `draft_probs` has a row for each draft token;
    leave it out for n-gram drafts. `bitmasks` has one for each row of logits. Other options take
    one value, or one per request.
    """
    call = Call(logits, options)
    if isinstance(drafts, Sequence) and len(drafts) and np.ndim(drafts[0]) == 1:
        chains = [as_ints("drafts", chain).reshape(-1) for chain in drafts]
        tokens, lengths = np.concatenate(chains), np.array([len(c) for c in chains], np.int32)
    else:
        tokens = np.atleast_1d(as_ints("drafts", drafts))
        lengths = np.full(tokens.shape[:-1], tokens.shape[-1], np.int32)
    rows = tokens.size + lengths.size
    if math.prod(call.shape) != rows:
        raise Error(f"these drafts need {rows} rows of logits, one more than each has tokens")
    if len(call.shape) > 1 and (lengths != call.shape[-1] - 1).any():
        raise Error(f"logits of shape [..., {call.shape[-1]}, V] need drafts of one token fewer")
    accepted, following, status = (np.empty(lengths.shape, np.int32) for _ in range(3))
    outputs: dict[str, object] = {"requests": lengths.size, "lengths": lengths, "tokens": tokens}
    outputs.update(accepted=accepted, next_tokens=following, status=status)
    if draft_probs is not None:
        outputs["probs"] = probs = as_floats("draft_probs", draft_probs, np.float32)
        outputs["probs_stride"] = width = probs.shape[-1] if probs.ndim else 0
        if width not in (call.vocab, call.padded_vocab) or probs.size != tokens.size * width:
            raise Error(f"draft_probs needs {tokens.size} rows of {call.vocab}: got {probs.shape}")
    if bitmasks is not None:
        outputs["bitmasks"] = masks = np.atleast_1d(as_words("bitmasks", bitmasks))
        outputs["bitmask_words"] = masks.shape[-1]
        if math.prod(masks.shape[:-1]) != rows:
            raise Error(f"bitmasks needs {rows} rows: got {masks.shape}")
    params = Params(lengths.shape)
    params.read(options)
    call.run("verify", params, outputs)
    return Verdict(accepted.astype(np.int64), following.astype(np.int64), status)


def beam_step(
    logits: ArrayLike, scores: ArrayLike, *, width: int | None = None, **options: Unpack[Options]
) -> Continuations:
    """The best `width` continuations of each request's beams; by default, one for each beam.

    `logits` is [..., beams, V] and `scores` [..., beams]. Options take one value, or one per beam.
    """
    call = Call(logits, options)
    running = as_floats("scores", scores, np.float32)
    is_alike = len(call.shape) < 2 or running.shape == call.shape
    if not running.ndim or running.size != math.prod(call.shape) or not is_alike:
        raise Error(f"scores needs shape [..., beams], with one for each row: got {running.shape}")
    beams = running.shape[-1]
    width = integer_in("width", beams if width is None else width, 1, _native.MAX_BEAMS)
    shape = (*running.shape[:-1], width)
    chosen, tokens = np.empty(shape, np.int32), np.empty(shape, np.int32)
    totals = np.empty(shape, np.float32)
    outputs: dict[str, object] = {"beams": beams, "width": width, "scores": running}
    outputs.update(next_beams=chosen, next_tokens=tokens, next_scores=totals)
    outputs["status"] = np.empty(shape[:-1], np.int32)
    params = Params(call.shape)
    params.read(options)
    status = call.run("beam_step", params, outputs)
    return Continuations(chosen.astype(np.int64), tokens.astype(np.int64), totals, status)
