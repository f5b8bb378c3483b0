"""The scores of given tokens: row by row, or along whole outputs."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._call import Call
from ._convert.arrays import as_ints, measured
from ._convert.options import check_names, read_options
from ._convert.shapes import check_length, shape_of
from ._errors import Error
from ._help import shows_options
from ._native import MAX_ROWS, Context
from ._options import Options, Unpack
from ._params import Params
from ._rows import Row, faults_of, new_rows
from ._schema import CALL_OPTIONS, CONSTRAINTS, DEFAULTS, OUTPUTS, Fields, Shape

SCORE_ARGUMENTS = ("tokens", "autoregressive", "lengths", "rank")
_ENTRY_AXES = {"logit_bias": 0, "bad_words_ids": 2}  # of one row's constraint; the others have 1


@dataclass(slots=True)
class Scores:
    """Arrays shaped like the tokens. A row that was skipped has 0 in each."""

    logprob: NDArray[np.float32]
    rank: NDArray[np.int64] | None
    entropy: NDArray[np.float32]
    status: NDArray[np.int32]


@shows_options
def score(
    logits: ArrayLike,
    tokens: ArrayLike,
    *,
    autoregressive: bool = False,
    lengths: ArrayLike | None = None,
    rank: bool = True,
    **options: Unpack[Options],
) -> Scores:
    """The log-probability and rank of given tokens, and each row's entropy in nats.

    `logits` is [..., V] and `tokens` [...]. A token of -100 or -1 skips its row, which is not read.
    The scores are of the distribution that `sample` draws from under these options, unless
    `logprobs_mode` or a preset names another. `rank=False` spares the ranks' cost.

    With `autoregressive`, the last axis of `tokens` is an output, whose earlier tokens are history.
    Options are then for each output, as for a Sampler's rows, but a constraint may be for each
    token. `lengths` describes outputs that lie end to end along one axis.
    """
    arguments = dict(zip(SCORE_ARGUMENTS, (tokens, autoregressive, lengths, rank), strict=True))
    return score_in(Call(logits, options), arguments)


def score_names(arguments: Mapping[str, object]) -> list[str]:
    return [name for name in Scores.__annotations__ if name != "rank" or arguments["rank"]]


def score_outputs(shape: Shape, arguments: Mapping[str, object]) -> Fields:
    return {
        OUTPUTS[name].field: np.empty(shape, OUTPUTS[name].dtype) for name in score_names(arguments)
    }


def measured_tokens(call: Call, arguments: Mapping[str, object]) -> object:
    tokens, shape = measured("tokens", arguments["tokens"])
    if shape != call.shape:
        raise Error(f"tokens needs shape {call.shape}, with one for each row: got {shape}")
    if arguments["lengths"] is not None and not arguments["autoregressive"]:
        raise Error("lengths is for autoregressive=True")
    return tokens


def plan_score(call: Call) -> Params:
    params = call.params(call.shape)
    read_options(params, call.options, SCORE_ARGUMENTS)
    return params


def read_lengths(shape: Shape, lengths: object) -> NDArray[np.int32]:
    """Each output's length, in the shape of the outputs."""
    if lengths is None and not shape:
        raise Error("autoregressive=True needs logits of shape [..., T, V]")
    if lengths is None:
        return np.full(shape[:-1], shape[-1], np.int32)
    lengths, given = measured("lengths", lengths)
    check_length("lengths", math.prod(given), MAX_ROWS)
    counts = as_ints("lengths", lengths)
    is_packed = counts.ndim == 1 and math.prod(shape[:-1]) == 1
    if not is_packed or (counts < 0).any() or counts.sum() != math.prod(shape):
        raise Error(
            f"lengths must be a list that adds up to T, for logits [T, V]: got tokens {shape}"
        )
    return counts


def _is_for_each_token(name: str, value: object, shape: Shape) -> bool:
    given = shape_of(value)
    has_the_axes = len(given) == len(shape) + _ENTRY_AXES.get(name, 1)
    return name in CONSTRAINTS and has_the_axes and given[len(shape) - 1] == shape[-1]


def _plan_replay(call: Call, lengths: NDArray[np.int32]) -> tuple[Params, tuple[Row, ...]]:
    """The constraints of each token, and a sampler for each output."""
    check_names(call.options, SCORE_ARGUMENTS)
    for name in ("uniforms", "preprocessors", "grammar"):
        if call.options.get(name) is not None:
            raise Error(f"{name} cannot go with autoregressive=True")
    options = {name: value for name, value in call.options.items() if name not in CALL_OPTIONS}
    of_tokens = [name for name in options if _is_for_each_token(name, options[name], call.shape)]
    steps = call.params(call.shape)
    read_options(steps, {name: options.pop(name) for name in of_tokens})
    samplers = new_rows(call.params(lengths.shape), options)
    faults = faults_of(samplers, call.vocab, call.padded_vocab)
    for sampler, end, count in zip(samplers, lengths.cumsum().tolist(), lengths.flat, strict=True):
        for row in range(end - count, end) if sampler in faults else ():
            steps.fail(row, faults[sampler])
    steps.put("seed", int(DEFAULTS["seed"]))
    steps.put("stream", 0)
    return steps, tuple(samplers)


def run_score(call: Call, arguments: Mapping[str, object], outputs: Fields) -> None:
    tokens = as_ints("tokens", measured_tokens(call, arguments))
    if not arguments["autoregressive"]:
        call.run(Context.score, plan_score(call), outputs, tokens)
        return
    lengths = read_lengths(call.shape, arguments["lengths"])
    steps, samplers = _plan_replay(call, lengths)
    call.run(Context.replay, steps, outputs, tokens, lengths, samplers)


def score_in(call: Call, arguments: Mapping[str, object]) -> Scores:
    outputs = score_outputs(call.shape, arguments)
    run_score(call, arguments, outputs)
    return Scores(*(outputs.get(OUTPUTS[name].field) for name in Scores.__annotations__))  # type: ignore[arg-type]
