"""Drafts as engines hand them over, laid out for tkd_drafts."""

from __future__ import annotations

import math
from functools import partial

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._errors import Error
from .._params import Params, Reader
from .._schema import STATUSES, Array, Fields, Shape
from .arrays import MOST_PADDING, as_floats, as_ints, measured
from .masks import read_mask
from .options import read_rows, unboxed
from .shapes import check_length, has_entries, is_list, length, shape_of
from .values import flat_list

Ints = NDArray[np.int32]


def _check_rows(batch: Shape, lengths: list[int], requests: int) -> None:
    """Checks the logits' rows against the drafts' `lengths`: one for each request, or for all."""
    rows = (sum(lengths) if len(lengths) == requests else lengths[0] * requests) + requests
    if math.prod(batch) != rows:
        raise Error(f"these drafts need {rows} rows of logits, one more than each has tokens")
    if len(batch) > 1 and requests and set(lengths) != {batch[-1] - 1}:
        raise Error(f"logits of shape [..., {batch[-1]}, V] need drafts of one token fewer")


def _read_chain(name: str, chain: object) -> Ints:
    return as_ints(name, flat_list(name, chain, _native.MAX_DRAFT))


def measure_drafts(batch: Shape, drafts: object) -> tuple[Ints | list[object], Ints]:
    """Returns the drafts and their lengths, which are shaped like the requests. The drafts are an
    array of tokens end to end, or a list with each request's still to be read."""
    drafts, shape = measured("drafts", unboxed(drafts))
    chains = list(drafts) if is_list(drafts) and shape[0] <= math.prod(batch) else []
    if not any(chain is None or len(shape_of(chain)) == 1 for chain in chains):
        shape = shape or (1,)
        _check_rows(batch, [shape[-1]], math.prod(shape[:-1]))
        return as_ints("drafts", drafts).reshape(-1), np.full(shape[:-1], shape[-1], np.int32)
    usual = batch[-1] - 1 if len(batch) > 1 else 0
    lengths = [length(chain) if has_entries(chain) else usual for chain in chains]
    _check_rows(batch, lengths, len(chains))
    return chains, np.array(lengths, np.int32)


def read_chains(params: Params, chains: list[object], lengths: Ints) -> Ints:
    tokens, first = np.full(lengths.sum(), -1, np.int32), 0
    for count, chain in zip(lengths, params.read_each(_read_chain, "drafts", chains), strict=True):
        tokens[first : first + count] = -1 if chain is None else chain
        first += count
    return tokens


