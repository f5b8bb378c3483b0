"""bench/gpu.py runs to its end. Nothing here is a timing."""

import contextlib
import runpy
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import torch

BENCHMARK = Path(__file__).resolve().parents[3] / "bench/gpu.py"


def test_it_checks_and_reports_each_case(gpu, monkeypatch, capsys, calls, tmp_path):
    if gpu:
        event = mock.Mock(elapsed_time=lambda end: 1.0)
        monkeypatch.setattr(torch.cuda, "Event", lambda enable_timing: event)
        monkeypatch.setattr(torch.cuda, "CUDAGraph", mock.Mock)
        monkeypatch.setattr(torch.cuda, "graph", contextlib.nullcontext)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "No GPU")
    benchmark = runpy.run_path(BENCHMARK)
    np.save(tmp_path / "real.npy", np.load(benchmark["REAL_ROWS"])[:4, :90])
    sizes = ["--vocab", "100", "--batch", "2", "--history", "50", "--replays", "1"]
    benchmark["main"]([*sizes, "--logits", str(tmp_path / "real.npy")])
    _, *tables = capsys.readouterr().out.split("\n\n")
    kernels, calls_from_python = (
        [row.split(" | ") for row in own.splitlines()[2:]] for own in tables
    )
    assert (len(kernels), len(calls_from_python)) == (24, 4) and calls["device"] >= 28
    assert kernels[-1][:2] == ["| top-k and a history of 50", "real, V = 90"]
    assert sum(bool(row[6]) and float(row[6]) > 0 for row in kernels) == 16  # PyTorch's


def test_a_peer_that_fails_in_one_way_is_shown_as_failed(capsys):
    def refuse():
        raise ValueError("no such kernel")

    benchmark = runpy.run_path(BENCHMARK)
    measure = partial(benchmark["fastest"], lambda logits: [refuse], 1, [None])
    assert benchmark["cell_of_peer"]("Broken", measure) == "failed"
    assert "no such kernel" in capsys.readouterr().err
