"""These tests run on a GPU if there is one, and otherwise on the emulation, in EMULATED_LIBRARY."""

import collections
import contextlib
import ctypes
import os

import numpy as np
import pytest
import torch
from pretend_gpu import STREAM, pretending
from tokendraw import _native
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
    if HAS_GPU:
        yield None
        return
    monkeypatch.setenv("TOKENDRAW_CUDA_LIBRARY", os.environ["EMULATED_LIBRARY"])
    with pretending(monkeypatch) as pretended:
        yield pretended


def assert_all_on_device(gpu, stream, workspace, batch, outputs, scored):
    """The emulated kernels could read the host's memory too."""
    size = batch["params_count"] * PARAMS_DTYPE.itemsize
    sets = np.frombuffer(ctypes.string_at(batch["params"], size), PARAMS_DTYPE)
    rows = np.frombuffer(ctypes.string_at(batch["row_pointers"], batch["rows"] * 8), np.uintp)
    addresses = [workspace[0], batch["params"], batch.get("row_indices"), scored, *rows.tolist()]
    addresses += [value for value in outputs.values() if value > _native.MAX_LIST]
    addresses += [address for field in FOLLOWED for address in sets[field].tolist()]
    assert all(gpu.holds(address) for address in addresses if address)
    assert stream == STREAM


@pytest.fixture
def calls(gpu, monkeypatch):
    """How many calls went to the device, and how many rows to the host."""
    counts, enqueue, run = collections.Counter(), _library.Library.enqueue, Call.run

    def on_device(library, *arguments):
        counts["device"] += 1
        if gpu:
            assert_all_on_device(gpu, *arguments)
        enqueue(library, *arguments)

    def on_host(call, *rest):
        counts["host"] += call.logits.rows
        return run(call, *rest)

    monkeypatch.setattr(_library.Library, "enqueue", on_device)
    monkeypatch.setattr(Call, "run", on_host)
    return counts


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
