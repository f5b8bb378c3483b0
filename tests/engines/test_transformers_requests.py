"""from_request against the processors that transformers builds, on generated configurations."""

import copy

import numpy as np
import pytest
import tokendraw
import torch
from bodies import NUMBERS, bodies, options_or_none
from transformers import GenerationConfig, GPT2Config, GPT2LMHeadModel

VOCAB = 200
MODEL = GPT2LMHeadModel(GPT2Config(vocab_size=VOCAB, n_embd=4, n_layer=1, n_head=1))
LOGITS = torch.randn(1, VOCAB, generator=torch.Generator().manual_seed(0)).double() * 2
HISTORY = torch.tensor([[*LOGITS[0].topk(3).indices, 7, 3, 7]])
FLOATS = "temperature top_p min_p top_h typical_p epsilon_cutoff eta_cutoff repetition_penalty"
# transformers insists on Python's types, which JSON does not keep.
FIELDS = {
    **{name: [float(each) for each in NUMBERS] + ["0.5", None] for name in FLOATS.split()},
    **{name: [0, 1, 2, 40, -1, 4000, "2", None] for name in ("top_k", "no_repeat_ngram_size")},
    "sequence_bias": [
        [[[3], 9.0]], [[[3], 1.0], [[3], 4.0]], [], [[[-1], 1.0]], [[[VOCAB], 1.0]], {"3": 1.0},
    ],
    "bad_words_ids": [[[3], [7, 9]], [[3], [3, 7, 5]], [], [[]], [[-1]], [[VOCAB]], [3]],
    "suppress_tokens": [[], [int(LOGITS.argmax())], [-1, 4, VOCAB], 4, ["4"]],
    "eos_token_id": [5, [5, 6]],
    "renormalize_logits": [True],
}  # fmt: skip


def by_transformers(body):
    try:
        config, _ = MODEL._prepare_generation_config(GenerationConfig(**copy.deepcopy(body)))
        MODEL._prepare_special_tokens(config, device="cpu")
        scores = MODEL._get_logits_processor(config, HISTORY.shape[1])(HISTORY, LOGITS.clone())
    except Exception:
        return None
    return scores.softmax(-1) if config.do_sample else np.arange(VOCAB) == int(scores.argmax())


@pytest.mark.parametrize("do_sample", [True, False])
def test_it_gives_transformers_distribution(do_sample):
    refused = 0
    for body in bodies(2000, FIELDS):
        body["do_sample"] = do_sample
        ours, theirs = (
            options_or_none(body, "transformers", vocab_size=VOCAB),
            by_transformers(body),
        )
        assert (ours is None) == (theirs is None), body
        refused += ours is None
        if ours is not None:
            probs = tokendraw.probs(LOGITS, history=HISTORY, **ours)
            assert np.abs(probs - np.asarray(theirs)).max() < 1e-5, body
    assert 200 < refused < 1800


def test_each_field_that_adds_a_processor_is_served_or_refused():
    """So that a field of a new release cannot be dropped in silence."""
    lengths = {"min_length"}  # left to the caller, who knows the prompt
    adding = set()
    for name in GenerationConfig().to_dict().keys() - lengths:
        for value in (0.5, 2, True, [3], [2, 1.5]):
            body = {"do_sample": True, name: value}
            try:
                config, _ = MODEL._prepare_generation_config(None, **body)
                MODEL._prepare_special_tokens(config, device="cpu")
                count = len(MODEL._get_logits_processor(config, 6, encoder_input_ids=HISTORY))
            except Exception:
                continue
            if count > 1 and name != "renormalize_logits":  # top-k is on by default
                ours = options_or_none(body, "transformers")
                assert ours != options_or_none({"do_sample": True}, "transformers"), body
                adding.add(name)
    assert adding > {"guidance_scale", "begin_suppress_tokens", "top_p"}
