"""tokendraw.distributed beside a gather of the logits, on two processes over gloo on loopback."""

import os
import statistics
import tempfile
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import tokendraw
import tokendraw.distributed
import torch
import torch.distributed as dist

RANKS, VOCAB, CALLS, POOL = 2, 128_256, 200, 64
SLOPES = {"peaked": 2, "flat": 1}
CASES: list[tuple[str, str, dict[str, Any]]] = [
    ("greedy", "peaked", {"temperature": 0}),
    ("top-k 40, top-p 0.95", "peaked", {"temperature": 0.8, "top_k": 40, "top_p": 0.95}),
    ("top-k 40, 5 log-probabilities", "peaked", {"temperature": 0.8, "top_k": 40, "logprobs": 5}),
    ("min-p 0.05", "peaked", {"min_p": 0.05}),
    ("top-p 0.9", "peaked", {"top_p": 0.9}),
    ("top-p 0.9, flat", "flat", {"top_p": 0.9}),
    ("temperature alone", "peaked", {"temperature": 0.8}),
    ("temperature alone, Gumbel", "peaked", {"temperature": 0.8, "draw": "gumbel"}),
]


def own_columns(rank: int, slope: int) -> Any:
    """This rank's columns of rows like those of the main benchmark."""
    rng = np.random.default_rng(0)
    ranked = 20 - slope * np.log(np.arange(1, VOCAB + 1))
    rows = [rng.permutation(ranked + rng.uniform(-0.25, 0.25, VOCAB)) for _ in range(POOL)]
    return torch.tensor(np.split(np.array(rows, np.float32), RANKS, axis=1)[rank])


def timed(call: Callable[..., Any], *arguments: Any, **keywords: Any) -> tuple[Any, float]:
    dist.barrier()
    start = time.perf_counter()
    return call(*arguments, **keywords), (time.perf_counter() - start) * 1e6


def compare(rank: int, pool: Any, batch: int, options: dict[str, Any]) -> str:
    """The split call and the gather take turns. The gather's buffers are made once."""
    parts = list(torch.empty(RANKS, batch, VOCAB // RANKS).unbind())
    whole = torch.empty(batch, VOCAB)

    def by_gather(shard: Any, **given: Any) -> tokendraw.Result:
        dist.all_gather(parts, shard)
        return tokendraw.sample(torch.cat(parts, 1, out=whole), **given)

    entries = []
    for step in range(CALLS):
        shard = pool[step * batch % POOL :][:batch]
        given = {"seed": 1, "step": step, "threads": 1, "vocab_size": VOCAB, **options}
        ours, own_time = timed(
            tokendraw.distributed.sample, shard, vocab_start=rank * VOCAB // RANKS, **given
        )
        theirs, their_time = timed(by_gather, shard, **given)
        if not np.array_equal(ours.tokens, theirs.tokens):
            raise SystemExit("the two ways disagree")
        entries.append((ours.rounds, ours.collectives, ours.bytes_sent, own_time, their_time))
    rounds, collectives, sent, own_times, their_times = zip(*entries[1:], strict=True)
    before, after = statistics.median(their_times), statistics.median(own_times)
    return (
        f"{np.mean(rounds):.2f} | {np.mean(collectives):.2f} | {np.mean(sent):,.0f} | "
        f"{np.mean(sent) / shard.nbytes:.2%} | {after:,.0f} | {before:,.0f} | {before / after:.1f}"
    )


def run(rank: int, store: str) -> None:
    dist.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=RANKS)
    torch.set_num_threads(1)
    pools = {shape: own_columns(rank, slope) for shape, slope in SLOPES.items()}
    for batch in (1, 16):
        for name, shape, options in CASES:
            figures = compare(rank, pools[shape], batch, options)
            if rank == 0:
                print(f"| {name} | {batch} | {figures} |", flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    print(
        "| Case | Batch | Rounds | Collectives | Bytes sent | Of a gather's | µs | Gather, µs "
        "| Times as fast |\n|---|--:|--:|--:|--:|--:|--:|--:|--:|",
        flush=True,
    )
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(run, (f"{folder}/store",), RANKS)
