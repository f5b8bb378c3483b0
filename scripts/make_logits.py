"""Saves a model's logits as .npy. With no arguments, remakes the files in data/."""

import argparse
import json
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

DATA = Path(__file__).resolve().parent.parent / "data"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="openai-community/gpt2")
    parser.add_argument("--prompts", type=Path, default=DATA / "prompts.txt", help="one a line")
    parser.add_argument("--output", type=Path, default=DATA / "gpt2.npy")
    parser.add_argument(
        "--every-position", action="store_true", help="a row per token, not only per prompt"
    )
    args = parser.parse_args()

    tokenizer = AutoTokenizer.from_pretrained(args.model)
    model = AutoModelForCausalLM.from_pretrained(args.model, dtype=torch.float32)
    rows = []
    with torch.no_grad():
        for prompt in args.prompts.read_text().splitlines():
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
