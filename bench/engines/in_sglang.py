"""Times the sampler's `forward` in SGLang's engine."""

from __future__ import annotations

import os
from functools import partial
from typing import Any

import sglang
from common import BATCH, TOKENS, models, prompts, report, taking_turns, time_turns
from tokendraw.sglang import TokendrawSampler

SETTINGS: dict[str, dict[str, Any]] = {
    "defaults (top-k off)": {},
    "top-k 40, top-p 0.95": {"top_k": 40, "top_p": 0.95},
    "top-k off, top-p 0.95": {"top_p": 0.95},
}

# Patched at import, since the scheduler's process imports this file too.
TokendrawSampler.forward = taking_turns(  # type: ignore[method-assign]
    TokendrawSampler._stock_forward,
    TokendrawSampler.forward,
    lambda _, output, *rest: output.next_token_logits,
    "sglang",
)


def main() -> None:
    os.environ["TOKENDRAW_SGLANG"] = "1"
    for vocab, folder in models().items():
        engine = sglang.Engine(
            model_path=folder, device="cpu", dtype="float32", attention_backend="torch_native",
            max_total_tokens=4096, context_length=512, disable_overlap_schedule=True,
        )  # fmt: skip
        for name, options in SETTINGS.items():
            params = {"max_new_tokens": TOKENS, "ignore_eos": True, **options}
            times = time_turns(partial(engine.generate, prompts(BATCH), params), options)
            report(f"SGLang {sglang.__version__}", vocab, name, *times)
        engine.shutdown()


if __name__ == "__main__":
    main()
