"""What users see: the cost of a Python call, and tokens per second in real engines.

Run `./dev test engines transformers llama.cpp` first, then this with build/engines/bin/python.
"""

import statistics
import subprocess
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tokendraw
import torch
from tokendraw.transformers import generate
from transformers import AutoModelForCausalLM, AutoTokenizer

BUILD = Path(__file__).resolve().parent.parent / "build"
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT, TOKENS, ROUNDS = "Once upon a time", 24, 5


def time_python_call() -> None:
    """The row is tiny, so this is all overhead."""
    for name, logits in ("NumPy", np.zeros((1, 8), np.float32)), ("torch", torch.zeros(1, 8)):
        call = partial(tokendraw.sample, logits, temperature=0.8, top_k=40, top_p=0.95, seed=1)
        seconds = statistics.median(timeit.repeat(call, number=1000, repeat=51))
        print(f"A Python call on {name} logits: {seconds * 1e3:.1f} us")


def compare(title: str, ways: dict[str, Callable[[], float]]) -> None:
    """The ways take turns, so that a change in the machine's speed moves them alike."""
    rounds = [[way() for way in ways.values()] for _ in range(ROUNDS)]
    for name, rates in zip(ways, zip(*rounds, strict=True), strict=True):
        spread = f"{min(rates):.1f} to {max(rates):.1f}"
        print(f"{title}, {name}: {statistics.median(rates):.1f} tokens/s ({spread})", flush=True)


def transformers_rate(run: Callable[..., Any], inputs: Any) -> float:
    options = {"do_sample": True, "temperature": 0.8, "top_k": 40, "top_p": 0.95}
    start = time.perf_counter()
    run(**inputs, **options, max_new_tokens=TOKENS, eos_token_id=None)
    return len(inputs["input_ids"]) * TOKENS / (time.perf_counter() - start)


def llama_rate(mode: str, batch: int) -> float:
    program = BUILD / "llama-adapter/bindings/llama.cpp/llama_generate"
    command = [program, BUILD / "smollm2.gguf", PROMPT, mode, batch, TOKENS]
    done = subprocess.run(list(map(str, command)), capture_output=True, check=True)
    return float(done.stderr.split(b" tokens/s")[0].split()[-1])


def main() -> None:
    time_python_call()
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    for batch in (1, 32):
        inputs = tokenizer([PROMPT] * batch, return_tensors="pt")
        runs = {"stock": model.generate, "tokendraw": partial(generate, model)}
        compare(
            f"transformers, batch {batch}",
            {n: partial(transformers_rate, r, inputs) for n, r in runs.items()},
        )
        compare(
            f"llama.cpp, batch {batch}",
            {m: partial(llama_rate, m, batch) for m in ("stock", "chain", "fast")},
        )


if __name__ == "__main__":
    main()
