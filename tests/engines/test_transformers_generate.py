"""generate() with tokendraw against generate() without it."""

import collections
import copy
import functools
import gc
import inspect
import logging
import os
import pickle
import subprocess
import sys
import weakref

import numpy as np
import pytest
import tokendraw
import torch
import transformers
from conftest import PROMPTS
from servers import predict, prompt_ids, smollm2, with_package
from tokendraw import _adapters
from tokendraw._call import Call
from tokendraw.transformers import generate, install, uninstall

SCORES = {"return_dict_in_generate": True, "output_scores": True}


@pytest.fixture
def calls(monkeypatch):
    """How often each of the C library's functions has been called."""
    counts, run = collections.Counter(), Call.run

    def counting(call, function, *rest):
        counts.update([function.__name__])
        return run(call, function, *rest)

    monkeypatch.setattr(Call, "run", counting)
    return counts


@pytest.fixture
def warnings(caplog):
    _adapters.hand_back.cache_clear()
    return lambda: [
        r.message for r in caplog.records if r.name == "tokendraw" and r.levelno >= logging.WARNING
    ]


def tiny_model(kind=transformers.GPT2LMHeadModel, vocab=6):
    torch.manual_seed(0)
    config = transformers.GPT2Config(
        vocab_size=vocab, n_layer=1, n_embd=8, n_head=1, bos_token_id=None, eos_token_id=None,
        initializer_range=0.4, tie_word_embeddings=False,
    )  # fmt: skip
    return kind(config).eval()


def assert_same_scores(ours, stock):
    torch.testing.assert_close(torch.stack(ours), torch.stack(stock), atol=1e-4, rtol=1e-5)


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
        {"suppress_tokens": [-1, 11, 10**6]},
        {"do_sample": True, "top_k": 1, "temperature": 0.5, "num_return_sequences": 2},
    ],
    ids=lambda options: ",".join(options),
)
def test_greedy_generation_matches_token_for_token(gpt2, options, calls):
    model, tokenizer = gpt2
    inputs = tokenizer(PROMPTS, padding=True, return_tensors="pt")
    expected = model.generate(**inputs, max_new_tokens=16, **options)
    assert torch.equal(generate(model, **inputs, max_new_tokens=16, **options), expected)
    assert calls["sample"] == expected.shape[1] - inputs.input_ids.shape[1]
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
        uninstall(model)
    assert "".join(streamer) == tokenizer.decode(plain[0]) == "la" + " la" * 10
    assert varied[0, 5] != plain[0, 5]


def test_smollm2_gets_tokendraws_tokens():
    prompt, options = prompt_ids(), {"temperature": 1.5, "top_k": 30, "repetition_penalty": 1.2}
    output = generate(
        smollm2()[0], torch.tensor([prompt]), do_sample=True, max_new_tokens=8, **options,
        tokendraw={"seed": 3},
    )  # fmt: skip
    options = tokendraw.from_request({"do_sample": True, **options}, "transformers")
    assert output[0, len(prompt) :].tolist() == predict(prompt, 8, 0, options | {"seed": 3})


@pytest.mark.parametrize(
    "options",
    [
        {"repetition_penalty": 1.3, "min_new_tokens": 1},
        {"do_sample": True, "temperature": 0.05},
        {"do_sample": True, "temperature": 0.7, "top_p": 0.8, "renormalize_logits": True},
        {"do_sample": True, "top_k": 0, "logits_processor": [FavourCommas()]},
    ],
    ids=lambda options: ",".join(options),
)
def test_output_scores(gpt2, options, calls):
    model, tokenizer = gpt2
    inputs = tokenizer(PROMPTS, padding=True, return_tensors="pt")
    options |= {"max_new_tokens": 1, "output_hidden_states": True, **SCORES}
    stock, ours = model.generate(**inputs, **options), generate(model, **inputs, **options)
    assert_same_scores(ours.scores, stock.scores)
    assert torch.equal(ours.hidden_states[0][-1], stock.hidden_states[0][-1]) and calls["sample"]
    assert model.compute_transition_scores(ours.sequences, ours["scores"]).isfinite().all()


