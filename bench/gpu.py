"""The CUDA kernels beside a read, PyTorch and FlashInfer, each replayed in a CUDA graph; and the
whole calls from Python: ./dev bench --gpu"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tokendraw.torch
import torch
from tokendraw._sampling import plan_sample
from tokendraw.torch._device import DeviceCall
from tokendraw.torch._launch import stream_of

Way = Callable[[], Any]
REAL_ROWS = Path(__file__).resolve().parents[1] / "data/gpt2.npy"
MOST_REAL_ROWS_ALONE = 9
SLOPES = {"peaked": 2, "flat": 1}
CASES: dict[str, dict[str, Any]] = {
    "top-k 40, top-p 0.95": {"temperature": 0.8, "top_k": 40, "top_p": 0.95},
    "top-p 0.9": {"top_p": 0.9},
    "temperature alone": {"temperature": 0.8},
    "temperature alone, Gumbel": {"temperature": 0.8, "draw": "gumbel"},
}
INPUTS = [("peaked", torch.float32), ("flat", torch.float32), ("peaked", torch.bfloat16)]
CALLS_IN_A_GRAPH = 20  # so that the graph's own launch hardly counts


def make_logits(rows: int, vocab: int, shape: str, dtype: Any) -> Any:
    ranked = 20 - SLOPES[shape] * torch.arange(1, vocab + 1, device="cuda").log()
    noise, order = torch.rand(2, rows, vocab, device="cuda")
    return (ranked + (noise - 0.5) / 2).gather(-1, order.argsort()).to(dtype)


def inputs(rows: int, vocab: int, files: list[Path]) -> Iterator[tuple[str, list[Any]]]:
    """Yields a title and its batches. Real rows differ in cost, so a file gives several small
    batches, and the table shows their mean."""
    for shape, dtype in INPUTS:
        title = f"{shape}, {str(dtype).removeprefix('torch.')}"
        yield title, [make_logits(rows, vocab, shape, dtype)]
    for file in files:
        real = torch.from_numpy(np.load(file))
        count = min(max(len(real) // rows, 1), MOST_REAL_ROWS_ALONE)
        chosen = torch.arange(count * rows) * max(len(real) // (count * rows), 1) % len(real)
        title = f"{file.stem}, V = {real.shape[-1]:,}"
        yield title, [real[own].to("cuda") for own in chosen.split(rows)]


def with_history(rows: int, vocab: int, length: int) -> dict[str, Any]:
    history = torch.randint(vocab, (rows, length))
    return {**CASES["top-k 40, top-p 0.95"], "repetition_penalty": 1.1, "history": history}


def serving_mix(rows: int, vocab: int) -> dict[str, Any]:
    """The options of the serving mix, as in workload.c."""
    kinds = [(0, 0, 1, 0), (0.8, 40, 0.95, 0), (0.7, 0, 0.9, 0), (1, 0, 1, 0.05), (1, 0, 1, 0)]
    columns = zip(*(kinds[row % len(kinds)] for row in range(rows)), strict=True)
    biased = torch.randint(vocab, (rows, 8)).tolist()
    return {
        **dict(zip(("temperature", "top_k", "top_p", "min_p"), columns, strict=True)),
        "history": torch.randint(vocab, (rows, 512)),
        "repetition_penalty": 1.1,
        "frequency_penalty": [0 if row % 3 else 0.2 for row in range(rows)],
        "logit_bias": [dict(zip(ids, range(-4, 4), strict=True)) for ids in biased],
        "mask": [torch.rand(vocab) < 0.5 if row % 2 else None for row in range(rows)],
    }


def check(logits: Any, options: dict[str, Any], tokens: Any) -> None:
    expected = tokendraw.torch.sample(logits.cpu(), seed=1, **options).tokens
    if not torch.equal(tokens.cpu(), expected):
        sys.exit(f"The GPU's tokens are not the CPU's, with {', '.join(options)}.")


def by_tokendraw(logits: Any, options: dict[str, Any]) -> list[Way]:
    """tkd_cuda_sample alone, after a check that it gives the CPU's tokens."""
    call = DeviceCall(logits, {"seed": 1, **options})
    params, outputs = plan_sample(call, {})
    launch, _ = call.launch_with(params, call.resident, outputs)

    def enqueue() -> Any:
        return launch.run(logits, stream_of(logits.device.index))["tokens"]

    check(logits, options, enqueue())
    return [enqueue]


