import json
import re
import subprocess
import sys

import numpy as np
import pytest
import tokendraw
import torch
import transformers
from conftest import ROOT
from tokendraw.transformers import generate, install

PROMPTS = ["One, two, three,", "The old lighthouse keeper opened the letter and", "Hi"]

SETTINGS = [
    {"temperature": 0.7},
    {"temperature": 0.8, "top_k": 40, "top_p": 0.95},
    {"top_p": 0.9},
    {"temperature": 1.3, "top_k": 200, "top_p": 0.8, "min_p": 0.05},
    {"repetition_penalty": 1.3, "top_k": 20},
    {"repetition_penalty": 0.9, "min_p": 0.1},
    {"typical_p": 0.8},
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
    # In float32, its entropy is off by enough to swap two tokens on opposite sides of it.
    dtype = torch.float64 if options.keys() == {"typical_p"} else torch.float32
    theirs = []
    for row, history in zip(logits, histories, strict=True):
        steps = gpt2[0]._get_logits_processor(config, len(history), device="cpu")
        scores = steps(torch.tensor([history]), torch.tensor(row[None], dtype=dtype))
        theirs.append(scores[0].double().softmax(-1))
    options = {"prompt": histories, "preset": "transformers", **options}
    assert_same_distribution(logits, options, torch.stack(theirs))


class FavourCommas(transformers.LogitsProcessor):
    def __call__(self, input_ids, scores):
        return scores.index_add(1, torch.tensor([11]), torch.full((len(scores), 1), 2.0))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"eos_token_id": [13, 11], "pad_token_id": 0},
        {
            "eos_token_id": 13,
            "min_new_tokens": 9,
            "repetition_penalty": 1.4,
            "no_repeat_ngram_size": 2,
        },
        {"bad_words_ids": [[262], [11, 1936]], "suppress_tokens": [13], "min_length": 12},
        {"sequence_bias": [[[290], 3.0]], "repetition_penalty": 1.2, "forced_eos_token_id": 50256},
        {"logits_processor": [FavourCommas()], "repetition_penalty": 1.2, "use_cache": False},
        {"do_sample": True, "top_k": 1, "temperature": 0.5, "num_return_sequences": 2},
    ],
    ids=lambda options: ",".join(options),
)
def test_greedy_generation_matches_token_for_token(gpt2, options):
    model, tokenizer = gpt2
    inputs = tokenizer(PROMPTS, padding=True, return_tensors="pt")
    expected = model.generate(**inputs, max_new_tokens=16, **options)
    assert torch.equal(generate(model, **inputs, max_new_tokens=16, **options), expected)
    if options.get("pad_token_id") == 0:
        assert len(set((expected == 0).sum(1).tolist())) == 3  # each row stopped at its own time


def test_stop_strings_and_an_ignored_prompt(gpt2):
    model, tokenizer = gpt2
    inputs = tokenizer(["ha ha ha ha ha ha", PROMPTS[0]], padding=True, return_tensors="pt")
    ignoring = transformers.RepetitionPenaltyLogitsProcessor(2.0, inputs.input_ids.shape[1])
    for options in {"stop_strings": [" five", " ha"]}, {"logits_processor": [ignoring]}:
        options |= {"tokenizer": tokenizer, "max_new_tokens": 8}
        assert torch.equal(
            generate(model, **inputs, **options), model.generate(**inputs, **options)
        )


def test_an_encoder_decoder():
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained("google-t5/t5-small")
    inputs = transformers.AutoTokenizer.from_pretrained("google-t5/t5-small")(
        "translate English to German: The house is small.", return_tensors="pt"
    )
    assert torch.equal(
        generate(model, **inputs, max_new_tokens=12), model.generate(**inputs, max_new_tokens=12)
    )


def test_sampling_is_seeded_and_stays_inside_the_filters(gpt2):
    model, tokenizer = gpt2
    options = {"do_sample": True, "top_k": 3, "temperature": 5.0, "max_new_tokens": 8}
    options |= {"return_dict_in_generate": True, "output_logits": True}
    inputs = tokenizer(PROMPTS, padding=True, return_tensors="pt")
    runs = []
    for seed in (1, 1, 2):
        transformers.set_seed(seed)
        runs.append(generate(model, **inputs, **options))
    assert torch.equal(runs[0].sequences, runs[1].sequences)
    assert not torch.equal(runs[0].sequences, runs[2].sequences)
    best = torch.stack(runs[0].logits, 1).topk(3).indices
    assert set((best == runs[0].sequences[:, -8:, None]).nonzero()[:, 2].tolist()) == {0, 1, 2}
    assert (best == runs[0].sequences[:, -8:, None]).any(-1).all()


def test_install_a_streamer_and_further_samplers(gpt2):
    model, tokenizer = gpt2
    inputs = tokenizer("la la la la la", return_tensors="pt")
    streamer = transformers.TextIteratorStreamer(tokenizer, timeout=5)
    install(model)
    try:
        plain = model.generate(**inputs, max_new_tokens=6, streamer=streamer)
        varied = model.generate(
            **inputs, max_new_tokens=6, tokendraw={"dry_multiplier": 9, "mirostat_tau": 3}
        )
    finally:
        del model.generate
    assert "".join(streamer) == tokenizer.decode(plain[0]) == "la" + " la" * 10
    assert varied[0, 5] != plain[0, 5]


@pytest.mark.parametrize(
    "options",
    [
        {"num_beams": 2},
        {"output_scores": True},
        {"prompt_lookup_num_tokens": 2},
        {"synced_gpus": True},
        {"token_healing": True},
        {"do_sample": True, "top_h": 0.4, "temperature": 0.5, "tokendraw": {"banned": [1]}},
    ],
)
def test_what_it_cannot_honour_is_an_error(gpt2, options):
    with pytest.raises(tokendraw.Error, match="tokendraw's generate"):
        generate(gpt2[0], torch.tensor([[1]]), max_new_tokens=2, **options)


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
