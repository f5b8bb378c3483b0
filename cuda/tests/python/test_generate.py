"""transformers' generate() with the model on the device, against the same model on the CPU."""

import contextlib
import copy

import pytest
import tokendraw
import torch
import transformers
from tokendraw.transformers import _loops, generate

PROMPTS = torch.tensor([[1, 2, 3, 2], [4, 5, 4, 6]])
SAMPLING = {"do_sample": True, "top_k": 20, "top_p": 0.9, "repetition_penalty": 1.3}


def tiny_model(seed):
    """In float64, so that each device rounds its logits to the same float32."""
    torch.manual_seed(seed)
    config = transformers.GPT2Config(
        vocab_size=70, n_layer=1, n_embd=8, n_head=1, bos_token_id=None, eos_token_id=None,
        initializer_range=0.4, tie_word_embeddings=False,
    )  # fmt: skip
    return transformers.GPT2LMHeadModel(config).double().eval()


def run(device, prompts=PROMPTS, **options):
    options = {"max_new_tokens": 8, "tokendraw": {"seed": 5}, **copy.deepcopy(options)}
    if "assistant_model" in options:
        options["assistant_model"].to(device)
    return generate(tiny_model(0).to(device), prompts.to(device), **options)


@pytest.mark.parametrize(
    "options",
    [
        {},
        SAMPLING,
        {**SAMPLING, "eos_token_id": [*range(9, 20)], "pad_token_id": 0, "min_new_tokens": 7},
        {**SAMPLING, "tokendraw": {"seed": 1, "draw": "gumbel", "frequency_penalty": 1.0}},
    ],
)
def test_sampling_stays_on_the_device(options, calls, recwarn):
    tokens = run("cuda", **options)
    assert calls == {"device": 8}
    assert not [each for each in recwarn if "tokendraw" in str(each.message)]
    assert tokens.is_cuda and torch.equal(tokens.cpu(), run("cpu", **options))


def test_further_steps_are_served_from_the_host(calls):
    options = {**SAMPLING, "no_repeat_ngram_size": 2, "tokendraw": {"seed": 1, "mirostat_tau": 3.0}}
    tokens = run("cuda", **options)
    assert calls["host"] == 16
    assert torch.equal(tokens.cpu(), run("cpu", **options))


@pytest.mark.parametrize(
    ("reason", "options"),
    [
        ("beam search", {"num_beams": 3, "repetition_penalty": 1.3}),
        ("assisted", {"prompts": PROMPTS[:1], "assistant_model": tiny_model(1)}),
        ("assisted", {"prompts": PROMPTS[:1], "prompt_lookup_num_tokens": 2, **SAMPLING}),
    ],
)
def test_other_ways_of_decoding_go_through_the_host(reason, options):
    with pytest.warns(RuntimeWarning, match=reason) as caught:
        tokens = run("cuda", **options)
    assert sum(reason in str(each.message) for each in caught) == 1
    assert tokens.is_cuda and torch.equal(tokens.cpu(), run("cpu", **options))


def test_output_scores():
    options = {**SAMPLING, "return_dict_in_generate": True, "output_scores": True}
    with pytest.warns(RuntimeWarning, match="output_scores"):
        scores = torch.stack(run("cuda", **options).scores)
    assert scores.is_cuda
    torch.testing.assert_close(scores.cpu(), torch.stack(run("cpu", **options).scores))


def test_a_row_with_a_nan_is_left_to_stock(caplog):
    def corrupt(input_ids, scores):
        scores[0, 7] = torch.nan
        return scores

    tokens = run("cuda", logits_processor=[corrupt])
    assert "NaN" in caplog.text
    assert torch.equal(tokens.cpu(), run("cpu", logits_processor=[corrupt]))


def corrupting(step):
    def corrupt(input_ids, scores):
        if input_ids.shape[1] == PROMPTS.shape[1] + step:
            scores[0, 7] = torch.nan
        return scores

    return [corrupt]


@pytest.mark.parametrize("step", [3, 7])
def test_a_later_nan_is_found_without_a_wait(step, caplog):
    tokens = run("cuda", logits_processor=corrupting(step))
    assert "NaN" in caplog.text
    assert torch.equal(tokens.cpu(), run("cpu", logits_processor=corrupting(step)))
    with pytest.raises(tokendraw.RowError, match=r"row 0: .*NaN"):
        run("cuda", logits_processor=corrupting(step), do_sample=True)


@pytest.mark.parametrize("options", [{}, {**SAMPLING, "eos_token_id": 9, "min_new_tokens": 7}])
def test_no_draw_but_the_first_waits(options, never_waiting, monkeypatch):
    loop_run, lengths = _loops.Loop.run, []

    def watched(loop, draw, *others, **settings):
        def watched_draw(input_ids, logits):
            lengths.append(input_ids.shape[1])
            with never_waiting() if len(lengths) > 1 else contextlib.nullcontext():
                return draw(input_ids, logits)

        return loop_run(loop, watched_draw, *others, **settings)

    monkeypatch.setattr(_loops.Loop, "run", watched)
    run("cuda", pad_token_id=0, **options)
    assert len(lengths) == 8


def test_a_build_without_cuda_gives_the_same_tokens(without_cuda):
    with pytest.warns(RuntimeWarning, match="-Dcuda=enabled"):
        tokens = run("cuda", **SAMPLING)
    assert tokens.is_cuda and torch.equal(tokens.cpu(), run("cpu", **SAMPLING))
