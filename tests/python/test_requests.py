"""from_request, by known answers. The engines' suites compare it with their own parsers."""

import json
import pickle

import numpy as np
import pytest
import tokendraw
from tokendraw import from_request

L = [2, 1, 0.5, -1]
FLAT = np.zeros(1000, np.float32)
ENGINES = ["default", "openai", "vllm", "sglang", "llama.cpp"]


class Tokenizer:
    texts = ("a", "b", " a", ":", "x:", "ab", "ba")

    def __len__(self):
        return len(self.texts)

    def batch_decode(self, tokens, **_):
        return [self.texts[token] for (token,) in tokens]

    def encode(self, text, **_):
        return [self.texts.index(text)] if text in self.texts else [*map(self.texts.index, text)]


def kept(logits, body, engine, **more):
    return np.flatnonzero(tokendraw.probs(logits, **from_request(body, engine), **more)).tolist()


@pytest.mark.parametrize("engine", ENGINES)
def test_bias_with_string_keys(engine):
    options = from_request(json.dumps({"logit_bias": {"5": 100}, "top_p": None}), engine)
    assert tokendraw.sample(FLAT, **options).tokens == 5


@pytest.mark.parametrize(
    ("engine", "seed", "is_random"),
    [
        ("vllm", -1, True),
        ("llama.cpp", -1, True),
        ("llama.cpp", 2**32 - 1, True),
        ("vllm", 0, False),
        ("llama.cpp", 0, False),
        ("sglang", -1, False),
        ("openai", -1, False),
    ],
)
def test_seeds(engine, seed, is_random):
    options = from_request({"seed": seed}, engine)
    tokens = {int(tokendraw.sample(FLAT, **options).tokens) for _ in range(20)}
    assert (len(tokens) > 1) == is_random


@pytest.mark.parametrize(
    ("engine", "body", "count"),
    [
        ("vllm", {"logprobs": -1}, 4),
        ("vllm", {"logprobs": True, "top_logprobs": -1}, 4),
        ("openai", {"logprobs": True}, 0),
        ("openai", {"logprobs": 2}, 2),
        ("sglang", {"return_logprob": True, "top_logprobs_num": 3, "sampling_params": {}}, 3),
        ("llama.cpp", {"n_probs": 2}, 2),
    ],
)
def test_logprobs(engine, body, count):
    result = tokendraw.sample(L, **from_request(body, engine))
    np.testing.assert_allclose(
        result.top_logprobs, [-0.495, -1.495, -1.995, -3.495][:count], atol=1e-3
    )


def test_all_logprobs_for_one_row_of_two():
    result = tokendraw.sample([L, L], logprobs=["all", 1], vocab_size=3)
    assert result.top_ids.tolist() == [[0, 1, 2], [0, -1, -1]]


@pytest.mark.parametrize(("window", "expected"), [(0, L), (1, [2, 0.5, 0.5, -1]), (-1, [1, 0.5])])
def test_llama_windows(window, expected):
    options = from_request({"repeat_last_n": window, "repeat_penalty": 2}, "llama.cpp")
    edited = tokendraw.edit_logits(L, prompt=[0], history=[1] * 70, **options)
    assert edited.tolist()[: len(expected)] == expected


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ({}, [0, 1, 2]),
        ({"top_p": 7, "min_p": -1}, [0, 1, 2, 3]),
        ({"temperature": -1}, [0]),
        ({"min_p": 2, "logit_bias": [[1, 1]]}, [0]),
        ({"samplers": []}, [0, 1, 2, 3]),
        ({"samplers": ["temperature", "top_p"], "temperature": 0.3}, [0]),
        ({"samplers": "xk", "xtc_probability": 1, "top_k": 1}, [2]),
        ({"mirostat": 1, "mirostat_tau": 0.5}, [0]),
        ({"samplers": "ak", "top_k": 2, "adaptive_target": 0, "adaptive_decay": 7}, [0, 1]),
        ({"samplers": "pt", "temperature": 0.3}, [0, 1, 2]),
        ({"samplers": ["Top_K"], "top_k": 1}, [0]),
        ({"logit_bias": [[0, False], [-5, 1], ["junk"], [1, True]], "top_k": 2.0}, [1, 2]),
        ({"mirostat": 2, "top_k": 1, "temperature": 1}, [0, 1, 2, 3]),
    ],
    ids=str,
)
def test_llama_special_values(body, expected):
    assert kept(L, body, "llama.cpp") == expected


