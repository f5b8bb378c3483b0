"""The requests and the table for end-to-end tokens per second, and for sampling's part of it."""

from __future__ import annotations

import os
import statistics
from collections.abc import Callable, Sequence
from typing import NamedTuple

CLIENTS = (1, 8)
TOPICS = ["tides", "bread", "chess", "volcanoes", "bicycles", "jazz", "bees", "the Moon"]
_FACT = {
    "type": "object",
    "properties": {
        "title": {"type": "string"},
        "year": {"type": "integer"},
        "is_certain": {"type": "boolean"},
    },
    "required": ["title", "year", "is_certain"],
    "additionalProperties": False,
}
SCHEMA = {"type": "array", "items": _FACT, "minItems": 8}


def chat(client: int, wants_json: bool) -> list[dict[str, str]]:
    task = "List facts, as JSON, about" if wants_json else "Write a long essay about"
    return [{"role": "user", "content": f"{task} {TOPICS[client]}."}]


class Run(NamedTuple):
    tokens: int
    seconds: float
    sampling_seconds: float


def in_turn(ways: Sequence[Callable[[int], Run]], rounds: int) -> list[list[Run]]:
    """Each way's runs, one for each seed. An extra first round warms up, and is dropped."""
    runs = [[way(seed) for way in ways] for seed in range(rounds + 1)]
    return [list(own) for own in zip(*runs[1:], strict=True)]


def report(cells: Sequence[object], runs: list[list[Run]]) -> None:
    """The first way is stock. Rates are medians. Sampling's time is a mean, since under a grammar
    a few steps take most of it."""
    rates = [statistics.median(run.tokens / run.seconds for run in own) for own in runs]
    sums = [Run(*map(sum, zip(*own, strict=True))) for own in runs]
    each = [1e6 * own.sampling_seconds / own.tokens for own in sums]
    figures = [
        [f"{rate:,.1f}" for rate in rates],
        [f"{rate / rates[0]:.2f}" for rate in rates[1:]],
        [f"{micros:,.0f}" for micros in each],
        [f"{each[0] / micros:.1f}" for micros in each[1:]],
        [f"{own.sampling_seconds / own.seconds:.1%}" for own in sums],
    ]
    row = [*map(str, cells), *("; ".join(group) for group in figures)]
    with open(os.environ.get("THROUGHPUT_TABLE", "/dev/stdout"), "a") as table:
        print("|", " | ".join(row), "|", file=table)
