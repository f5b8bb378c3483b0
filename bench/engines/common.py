"""What the timings inside engines share: two models, a timer for each sampler, and a table."""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from bare_call import bare_seconds

if TYPE_CHECKING:
    from torch import Tensor

T = TypeVar("T")
STOCK, OURS, BARE = range(3)
ROOT = Path(__file__).resolve().parents[2]
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPTS = [line.strip() for line in (ROOT / "data/prompts.txt").read_text().splitlines()]
BATCH, TOKENS, STEPS_IN_A_TURN = 16, 96, 8
TIMES = ROOT / "build/engine-times.jsonl"


def prompts(count: int) -> list[str]:
    return [PROMPTS[i % len(PROMPTS)] for i in range(count)]


def _write_wide_model(folder: Path, vocab: int) -> None:
    """Two random layers, whose logits have a standard deviation of 4."""
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(SMOLLM2)
    config = AutoConfig.from_pretrained(
        SMOLLM2, vocab_size=vocab, num_hidden_layers=2, tie_word_embeddings=False
    )
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(config, dtype=torch.float32)
    model.lm_head.weight.data.normal_(0, 4 / config.hidden_size**0.5)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    described = json.loads((folder / "tokenizer.json").read_text())
    described["model"]["vocab"] |= {f"word{id}": id for id in range(len(tokenizer), vocab)}
    (folder / "tokenizer.json").write_text(json.dumps(described))


def models() -> dict[int, str]:
    """The folder of a model for each vocabulary size."""
    from huggingface_hub import snapshot_download

    wide = ROOT / "build/wide-model"
    if not (wide / "tokenizer.json").exists():
        _write_wide_model(wide, 150_000)
    patterns = ["*.json", "*.txt", "model.safetensors"]
    return {49_152: snapshot_download(SMOLLM2, allow_patterns=patterns), 150_000: str(wide)}


def gguf_of(vocab: int, folder: str) -> Path:
    model = ROOT / f"build/model-{vocab}.gguf"
    if not model.exists():
        subprocess.run(
            [sys.executable, ROOT / "scripts/data/make_gguf.py", model, folder], check=True
        )
    return model


def taking_turns(
    stock: Callable[..., T], ours: Callable[..., T], logits_in: Callable[..., Tensor], preset: str
) -> Callable[..., T]:
    """For an engine's worker: samples as stock, as ours and by the bare C call in turn, and appends
    the times of full batches to a file. `logits_in` finds the logits among the arguments."""
    calls = 0
    settings: dict[str, float] = {}

    def timed(*arguments: object, **keywords: object) -> T:
        nonlocal calls, settings
        calls += 1
        way, is_first = calls // STEPS_IN_A_TURN % 3, calls % STEPS_IN_A_TURN == 0
        if way == BARE and settings:
            logits = logits_in(*arguments).numpy()
            seconds = bare_seconds(
                logits, preset, 1, int(settings["top_k"]), settings["top_p"], "gumbel"
            )
            result = ours(*arguments, **keywords)
        else:
            start = time.perf_counter()
            result = (ours if way else stock)(*arguments, **keywords)
            seconds = time.perf_counter() - start
        if len(logits_in(*arguments)) == BATCH and TIMES.exists():
            settings = json.loads(TIMES.read_text().partition("\n")[0])
            if not is_first:  # in a turn's first step, ours catches up with stock's tokens
                with TIMES.open("a") as times:
                    print(json.dumps([way, seconds]), file=times)
        return result

    return timed


def time_turns(
    generate: Callable[[], object], settings: Mapping[str, float]
) -> tuple[list[float], list[float], float]:
    """Runs `generate`, and returns the last three arguments of `report`. The first line of TIMES
    tells the worker the settings."""
    TIMES.write_text(json.dumps({"top_k": 0, "top_p": 1, **settings}) + "\n")
    generate()
    entries = [json.loads(line) for line in TIMES.read_text().splitlines()[1:]]
    TIMES.unlink()
    stock, ours, bare = (
        [own for turn, own in entries if turn == way] for way in (STOCK, OURS, BARE)
    )
    return stock, ours, times_bare(ours, bare)


def times_bare(ours: list[float], bare: list[float]) -> float:
    return statistics.median(ours) / statistics.median(bare)


def report(
    title: str, vocab: int, setting: str, stock: list[float], ours: list[float], ratio: float = 0
) -> None:
    """Adds a row to the table. `ratio` is our time over the bare C call's, from `times_bare`."""
    before, after = (statistics.median(seconds) * 1e6 for seconds in (stock, ours))
    cells = [
        title,
        f"{vocab:,}",
        setting,
        f"{before:,.0f}",
        f"{after:,.0f}",
        f"{before / after:.1f}",
    ]
    with open(os.environ.get("ENGINE_TABLE", "/dev/stdout"), "a") as table:
        print("|", " | ".join([*cells, f"{ratio:.2f}" if ratio else ""]), "|", file=table)
