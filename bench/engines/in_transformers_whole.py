"""Times transformers' whole generate(), stock and on tokendraw."""

from __future__ import annotations

import time
from functools import partial
from typing import Any

import llguidance.hf
import llguidance.numpy
import torch
from common import SMOLLM2
from in_transformers import time_steps
from throughput import CLIENTS, SCHEMA, Run, chat, in_turn, report
from tokendraw.transformers import generate
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoTokenizer

TOKENS, ROUNDS = 32, 3
SETTINGS: dict[str, dict[str, object]] = {
    "defaults": {},
    "top-k off, top-p 0.95": {"top_k": 0, "top_p": 0.95},
    "`output_scores`": {"output_scores": True, "return_dict_in_generate": True},
    "a JSON schema": {},
}


class Schema:
    """A logits processor that masks by llguidance."""

    def __init__(self, vocabulary: Any, rows: int) -> None:
        grammar = llguidance.LLMatcher.grammar_from_json_schema(SCHEMA)
        self.matchers = [llguidance.LLMatcher(vocabulary, grammar) for _ in range(rows)]
        self.bitmask = llguidance.numpy.allocate_token_bitmask(rows, vocabulary.vocab_size)
        self.has_started = False

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        for row, matcher in enumerate(self.matchers):
            if self.has_started:
                matcher.consume_token(int(input_ids[row, -1]))
            llguidance.numpy.fill_next_token_bitmask(matcher, self.bitmask, row)
        self.has_started = True
        llguidance.numpy.apply_token_bitmask_inplace(scores.numpy(), self.bitmask)
        return scores


def main() -> None:
    model = AutoModelForCausalLM.from_pretrained(SMOLLM2, dtype=torch.float32)
    tokenizer = AutoTokenizer.from_pretrained(SMOLLM2, padding_side="left")
    vocabulary = llguidance.hf.from_tokenizer(tokenizer)

    def run(way: Any, name: str, rows: int, seed: int) -> Run:
        wants_json = "JSON" in name
        inputs = tokenizer.apply_chat_template(
            [chat(row, wants_json) for row in range(rows)],
            add_generation_prompt=True, padding=True, return_tensors="pt",
        )  # fmt: skip
        options = SETTINGS[name] | {"logits_processor": [Schema(vocabulary, rows)] * wants_json}
        torch.manual_seed(seed)
        start = time.perf_counter()
        steps = time_steps(way, model, **inputs, **options, max_new_tokens=TOKENS)
        return Run(rows * len(steps), time.perf_counter() - start, sum(steps))

    for name in SETTINGS:
        for rows in CLIENTS:
            ways = [partial(run, way, name, rows) for way in (type(model).generate, generate)]
            report(["transformers", "49,152", name, rows], in_turn(ways, ROUNDS))


if __name__ == "__main__":
    main()