@pytest.mark.parametrize(
    "options",
    [
        {"num_return_sequences": 2, "eos_token_id": 13, "length_penalty": 2.0},
        {"repetition_penalty": 1.4, "no_repeat_ngram_size": 2, "min_new_tokens": 4},
        {"logits_processor": [FavourCommas()], "forced_eos_token_id": 50256},
        {"prefix_allowed_tokens_fn": lambda row, ids: [11, 13, 262]},
        {"repetition_penalty": 1.4, "renormalize_logits": True, **SCORES},
    ],
    ids=lambda options: ",".join(options),
)
def test_beam_search(gpt2, options, calls):
    model, tokenizer = gpt2
    inputs = tokenizer(PROMPTS, padding=True, return_tensors="pt")
    options |= {"num_beams": 3, "max_new_tokens": 6, "return_dict_in_generate": True}
    stock, ours = model.generate(**inputs, **options), generate(model, **inputs, **options)
    assert torch.equal(ours.sequences, stock.sequences) and calls["beam_step"] >= 6
    assert torch.equal(ours.beam_indices, stock.beam_indices)
    if stock.scores:
        assert_same_scores(ours.scores, stock.scores)
        assert_same_scores([ours.sequences_scores], [stock.sequences_scores])


@pytest.mark.parametrize("helper", ["assistant_model", "prompt_lookup_num_tokens"])
@pytest.mark.parametrize(
    "options",
    [{}, {"repetition_penalty": 1.1, "eos_token_id": 11, "min_new_tokens": 3, **SCORES}],
    ids=lambda options: ",".join(options),
)
def test_assisted_greedy_decoding(gpt2, helper, options, calls):
    model, tokenizer = gpt2
    inputs = tokenizer("red, green, blue, red, green, blue, red", return_tensors="pt")
    options = options | {"max_new_tokens": 12, "return_dict_in_generate": True, helper: 3}
    if helper == "assistant_model":
        options[helper] = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    stock, ours = model.generate(**inputs, **options), generate(model, **inputs, **options)
    assert torch.equal(ours.sequences, stock.sequences) and calls["verify"]
    if stock.scores:
        assert_same_scores(ours.scores, stock.scores)
    else:
        assert calls["verify"] < 8 and not calls["sample"]


@pytest.mark.parametrize("helper", ["assistant_model", "prompt_lookup_num_tokens"])
def test_assisted_sampling_follows_the_target(helper, calls):
    model, prompt = tiny_model(), torch.tensor([[0, 1, 2, 3, 0, 1, 2, 3, 0]])
    assistant = copy.deepcopy(model)
    assistant.lm_head.weight.data.neg_()
    options = {"do_sample": True, "top_k": 4, "temperature": 1.5, "max_new_tokens": 2}
    expected = model.generate(prompt, **options, **SCORES).scores[0][0].softmax(-1).numpy() * 500
    options[helper] = assistant if helper == "assistant_model" else 2
    drawn = [int(generate(model, prompt, **options)[0, -2]) for _ in range(500)]
    observed, kept = np.bincount(drawn, minlength=6), expected > 0
    assert not observed[~kept].any() and calls["verify"] >= 500
    assert ((observed - expected)[kept] ** 2 / expected[kept]).sum() < 21  # p = 1e-4 at 3 d.f.


def test_whisper(calls):
    speech = transformers.pipeline("automatic-speech-recognition", "openai/whisper-tiny")
    audio = np.sin(np.arange(16000, dtype=np.float32) / 9) * 0.1
    features = speech.feature_extractor(
        audio, sampling_rate=16000, return_tensors="pt", return_attention_mask=True
    )
    options = {"language": "en", "max_new_tokens": 6}

    def transcribe():
        timed = speech.model.generate(
            **features, **options, return_token_timestamps=True, logprob_threshold=-1.0,
            temperature=(0.0,),
        )  # fmt: skip
        text = speech(audio, generate_kwargs=options)
        return text, timed["sequences"].tolist(), timed["token_timestamps"].tolist()

    stock = transcribe()
    install(speech.model)
    assert transcribe() == stock and calls["beam_step"] and calls["sample"]


def test_barts_defaults(calls):
    name = "facebook/bart-large-cnn"
    config = transformers.AutoConfig.from_pretrained(
        name, encoder_layers=1, decoder_layers=1, d_model=16, init_std=0.5
    )
    torch.manual_seed(0)
    model = transformers.BartForConditionalGeneration(config).eval()
    model.generation_config = transformers.GenerationConfig.from_pretrained(name)
    prompt = torch.tensor([[0, 713, 16, 10, 1296, 2]])
    assert torch.equal(generate(model, prompt), model.generate(prompt)) and calls["beam_step"] > 50


