"""llama-completion's own "sampling time", with and without the preloaded library; and the example's
stock and fast ways."""

from __future__ import annotations

import os
import re
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from common import BATCH, PROMPTS, ROOT, TOKENS, models, report

PROGRAMS = Path(os.environ["LLAMA_PROGRAMS"])
SETTINGS = {
    "defaults (top-k 40, top-p 0.95, min-p 0.05)": [],
    "top-k off": ["--top-k", "0"],
}
LONG = 4 * TOKENS


def figure(pattern: str, *command: object, **environment: str) -> float:
    done = subprocess.run(
        list(map(str, command)), env=os.environ | environment, stdin=subprocess.DEVNULL,
        capture_output=True, text=True, errors="replace", check=True,
    )  # fmt: skip
    return float(re.findall(pattern, done.stderr)[-1])


def completion(model: Path, flags: list[str], **environment: str) -> float:
    command = ["llama-completion", "-m", model, "-p", PROMPTS[0], "-n", LONG, "-no-cnv", "--perf"]
    pattern = r"sampling time = +([\d.]+) ms"
    return figure(pattern, *command, "--ignore-eos", *flags, **environment) / 1e3 / LONG


def example(model: Path, way: str, top_k: int) -> float:
    command = [PROGRAMS / "llama_generate", model, PROMPTS[0], way, BATCH, TOKENS // 2, 0.8, top_k]
    return figure(r"took ([\d.]+) us", *command) / 1e6 * BATCH


def in_turn(*ways: Callable[[], float]) -> list[list[float]]:
    return [list(times) for times in zip(*([way() for way in ways] for _ in range(3)), strict=True)]


def main() -> None:
    preload = str(PROGRAMS / "libtokendraw-llama.so")
    for vocab, folder in models().items():
        model = ROOT / f"build/model-{vocab}.gguf"
        if not model.exists():
            subprocess.run(
                [sys.executable, ROOT / "scripts/make_gguf.py", model, folder], check=True
            )
        for name, flags in SETTINGS.items():
            stock = partial(completion, model, flags)
            times = in_turn(stock, partial(stock, LD_PRELOAD=preload))
            report("llama.cpp, preloaded, batch 1", vocab, name, times[0], times[1])
        for name, top_k in ("top-k 40, top-p 0.95", 40), ("top-k off, top-p 0.95", 0):
            times = in_turn(*(partial(example, model, way, top_k) for way in ("stock", "fast")))
            report("llama.cpp, the fast way", vocab, name, times[0], times[1])
    subprocess.run([PROGRAMS / "llama_clone_time"], check=True)


if __name__ == "__main__":
    main()
