"""The microseconds that a call from Python takes beyond the C call, on one thread."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import tokendraw
import torch
from bare_call import bare_seconds
from numpy.typing import NDArray

ROWS, VOCAB, TOP_K, TOP_P = 16, 49_152, 40, 0.95
REAL = np.load(Path(__file__).parents[1] / "data/gpt2.npy").astype(np.float32)
OTHER_DATA = np.ones(256 << 20, np.uint8)


def beyond(ours: Callable[[], object], bare: Callable[[], float], is_cold: bool) -> float:
    """The microseconds that `ours` takes beyond `bare`, called alternately. `is_cold` empties the
    caches before each call, as a model's step does."""
    gaps = []
    for _ in range(201 if is_cold else 5001):
        if is_cold:
            OTHER_DATA.max()
        start = time.perf_counter()
        ours()
        seconds = time.perf_counter() - start
        if is_cold:
            OTHER_DATA.max()
        gaps.append(seconds - bare())
    return statistics.median(gaps) * 1e6


def time_cases(array: NDArray[np.float32], logits: NDArray[np.float32]) -> dict[str, float]:
    rows, vocab = array.shape
    masks = (
        np.random.default_rng(0).integers(2**31, size=(rows, -(-vocab // 32)), dtype=np.int32) | 1
    )
    temperatures = np.full(rows, 0.7, np.float32)
    sampler = tokendraw.Sampler(top_k=TOP_K, top_p=TOP_P)
    for row in range(rows):
        sampler.add(temperature=0.8, seed=row)
    bare = partial(bare_seconds, array, "default", 0.8, TOP_K, TOP_P)
    masked = partial(bare, bitmask=masks)
    cooler = partial(bare_seconds, array, "default", 0.7, TOP_K, TOP_P, bitmask=masks)
    stateless = partial(tokendraw.sample, logits, temperature=0.8, top_k=TOP_K, top_p=TOP_P, seed=1)
    step = partial(sampler.sample, logits)
    return {
        "`sample`, with four numbers": beyond(stateless, partial(bare, is_stateless=True), False),
        "The same, cold": beyond(stateless, partial(bare, is_stateless=True), True),
        "`Sampler.sample`": beyond(step, bare, False),
        "With a new mask for each row": beyond(partial(step, bitmask=masks), masked, False),
        "And a new temperature for each": beyond(
            partial(step, bitmask=masks, temperature=temperatures), cooler, False
        ),
    }


def main() -> None:
    columns = {}
    for rows, vocab in (ROWS, VOCAB), (1, 64):
        array = np.ascontiguousarray(REAL[np.arange(rows) % len(REAL), :vocab])
        for kind, logits in ("NumPy", array), ("tensors", torch.from_numpy(array)):
            columns[f"[{rows}, {vocab:,}], {kind}"] = time_cases(array, logits)
    print("| |", " | ".join(columns), "|\n|---|" + "--:|" * len(columns))
    for case in next(iter(columns.values())):
        print(f"| {case} |", " | ".join(f"{own[case]:.1f}" for own in columns.values()), "|")


if __name__ == "__main__":
    main()
