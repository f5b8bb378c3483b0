"""Times a step of transformers from the end of the forward pass to the stopping criteria."""

from __future__ import annotations

import time
from typing import Any
from unittest import mock

import torch
from bare_call import bare_seconds
from common import BATCH, TOKENS, models, prompts, report, times_bare
from tokendraw import Result
from tokendraw.transformers import generate
from tokendraw.transformers._fusion import Fusion
from torch import Tensor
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


def time_draws(model: Any, **options: Any) -> float:
    """The adapter's time to choose tokens over the bare C call's, timed on alternate steps."""
    times: list[list[float]] = [[], []]
    next_tokens = Fusion.next_tokens

    def timed(fusion: Fusion, input_ids: Tensor, logits: Tensor) -> Result:
        if input_ids.shape[1] % 2:
            top_k, top_p = options.get("top_k", 50), options.get("top_p", 1)
            times[1].append(bare_seconds(logits.numpy(), "transformers", 1, top_k, top_p))
            return next_tokens(fusion, input_ids, logits)
        start = time.perf_counter()
        result = next_tokens(fusion, input_ids, logits)
        times[0].append(time.perf_counter() - start)
        return result

    with mock.patch.object(Fusion, "next_tokens", timed):
        generate(model, **options, max_new_tokens=TOKENS, eos_token_id=None, do_sample=True)
    return times_bare(*times)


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
                        run, model, **inputs, **options, max_new_tokens=TOKENS // 6
                    )
            report(
                "transformers",
                vocab,
                name,
                times[0],
                times[1],
                time_draws(model, **inputs, **options),
            )


if __name__ == "__main__":
    main()
