"""Generates JSON under an llguidance mask. Needs torch, transformers and llguidance.

The mask guarantees the form. What the model says in it can still be false.
"""

import json

import llguidance.hf
import llguidance.numpy
import tokendraw
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = "Name a large city, its country and its population, as JSON."
SCHEMA = {
    "type": "object",
    "properties": {
        "city": {"type": "string", "maxLength": 24},
        "country": {"type": "string", "maxLength": 24},
        "population": {"type": "integer", "minimum": 1, "maximum": 99_999_999},
    },
    "required": ["city", "country", "population"],
    "additionalProperties": False,
    "x-guidance": {"whitespace_flexible": False},
}
ROWS = 4


def main() -> None:
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    vocabulary = llguidance.hf.from_tokenizer(tokenizer)
    grammar = llguidance.LLMatcher.grammar_from_json_schema(SCHEMA)
    matchers = [llguidance.LLMatcher(vocabulary, grammar) for _ in range(ROWS)]
    bitmask = llguidance.numpy.allocate_token_bitmask(ROWS, vocabulary.vocab_size)

    chat = [{"role": "user", "content": QUESTION}]
    prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
    input_ids, cache = prompt["input_ids"].repeat(ROWS, 1), None
    outputs: list[list[int]] = [[] for _ in range(ROWS)]
    for step in range(256):  # the schema bounds the length, well below this
        running = [row for row in range(ROWS) if not matchers[row].is_stopped()]
        if not running:
            break
        with torch.no_grad():
            forward = model(input_ids, cache=cache)
        for row in running:
            llguidance.numpy.fill_next_token_bitmask(matchers[row], bitmask, row)
        logits, cache = forward.logits[:, -1], forward.cache
        tokens = tokendraw.sample(
            logits, bitmask=bitmask, temperature=0.8, seed=1, step=step
        ).tokens
        for row in running:
            matchers[row].consume_token(int(tokens[row]))
            outputs[row].append(int(tokens[row]))
        input_ids = torch.from_numpy(tokens)[:, None]

    for output in outputs:
        print(json.dumps(json.loads(tokenizer.decode(output, skip_special_tokens=True))))


if __name__ == "__main__":
    main()
