"""Times the whole of vLLM's `Sampler()(logits, sampling_metadata)`, on the models' logits, with 512
tokens of history in each row."""

from __future__ import annotations

import time

import numpy as np
import tokendraw.vllm
import torch
import vllm
from common import BATCH, TOKENS, models, prompts, report
from transformers import AutoModelForCausalLM, AutoTokenizer
from vllm.v1.sample.sampler import Sampler
from vllm_batches import metadata_for

PENALTIES = {"repetition_penalty": 1.1, "frequency_penalty": 0.2, "presence_penalty": 0.2}
SETTINGS = {
    "defaults (top-k off)": {},
    "top-k off, top-p 0.95, penalties": {"top_p": 0.95, **PENALTIES},
}


@torch.inference_mode()  # type: ignore[untyped-decorator]
def main() -> None:
    for vocab, folder in models().items():
        model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
        tokenizer = AutoTokenizer.from_pretrained(folder, padding_side="left")
        steps = model.generate(
            **tokenizer(prompts(BATCH), padding=True, return_tensors="pt"), do_sample=True,
            max_new_tokens=TOKENS // 2, eos_token_id=None, output_logits=True,
            return_dict_in_generate=True,
        ).logits  # fmt: skip
        histories = np.random.default_rng(0).integers(vocab, size=(BATCH, 512)).tolist()
        for name, options in SETTINGS.items():
            metadata = metadata_for([options] * BATCH, histories, vocab)
            samplers = Sampler(), tokendraw.vllm.Sampler()
            times: list[list[float]] = [[], []]
            for logits in steps:
                for seconds, sampler in zip(times, samplers, strict=True):
                    fresh, start = logits.clone(), time.perf_counter()
                    sampler(fresh, metadata)
                    seconds.append(time.perf_counter() - start)
            report(f"vLLM {vllm.__version__}, `Sampler`", vocab, name, times[0], times[1])


if __name__ == "__main__":
    main()
