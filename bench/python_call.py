"""What a Python call costs. It needs the build of ./dev bench.

./dev engine transformers python bench/python_call.py"""

import ctypes as c
import statistics
import struct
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


def added_by_sampler(logits: Any) -> float:
    """Beside tkd_sample through ctypes, less what ctypes takes for a call that returns at once.
    The three take turns."""
    library, size = c.CDLL("build/bench/libtokendraw.so"), c.c_size_t
    params, batch, outputs, tokens = (c.create_string_buffer(1024) for _ in range(4))
    library.tkd_params_init(params, size(len(tokendraw._native.DEFAULT_PARAMS)))
    struct.pack_into("fid", params, 8, 0.8, 40, 0.95)
    address = c.c_void_p(np.asarray(logits).ctypes.data)
    library.tkd_batch_init(batch, size(128), address, *map(size, logits.shape), params)
    library.tkd_outputs_init(outputs, size(24), tokens, None)
    context = c.c_void_p()
    library.tkd_context_create(struct.pack("IIP", 16, 1, 0), c.byref(context))
    sampler = tokendraw.Sampler(temperature=0.8, top_k=40, top_p=0.95, seed=1, threads=1)
    calls = [
        partial(sampler.sample, logits),
        partial(library.tkd_sample, context, batch, outputs),
        partial(library.tkd_sample, c.c_void_p(), batch, outputs),
    ]
    if calls[1]() != 0:
        raise SystemExit("the C call failed")
    turns = [[timeit.timeit(call, number=200) * 5e3 for call in calls] for _ in range(301)]
    return statistics.median(ours - (in_c - idle) for ours, in_c, idle in turns)


for name, tiny in ("NumPy", np.zeros((1, 8), np.float32)), ("torch", torch.zeros(1, 8)):
    # The row is tiny, so this is all overhead.
    call = top_k_call(tiny)
    print(f"A call on {name} logits adds {in_a_loop(call):.1f} us, or {cold(call):.0f} us cold")

call = top_k_call(np.random.default_rng(0).normal(0, 3, (1, 128_256)).astype(np.float32))
print(f"One row of 128,256 takes {in_a_loop(call):.0f} us in a loop, and {cold(call):.0f} us cold")

for rows in (1, 16):
    for name, tiny in ("NumPy", np.zeros((rows, 8), np.float32)), ("torch", torch.zeros(rows, 8)):
        print(f"A Sampler on {rows} rows of {name} logits adds {added_by_sampler(tiny):.1f} us")
