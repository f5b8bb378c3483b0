"""That the benchmark runs to its end. Nothing here is a timing."""

import contextlib
import runpy
from pathlib import Path
from unittest import mock

import torch

BENCHMARK = Path(__file__).resolve().parents[3] / "bench/gpu.py"


def test_it_checks_and_reports_each_case(gpu, monkeypatch, capsys, calls):
    if gpu:
        event = mock.Mock(elapsed_time=lambda end: 1.0)
        monkeypatch.setattr(torch.cuda, "Event", lambda enable_timing: event)
        monkeypatch.setattr(torch.cuda, "CUDAGraph", mock.Mock)
        monkeypatch.setattr(torch.cuda, "graph", contextlib.nullcontext)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "No GPU")
    runpy.run_path(BENCHMARK)["main"](["--vocab", "100", "--batch", "2", "--replays", "1"])
    rows = [line.split(" | ") for line in capsys.readouterr().out.splitlines()[4:]]
    assert len(rows) == 15 and calls["device"] >= 15
    assert all(float(row[6]) > 0 for row in rows if "mix" not in row[0])


def test_a_peer_that_fails_in_one_way_is_shown_as_failed(capsys):
    def refuse():
        raise ValueError("no such kernel")

    benchmark = runpy.run_path(BENCHMARK)
    benchmark["PEERS"]["Broken"] = lambda: [refuse]
    assert benchmark["fastest_of_peer"]("Broken", 1) == "failed"
    assert "no such kernel" in capsys.readouterr().err
