"""`score` beside a trainer's PyTorch."""

import statistics
import time
from collections.abc import Callable, Sequence

import tokendraw.torch
import torch
from torch import Tensor

SHAPE, TEMPERATURE = (2, 33, 128_256), 0.8
Scores = tuple[Tensor, Tensor]  # the log-probabilities and the entropies
Way = Callable[[Tensor, Tensor], Scores]


def by_pytorch(logits: Tensor, labels: Tensor) -> Scores:
    """A row at a time, which keeps the temporaries in the cache and is PyTorch's faster way."""
    results = []
    for rows, own in zip(logits, labels, strict=True):
        for row, label in zip(rows, own, strict=True):
            logprobs = (row.float() / TEMPERATURE).log_softmax(-1)
            results.append((logprobs[label], -logprobs.exp().dot(logprobs)))
    logprob, entropy = (torch.stack(each) for each in zip(*results, strict=True))
    return logprob, entropy


def by_pytorch_at_once(logits: Tensor, labels: Tensor) -> Scores:
    logprobs = (logits.float() / TEMPERATURE).log_softmax(-1)
    return logprobs.gather(-1, labels[..., None]), -(logprobs.exp() * logprobs).sum(-1)


def by_tokendraw(logits: Tensor, labels: Tensor) -> Scores:
    scores = tokendraw.torch.score(
        logits, labels, temperature=TEMPERATURE, logprobs_mode="untruncated", rank=False, threads=1
    )
    return scores.logprob, scores.entropy


def with_backward(way: Way) -> Way:
    def step(logits: Tensor, labels: Tensor) -> Scores:
        leaf = logits.detach().requires_grad_()
        logprob, entropy = way(leaf, labels)
        (logprob.sum() + 0.01 * entropy.sum()).backward()
        return logprob, entropy

    return step


def microseconds_per_row(ways: Sequence[Way], logits: Tensor, labels: Tensor) -> list[float]:
    """Each way's median. The ways take turns, so that a disturbance affects them all."""
    seconds: list[list[float]] = [[] for _ in ways]
    for _ in range(21):
        for way, own in zip(ways, seconds, strict=True):
            start = time.perf_counter()
            way(logits, labels)
            own.append(time.perf_counter() - start)
    return [statistics.median(own) * 1e6 / labels.numel() for own in seconds]


def main() -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    ranked = 20 - 2 * torch.arange(1, SHAPE[-1] + 1).log()
    whole = (ranked + (torch.rand(SHAPE) - 0.5) / 2).gather(-1, torch.rand(SHAPE).argsort())
    print("| Logits | Passes | µs per row | PyTorch, at once | a row at a time | Times as fast |")
    print("|---|---|--:|--:|--:|--:|")
    for dtype in (torch.float32, torch.bfloat16):
        logits = whole.to(dtype)[:, :-1]
        drawn = tokendraw.torch.sample(logits, temperature=TEMPERATURE).tokens
        forward: list[Way] = [by_tokendraw, by_pytorch_at_once, by_pytorch]
        for name, ways in ("forward", forward), ("both", [with_backward(way) for way in forward]):
            ours, *theirs = microseconds_per_row(ways, logits, drawn)
            figures = " | ".join(f"{each:,.0f}" for each in (ours, *theirs))
            print(f"| {str(dtype)[6:]} | {name} | {figures} | {min(theirs) / ours:.1f} |")


if __name__ == "__main__":
    main()
