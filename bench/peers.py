"""Times the Python peers that this interpreter has, on one thread. timing.py starts it.

Reads a JSON request. Writes a line of JSON with the peers' versions, and then one for each setup,
with each peer's microseconds per row.
"""

from __future__ import annotations

import contextlib
import importlib.metadata
import importlib.util
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

Options = dict[str, Any]
Sampler = Callable[[Any], object]
PLAIN = {"temperature", "top_k", "top_p"}


def numpy_argmax(options: Options, extra: str, batch: int, vocab: int) -> Sampler | None:
    if options == {"temperature": 0} and extra == "-":
        return lambda logits: logits.argmax(-1)
    return None


def torch_topk(options: Options, extra: str, batch: int, vocab: int) -> Sampler | None:
    """What a careful PyTorch user writes: top-k first, and the rest on k values."""
    import torch

    if "top_k" not in options or extra != "-" or set(options) - PLAIN - {"logprobs"}:
        return None

    def sample(array: Any) -> object:
        logits = torch.from_numpy(array)
        values, ids = logits.topk(min(options["top_k"], vocab))
        probs = (values / options.get("temperature", 1)).softmax(-1)
        probs = probs * (probs.cumsum(-1) - probs < options.get("top_p", 2))
        if "logprobs" in options:
            values = values[:, : options["logprobs"]] - logits.logsumexp(-1, keepdim=True)
        return ids.gather(1, probs.multinomial(1)), values

    return sample


def torch_best(options: Options, extra: str, batch: int, vocab: int) -> Sampler | None:
    import torch

    if extra == "probs":
        return lambda array: (torch.from_numpy(array) / options["temperature"]).softmax(-1)
    if extra == "logprob":  # of given tokens, so PyTorch is spared the draw
        tokens = torch.randint(vocab, (batch, 1))
        return lambda array: torch.from_numpy(array).log_softmax(-1).gather(1, tokens)
    return torch_topk(options, extra, batch, vocab)


def transformers_chain(options: Options, extra: str, batch: int, vocab: int) -> Sampler | None:
    import torch
    import transformers

    keep = {"min_tokens_to_keep": options.get("min_keep", 1)}
    makers: dict[str, Callable[[Any], Any]] = {
        "repetition_penalty": transformers.RepetitionPenaltyLogitsProcessor,
        "no_repeat_ngram_size": transformers.NoRepeatNGramLogitsProcessor,
        "temperature": lambda value: transformers.TemperatureLogitsWarper(float(value)),
        "top_h": transformers.TopHLogitsWarper,
        "top_k": transformers.TopKLogitsWarper,
        "top_p": lambda value: transformers.TopPLogitsWarper(value, **keep),
        "min_p": transformers.MinPLogitsWarper,
        "typical_p": transformers.TypicalLogitsWarper,
        "epsilon_cutoff": transformers.EpsilonLogitsWarper,
        "eta_cutoff": transformers.EtaLogitsWarper,
    }
    if extra == "beam":
        return lambda array: torch.from_numpy(array).log_softmax(-1).view(-1, 4 * vocab).topk(8)
    unknown = set(options) - set(makers) - {"min_keep", "preset"}
    if unknown or extra not in ("-", "history", "history+words"):
        return None
    steps = [make(options[name]) for name, make in makers.items() if options.get(name)]
    history = torch.randint(vocab, (batch, 512))
    if "words" in extra:
        words = [history[0, 3 * i : 3 * i + 1 + i % 3].tolist() for i in range(100)]
        steps.append(transformers.NoBadWordsLogitsProcessor(words))

    def sample(array: Any) -> object:
        scores = torch.from_numpy(array)
        for step in steps:
            scores = step(history, scores)
        if options.get("temperature") == 0:
            return scores.argmax(-1)
        return scores.softmax(-1).multinomial(1)

    return sample


def vllm_compiled(options: Options, extra: str, batch: int, vocab: int) -> Sampler | None:
    """vLLM's C++ filters and the faster of its two C++ draws, called with nothing around them."""
    if set(options) - PLAIN - {"draw"} or extra != "-":
        return None
    import torch

    ops, temperature = torch.ops._C, options.get("temperature", 1)
    if temperature == 0:
        return lambda array: ops.greedy_argmax(torch.from_numpy(array))
    k = torch.full((batch,), min(options.get("top_k", vocab), vocab), dtype=torch.int32)
    p = torch.full((batch,), float(options.get("top_p", 1)))
    seeds = torch.arange(batch)

    def sample(array: Any) -> object:
        logits = torch.from_numpy(array) / temperature  # also the copy that the filters write to
        if "top_k" in options:
            ops.cpu_topk_topp_sampling(logits, k, p)
        elif "top_p" in options:
            ops.cpu_topp_sampling(logits, p)
        return ops.fused_gumbel_argmax(logits, seeds)

    return sample


def is_present(name: str) -> bool:
    """vLLM counts only with the CPU operators that scripts/setup/build_vllm.py compiles."""
    spec = importlib.util.find_spec(name)
    if name != "vllm" or not spec or not spec.origin:
        return spec is not None
    operators = Path(spec.origin).with_name("_C_AVX2.abi3.so")
    if operators.exists():
        importlib.import_module("torch").ops.load_library(operators)
    return operators.exists()


PEERS = {
    "numpy": numpy_argmax,
    "torch": torch_best,
    "transformers": transformers_chain,
    "vllm": vllm_compiled,
}


def microseconds_per_row(
    sample: Sampler, pool: Any, batch: int, is_file: bool, seconds: float
) -> float:
    """As in timing.c, a file's batches come in turn, are read into the cache, and have a mean."""
    sample(pool[:batch])
    times: list[float] = []
    began = time.perf_counter()
    while not times or time.perf_counter() < began + seconds:
        first = (len(times) + 1) * (batch if is_file else 5) % (len(pool) - batch + 1)
        rows = pool[first : first + batch]
        if is_file:
            rows.max()
        start = time.perf_counter()
        sample(rows)
        times.append(time.perf_counter() - start)
    return (statistics.fmean(times) if is_file else statistics.median(times)) / batch * 1e6


def measure(request: dict[str, Any]) -> Iterator[dict[str, Any]]:
    names = [name for name in PEERS if name not in request["skip"] and is_present(name)]
    yield {name: importlib.metadata.version(name) for name in names}
    pools: dict[str, Any] = {}  # only the last
    for setup in request["setups"] if names else ():
        source, batch, vocab = setup["source"], setup["batch"], setup["vocab"]
        if source not in pools:
            dump = [request["binary"], "--dump"]
            raw = subprocess.check_output(dump, input=setup["job"].encode())
            pools = {source: np.frombuffer(raw, np.float32).reshape(-1, vocab).copy()}
        times = {}
        for name in names:
            sample = PEERS[name](setup["options"], setup["extra"], batch, vocab)
            if sample is not None:
                timing = sample, pools[source], batch, setup["is_file"], request["seconds"]
                times[name] = min(microseconds_per_row(*timing) for _ in range(request["rounds"]))
        yield times


if __name__ == "__main__":
    answers = sys.stdout
    with contextlib.redirect_stdout(sys.stderr):  # the peers log there
        for answer in measure(json.load(sys.stdin)):
            print(json.dumps(answer), file=answers, flush=True)
