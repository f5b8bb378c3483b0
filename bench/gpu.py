"""The CUDA kernels beside a read, PyTorch and FlashInfer, each replayed in a CUDA graph:
./dev bench --gpu"""

import argparse
import statistics
import sys
from collections.abc import Callable, Iterator
from typing import Any

import tokendraw.torch
import torch
from tokendraw._sampling import plan_sample
from tokendraw.torch._device import DeviceCall

Way = Callable[[], Any]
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


def serving_mix(rows: int, vocab: int) -> dict[str, Any]:
    """As in workload.c."""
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


def by_tokendraw(logits: Any, options: dict[str, Any]) -> Way:
    """tkd_cuda_sample alone, once it has given the CPU's tokens."""
    call = DeviceCall(logits, {"seed": 1, **options})
    params, outputs = plan_sample(call, {})
    arrays, enqueue = call.prepare(params, outputs, None)
    enqueue()
    expected = tokendraw.torch.sample(logits.cpu(), seed=1, **options).tokens
    if not torch.equal(arrays["tokens"].cpu().long(), expected):
        sys.exit(f"The GPU's tokens are not the CPU's, with {', '.join(options)}.")
    return enqueue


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
    # Its batch-invariant calls need a key for each row.
    keys = torch.arange(len(logits), device="cuda")
    seeded = {"seed": keys, "offset": keys}
    # Only in this mode do its draws from logits take a temperature, and only Blackwell has it.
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
    """Its sampler with fixed-point sums, which needs a top-k."""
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
    way()  # which may compile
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


def fastest_of_peer(name: str, replays: int, *arguments: Any) -> str:
    """A table's cell. One failed way fails it, since that way may be the peer's fastest."""
    try:
        times = [microseconds(way, replays) for way in PEERS[name](*arguments)]
    except ModuleNotFoundError as error:
        print(f"SKIPPED {name}: {error}", file=sys.stderr)
        return "skipped"
    except Exception as error:  # FlashInfer compiles itself, and can fail in many ways
        print(f"FAILED {name}: {error!r:.200}", file=sys.stderr)
        return "failed"
    return f"{min(times):,.1f}" if times else ""


def table_rows(rows: int, vocab: int, replays: int) -> Iterator[list[str]]:
    for shape, dtype in INPUTS:
        logits = make_logits(rows, vocab, shape, dtype)
        read = min(microseconds(way, replays) for way in reads(logits))
        for title, options in {**CASES, "serving mix": serving_mix(rows, vocab)}.items():
            ours = microseconds(by_tokendraw(logits, options), replays)
            peers = [
                fastest_of_peer(name, replays, logits, options) if title in CASES else ""
                for name in PEERS
            ]
            figures = [f"{ours:,.1f}", f"{read:,.1f}", f"{ours / read:.2f}", *peers]
            yield [title, f"{shape}, {str(dtype).removeprefix('torch.')}", str(rows), *figures]


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="./dev bench --gpu", description=__doc__)
    parser.add_argument("--vocab", type=int, default=128_256)
    parser.add_argument("--batch", type=int, nargs="+", default=[1, 256])
    parser.add_argument("--replays", type=int, default=21)
    chosen = parser.parse_args(arguments)
    torch.manual_seed(0)
    print(f"{torch.cuda.get_device_name()}, V = {chosen.vocab:,}, µs per call\n")
    print(f"| Case | Rows | Batch | tokendraw | One read | Reads | {' | '.join(PEERS)} |")
    print("|---|---|" + "--:|" * (4 + len(PEERS)))
    for rows in chosen.batch:
        for cells in table_rows(rows, chosen.vocab, chosen.replays):
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