def test_llama_penalties_after_a_filter():
    body = {"samplers": ["top_k", "penalties", "temperature"], "top_k": 2, "repeat_penalty": 8}
    options = from_request(body | {"temperature": 1}, "llama.cpp")
    probs = tokendraw.probs(L, history=[0], **options)
    assert probs.tolist() == pytest.approx([0.321, 0.679, 0, 0], abs=1e-3)


def test_text_needs_a_tokenizer():
    body = {"dry_multiplier": 1, "dry_sequence_breakers": [":", "ab"], "logit_bias": {"bb": 2}}
    options = from_request(body, "llama.cpp", tokenizer=Tokenizer())
    assert options["dry_breakers"] == [[0, 1], [2, 1], [3], [4], [5], [6, 1]]
    assert options["logit_bias"] == {1: 4}
    options = from_request({"bad_words": ["a"]}, "vllm", tokenizer=Tokenizer())
    assert options["bad_words_ids"] == [[0], [2]]
    with pytest.raises(tokendraw.Error, match="bad_words holds text"):
        from_request({"bad_words": ["a"]}, "vllm")
    with pytest.raises(tokendraw.Error, match="default dry_sequence_breakers are text"):
        from_request({"dry_multiplier": 1}, "llama.cpp")


def test_transformers():
    assert kept(L, {"temperature": 5}, "transformers") == [0]
    assert len(kept(np.arange(99) / 99, {"do_sample": True}, "transformers")) == 50
    body = {"do_sample": True, "suppress_tokens": [-1, 0], "bad_words_ids": [[1], [2]]}
    assert kept(L, body | {"eos_token_id": 2, "top_p": 2}, "transformers") == [2, 3]
    assert kept(L, {"do_sample": True, "top_h": 0.7}, "transformers") == [0, 1]
    assert kept(L, {"sequence_bias": [[[3], 9]]}, "transformers") == [3]
    options = from_request({"suppress_tokens": [1, 4]}, "transformers", vocab_size=4)
    assert options["banned"] == [1]


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
def test_a_number_may_be_text_where_the_engine_takes_it(engine):
    assert from_request('\ufeff{"temperature": "0.5"}', engine)["temperature"] == 0.5


def test_dry_has_the_newest_llama_cpps_window():
    options = from_request({"dry_multiplier": 1}, "llama.cpp", tokenizer=Tokenizer())
    assert options["dry_window"] == 64


def test_vllm_and_sglang():
    assert kept(L, {"top_k": -1, "allowed_token_ids": [1, 3]}, "vllm") == [1, 3]
    assert kept([0, -0.1], {"temperature": 1e-9}, "vllm") == [0, 1]
    assert kept([0, 250], {"logit_bias": {"0": 1e9}}, "vllm") == [1]
    assert kept([0, 0], {"sampling_params": {"temperature": 1e-9}}, "sglang") == [0]


@pytest.mark.parametrize(
    ("engine", "body", "cause"),
    [
        ("ollama", {}, "engine"),
        ("vllm", "{", "not JSON"),
        ("vllm", [], "object"),
        ("vllm", {"top_k": 1.5}, "top_k"),
        ("vllm", {"temperature": [1, 2]}, "temperature"),
        ("openai", {"logit_bias": {"five": 1}}, "logit_bias"),
        ("sglang", {"sampling_params": [{}]}, "sampling_params"),
        ("llama.cpp", {"repeat_penalty": "2"}, "repeat_penalty"),
        ("llama.cpp", {"repeat_last_n": -2}, "repeat_last_n"),
        ("llama.cpp", {"mirostat": 3}, "mirostat"),
        ("llama.cpp", {"samplers": ["infill"]}, "infill"),
        ("llama.cpp", {"samplers": ["top_k", "top_k"]}, "samplers"),
        ("llama.cpp", {"samplers": "eke", "repeat_penalty": 2}, "samplers"),
        ("llama.cpp", {"temperature": 10**400}, "temperature"),
        ("llama.cpp", {"top_k": 10**400}, "top_k"),
        ("llama.cpp", {"logit_bias": [[1, 10**400]]}, "logit_bias"),
        ("llama.cpp", {"reasoning_budget_tokens": -2}, "reasoning_budget_tokens"),
        ("transformers", {"sequence_bias": [[[1, 2], 1]]}, "sequence_bias"),
        ("transformers", {"guidance_scale": 1.5}, "guidance_scale"),
        ("transformers", {"watermarking_config": {}}, "watermarking_config"),
        ("transformers", {"begin_suppress_tokens": [1]}, "begin_suppress_tokens"),
        ("vllm", {"allowed_token_ids": []}, "allowed_token_ids"),
        ("vllm", {"frequency_penalty": 9}, r"frequency_penalty must be a number in \[-2, 2\]"),
        ("vllm", {"top_p": 0}, "top_p"),
        ("vllm", {"top_k": -5}, "top_k"),
        ("vllm", {"thinking_token_budget": 9.0}, "thinking_token_budget"),
        ("vllm", {"min_tokens": 3, "max_tokens": 2}, "min_tokens"),
        ("openai", {"max_tokens": 0}, "max_tokens"),
        ("default", {"watermark_key": 1}, "cannot set watermark_key"),
        ("vllm", {"watermarking": True}, "watermarking"),
        ("sglang", {"sampling_params": {"temprature": 1}}, "Did you mean 'temperature'"),
        ("sglang", {"text": "a", "custom_logit_processor": "x"}, "custom_logit_processor"),
        ("openai", {"top_k": 5}, "top_k"),
        ("openai", {"temperature": 3}, "temperature"),
        ("default", {"threads": 64}, "cannot set threads"),
        ("default", {"backend": "reference"}, "cannot set backend"),
        ("default", {"on_error": "status"}, "cannot set on_error"),
        ("default", {"top_kk": 1}, "top_kk"),
    ],
)
def test_errors_name_the_field(engine, body, cause):
    with pytest.raises(tokendraw.Error, match=cause):
        from_request(body, engine)


