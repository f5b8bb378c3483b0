"""Times llama-server through its HTTP interface: stock, preloaded and built in."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from common import ROOT, gguf_of, models
from servers import serve
from throughput import CLIENTS, SCHEMA, Run, chat, in_turn, report

PROGRAMS = Path(os.environ["LLAMA_PROGRAMS"])
WAYS = [
    ("llama-server", ""),
    ("llama-server", PROGRAMS / "libtokendraw-llama.so"),
    (os.environ["LLAMA_BUILT_IN"], ""),
]
SETTINGS: dict[str, dict[str, object]] = {
    "defaults": {},
    "top-k off": {"top_k": 0},
    "`n_probs` 5": {"n_probs": 5},
    "a JSON schema": {"json_schema": SCHEMA},
}
TOKENS, ROUNDS = 64, 5  # for each client

Generate = Callable[[Mapping[str, object], int, int], Run]


def quantized(vocab: int, folder: str) -> Path:
    model = ROOT / f"build/model-{vocab}-q8.gguf"
    if not model.exists():
        command = ["llama", "quantize", str(gguf_of(vocab, folder)), str(model), "Q8_0"]
        subprocess.run(command, check=True, capture_output=True)
    return model


@contextmanager
def timed_server(program: str, preload: object, model: Path) -> Iterator[Generate]:
    command = [program, "-m", model, "-np", max(CLIENTS), "-c", 4096, "--cache-ram", 0]
    preloads = f"{PROGRAMS / 'libllama_timer.so'} {preload}"
    with tempfile.NamedTemporaryFile() as timer:
        timer.truncate(8)

        def sampling_seconds() -> float:
            return int.from_bytes(Path(timer.name).read_bytes(), sys.byteorder) / 1e9

        def client(settings: Mapping[str, object], seed: int, number: int) -> None:
            """The client asks again if a reply ends early, so that the slots stay busy."""
            messages = chat(number, "json_schema" in settings)
            prompt = server.post("/apply-template", {"messages": messages})["prompt"]
            left = TOKENS
            while left > 0:
                body = {"prompt": prompt, "n_predict": left, "id_slot": number, **settings}
                reply = server.post("/completion", body | {"seed": 1000 * seed + left})
                left -= reply["tokens_predicted"]

        def generate(settings: Mapping[str, object], clients: int, seed: int) -> Run:
            sampled, start = sampling_seconds(), time.perf_counter()
            with ThreadPoolExecutor(clients) as pool:
                list(pool.map(partial(client, settings, seed), range(clients)))
            return Run(clients * TOKENS, time.perf_counter() - start, sampling_seconds() - sampled)

        with serve(command, LD_PRELOAD=preloads, LLAMA_TIMER_FILE=timer.name) as server:
            yield generate


def main() -> None:
    for vocab, folder in models().items():
        # The wide model is random, so it cannot write JSON.
        names = list(SETTINGS) if vocab == 49_152 else ["defaults"]
        with ExitStack() as stack:
            model = quantized(vocab, folder)
            ways = [stack.enter_context(timed_server(*way, model)) for way in WAYS]
            for name in names:
                for clients in CLIENTS:
                    runs = [partial(way, SETTINGS[name], clients) for way in ways]
                    rounds = ROUNDS if clients > 1 else 3 * ROUNDS
                    report(["llama-server", f"{vocab:,}", name, clients], in_turn(runs, rounds))


if __name__ == "__main__":
    main()