def test_a_prompt_id_that_the_model_cannot_give(calls, warnings):
    model = tiny_model()
    model.transformer.wte = torch.nn.Embedding(8, 8)  # as for an image token
    options = {"max_new_tokens": 4, "repetition_penalty": 3.0, "no_repeat_ngram_size": 2}
    prompt = torch.tensor([[7, 1, 6, 7]])
    assert torch.equal(generate(model, prompt, **options), model.generate(prompt, **options))
    assert calls["sample"] == 4 and not warnings()


class OwnLoop(transformers.GPT2LMHeadModel):
    def _sample(self, input_ids, **_):
        return input_ids[..., None]


class Corrupt(transformers.LogitsProcessor):
    def __call__(self, input_ids, scores):
        return scores.index_fill(1, torch.tensor([4]), torch.nan)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (OwnLoop, {}),
        (transformers.GPT2LMHeadModel, {"num_beams": 2, "do_sample": True}),
        (transformers.GPT2LMHeadModel, {"custom_generate": lambda model, ids, **_: ids + 1}),
        (transformers.GPT2LMHeadModel, {"logits_processor": [Corrupt()]}),
        (transformers.GPT2LMHeadModel, {"logits_processor": [Corrupt()], "num_beams": 2}),
        (
            transformers.GPT2LMHeadModel,
            {"logits_processor": [Corrupt()], "prompt_lookup_num_tokens": 2},
        ),
    ],
)
def test_what_it_cannot_serve_goes_to_stock_with_one_warning(kind, options, warnings):
    model, prompt, runs = tiny_model(kind), torch.tensor([[1, 2, 1]]), []
    for run in (type(model).generate, generate, generate):
        transformers.set_seed(1)
        runs.append(run(model, prompt, max_new_tokens=3, **options).tolist())
    assert runs[0] == runs[1] == runs[2] and len(warnings()) == 1
    with pytest.raises(tokendraw.Error):
        generate(model, prompt, max_new_tokens=3, **options, tokendraw={"dry_multiplier": 1})


@pytest.mark.parametrize(
    "early", [[], [transformers.MinPLogitsWarper(0.2)]], ids=["top_h", "order"]
)
def test_top_h_and_filters_in_any_order_are_fused(early):
    """tokendraw's own options are refused beside an unfused filter, so passing one shows that every
    filter is fused."""
    model, prompt = tiny_model(vocab=50), torch.tensor([[1]])
    options = {"do_sample": True, "top_h": 0.8, "temperature": 0.5, "logits_processor": early}
    options |= {"max_new_tokens": 1, "output_scores": True, "return_dict_in_generate": True}
    theirs = type(model).generate(model, prompt, **options).scores[0]
    ours = generate(model, prompt, **options, tokendraw={"presence_penalty": 0}).scores[0]
    assert 1 < theirs.isfinite().sum() < 40
    torch.testing.assert_close(ours, theirs)


def test_its_own_temperature_keeps_its_position_among_reordered_filters():
    model, prompt = tiny_model(vocab=50), torch.tensor([[1]])
    options = {"do_sample": True, "logits_processor": [transformers.MinPLogitsWarper(0.2)]}
    options |= {"max_new_tokens": 1, "output_scores": True, "return_dict_in_generate": True}
    alone, beside_top_k = (
        generate(model, prompt, top_k=k, **options, tokendraw={"temperature": 3}).scores[0]
        for k in (0, 50)
    )
    assert torch.equal(alone, beside_top_k) and 1 < alone.isfinite().sum() < 50
    with pytest.raises(tokendraw.Error, match="reordered"):
        generate(model, prompt, top_k=50, **options, tokendraw={"order": ["top_k"]})


def test_its_own_options_cannot_come_after_an_unfused_filter():
    keeping_two = transformers.TopKLogitsWarper(3, min_tokens_to_keep=2)
    options = {"do_sample": True, "logits_processor": [keeping_two], "tokendraw": {"banned": [1]}}
    with pytest.raises(tokendraw.Error, match="tokendraw's generate"):
        generate(tiny_model(), torch.tensor([[1]]), max_new_tokens=2, **options)


