"""Drafts as engines hand them over, laid out for tkd_drafts."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arrays import MOST_PADDING, as_floats, as_ints, measured
from ._call import Call
from ._errors import Error
from ._keywords import read_masks
from ._params import Params
from ._shapes import Shape, has_entries, is_list, length
from ._values import check_length, flat_list


def _check_rows(call: Call, lengths: list[int], requests: int) -> None:
    """`lengths` has one entry for each request, or one for all."""
    rows = (sum(lengths) if len(lengths) == requests else lengths[0] * requests) + requests
    if math.prod(call.shape) != rows:
        raise Error(f"these drafts need {rows} rows of logits, one more than each has tokens")
    if len(call.shape) > 1 and requests and set(lengths) != {call.shape[-1] - 1}:
        raise Error(f"logits of shape [..., {call.shape[-1]}, V] need drafts of one token fewer")


def _read_chain(name: str, chain: Any) -> NDArray[np.int32]:
    return as_ints(name, flat_list(name, chain, _native.MAX_DRAFT))


def read_drafts(call: Call, drafts: Any) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """The tokens end to end, and the length of each request's, shaped like the requests."""
    drafts, shape = measured("drafts", drafts)
    is_short_list = is_list(drafts) and len(shape) <= 2 and shape[0] <= math.prod(call.shape)
    if not (is_short_list and any(chain is None or has_entries(chain) for chain in drafts)):
        shape = shape or (1,)
        _check_rows(call, [shape[-1]], math.prod(shape[:-1]))
        return as_ints("drafts", drafts).reshape(math.prod(shape)), np.full(
            shape[:-1], shape[-1], np.int32
        )

    chains = list(drafts)
    usual = call.shape[-1] - 1 if len(call.shape) > 1 else 0
    lengths = [length(chain) if has_entries(chain) else usual for chain in chains]
    _check_rows(call, lengths, len(chains))
    tokens, first = np.full(sum(lengths), -1, np.int32), 0
    for count, chain in zip(
        lengths, call.faults.read_each(_read_chain, "drafts", chains), strict=True
    ):
        tokens[first : first + count] = -1 if chain is None else chain
        first += count
    return tokens, np.array(lengths, np.int32)


def _check_table(name: str, shape: Shape, lengths: NDArray[np.int32], extra: int) -> None:
    """It needs a row for each draft token, and `extra` more for each request."""
    rows = int(lengths.sum()) + extra * lengths.size
    axes = [size for size in shape[:-1] if size != 1]
    by_request = [size for size in (*lengths.shape, rows // max(lengths.size, 1)) if size != 1]
    is_reordered = rows > 0 and axes != by_request and sorted(axes) == sorted(by_request)
    if not shape or math.prod(axes) != rows or is_reordered:
        raise Error(f"{name} needs {rows} rows, request by request: got shape {shape}")


def read_probs(call: Call, probs: Any, lengths: NDArray[np.int32]) -> dict[str, Any]:
    if probs is None:
        return {"draft_vocab": _native.MAX_VOCAB}
    probs, shape = measured("draft_probs", probs)
    if not lengths.any() and 0 in shape:
        return {}
    _check_table("draft_probs", shape, lengths, 0)
    width = shape[-1]
    is_padding = 0 < width <= _native.MAX_VOCAB and abs(width - call.vocab) <= MOST_PADDING
    if not is_padding and width != call.padded_vocab:
        raise Error(f"draft_probs needs rows of {call.vocab}, give or take padding: got {shape}")
    return {
        "probs": as_floats("draft_probs", probs, np.float32).reshape(shape),
        "draft_vocab": width,
    }


def read_bitmasks(params: Params, bitmasks: Any, lengths: NDArray[np.int32]) -> dict[str, Any]:
    if bitmasks is None:
        return {}
    bitmasks, shape = measured("bitmasks", bitmasks)
    shape = shape or (1,)
    _check_table("bitmasks", shape, lengths, 1)

    def read(name: str, value: Any) -> NDArray[Any]:
        check_length(name, shape[-1], _native.MAX_LIST)
        if not shape[-1]:
            raise Error(f"{name} needs at least one word in each row")
        return read_masks(params, name, value).reshape(shape)

    masks = params.faults.read(read, "bitmasks", bitmasks)
    return {} if masks is None else {"bitmasks": masks, "bitmask_words": shape[-1]}
