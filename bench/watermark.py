"""The watermark on a model's own text: how well it is detected, and its time beside vLLM's."""

import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tokendraw
import torch
from tokendraw import Options
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoTokenizer
from typing_extensions import Unpack
from vllm.v1.watermarking.gumbel import GumbelWatermarker

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPTS = (Path(__file__).resolve().parents[1] / "data/chat_prompts.txt").read_text().splitlines()
SETTINGS: dict[str, Options] = {
    "T = 1": {"temperature": 1.0},
    "T = 0.7, top-p 0.9": {"temperature": 0.7, "top_p": 0.9},
    "T = 0.2, top-p 0.9": {"temperature": 0.2, "top_p": 0.9},
}
LENGTHS, OTHER_KEYS, LEVELS = (16, 32, 64, 128), 5000, (1e-2, 1e-3, 1e-4)


def generate(rows: list[Options]) -> tuple[Tensor, Tensor]:
    """A text for each row's options, over the prompts in turn; and the first rows' logits."""
    tokenizer = AutoTokenizer.from_pretrained(MODEL, padding_side="left")
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    chats = [[{"role": "user", "content": PROMPTS[i % len(PROMPTS)]}] for i in range(len(rows))]
    inputs = tokenizer.apply_chat_template(
        chats, add_generation_prompt=True, padding=True, return_tensors="pt"
    )
    sampler = tokendraw.Sampler(seed=0, banned=[tokenizer.eos_token_id])
    for options in rows:
        sampler.add(**options)
    ids, mask, cache = inputs["input_ids"], inputs["attention_mask"], None
    texts, kept = [], []
    for _ in range(LENGTHS[-1]):
        positions = (mask.cumsum(1) - 1).clamp(min=0)[:, -ids.shape[1] :]
        output = model(ids, mask, position_ids=positions, past_key_values=cache, logits_to_keep=1)
        logits, cache = output.logits[:, -1], output.past_key_values
        ids = torch.from_numpy(sampler.sample(logits).tokens)[:, None]
        mask = torch.cat([mask, torch.ones_like(ids)], 1)
        texts.append(ids)
        kept.append(logits[: len(PROMPTS)].clone())
    return torch.cat(texts, 1), torch.stack(kept)


def print_power(texts: Tensor) -> None:
    """Text i was marked with the key i."""
    print("| Found at p < 0.001, after |", " | ".join(map(str, LENGTHS)), "|")
    print("|---|" + "--:|" * len(LENGTHS))
    for index, title in enumerate(SETTINGS):
        rows = range(index * len(PROMPTS), (index + 1) * len(PROMPTS))
        found = [
            sum(tokendraw.watermark.detect(texts[row, :length], row).p_value < 1e-3 for row in rows)
            for length in LENGTHS
        ]
        print(f"| {title} |", " | ".join(f"{count} of {len(rows)}" for count in found), "|")


def print_false_positives(texts: Tensor) -> None:
    """Each text is tested with keys that it was not made with. No key serves twice."""
    print("| False positives, after | Tests |", " | ".join(f"p < {p:g}" for p in LEVELS), "|")
    print("|--:|--:|" + "--:|" * len(LEVELS))
    keys = iter(range(len(texts), 2**63))
    for length in LENGTHS[0], LENGTHS[-1]:
        p_values = np.array([
            tokendraw.watermark.detect(text, next(keys)).p_value
            for text in texts[:, :length].numpy()
            for _ in range(OTHER_KEYS)
        ])  # fmt: skip
        rates = " | ".join(f"{(p_values < level).mean():.5f}" for level in LEVELS)
        print(f"| {length} | {len(p_values):,} | {rates} |")


def print_times(texts: Tensor, logits: Tensor) -> None:
    """Each way meets each step's logits once, just after they have been written."""
    torch.set_num_threads(1)
    marker = GumbelWatermarker(1, 4)

    def ours(**options: Unpack[Options]) -> Callable[[Tensor, Tensor], object]:
        options |= {"seed": 0, "threads": 1}
        return lambda rows, history: tokendraw.sample(rows, **options | {"history": history})

    ways: dict[str, Callable[[Tensor, Tensor], object]] = {
        "No filter": ours(),
        "No filter, marked": ours(watermark_key=1),
        "Top-k 40": ours(top_k=40),
        "Top-k 40, marked": ours(top_k=40, watermark_key=1),
        "vLLM's GumbelWatermarker": lambda rows, history: marker.sample(rows, history[:, -4:]),
    }
    seconds: dict[str, list[float]] = {title: [] for title in ways}
    rows = torch.empty_like(logits[0])
    for title, way in ways.items():
        for step in range(4, len(logits)):
            history = texts[: len(rows), :step].contiguous()
            rows.copy_(logits[step])
            start = time.perf_counter()
            way(rows, history)
            seconds[title].append(time.perf_counter() - start)
    print("| Draw | µs per row |\n|---|--:|")
    for title, own in seconds.items():
        print(f"| {title} | {statistics.median(own) * 1e6 / len(rows):,.1f} |")


def main() -> None:
    torch.set_grad_enabled(False)
    settings = [options for options in SETTINGS.values() for _ in PROMPTS]
    texts, logits = generate([own | {"watermark_key": key} for key, own in enumerate(settings)])
    print_power(texts)
    print()
    print_false_positives(texts)
    print()
    print_times(texts, logits)


if __name__ == "__main__":
    main()
