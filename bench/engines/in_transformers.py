"""The part of a step from the end of the model's forward pass to the stopping criteria."""

from __future__ import annotations

import time
from typing import Any

import torch
from common import BATCH, TOKENS, models, prompts, report
from tokendraw.transformers import generate
from transformers import AutoModelForCausalLM, AutoTokenizer

SETTINGS: dict[str, dict[str, Any]] = {
    "defaults (top-k 50)": {},
    "top-k off": {"top_k": 0},
    "top-k off, top-p 0.95": {"top_k": 0, "top_p": 0.95},
}


def time_steps(run: Any, model: Any, **options: Any) -> list[float]:
    ends: list[float] = []
    seconds: list[float] = []

    def never_stop(input_ids: Any, scores: Any) -> Any:
        seconds.append(time.perf_counter() - ends[-1])
        return torch.zeros(len(input_ids), dtype=torch.bool)

    with model.register_forward_hook(lambda *_: ends.append(time.perf_counter())):
        run(model, **options, stopping_criteria=[never_stop], eos_token_id=None, do_sample=True)
    return seconds


def main() -> None:
    for vocab, folder in models().items():
        model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
        tokenizer = AutoTokenizer.from_pretrained(folder, padding_side="left")
        inputs = tokenizer(prompts(BATCH), padding=True, return_tensors="pt")
        for name, options in SETTINGS.items():
            times: list[list[float]] = [[], []]
            for _ in range(2):
                for seconds, run in zip(times, (type(model).generate, generate), strict=True):
                    seconds += time_steps(
                        run, model, **inputs, **options, max_new_tokens=TOKENS // 4
                    )
            report("transformers", vocab, name, *times)


if __name__ == "__main__":
    main()
