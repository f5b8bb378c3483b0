"""Times the `stock` and `fast` modes of examples/llama_generate.c."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path

from common import BATCH, PROMPTS, TOKENS, gguf_of, models, report

PROGRAMS = Path(os.environ["LLAMA_PROGRAMS"])


def example(model: Path, way: str, top_k: int) -> float:
    command = [PROGRAMS / "llama_generate", model, PROMPTS[0], way, BATCH, TOKENS // 2, 0.8, top_k]
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, errors="replace", check=True
    )
    return float(re.findall(r"took ([\d.]+) us", done.stderr)[-1]) / 1e6 * BATCH


def in_turn(*ways: Callable[[], float]) -> list[list[float]]:
    return [list(times) for times in zip(*([way() for way in ways] for _ in range(3)), strict=True)]


def main() -> None:
    for vocab, folder in models().items():
        model = gguf_of(vocab, folder)
        for name, top_k in ("top-k 40, top-p 0.95", 40), ("top-k off, top-p 0.95", 0):
            times = in_turn(*(partial(example, model, way, top_k) for way in ("stock", "fast")))
            report("llama.cpp, the fast way", vocab, name, times[0], times[1])
    subprocess.run([PROGRAMS / "llama_clone_time"], check=True)


if __name__ == "__main__":
    main()
