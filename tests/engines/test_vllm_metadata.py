"""The drop-in for vLLM's `Sampler()(logits, sampling_metadata)`, against vLLM's own class and
inside its server."""

import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import tokendraw
import tokendraw.vllm
import torch
from conftest import ROOT
from servers import predict, prompt_ids
from vllm.v1.sample.sampler import Sampler
from vllm_batches import metadata_for
from vllm_serving import STORY, complete, vllm_serve

VOCAB = 50257
SETTINGS = [
    {"temperature": 0},
    {"temperature": 0, "repetition_penalty": 1.5, "frequency_penalty": 1, "logit_bias": {262: 3}},
    {"temperature": 0.8, "top_k": 40, "top_p": 0.95},
    {"top_p": 0.9, "presence_penalty": 0.5, "repetition_penalty": 1.2},
    {"temperature": 1.2, "min_p": 0.05, "top_p": 0.8, "bad_words": [[262], [290, 262]]},
    {"allowed_token_ids": [11, 13, 262, 290], "stop_token_ids": [13], "min_tokens": 15},
]


def wrapped(processor):
    """Hides a processor behind a wrapper, as Spyre's plug-in does with each of vLLM's."""
    names = ("apply", "update_state", "is_argmax_invariant")
    return SimpleNamespace(**{name: getattr(processor, name) for name in names})


def uniform_of(seed):
    return torch.rand((), dtype=torch.float64, generator=torch.Generator().manual_seed(seed))


def gumbel_with(seed, rows=()):
    return {"draw": "gumbel", "seed": np.full(rows, int(uniform_of(seed) * 2**53))}


def run(sampler, positions, settings, dtype=torch.float32, **keywords):
    logits, histories = (part[-len(settings) :] for part in positions)
    metadata = metadata_for(settings, histories, VOCAB, **keywords)
    return sampler(torch.tensor(logits).to(dtype), metadata)


