"""The code blocks of docs/gpu.md run as they are written."""

import contextlib
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import tokendraw.torch
import torch

sys.path.append(str(Path(__file__).resolve().parents[3] / "tests/docs"))
from blocks import ROOT, blocks_of, run_c_fragment

PAGE = "docs/gpu.md"


def emulate_graphs(gpu, monkeypatch):
    @contextlib.contextmanager
    def capturing(graph):
        recorded = gpu.graph = []
        yield
        gpu.graph, graph.replay = None, lambda: [call() for call in recorded]

    monkeypatch.setattr(torch.cuda, "CUDAGraph", SimpleNamespace)
    monkeypatch.setattr(torch.cuda, "graph", capturing)


def test_the_python(gpu, calls, monkeypatch):
    if gpu:
        emulate_graphs(gpu, monkeypatch)
    logits = torch.randn(1, 64, device="cuda")
    names = {
        "tokendraw": tokendraw, "torch": torch, "logits": logits, "ids": [1, 2], "step": 0,
        "model": lambda ids: SimpleNamespace(logits=logits[:, None]),
        "masks": torch.full((1, 2), -1, dtype=torch.int32, device="cuda"),
    }  # fmt: skip
    assert {language for language, _ in blocks_of(PAGE)} == {"c", "python"}
    for language, code in blocks_of(PAGE):
        if language == "python":
            exec(code, names)
    assert calls["device"] > 100 and not calls["host"]


def test_the_c(tmp_path):
    library = Path(os.environ["EMULATED_LIBRARY"])
    flags = [f"-I{ROOT / 'cuda'}", library, library.parents[1] / "libtokendraw.so"]
    flags.append(f"-Wl,-rpath,{library.parent}:{library.parents[1]}")
    (code,) = (code for language, code in blocks_of(PAGE) if language == "c")
    run_c_fragment(code, PAGE, tmp_path, flags)
