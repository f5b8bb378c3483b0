"""Scores of logits that are spread over ranks.

The ranks that share a vocabulary trade columns for rows, so each then holds some whole rows, and no
more logits than before. It scores those under the whole batch's options, and skips the others. A
skipped row has zeros, so the sum over the ranks is each row's own result, bit for bit."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import torch
import torch.distributed as dist
from torch import Tensor
from torch.autograd.function import FunctionCtx
from torch.distributed.tensor import DTensor, Replicate, Shard

from .._errors import Error, RowError
from .._scoring import read_lengths
from ..torch._scores import Scores, score_tensor

Group: TypeAlias = dist.ProcessGroup | None


def _traded(flat: Tensor, sent: list[int], received: list[int], group: Group) -> Tensor:
    result = flat.new_empty(sum(received))
    dist.all_to_all_single(result, flat.contiguous(), received, sent, group)
    return result


class _Trade(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(
        ctx: FunctionCtx, flat: Tensor, sent: list[int], received: list[int], group: Group
    ) -> Tensor:
        ctx.way_back = received, sent, group
        return _traded(flat, sent, received, group)

    @staticmethod
    def backward(ctx: FunctionCtx, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return _traded(gradient, *ctx.way_back), None, None, None


class _Sum(torch.autograd.Function):  # type: ignore[misc]
    """Every rank computes the same loss from the sum, so each already has its gradient."""

    @staticmethod
    def forward(ctx: FunctionCtx, part: Tensor, groups: Sequence[Group]) -> Tensor:
        ctx.set_materialize_grads(False)
        total = part.clone()
        for group in groups:
            dist.all_reduce(total, group=group)
        return total

    @staticmethod
    def backward(ctx: FunctionCtx, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return gradient, None


def _whole_rows(
    shard: Tensor, start: int, ends: Sequence[int], group: Group
) -> tuple[Tensor, slice]:
    """This rank's rows, with every rank's columns, and which they are. Ranks divide the rows at
    some of `ends`."""
    ranks, rank, rows = dist.get_world_size(group), dist.get_rank(group), shard.shape[:-1].numel()
    own = torch.tensor([start, shard.shape[-1], rows], device=shard.device)
    gathered = [torch.empty_like(own) for _ in range(ranks)]
    dist.all_gather(gathered, own, group)
    starts, widths, row_counts = torch.stack(gathered).T.tolist()
    order = sorted(range(ranks), key=lambda other: (starts[other], widths[other]))
    due = itertools.accumulate((widths[other] for other in order), initial=0)
    if len(set(row_counts)) > 1 or any(
        widths[other] and starts[other] != at for other, at in zip(order, due, strict=False)
    ):
        raise Error(
            f"the shards must lie end to end, and have the same rows: got starts {starts}, "
            f"widths {widths} and rows {row_counts}"
        )
    cuts = [0, *ends]
    cuts = [cuts[len(ends) * other // ranks] for other in range(ranks + 1)]
    count = cuts[rank + 1] - cuts[rank]
    sent = [(end - first) * widths[rank] for first, end in itertools.pairwise(cuts)]
    received = [count * width for width in widths]
    parts = _Trade.apply(shard.reshape(-1), sent, received, group).split(received)
    columns = [parts[other].view(count, widths[other]) for other in order]
    return torch.cat(columns, 1), slice(cuts[rank], cuts[rank + 1])


def score_shard(
    shard: Tensor, start: int, vocab_groups: Sequence[Group], row_ids: Tensor,
    row_groups: Sequence[Group], given: Mapping[str, object],
) -> Scores:  # fmt: skip
    """`row_ids` has the index, among all the tokens, of each of the shard's rows."""
    if given.get("rows") is not None or given.get("on_error") not in (None, "raise", "status"):
        raise Error("sharded logits take no `rows`, and on_error must be 'raise' or 'status'")
    tokens, table, ids = torch.as_tensor(given["tokens"]).cpu(), shard, row_ids.reshape(-1)
    for group in vocab_groups:
        ends: Sequence[int] = range(1, len(ids) + 1)
        if given["autoregressive"]:
            ends = read_lengths(tuple(row_ids.shape), given["lengths"]).cumsum().tolist()
        table, own = _whole_rows(shard, start, ends, group)
        ids = ids[own]
    rows = torch.full(tokens.shape, -1, device="cpu")
    rows.view(-1)[ids] = torch.arange(len(ids), device="cpu")
    local = {"rows": rows, "tokens": tokens.where(rows >= 0, -100), "on_error": "status"}
    scores = Scores._make(
        part if part is None else _Sum.apply(part, [*vocab_groups, *row_groups])
        for part in score_tensor(table, {**given, **local})
    )
    if given.get("on_error") != "status" and scores.status.any():
        raise RowError(scores.status.cpu().numpy())
    return scores


def row_ids_of(logits: Tensor, tokens: object) -> Tensor:
    shape, given = tuple(logits.shape[:-1]), tuple(torch.as_tensor(tokens).shape)
    if given != shape:
        raise Error(f"tokens needs shape {shape}, with one for each row: got {given}")
    return torch.arange(logits.shape[:-1].numel(), device="cpu").view(shape)


def _part_of(whole: Tensor, axis: int, count: int, index: int) -> Tensor:
    """The part that a Shard placement gives a rank."""
    size = -(-whole.shape[axis] // count)
    return whole[(*[slice(None)] * axis, slice(index * size, (index + 1) * size))]


def score_dtensor(logits: DTensor, given: Mapping[str, object]) -> Scores:
    """The results are whole on every rank: replicated DTensors if the tokens are a DTensor, and
    otherwise plain tensors."""
    mesh, last = logits.device_mesh, logits.ndim - 1
    whole = {
        name: value.full_tensor() if isinstance(value, DTensor) else value
        for name, value in given.items()
    }
    axes: list[int | None] = []  # that each dimension of the mesh divides
    for placement in logits.placements:
        axis = placement.dim % logits.ndim if type(placement) is Shard else None
        if axis == last - 1 and given["autoregressive"]:  # a rank needs whole outputs
            axis = 0 if last > 1 and given["lengths"] is None else None
        is_packed = axis is not None and axis < last and given["lengths"] is not None
        axes.append(None if is_packed or (axis == last and last in axes) else axis)
    shard = logits.redistribute(
        mesh, [Replicate() if axis is None else Shard(axis) for axis in axes]
    ).to_local()
    ids, start = row_ids_of(logits, whole["tokens"]), 0
    vocab_groups, row_groups = [], []
    for dimension, axis in enumerate(axes):
        count, index = mesh.size(dimension), mesh.get_local_rank(dimension)
        if axis == last:
            start = index * -(-logits.shape[-1] // count)
            vocab_groups.append(mesh.get_group(dimension))
        elif axis is not None:
            ids = _part_of(ids, axis, count, index)
            row_groups.append(mesh.get_group(dimension))
    scores = score_shard(shard, start, vocab_groups, ids, row_groups, whole)
    if not isinstance(given["tokens"], DTensor):
        return scores
    return Scores._make(each if each is None else DTensor.from_local(each, mesh) for each in scores)
