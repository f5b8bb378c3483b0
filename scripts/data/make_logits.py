"""Saves a model's logits as .npy. With no arguments, remakes the files in data/."""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoModelForMaskedLM, AutoTokenizer

DATA = Path(__file__).resolve().parents[2] / "data"


def masked_logits(model: Any, tokenizer: Any, prompt: str) -> Any:
    """What a masked language model predicts for each token of the prompt, hidden in turn."""
    ids = tokenizer(prompt, return_tensors="pt").input_ids
    places = torch.arange(1, ids.shape[1] - 1)
    copies = ids.repeat(len(places), 1)
    copies[places - 1, places] = tokenizer.mask_token_id
    return model(copies).logits[places - 1, places]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="openai-community/gpt2")
    parser.add_argument("--prompts", type=Path, default=DATA / "prompts.txt", help="one a line")
    parser.add_argument("--output", type=Path, default=DATA / "gpt2.npy")
    parser.add_argument(
        "--every-position", action="store_true", help="a row per token, not only per prompt"
    )
    parser.add_argument("--masked", action="store_true", help="the model is a masked one")
    args = parser.parse_args()

    tokenizer = AutoTokenizer.from_pretrained(args.model)
    kind = AutoModelForMaskedLM if args.masked else AutoModelForCausalLM
    model = kind.from_pretrained(args.model, dtype=torch.float32)
    rows = []
    with torch.no_grad():
        for prompt in args.prompts.read_text().splitlines():
            if args.masked:
                logits = masked_logits(model, tokenizer, prompt)
            else:
                logits = model(**tokenizer(prompt, return_tensors="pt")).logits[0]
            rows.append(logits if args.every_position else logits[-1:])
    stacked = torch.cat(rows)
    np.save(args.output, stacked.numpy())

    # The text of each row's best 40 tokens, so that `./dev run` can show words without a tokenizer.
    best = sorted(set(stacked.topk(40).indices.flatten().tolist()))
    lines = [f"{token}\t{json.dumps(tokenizer.decode([token]))}\n" for token in best]
    args.output.with_suffix(".tsv").write_text("".join(lines))


if __name__ == "__main__":
    main()
