"""Times `sample` in vLLM's standalone runner. Timing the x86 runner would need triton-cpu."""

from __future__ import annotations

import os
from functools import partial
from typing import Any

import standalone_worker
import vllm
from common import BATCH, TOKENS, models, prompts, report, taking_turns, time_turns

SETTINGS: dict[str, dict[str, Any]] = {
    "defaults (top-k off)": {},
    "top-k 40, top-p 0.95": {"top_k": 40, "top_p": 0.95},
    "top-k off, top-p 0.95": {"top_p": 0.95},
}


class Worker(standalone_worker.Worker):  # type: ignore[misc]
    def compile_or_warm_up_model(self) -> Any:
        sampler = self.model_runner.sampler
        stock = partial(sampler._stock.sample, sampler)
        sampler.sample = taking_turns(stock, sampler.sample, lambda logits, *_: logits, "vllm")
        return super().compile_or_warm_up_model()


def main() -> None:
    os.environ["TOKENDRAW_VLLM"] = "1"
    for vocab, folder in models().items():
        engine = vllm.LLM(
            folder, worker_cls="in_vllm.Worker", enforce_eager=True, dtype="float32",
            max_model_len=256, max_num_seqs=BATCH, kv_cache_memory_bytes=500_000_000,
        )  # fmt: skip
        for name, options in SETTINGS.items():
            params = vllm.SamplingParams(max_tokens=TOKENS, ignore_eos=True, **options)
            times = time_turns(partial(engine.generate, prompts(BATCH), params), options)
            report(f"vLLM {vllm.__version__}, standalone", vocab, name, *times)
        engine.llm_engine.engine_core.shutdown()


if __name__ == "__main__":
    main()