def _check_table(name: str, shape: Shape, lengths: Ints, extra: int) -> None:
    """Checks that a table has a row for each draft token, and `extra` more for each request."""
    rows = int(lengths.sum()) + extra * lengths.size
    axes = [size for size in shape[:-1] if size != 1]
    by_request = [size for size in (*lengths.shape, rows // max(lengths.size, 1)) if size != 1]
    is_reordered = rows > 0 and axes != by_request and sorted(axes) == sorted(by_request)
    if not shape or math.prod(axes) != rows or is_reordered:
        raise Error(f"{name} needs {rows} rows, request by request: got shape {shape}")


def _read_by_request(
    params: Params, read: Reader[Array], name: str, table: object, counts: Ints
) -> list[Array | None] | None:
    """Each request's `counts` rows, from a list with an entry for each request or for each row.
    Returns None for any other table."""
    if not is_list(table) or counts.ndim != 1 or length(table) not in (len(counts), counts.sum()):
        return None
    entries, ends = list(table), np.cumsum(counts).tolist()
    is_by_row = len(entries) == ends[-1] and all(len(shape_of(entry)) == 1 for entry in entries)
    if is_by_row or len(entries) != len(counts):
        entries = [entries[end - count : end] for count, end in zip(counts, ends, strict=True)]

    def read_own(name: str, request_rows: object, count: int) -> Array:
        request_rows, shape = measured(name, request_rows)
        if not shape or math.prod(shape[:-1]) != count:
            raise Error(f"{name} needs {count} rows for this request: got shape {shape}")
        return np.reshape(read(name, request_rows), (count, shape[-1]))

    return [
        params.read(partial(read_own, count=count), name, request_rows if count else None, request)
        for request, (request_rows, count) in enumerate(zip(entries, counts.tolist(), strict=True))
    ]


def _stacked(parts: list[Array | None], counts: Ints, width: int, dtype: type[np.generic]) -> Array:
    """Each request's rows, end to end. Missing rows and columns are zeros."""
    table = np.zeros((counts.sum(), width), dtype)
    for part, end in zip(parts, np.cumsum(counts), strict=True):
        if part is not None:
            table[end - len(part) : end, : part.shape[1]] = part[:, :width]
    return table


def _rows_without(parts: list[Array | None], counts: Ints) -> NDArray[np.bool_]:
    return np.repeat([part is None for part in parts], counts)


def read_probs(params: Params, probs: object, tokens: Ints, lengths: Ints) -> Fields:
    widest = min(max(params.padded_vocab, params.vocab + MOST_PADDING), _native.MAX_VOCAB)

    def read(name: str, value: object) -> Array:
        shape = shape_of(value)
        if not max(params.vocab - MOST_PADDING, 1) <= shape[-1] <= widest:
            raise Error(f"{name} needs rows of {params.vocab}, give or take padding: got {shape}")
        return as_floats(name, value, np.float32).reshape(shape)

    if probs is None or not tokens.size:
        return {"draft_vocab": widest}
    parts = _read_by_request(params, read, "draft_probs", probs, lengths)
    if parts is None:
        probs, shape = measured("draft_probs", probs)
        _check_table("draft_probs", shape, lengths, 0)
        return {"probs": read("draft_probs", probs), "draft_vocab": shape[-1]}
    width = max(params.vocab if part is None else part.shape[1] for part in parts)
    table = _stacked(parts, lengths, width, np.float32)
    chosen = np.flatnonzero(_rows_without(parts, lengths) & (tokens >= 0) & (tokens < width))
    table[chosen, tokens[chosen]] = 1
    return {"probs": table, "draft_vocab": width}


def read_bitmasks(params: Params, bitmasks: object, lengths: Ints) -> Fields:
    def read(name: str, value: object) -> Array:
        words = (1, *shape_of(value))[-1]
        check_length(name, words, _native.MAX_LIST)
        if not words:
            raise Error(f"{name} needs at least one word in each row")
        return read_mask(params, name, value)

    if bitmasks is None or not lengths.size:
        return {}
    parts = _read_by_request(params, read, "bitmasks", bitmasks, lengths + 1)
    if parts is None:
        bitmasks, shape = measured("bitmasks", bitmasks)
        _check_table("bitmasks", shape or (1,), lengths, 1)
        table = params.read(read, "bitmasks", bitmasks)
    else:
        table = _stacked(parts, lengths + 1, -(-params.vocab // 32), np.uint32)
        table[_rows_without(parts, lengths + 1)] = 2**32 - 1
    return {} if table is None else {"bitmasks": table, "bitmask_words": table.shape[-1]}


def read_parents(params: Params, parents: object, lengths: Ints) -> Ints:
    """The parents end to end, as the tokens are. A request whose entry is None has a chain."""
    parents, counts = unboxed(parents), lengths.reshape(-1).tolist()
    firsts = (
        [parents[i] for i in range(min(length(parents), len(counts)))]
        if has_entries(parents)
        else []
    )
    is_each = any(first is None or has_entries(first) for first in firsts)
    trees = {
        row: tree for tree, row in read_rows(params, _read_chain, "parents", parents, is_each, 1)
    }
    parts = [np.empty(0, np.int32)]
    for request, count in enumerate(counts):
        tree = trees.get(request if is_each else None)
        if tree is not None and len(tree) != count:
            reason = f"parents has {len(tree)} entries for a draft of {count} tokens"
            params.fail(request, (STATUSES["parents"], reason))
            tree = None
        parts.append(np.arange(-1, count - 1, dtype=np.int32) if tree is None else tree)
    return np.concatenate(parts)


def by_request(entries: Ints, lengths: Ints) -> NDArray[np.int64]:
    """From an entry for each draft token, end to end, to a row for each request, padded with -1."""
    longest = min(int(lengths.max(initial=0)), _native.MAX_DRAFT)
    counts = lengths.reshape(-1, 1).astype(np.int64)
    is_own = np.arange(longest) < counts
    table = np.full(is_own.shape, -1, np.int64)
    table[is_own] = entries[(np.cumsum(counts, 0) - counts + np.arange(longest))[is_own]]
    return table.reshape(*lengths.shape, longest)
