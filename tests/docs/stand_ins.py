"""The names that each page's Python takes for granted. A page that is not here needs none."""

import sys
from types import SimpleNamespace

import numpy as np
import tokendraw
import torch
from blocks import ROOT

LOGITS = np.load(ROOT / "data/gpt2.npy")[:2]


def for_python(monkeypatch):
    sampler = tokendraw.Sampler()
    sampler.sample(LOGITS)
    ending = np.float32([[0, 0, 0, 99]] * 2)
    head = torch.nn.Linear(8, 100)
    return {
        "tokendraw": tokendraw, "np": np, "logits": LOGITS, "position": 3,
        "prompt": [1, 2], "output": [3],
        "first_ids": [1], "second_ids": [2], "next_logits": lambda: ending, "end_of_text": 3,
        "sampler": sampler, "grammar_masks": np.full((2, 1571), -1, np.int32),
        "grammars": [SimpleNamespace(allows=lambda token: True)] * 2,
        "torch": torch, "head": head,
    }  # fmt: skip


def for_sampling(monkeypatch):
    parser = SimpleNamespace(accepts=lambda token: token % 2 == 0)
    return {"tokendraw": tokendraw, "logits": LOGITS, "parser": parser}


def for_slices(monkeypatch):
    if not torch.distributed.is_initialized():
        monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
        store = torch.distributed.HashStore()
        torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
    return {"shard": torch.randn(2, 128256), "rank": 0, "width": 128256, "position": 0}


def for_engines(monkeypatch):
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained("openai-community/gpt2")
    return {"model": model, "inputs": {"input_ids": torch.tensor([[464, 3290]])}}


def stand_ins(page, monkeypatch):
    make = getattr(sys.modules[__name__], f"for_{page.removeprefix('docs/')[:-3]}", None)
    return make(monkeypatch) if make else None