def reads(logits: Any) -> list[Way]:
    return [logits.max, logits.sum, lambda: logits.amax(-1)]


def by_pytorch(logits: Any, options: dict[str, Any]) -> list[Way]:
    def draw() -> Any:
        own, ids = logits.float(), None
        if "top_k" in options:
            own, ids = own.topk(options["top_k"])
        elif "top_p" in options:
            own, ids = own.sort(descending=True)
        probs = (own / options["temperature"] if "temperature" in options else own).softmax(-1)
        if "top_p" in options:
            probs = probs.masked_fill(probs.cumsum(-1) - probs >= options["top_p"], 0)
        chosen = (probs / torch.empty_like(probs).exponential_()).argmax(-1, keepdim=True)
        return chosen if ids is None else ids.gather(-1, chosen)

    return [draw]


def by_flashinfer(logits: Any, options: dict[str, Any]) -> list[Way]:
    from flashinfer import sampling

    temperature, top_k, top_p = (options.get(name) for name in ("temperature", "top_k", "top_p"))
    # FlashInfer's batch-invariant calls need a key for each row.
    keys = torch.arange(len(logits), device="cuda")
    seeded = {"seed": keys, "offset": keys}
    # Its draws from logits take a temperature only in batch-invariant mode, which needs Blackwell.
    invariant = {"batch_invariant": True, "temperature": temperature, **seeded}
    has_invariant = torch.cuda.get_device_capability()[0] == 10

    def probs() -> Any:
        return sampling.softmax(logits, temperature)

    if top_k:
        from_logits = sampling.top_k_top_p_sampling_from_logits
        return [
            lambda: sampling.top_k_top_p_sampling_from_probs(probs(), top_k, top_p, **seeded),
            lambda: from_logits(logits / temperature, top_k, top_p, **seeded),
            *[lambda: from_logits(logits, top_k, top_p, **invariant)] * has_invariant,
        ]
    if top_p:
        return [lambda: sampling.top_p_sampling_from_probs(probs(), top_p, **seeded)]
    return [
        lambda: sampling.sampling_from_probs(probs(), **seeded),
        lambda: sampling.sampling_from_logits(logits / temperature, **seeded),
        *[lambda: sampling.sampling_from_logits(logits, **invariant)] * has_invariant,
    ]


def by_flashinfer_deterministic(logits: Any, options: dict[str, Any]) -> list[Way]:
    """FlashInfer's sampler with fixed-point sums, which needs a top-k."""
    if "top_k" not in options:
        return []
    from flashinfer import cake_sampling, sampling

    def draw() -> Any:
        probs = sampling.softmax(logits, options["temperature"])
        return cake_sampling.top_k_top_p_sampling_from_probs(
            probs, options["top_k"], options["top_p"], philox_seed=1, philox_offset=0
        )

    return [draw]


PEERS = {
    "PyTorch": by_pytorch,
    "FlashInfer": by_flashinfer,
    "FlashInfer, deterministic": by_flashinfer_deterministic,
}


def microseconds(way: Way, replays: int) -> float:
    way()  # the first call may compile
    graph, times = torch.cuda.CUDAGraph(), []
    with torch.cuda.graph(graph):
        for _ in range(CALLS_IN_A_GRAPH):
            way()
    for _ in range(replays):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) * 1000 / CALLS_IN_A_GRAPH)
    return float(statistics.median(times))


def fastest(ways: Callable[..., list[Way]], replays: int, batches: list[Any], *more: Any) -> float:
    """The fastest way's microseconds, averaged over the batches; 0 if there is no way."""
    return statistics.mean(
        min((microseconds(way, replays) for way in ways(logits, *more)), default=0)
        for logits in batches
    )


def cell_of_peer(name: str, measure: Callable[[], float]) -> str:
    """If any of a peer's ways fails, its cell says so, since that way may be the fastest."""
    try:
        taken = measure()
    except ModuleNotFoundError as error:
        print(f"SKIPPED {name}: {error}", file=sys.stderr)
        return "skipped"
    except Exception as error:  # FlashInfer compiles itself, and can fail in many ways
        print(f"FAILED {name}: {error!r:.200}", file=sys.stderr)
        return "failed"
    return f"{taken:,.1f}" if taken else ""


