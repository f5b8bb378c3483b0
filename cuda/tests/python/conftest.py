"""These tests run on a GPU if there is one, and otherwise on the emulation, in EMULATED_LIBRARY."""

import collections
import contextlib
import ctypes
import os
from functools import partial

import numpy as np
import pytest
import torch
from pretend_gpu import pretending
from tokendraw import _adapters, _native
from tokendraw._call import Call
from tokendraw._schema import PARAMS_DTYPE
from tokendraw.torch import _host, _library

HAS_GPU = torch.cuda.is_available()
FOLLOWED = ["uniforms", "bias", "bitmask", "counts"]
FOLLOWED += ["prompt", "output", "allowed", "banned", "query"]


def pytest_terminal_summary(terminalreporter):
    where = torch.cuda.get_device_name() if HAS_GPU else "the emulation. SKIPPED them on a GPU"
    terminalreporter.write_line(f"The package's tests ran on {where}.")


@pytest.fixture(autouse=True)
def gpu(monkeypatch):
    _library.cuda_library.cache_clear()
    _host.warn_of_copies.cache_clear()
    _adapters.hand_back.cache_clear()
    if HAS_GPU:
        yield None
        return
    monkeypatch.setenv("TOKENDRAW_CUDA_LIBRARY", os.environ["EMULATED_LIBRARY"])
    with pretending(monkeypatch) as pretended:
        yield pretended


def read(address, count, dtype):
    return np.frombuffer(ctypes.string_at(address, count * np.dtype(dtype).itemsize), dtype)


def assert_all_on_device(gpu, launch, batch, outputs, more):
    """Checks each address, since the emulated kernels, unlike a GPU, can read host memory."""
    addresses = [launch.workspace, launch.wide_tokens, batch["logits"]]
    addresses += [batch.get(name) for name in ("params", "row_indices", "row_pointers")]
    addresses += [value for value in outputs.values() if value > _native.MAX_LIST]
    if "row_pointers" in batch:
        addresses += read(batch["row_pointers"], batch["rows"], np.uintp).tolist()
    sets = []
    if "params" in batch:
        sets = read(batch["params"], batch["params_count"], PARAMS_DTYPE)
    elif not isinstance(more, _library.StepStruct):
        sets = read(ctypes.c_void_p.from_buffer(launch, 40).value, 1, PARAMS_DTYPE)
    addresses += [int(own[field]) for own in sets for field in FOLLOWED]
    if isinstance(more, _library.StepStruct):
        samplers = read(
            more.samplers, batch.get("row_index_count", batch["rows"]), np.uintp
        ).tolist()
        addresses += [more.samplers, more.bitmasks, *samplers]
        addresses += [more.temperature, more.top_k, more.top_p, more.min_p]
        for sampler in filter(None, samplers):
            (own,) = read(sampler + 40, 1, PARAMS_DTYPE)
            addresses += [int(own[field]) for field in FOLLOWED if field != "output"]
            addresses += read(sampler + 24, 1, np.uintp).tolist()
    else:
        addresses.append(more)
    assert all(gpu.holds(address) for address in addresses if address)
    assert launch.stream == gpu.stream


def frozen(argument):
    return (
        dict(argument) if isinstance(argument, dict) else type(argument).from_buffer_copy(argument)
    )


@pytest.fixture
def calls(gpu, monkeypatch):
    """How many calls went to the device, and how many rows to the host."""
    counts, enqueue, run = collections.Counter(), _library.Library.enqueue, Call.run

    def on_device(library, *arguments):
        counts["device"] += 1
        if gpu:
            assert_all_on_device(gpu, *arguments)
        if gpu and gpu.graph is not None:
            gpu.graph.append(partial(enqueue, library, *map(frozen, arguments)))
        else:
            enqueue(library, *arguments)

    def on_host(call, *rest):
        counts["host"] += call.logits.rows
        return run(call, *rest)

    monkeypatch.setattr(_library.Library, "enqueue", on_device)
    monkeypatch.setattr(Call, "run", on_host)
    return counts


@pytest.fixture
def capture(gpu, calls):
    """capture(function) captures a graph, and returns the function's result and a function that
    replays the graph. The emulation replays only the library's calls."""

    def on_gpu(function):
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            return function(), graph.replay

    def emulated(function):
        graph = gpu.graph = []
        waits, gpu.stream = gpu.waits, gpu.stream + 1
        try:
            return function(), lambda: [call() for call in graph]
        finally:
            gpu.graph, gpu.stream = None, gpu.stream - 1
            assert gpu.waits == waits

    return emulated if gpu else on_gpu


@pytest.fixture
def never_waiting(gpu):
    @contextlib.contextmanager
    def block():
        if gpu:
            before = gpu.waits
            yield
            assert gpu.waits == before
            return
        torch.cuda.set_sync_debug_mode("error")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode("default")

    return block


@pytest.fixture
def without_cuda(monkeypatch, tmp_path):
    monkeypatch.delenv("TOKENDRAW_CUDA_LIBRARY", raising=False)
    monkeypatch.setattr(_native, "__file__", str(tmp_path / "_native.so"))
