"""Real logits, and the comparison with an engine's own distribution."""

from pathlib import Path

import numpy as np
import pytest
import tokendraw

ROOT = Path(__file__).resolve().parents[2]
GPT2 = "openai-community/gpt2"
PASSAGE = (
    "The tide came in and the tide went out, and the tide came in and the boats rose with it, "
    "and the tide went out and the boats sank, and the tide came in and the"
)
PROMPTS = ["One, two, three,", "The old lighthouse keeper opened the letter and", "Hi"]
summary = []


@pytest.fixture(scope="session")
def gpt2():
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(GPT2, padding_side="left", pad_token="<|endoftext|>")
    return AutoModelForCausalLM.from_pretrained(GPT2), tokenizer


@pytest.fixture(scope="session")
def positions(gpt2):
    """GPT-2's logits at every position of the prompts, and the tokens that led to each."""
    import torch

    model, tokenizer = gpt2
    logits, histories = [], []
    for prompt in [*(ROOT / "data/prompts.txt").read_text().splitlines(), PASSAGE]:
        ids = tokenizer(prompt)["input_ids"]
        with torch.no_grad():
            logits.append(model(torch.tensor([ids])).logits[0].numpy())
        histories += [ids[: end + 1] for end in range(len(ids))]
    return np.concatenate(logits), histories


def nudged(options, by):
    """Moves every threshold so as to keep more, or with a negative `by`, less."""
    moved = dict(options)
    for name in options.keys() & {"top_p", "typical_p"}:
        moved[name] = np.where(np.equal(options[name], 1), 1, np.clip(options[name] + by, 0, 1))
    for name in options.keys() & {"min_p", "epsilon_cutoff", "eta_cutoff"}:
        moved[name] = options[name] * (1 - by)
    if "mirostat_mu" in options:
        moved["mirostat_mu"] = options["mirostat_mu"] + by / np.log(2)
    return moved


@pytest.fixture
def assert_same_distribution(request):
    """Engines work in float32, so a token within `rounding` of a threshold can fall on either side
    of it. No other token may, and those that both keep must have the same probabilities."""

    def compare(logits, options, theirs, rounding=1e-4):
        ours, theirs = tokendraw.probs(logits, **options), np.asarray(theirs, np.float64)
        theirs = theirs * (theirs > 2e-12 * theirs.max(-1, keepdims=True))  # about 2^-40
        ours = ours * (ours > 2e-12 * ours.max(-1, keepdims=True))
        least = tokendraw.probs(logits, **nudged(options, -rounding))
        most = tokendraw.probs(logits, **nudged(options, rounding))
        assert not ((theirs > 0) & (most == 0)).any()
        assert not ((theirs == 0) & (least > 3e-12 * least.max(-1, keepdims=True))).any()

        both = (ours > 0) & (theirs > 0)
        disputed = (np.maximum(ours, theirs) * ~both).sum(-1)
        summary.append(
            f"{request.node.name}: same kept set on {(disputed < 1e-7).sum()} of {len(ours)} rows, "
            f"at most {disputed.max():.1e} of the mass disputed"
        )
        shared = [p * both / (p * both).sum(-1, keepdims=True, dtype=float) for p in (ours, theirs)]
        np.testing.assert_allclose(*shared, rtol=1e-4, atol=1e-11)

    return compare


def pytest_terminal_summary(terminalreporter):
    for line in summary:
        terminalreporter.write_line(line)
