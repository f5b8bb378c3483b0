"""What the timings inside engines share: two models, a clock that takes turns, and a table."""

from __future__ import annotations

import json
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPTS = [line.strip() for line in (ROOT / "data/prompts.txt").read_text().splitlines()]
BATCH, TOKENS = 16, 64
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
    """A folder for each vocabulary size."""
    from huggingface_hub import snapshot_download

    wide = ROOT / "build/wide-model"
    if not (wide / "tokenizer.json").exists():
        _write_wide_model(wide, 150_000)
    patterns = ["*.json", "*.txt", "model.safetensors"]
    return {49_152: snapshot_download(SMOLLM2, allow_patterns=patterns), 150_000: str(wide)}


def taking_turns(stock: Callable[..., Any], ours: Callable[..., Any], rows: Any) -> Any:
    """For an engine's worker: samples each way in turn, and appends the times of full batches to
    a file. `rows` gives the batch size from the arguments."""
    calls = 0

    def timed(*arguments: Any, **keywords: Any) -> Any:
        nonlocal calls
        calls += 1
        start = time.perf_counter()
        result = (stock, ours)[calls % 2](*arguments, **keywords)
        seconds = time.perf_counter() - start
        if rows(*arguments) == BATCH:
            with TIMES.open("a") as times:
                print(json.dumps([calls % 2, seconds]), file=times)
        return result

    return timed


def time_turns(generate: Callable[[], object]) -> list[list[float]]:
    TIMES.write_text("")
    generate()
    entries = [json.loads(line) for line in TIMES.read_text().splitlines()]
    return [[seconds for turn, seconds in entries if turn == way] for way in (0, 1)]


def report(title: str, vocab: int, setting: str, stock: list[float], ours: list[float]) -> None:
    before, after = (statistics.median(seconds) * 1e6 for seconds in (stock, ours))
    row = (
        f"| {title} | {vocab:,} | {setting} | {before:,.0f} | {after:,.0f} | {before / after:.1f} |"
    )
    with open(os.environ.get("ENGINE_TABLE", "/dev/stdout"), "a") as table:
        print(row, file=table)