@pytest.mark.parametrize(
    ("engine", "body", "expected"),
    [
        (
            "openai",
            {"max_tokens": 9, "max_completion_tokens": 5},
            {"max_tokens": 5, "stop_ids": [2]},
        ),
        ("vllm", {"stop_token_ids": [3], "min_tokens": "2"}, {"stop_ids": [2, 3], "min_tokens": 2}),
        ("vllm", {"stop_token_ids": [3], "ignore_eos": True}, {"stop_ids": [3]}),
        ("vllm", {"thinking_token_budget": 0}, {"thinking_budget": 0}),
        (
            "sglang",
            {"sampling_params": {"stop_token_ids": [3], "ignore_eos": True}},
            {"stop_ids": None},
        ),
        (
            "sglang",
            {
                "sampling_params": {"min_new_tokens": 1, "max_new_tokens": 4},
                "max_thinking_tokens": 7,
            },
            {"min_tokens": 1, "max_tokens": 4, "thinking_budget": 7},
        ),
        (
            "llama.cpp",
            {"n_predict": -1, "max_tokens": 3, "ignore_eos": True},
            {"max_tokens": None, "banned": [2], "stop_ids": None},
        ),
        (
            "llama.cpp",
            {
                "reasoning_budget_tokens": 4,
                "reasoning_budget_end_tags": ["ab"],
                "reasoning_budget_start_tag": ":",
            },
            {"thinking_budget": 4, "thinking_start": [3], "thinking_end": [5]},
        ),
        (
            "transformers",
            {"eos_token_id": 7, "min_new_tokens": 9, "max_new_tokens": 4},
            {"stop_ids": [7], "min_tokens": 4},
        ),
        ("default", {"stop_ids": [3]}, {"stop_ids": [2, 3]}),
    ],
)
def test_stops_and_budgets(engine, body, expected):
    options = from_request(body, engine, eos_ids=2, tokenizer=Tokenizer())
    assert {name: options.get(name) for name in expected} == expected


@pytest.mark.parametrize("engine", ENGINES)
def test_the_servers_key_applies_and_is_not_shown(engine):
    options = from_request({"seed": 1}, engine, watermark_key=31337)
    assert "31337" not in f"{options} {options['watermark_key']} {json.dumps(options, default=str)}"
    assert b"31337" not in pickle.dumps(options, 0)
    ours, due = (
        tokendraw.sample(FLAT, history=[1, 2, 3, 4], **each)
        for each in (options, options | {"watermark_key": 31337, "seed": 2})
    )
    assert ours.tokens == due.tokens
    opted_out = from_request({"watermarking": False}, "vllm", watermark_key=0)
    assert opted_out["watermark_key"] == tokendraw.watermark.OFF


def test_the_servers_own_ids_are_not_dropped():
    with pytest.raises(tokendraw.Error, match="eos_ids"):
        from_request({}, "vllm", vocab_size=16, eos_ids=[99])