def kernel_rows(rows: int, chosen: argparse.Namespace) -> Iterator[list[str]]:
    for kind, batches in inputs(rows, chosen.vocab, chosen.logits):
        vocab = batches[0].shape[-1]
        read = fastest(reads, chosen.replays, batches[:1])
        others = {
            "serving mix": serving_mix(rows, vocab),
            f"top-k and a history of {chosen.history:,}": with_history(rows, vocab, chosen.history),
        }
        for title, options in (CASES | others).items():
            ours = fastest(by_tokendraw, chosen.replays, batches, options)
            peers = [
                cell_of_peer(name, partial(fastest, ways, chosen.replays, batches, options))
                if title in CASES
                else ""
                for name, ways in PEERS.items()
            ]
            yield [
                title,
                kind,
                str(rows),
                f"{ours:,.1f}",
                f"{read:,.1f}",
                f"{ours / read:.2f}",
                *peers,
            ]


# ---- Whole calls from Python ----


def from_python(way: Way, replays: int) -> tuple[float, float]:
    """Microseconds until the call returns, and until the GPU has done its work too."""
    returned, done = [], []
    for _ in range(10 * replays):
        torch.cuda.synchronize()
        start = time.perf_counter()
        way()
        returned.append(time.perf_counter() - start)
        torch.cuda.synchronize()
        done.append(time.perf_counter() - start)
    return statistics.median(returned) * 1e6, statistics.median(done) * 1e6


def until_done(ways: Callable[..., list[Way]], replays: int, *arguments: Any) -> float:
    return min((from_python(way, replays)[1] for way in ways(*arguments)), default=0)


def python_rows(rows: int, chosen: argparse.Namespace) -> Iterator[list[str]]:
    logits = make_logits(rows, chosen.vocab, "peaked", torch.float32)
    top_k = CASES["top-k 40, top-p 0.95"]
    words = torch.randint(2**31, (rows, -(-chosen.vocab // 32)), dtype=torch.int32, device="cuda")
    history = with_history(rows, chosen.vocab, chosen.history)
    cases = {title: (options, dict[str, Any]()) for title, options in list(CASES.items())[:2]}
    cases["top-k and a new bitmask"] = top_k, {"bitmask": words}
    cases[f"top-k and a history of {chosen.history:,}"] = (
        history | {"history": history["history"].int().to("cuda")},
        {},
    )
    for title, (options, for_step) in cases.items():
        sampler = tokendraw.Sampler(seed=1, **options)
        on_host = {
            name: own.cpu() if torch.is_tensor(own) else own
            for name, own in (options | for_step).items()
        }
        check(logits, on_host, sampler.sample(logits, **for_step).tokens)
        ways: list[Way] = [
            partial(sampler.sample, logits, **for_step),
            partial(
                tokendraw.torch.sample, logits, seed=1, on_error="status", **options, **for_step
            ),
        ]
        ours = [f"{own:,.1f}" for way in ways for own in from_python(way, chosen.replays)]
        peers = [
            cell_of_peer(name, partial(until_done, own, chosen.replays, logits, options))
            if title in CASES
            else ""
            for name, own in PEERS.items()
        ]
        yield [title, str(rows), *ours, *peers]


def print_table(texts: list[str], figures: list[str], rows: Iterator[list[str]]) -> None:
    print(f"\n| {' | '.join([*texts, *figures])} |")
    print("|" + "---|" * len(texts) + "--:|" * len(figures))
    for cells in rows:
        print(f"| {' | '.join(cells)} |", flush=True)


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="./dev bench --gpu", description=__doc__)
    parser.add_argument("--vocab", type=int, default=128_256)
    parser.add_argument("--batch", type=int, nargs="+", default=[1, 256])
    parser.add_argument("--history", type=int, default=32_768, help="tokens in the long one")
    parser.add_argument(
        "--logits", type=Path, nargs="*", default=[REAL_ROWS], help="real rows, as .npy"
    )
    parser.add_argument("--replays", type=int, default=21)
    chosen = parser.parse_args(arguments)
    torch.manual_seed(0)
    print(f"{torch.cuda.get_device_name()}, V = {chosen.vocab:,} but for real rows, µs per call")
    print_table(
        ["Case", "Rows"],
        ["Batch", "tokendraw", "One read", "Reads", *PEERS],
        (cells for rows in chosen.batch for cells in kernel_rows(rows, chosen)),
    )
    print_table(
        ["From Python, until done"],
        ["Batch", "`Sampler` returns", "`Sampler`", "`sample` returns", "`sample`", *PEERS],
        (cells for rows in chosen.batch for cells in python_rows(rows, chosen)),
    )


if __name__ == "__main__":
    main(sys.argv[1:])
