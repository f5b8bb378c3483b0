"""What a Python call costs: ./dev engine transformers python bench/python_call.py"""

import json
import statistics
import subprocess
import time
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import tokendraw
import torch


def top_k_call(logits: Any) -> Callable[[], object]:
    return partial(tokendraw.sample, logits, temperature=0.8, top_k=40, top_p=0.95, seed=1)


def in_a_loop(call: Callable[[], object]) -> float:
    return statistics.median(timeit.repeat(call, number=1000, repeat=51)) * 1e3


def cold(call: Callable[[], object]) -> float:
    """As after a model's step, which leaves nothing of ours in the caches."""
    other_data, seconds = np.ones(256 << 20, np.uint8), []
    for _ in range(101):
        other_data.max()
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds) * 1e6


def c_call(rows: int) -> float:
    """The same call from the C benchmark, which ./dev bench builds."""
    job = f"tiny\t0.2\t{tokendraw.backends()[0]}\tconstant\t8\t{rows}\tf32\t1\t-\t"
    job += "\t".join(["--temperature", "0.8", "--top-k", "40", "--top-p", "0.95"])
    command = ["build/bench/bench/tokendraw-bench", "--benchmark_format=json"]
    report = subprocess.run(command, input=job, capture_output=True, text=True, check=True).stdout
    return float(json.loads(report)["benchmarks"][0]["median_us"]) * rows


for name, tiny in ("NumPy", np.zeros((1, 8), np.float32)), ("torch", torch.zeros(1, 8)):
    # The row is tiny, so this is all overhead.
    call = top_k_call(tiny)
    print(f"A call on {name} logits adds {in_a_loop(call):.1f} us, or {cold(call):.0f} us cold")

call = top_k_call(np.random.default_rng(0).normal(0, 3, (1, 128_256)).astype(np.float32))
print(f"One row of 128,256 takes {in_a_loop(call):.0f} us in a loop, and {cold(call):.0f} us cold")

for rows in (1, 16):
    for name, tiny in ("NumPy", np.zeros((rows, 8), np.float32)), ("torch", torch.zeros(rows, 8)):
        sampler = tokendraw.Sampler(temperature=0.8, top_k=40, top_p=0.95, seed=1)
        added = in_a_loop(partial(sampler.sample, tiny)) - c_call(rows)
        print(f"A Sampler on {rows} rows of {name} logits adds {added:.1f} us")
