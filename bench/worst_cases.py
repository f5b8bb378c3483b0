"""The input of each kind that costs most, beside an ordinary one of the same size.

Each is timed through the Python package, on one thread, at a usual size and at ten times that."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import tokendraw

VOCAB = 128_256
RANDOM = np.random.default_rng(0)
PEAKED = RANDOM.permutation(20 - 2 * np.log(np.arange(1, VOCAB + 1))).astype(np.float32)
FLAT = PEAKED / 2
sample = partial(tokendraw.sample, threads=1, seed=0)

Run = Callable[[], object]
Pair = tuple[Run, Run]  # the worst, and the ordinary


def colliding_ids(count: int) -> Pair:
    """The ids share their low bits, so all fall in a few trees of the History's index."""
    logits = np.zeros(2**22, np.float32)

    def run(ids: Any) -> object:
        return sample(logits, history=tokendraw.History(ids), repetition_penalty=2, allowed=[0])

    spacing = 2 ** (22 - count.bit_length())
    return partial(run, np.arange(count) * spacing), partial(run, RANDOM.permutation(2**22)[:count])


def one_long_top_list(count: int) -> Pair:
    """The ordinary input is the same rows in two calls."""
    logits = np.tile(PEAKED, (64, 1))
    return (
        lambda: sample(logits, logprobs=[count] + [5] * 63),
        lambda: (sample(logits[:1], logprobs=count), sample(logits[1:], logprobs=5)),
    )


def top_list_past_the_vocabulary(count: int) -> Pair:
    logits = np.tile(PEAKED[:1000], (16, 1))
    return partial(sample, logits, logprobs=count, kept=count), partial(
        sample, logits, logprobs=1000, kept=1000
    )


def near_breakers(count: int) -> Pair:
    """Each breaker's first token matches at every position of a history of `count / 8` tokens."""
    run = partial(sample, PEAKED, temperature=0, dry_multiplier=0.8)
    history, breakers = (
        RANDOM.integers(VOCAB, size=count // 8),
        RANDOM.integers(VOCAB, size=(count, 2)),
    )
    return (
        partial(run, history=np.full(count // 8, 7), dry_breakers=[[7, 8]] * count),
        partial(run, history=history, dry_breakers=breakers.tolist()),
    )


def constant_history(count: int) -> Pair:
    run = partial(sample, PEAKED, temperature=0, dry_multiplier=0.8, no_repeat_ngram_size=4096)
    return partial(run, history=np.full(count, 7)), partial(
        run, history=RANDOM.integers(VOCAB, size=count)
    )


def ranks_of_many_draws(count: int) -> Pair:
    """The ordinary input asks for no log-probabilities."""
    return partial(sample, FLAT, n=count, logprobs=0), partial(sample, FLAT, n=count)


def draft_rejected_at_once(count: int) -> Pair:
    """The rows after the rejection are checked. The ordinary draft is accepted whole."""
    logits, best = np.tile(PEAKED, (count + 1, 1)), np.argsort(-PEAKED)
    probs = np.tile(tokendraw.probs(PEAKED, top_k=40), (count, 1))
    sure = probs.copy()
    sure[0] = np.arange(VOCAB) == best[39]
    run = partial(tokendraw.verify, logits, top_k=40, seed=0, threads=1)
    return partial(run, [best[39]] * count, draft_probs=sure), partial(
        run, [best[0]] * count, draft_probs=probs
    )


def invalid_rows(count: int) -> Pair:
    run = partial(sample, np.zeros((count, 8), np.float32), on_error="status")
    return partial(run, temperature=["hot"] * count), partial(run, temperature=[0.7] * count)


def list_past_the_limit(count: int) -> Pair:
    def refused() -> None:
        with contextlib.suppress(tokendraw.Error):
            sample(PEAKED, temperature=0, banned=range(count))

    return refused, partial(sample, PEAKED, temperature=0)


CASES: list[tuple[str, Callable[[int], Pair], int]] = [
    ("A new History of colliding ids", colliding_ids, 6_400),
    ("One of 64 rows wants a long top list", one_long_top_list, 12_825),
    ("A top list and kept set past V = 1,000", top_list_past_the_vocabulary, 419_430),
    ("DRY breakers that nearly match", near_breakers, 3_276),
    ("DRY and an n-gram ban on a constant history", constant_history, 32_000),
    ("Ranks of many draws", ranks_of_many_draws, 6_553),
    ("A draft that is rejected at once", draft_rejected_at_once, 4),
    ("Every row has a value of the wrong type", invalid_rows, 256),
    ("A list past the limit", list_past_the_limit, 10**8),
]


def milliseconds(run: Run) -> float:
    times = []
    for _ in range(7):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return float(np.median(times)) * 1e3


def main() -> None:
    print(f"Backend {tokendraw.backends()[0]}. Times are milliseconds for a call.\n")
    print("| Case | Size | Worst | Ordinary | Worst, at ten times the size | Ordinary |")
    print("|---|--:|--:|--:|--:|--:|")
    for title, make, size in CASES:
        times = [milliseconds(run) for scale in (1, 10) for run in make(size * scale)]
        print(f"| {title} | {size:,} | {' | '.join(f'{each:.3g}' for each in times)} |", flush=True)


if __name__ == "__main__":
    main()