@pytest.mark.parametrize("way", ["assistant_model", "num_beams"])
def test_its_own_seed_repeats_a_run_in_which_pytorch_draws(way):
    model, prompt = tiny_model(vocab=50), torch.tensor([[1]])
    options = {"do_sample": True, "temperature": 3.0, "max_new_tokens": 12}
    options[way] = 2 if way == "num_beams" else copy.deepcopy(model)
    runs = [generate(model, prompt, **options, tokendraw={"seed": s}).tolist() for s in (7, 7, 8)]
    assert runs[0] == runs[1] != runs[2]


def test_generate_can_be_made_the_models_method():
    model = tiny_model()
    model.generate = functools.partial(generate, model, tokendraw={"allowed": [3]})
    assert model.generate(torch.tensor([[1]]), max_new_tokens=2).tolist() == [[1, 3, 3]]


def test_generate_batch_warns(warnings):
    model = smollm2()[0]
    config = transformers.GenerationConfig(max_new_tokens=2, eos_token_id=2)
    batching = transformers.ContinuousBatchingConfig(num_blocks=4, max_batch_tokens=16)
    install(model)
    try:
        outputs = model.generate_batch([prompt_ids()], config, batching, progress_bar=False)
    finally:
        uninstall(model)
    assert [len(output.generated_tokens) for output in outputs.values()] == [2]
    assert len(warnings()) == 1 and "generate_batch" in warnings()[0]


def test_install_and_uninstall(calls):
    model, prompt = tiny_model(), torch.tensor([[1]])
    signature = inspect.signature(model.generate)
    install(model)
    install(model)
    assert inspect.signature(model.generate) == signature
    copies = copy.deepcopy(model), pickle.loads(pickle.dumps(model))
    uninstall(model)
    uninstall(model)
    expected = model.generate(prompt, max_new_tokens=3)
    assert not calls
    install(model)
    model.generate(prompt, max_new_tokens=1, prompt_lookup_num_tokens=1)
    alive = weakref.ref(model)
    gc.disable()
    try:
        del model
        assert alive() is None
    finally:
        gc.enable()
    assert all(torch.equal(each.generate(prompt, max_new_tokens=3), expected) for each in copies)
    assert calls["sample"] == 6


PROGRAM = """
import torch, transformers, tokendraw.transformers
model = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=1, n_embd=8, n_head=1))
tokendraw.transformers.install(model)
for _ in range(2):
    model.generate(torch.tensor([[1]]), max_new_tokens=2)
"""


def stderr(first="", **environment):
    command, environment = [sys.executable, "-c", first + PROGRAM], os.environ | environment
    return subprocess.run(command, env=environment, capture_output=True, text=True).stderr


def test_a_later_release_is_served_if_its_interface_is_the_same(tmp_path):
    later = with_package(tmp_path, "transformers", "6.0.0")
    log = stderr(PYTHONPATH=later)
    assert log.count("untested with transformers 6.0.0") == log.count("is sampling for") == 1
    change = "import transformers; transformers.GenerationMixin._sample = lambda self, ids: 0"
    assert "not 6.0.0, in which _sample takes (self, ids)" in stderr(change, PYTHONPATH=later)


def test_it_says_so_once_or_names_its_versions(tmp_path):
    assert stderr().count("is sampling for transformers") == 1
    older = with_package(tmp_path, "transformers", "4.57.0")
    assert "supports transformers 5.x, not 4.57.0" in stderr(PYTHONPATH=older)


@pytest.mark.parametrize("way", [{}, {"prompt_lookup_num_tokens": 3}, {"repetition_penalty": 1.2}])
def test_a_watermark(way):
    model, prompt = smollm2()[0], torch.tensor([prompt_ids()])
    settings = {"do_sample": True, "temperature": 1.3, "max_new_tokens": 40, "min_new_tokens": 40}
    output = generate(model, prompt, **settings, **way, tokendraw={"watermark_key": 7, "seed": 1})
    text = smollm2()[1].decode(output[0, prompt.shape[1] :])
    assert tokendraw.watermark.detect(smollm2()[1].encode(text), 7).p_value < 1e-5


def test_a_thinking_budget_and_no_second_way_to_stop():
    model, prompt = tiny_model(vocab=50), torch.tensor([[7]])
    own = {"thinking_start": [7], "thinking_end": [8, 9], "thinking_budget": 2, "allowed": [3]}
    assert generate(model, prompt, max_new_tokens=5, tokendraw=own).tolist() == [[7, 3, 3, 8, 9, 3]]
    with pytest.raises(tokendraw.Error, match="own argument for stop_ids"):
        generate(model, prompt, max_new_tokens=5, tokendraw={"stop_ids": [3]})
