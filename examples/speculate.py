"""GPT-2 verifies DistilGPT2's drafts. Under the Gumbel draw, a chain and a tree both give the text
that the seed gives without a draft. Needs torch and transformers."""

import argparse
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import tokendraw
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

TARGET, DRAFTER = "openai-community/gpt2", "distilbert/distilgpt2"
FILTERS: dict[str, Any] = {"temperature": 0.8, "top_p": 0.95}
# How many children each token of a draft has, by depth.
CHAIN, TREE = (1, 1, 1), (3, 2, 1)


def logits_of(model: Any, text: list[int], tokens: list[int], parents: list[int]) -> Any:
    """The logits after the text, and after each token of a tree, which sees only its ancestors."""
    start, size = len(text), len(text) + len(tokens)
    sees = torch.ones(size, size, dtype=torch.bool).tril()
    for own, parent in enumerate(parents, start):
        sees[own, :own] = sees[start + parent, :own]
    return model(
        torch.tensor([text + tokens]),
        attention_mask=torch.where(sees, 0, -torch.inf)[None, None],
        position_ids=sees.sum(-1)[None] - 1,
        logits_to_keep=len(tokens) + 1,
    ).logits[0]


def gumbel_draft(
    drafter: Any, text: list[int], widths: tuple[int, ...], seed: int
) -> dict[str, Any]:
    """The drafter uses the target's noise. A token's siblings are the runners-up."""
    tokens: list[int] = []
    parents: list[int] = []
    leaves = range(-1, 0)
    for depth, width in enumerate(widths):
        rows, first = logits_of(drafter, text, tokens, parents), len(tokens)
        for leaf in leaves:
            siblings: list[int] = []
            for _ in range(width):
                drawn = tokendraw.sample(
                    rows[leaf + 1], banned=siblings, draw="gumbel", seed=seed,
                    step=len(text) + depth, **FILTERS,
                )  # fmt: skip
                siblings.append(int(drawn.tokens))
            tokens += siblings
            parents += [leaf] * width
        leaves = range(first, len(tokens))
    return {"drafts": tokens, "parents": parents, "draw": "gumbel"}


def classic_draft(drafter: Any, text: list[int], seed: int) -> dict[str, Any]:
    """Drafts a chain for the rule that accepts a token with probability min(1, p / q)."""
    tokens: list[int] = []
    probs = []
    for _ in CHAIN:
        row = logits_of(drafter, text + tokens, [], [])[0]
        drawn = tokendraw.sample(row, seed=seed, step=len(text) + len(tokens), **FILTERS)
        tokens.append(int(drawn.tokens))
        probs.append(tokendraw.probs(row, **FILTERS))
    return {"drafts": tokens, "draft_probs": np.stack(probs)}


def speculate(
    target: Any, text: list[int], length: int, seed: int,
    draft_for: Callable[[list[int], int], dict[str, Any]], counts: Counter[str],
) -> list[int]:  # fmt: skip
    while len(text) < length:
        draft = draft_for(text, seed)
        tokens = draft["drafts"]
        rows = logits_of(target, text, tokens, draft.get("parents", range(-1, len(tokens) - 1)))
        verdict = tokendraw.verify(rows, **draft, seed=seed, step=len(text), **FILTERS)
        accepted = int(verdict.accepted)
        path = range(accepted) if verdict.path is None else verdict.path[:accepted]
        text = [*text, *(tokens[i] for i in path), int(verdict.tokens)]
        counts.update(passes=1, accepted=accepted, judged=min(accepted + 1, len(CHAIN)))
    return text[:length]


def without_drafts(target: Any, text: list[int], length: int, seed: int) -> list[int]:
    while len(text) < length:
        row = logits_of(target, text, [], [])[0]
        drawn = tokendraw.sample(row, draw="gumbel", seed=seed, step=len(text), **FILTERS)
        text = [*text, int(drawn.tokens)]
    return text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prompts", type=argparse.FileType(), help="a file with one on each line")
    parser.add_argument("--tokens", type=int, default=16, help="to add to each prompt")
    arguments = parser.parse_args()
    prompts = list(arguments.prompts or ["The old lighthouse keeper opened the letter and"])
    torch.set_grad_enabled(False)
    tokenizer = AutoTokenizer.from_pretrained(TARGET)
    target, drafter = map(AutoModelForCausalLM.from_pretrained, (TARGET, DRAFTER))
    ways: dict[str, Callable[[list[int], int], dict[str, Any]]] = {
        "classic rule, chain": lambda text, seed: classic_draft(drafter, text, seed),
        "Gumbel, chain": lambda text, seed: gumbel_draft(drafter, text, CHAIN, seed),
        "Gumbel, tree": lambda text, seed: gumbel_draft(drafter, text, TREE, seed),
    }
    counts: dict[str, Counter[str]] = {name: Counter() for name in ways}
    for seed, prompt in enumerate(prompts):
        text = tokenizer.encode(prompt.rstrip("\n"))
        length = len(text) + arguments.tokens
        plain = without_drafts(target, text, length, seed)
        print(repr(tokenizer.decode(plain)))
        for name, draft_for in ways.items():
            drafted = speculate(target, text, length, seed, draft_for, counts[name])
            counts[name].update(same=int(drafted == plain))
    for name, own in counts.items():
        print(
            f"{name}: {own['accepted'] / own['judged']:.0%} of {own['judged']} accepted, "
            f"{own['accepted'] / own['passes'] + 1:.2f} tokens for each pass of the target, "
            f"and {own['same']} of {len(prompts)} texts as above"
        )


if __name__ == "__main__":
    main()