@pytest.mark.parametrize("wrap", [lambda processor: processor, wrapped], ids=["plain", "wrapped"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_it_draws_from_stocks_distribution(positions, wrap, dtype):
    """For each seed, our token must be the one drawn from stock's processed distribution."""
    settings = [{**own, "logprobs": -1} for own in SETTINGS]
    if dtype is torch.bfloat16:  # stock splits ties at the edge of top-p in no fixed order
        settings = [{**own, "top_p": 1} for own in settings]
    stock = run(Sampler("processed_logits"), positions, settings, dtype, wrap=wrap)
    ids, ranked, *_ = stock.logprobs_tensors
    processed = torch.empty(len(ids), VOCAB).scatter(1, ids.long(), ranked)
    is_random = np.array([own.get("temperature", 1) for own in SETTINGS]) > 0
    for seed in range(20):
        seeded = [{**own, "logprobs": None, "seed": seed} for own in settings]
        ours = run(tokendraw.vllm.Sampler(), positions, seeded, dtype, wrap=wrap).sampled_token_ids
        noise = gumbel_with(seed, len(processed))
        expected = tokendraw.sample(processed, temperature=is_random, **noise).tokens
        assert ours.dtype == torch.int32 and ours.tolist() == expected[:, None].tolist()


@pytest.mark.parametrize("mode", ["raw_logprobs", "raw_logits", "processed_logprobs"])
@pytest.mark.parametrize("count", [2, len(SETTINGS)], ids=["greedy", "mixed"])
def test_logprobs(positions, mode, count):
    settings = [{**own, "logprobs": 2} for own in SETTINGS[:count]]
    stock, ours = (
        run(kind(mode), positions, settings).logprobs_tensors
        for kind in (Sampler, tokendraw.vllm.Sampler)
    )
    assert torch.equal(ours.logprob_token_ids[:2], stock.logprob_token_ids[:2])
    assert torch.equal(ours.selected_token_ranks[:2], stock.selected_token_ranks[:2])
    torch.testing.assert_close(ours.logprobs[:, 1:], stock.logprobs[:, 1:])
    assert ours.logprobs[:, 0].isfinite().all()


def test_unseeded_rows_follow_pytorchs_seed(positions):
    runs = []
    for seed in (1, 1, 2):
        torch.manual_seed(seed)
        output = run(tokendraw.vllm.Sampler(), positions, [{"temperature": 2}] * 4)
        runs.append(output.sampled_token_ids.tolist())
    assert runs[0] == runs[1] != runs[2]


@pytest.mark.parametrize("wrap", [lambda processor: processor, wrapped], ids=["plain", "wrapped"])
def test_what_it_cannot_serve_goes_to_stock_and_harms_no_other_row(positions, wrap):
    seeded = {"seed": 1, "top_k": 9, "repetition_penalty": 1.1}
    odd = [{"logit_bias": {5: np.inf}}, {"temperature": 0, "repetition_penalty": 1e-50}]
    stock, ours = (
        run(kind(), positions, [*odd, seeded], wrap=wrap).sampled_token_ids.tolist()
        for kind in (Sampler, tokendraw.vllm.Sampler)
    )
    alone = run(tokendraw.vllm.Sampler(), positions, [seeded], wrap=wrap).sampled_token_ids.tolist()
    assert ours == [[5], stock[1], *alone]


def test_a_subclass_with_its_own_draw_keeps_its_penalties(positions):
    class Own(tokendraw.vllm.Sampler):
        def sample(self, logits, sampling_metadata):
            return logits.argmax(-1), None

    settings = [{"temperature": 0, "repetition_penalty": 2}] * 8
    expected = run(Sampler(), positions, settings).sampled_token_ids
    assert torch.equal(run(Own(), positions, settings).sampled_token_ids, expected)
    assert expected[:, 0].tolist() != positions[0][-8:].argmax(-1).tolist()


def test_in_the_running_server():
    greedy = {"temperature": 0, "repetition_penalty": 1.5, "logit_bias": {"260": 3}}
    seeded = {"seed": 1, "temperature": 1.5, "top_p": 0.8, "presence_penalty": 1, "max_tokens": 1}
    with vllm_serve() as server:
        stock = complete(server, **greedy)["token_ids"]
    with vllm_serve(TOKENDRAW_VLLM="1") as server:
        assert complete(server, **greedy)["token_ids"] == stock
        drawn = [complete(server, **seeded | {"seed": seed})["token_ids"] for seed in range(8)]
        assert server.log().count("is sampling for vLLM") == 1
    options, prompt = tokendraw.from_request(seeded, "vllm"), prompt_ids(STORY)
    assert drawn == [predict(prompt, 1, 0, options | gumbel_with(s)) for s in range(8)]
    assert len({token for (token,) in drawn}) > 2


def test_the_inverse_cdf_in_the_running_server():
    seeded = {"temperature": 1.5, "top_p": 0.8, "max_tokens": 1}
    with vllm_serve(TOKENDRAW_VLLM="1", TOKENDRAW_DRAW="cdf") as server:
        drawn = [complete(server, **seeded, seed=seed)["token_ids"] for seed in range(8)]
        assert "is sampling for vLLM\n" in server.log()
    options, prompt = tokendraw.from_request(seeded, "vllm"), prompt_ids(STORY)
    assert drawn == [predict(prompt, 1, 0, options | {"uniforms": uniform_of(s)}) for s in range(8)]
    assert len({token for (token,) in drawn}) > 2


PLUG_IN = """
import torch, vllm.plugins
from vllm.v1.sample.sampler import Sampler
from vllm_batches import metadata_for

class AcceleratorSampler(Sampler):
    def forward(self, *arguments):
        return super().forward(*arguments)

vllm.plugins.load_general_plugins()
for _ in range(2):
    metadata = metadata_for([{"seed": 3, "presence_penalty": 1}], [[1, 2]], 1000)
    print("token", int(AcceleratorSampler()(torch.zeros(1, 1000), metadata).sampled_token_ids))
"""


def test_the_switch_reaches_a_plug_ins_own_sampler():
    done = subprocess.run(
        [sys.executable, "-c", PLUG_IN], cwd=ROOT / "tests/engines", capture_output=True, text=True,
        env=os.environ | {"TOKENDRAW_VLLM": "1"},
    )  # fmt: skip
    expected = tokendraw.sample(
        np.zeros(1000), history=[2], step=0, presence_penalty=1, **gumbel_with(3)
    )
    assert done.stdout.count(f"token {expected.tokens}\n") == 2, done.stderr
    assert (done.stdout + done.stderr).count("is sampling for vLLM") == 1
