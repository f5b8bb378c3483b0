"""The preset and beam_step against transformers' own code, and the examples."""

import json
import re
import subprocess
import sys

import numpy as np
import pytest
import tokendraw
import torch
import transformers
from conftest import PROMPTS, ROOT

SETTINGS = [
    {"temperature": 0.7},
    {"temperature": 0.8, "top_k": 40, "top_p": 0.95},
    {"top_p": 0.9},
    {"temperature": 1.3, "top_k": 200, "top_p": 0.8, "min_p": 0.05},
    {"repetition_penalty": 1.3, "top_k": 20},
    {"repetition_penalty": 0.9, "min_p": 0.1},
    {"typical_p": 0.8},
    {"top_h": 0.4},
    {"temperature": 1.5, "top_h": 0.9, "top_k": 50, "top_p": 0.95},
    {"temperature": 0.9, "top_k": 100, "typical_p": 0.3, "epsilon_cutoff": 0.02},
    {"epsilon_cutoff": 3e-4},
    {"eta_cutoff": 2e-3},
    {"no_repeat_ngram_size": 2, "bad_words_ids": [[262], [290, 262, 11], [1625, 287]], "top_k": 30},
    {"top_k": 1, "top_p": 0.1, "min_p": 0.9, "typical_p": 0.1, "eta_cutoff": 0.5, "min_keep": 2},
]


@pytest.mark.parametrize("options", SETTINGS, ids=str)
def test_the_preset(gpt2, positions, options, assert_same_distribution):
    logits, histories = positions
    settings = {"do_sample": True, "top_k": 0, **options}
    if settings.pop("min_keep", None):
        settings["num_beams"] = 2  # which is how transformers comes to keep two
    config = transformers.GenerationConfig(**settings)
    config._eos_token_tensor = None
    # In float32, transformers' entropy of a row is off by over 1e-4, which moves these two cuts.
    dtype = torch.float64 if options.keys() <= {"typical_p", "eta_cutoff"} else torch.float32
    theirs = []
    for row, history in zip(logits, histories, strict=True):
        steps = gpt2[0]._get_logits_processor(config, len(history), device="cpu")
        scores = steps(torch.tensor([history]), torch.tensor(row[None], dtype=dtype))
        theirs.append(scores[0].double().softmax(-1))
    options = {"prompt": histories, "preset": "transformers", **options}
    assert_same_distribution(logits, options, torch.stack(theirs))


@pytest.mark.parametrize(
    "options", [{}, {"repetition_penalty": 1.5, "no_repeat_ngram_size": 2}], ids=str
)
def test_beam_steps_make_transformers_beam_search(gpt2, options):
    model, tokenizer = gpt2
    prompt = tokenizer(PROMPTS[1], return_tensors="pt").input_ids
    expected = model.generate(
        prompt, num_beams=4, num_return_sequences=4, max_new_tokens=10, min_new_tokens=10,
        length_penalty=0.0, return_dict_in_generate=True, output_scores=True, **options,
    )  # fmt: skip
    sequences, scores = prompt.repeat(4, 1), [0, -np.inf, -np.inf, -np.inf]
    for _ in range(10):
        with torch.no_grad():
            logits = model(sequences).logits[:, -1]
        step = tokendraw.beam_step(logits, scores, history=sequences, banned=[50256], **options)
        sequences = torch.cat([sequences[step.beams], torch.from_numpy(step.tokens)[:, None]], 1)
        scores = step.scores
    assert torch.equal(sequences, expected.sequences)
    np.testing.assert_allclose(scores, expected.sequences_scores, atol=1e-3)


def run_example(name):
    command = [sys.executable, ROOT / "examples" / name]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def test_the_digits_example():
    assert re.fullmatch(r"The winning lottery numbers are[ 0-9]{12,}\n", run_example("digits.py"))


def test_the_json_example():
    outputs = [json.loads(line) for line in run_example("json_output.py").splitlines()]
    assert [list(output) for output in outputs] == [["city", "country", "population"]] * 4


def test_the_speculation_example():
    found = re.findall(r"^Gumbel, .*: (\d+)% .* 1 of 1 texts", run_example("speculate.py"), re.M)
    assert len(found) == 2 and min(map(int, found)) > 20
