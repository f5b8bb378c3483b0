"""Saves a model's logits as .npy. With no arguments, remakes the files in data/."""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

DATA = Path(__file__).resolve().parents[2] / "data"


def save_next_logits(model: Any, tokenizer: Any, prompts: list[str], output: Path) -> None:
    """A row for each prompt, and the text of each row's best 40 tokens for `./dev run` to show."""
    rows = torch.stack([model(**tokenizer(p, return_tensors="pt")).logits[0, -1] for p in prompts])
    best = sorted(set(rows.topk(40).indices.flatten().tolist()))
    lines = [f"{token}\t{json.dumps(tokenizer.decode([token]))}\n" for token in best]
    output.with_suffix(".tsv").write_text("".join(lines))
    np.save(output, rows.numpy())


def save_own_text(model: Any, tokenizer: Any, prompts: list[str], steps: int, output: Path) -> None:
    """A row for each step of each text that the model samples, and the token that it took."""
    tokenizer.pad_token = tokenizer.eos_token
    if tokenizer.chat_template:
        chats = [[{"role": "user", "content": prompt}] for prompt in prompts]
        prompts = tokenizer.apply_chat_template(chats, add_generation_prompt=True, tokenize=False)
    torch.manual_seed(0)
    made = model.generate(
        **tokenizer(prompts, padding=True, padding_side="left", return_tensors="pt"),
        do_sample=True,
        temperature=1.0,
        top_k=0,
        top_p=0.95,
        max_new_tokens=steps,
        pad_token_id=tokenizer.eos_token_id,
        output_logits=True,
        return_dict_in_generate=True,
    )
    tokens = made.sequences[:, -len(made.logits) :]
    ends = tokens == tokenizer.eos_token_id
    is_text = ends.cumsum(1) - ends.long() == 0  # up to the first end token
    np.savetxt(output.with_suffix(".tokens"), tokens[is_text].numpy(), "%d")
    np.save(output, torch.stack(made.logits, 1)[is_text].numpy())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="openai-community/gpt2")
    parser.add_argument("--prompts", type=Path, default=DATA / "prompts.txt", help="one a line")
    parser.add_argument("--output", type=Path, default=DATA / "gpt2.npy")
    parser.add_argument(
        "--steps",
        type=int,
        help="sample up to so many tokens after each prompt, and save each step",
    )
    args = parser.parse_args()

    tokenizer = AutoTokenizer.from_pretrained(args.model)
    model = AutoModelForCausalLM.from_pretrained(args.model, dtype=torch.float32)
    prompts = args.prompts.read_text().splitlines()
    with torch.no_grad():
        if args.steps:
            save_own_text(model, tokenizer, prompts, args.steps, args.output)
        else:
            save_next_logits(model, tokenizer, prompts, args.output)


if __name__ == "__main__":
    main()
