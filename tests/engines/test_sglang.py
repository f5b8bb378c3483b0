"""Against SGLang's Sampler with its PyTorch backend, on CPU tensors."""

import os
from types import SimpleNamespace

os.environ.update(TORCHDYNAMO_DISABLE="1", TOKENDRAW_SGLANG="1")

import numpy as np
import pytest
import tokendraw
import torch
from sglang.srt.layers import sampler as engine
from sglang.srt.layers.logits_processor import LogitsProcessorOutput
from sglang.srt.plugins import load_plugins
from sglang.srt.sampling import penaltylib
from sglang.srt.sampling.sampling_batch_info import SamplingBatchInfo
from sglang.srt.sampling.sampling_params import SamplingParams
from tokendraw.sglang import TokendrawSampler

VOCAB = 50257


@pytest.fixture(autouse=True)
def server_settings(monkeypatch):
    """What a running server would have published."""
    settings = SimpleNamespace(
        deterministic=SimpleNamespace(
            rl_on_policy_target=None, enable_deterministic_inference=False
        ),
        kernel=SimpleNamespace(sampling_backend="pytorch"),
        features=SimpleNamespace(sampling_mask_max_tokens=0),
    )
    monkeypatch.setattr(engine, "get_exec", lambda: settings)
    monkeypatch.setattr(engine, "get_server_args", lambda: None)
    monkeypatch.setattr(engine, "is_dp_attention_enabled", lambda: False)
    monkeypatch.setattr(
        engine, "get_parallel", lambda: SimpleNamespace(tp_group=SimpleNamespace(device_group=None))
    )


def batch_info(rows, temperature=1.0, top_k=1 << 30, top_p=1.0, min_p=0.0, **more):
    return SamplingBatchInfo(
        temperatures=torch.full((rows, 1), temperature), top_ps=torch.full((rows,), top_p),
        top_ks=torch.full((rows,), top_k, dtype=torch.int32), min_ps=torch.full((rows,), min_p),
        is_all_greedy=top_k == 1, is_any_greedy=top_k == 1, need_top_p_sampling=True,
        need_top_k_sampling=True, need_min_p_sampling=min_p > 0, vocab_size=VOCAB,
        device="cpu", **more,
    )  # fmt: skip


SETTINGS = [
    {"temperature": 0.8, "top_k": 40, "top_p": 0.95},
    {"top_k": 10, "top_p": 0.5},
    {"top_p": 0.9},
    {"temperature": 1.2, "top_p": 0.8, "min_p": 0.05},
]


@pytest.mark.parametrize("options", SETTINGS, ids=str)
def test_the_filters(positions, options, assert_same_distribution):
    logits = torch.tensor(positions[0])
    info = batch_info(len(logits), **options)
    _, weights, ids, _ = engine.top_k_top_p_min_p_sampling_from_probs_torch(
        (logits / info.temperatures).softmax(-1), info.top_ks, info.top_ps, info.min_ps,
        info.need_min_p_sampling, None, None, return_filtered_probs=True,
    )  # fmt: skip
    theirs = torch.zeros_like(logits).scatter(1, ids, weights).double()
    theirs /= theirs.sum(-1, keepdim=True)
    assert_same_distribution(logits, {"preset": "sglang", **options}, theirs)


class Batch(SimpleNamespace):
    """The orchestrator keeps a weak reference, which SimpleNamespace itself cannot have."""


@pytest.mark.parametrize(
    "options",
    [{"repetition_penalty": 1.2}, {"frequency_penalty": 0.4, "presence_penalty": 0.3}],
    ids=str,
)
def test_the_penalties_and_bias(positions, options):
    logits, prompt, output = torch.tensor(positions[0][:1]), [5, 6], [7, 8, 7]
    request = SimpleNamespace(
        sampling_params=SamplingParams(**options), origin_input_ids=prompt, output_ids=[]
    )
    batch = Batch(reqs=[request], device="cpu")
    kinds = {
        penaltylib.BatchedFrequencyPenalizer,
        penaltylib.BatchedPresencePenalizer,
        penaltylib.BatchedRepetitionPenalizer,
    }
    orchestrator = penaltylib.BatchedPenalizerOrchestrator(VOCAB, batch, kinds)
    for token in output:
        orchestrator.cumulate_output_tokens(torch.tensor([token]))
    info = batch_info(1, penalizer_orchestrator=orchestrator, logit_bias=torch.zeros(1, VOCAB))
    info.logit_bias[0, 7] = 3
    ours = tokendraw.edit_logits(
        logits, preset="sglang", prompt=prompt, history=output, logit_bias={7: 3}, **options
    )
    info.apply_logits_bias(logits)
    np.testing.assert_allclose(ours, logits, rtol=1e-6)


def forward(sampler, logits, info):
    output = LogitsProcessorOutput(next_token_logits=logits.clone())
    tokens = sampler(output, info, True, [2, 0, 3], [None, [5, 6], [7]], torch.arange(3))
    return tokens, output


@pytest.mark.parametrize("options", [{"top_k": 1}, {"temperature": 0.7, "top_p": 1e-6}], ids=str)
def test_the_backend_stands_in_for_the_stock_sampler(positions, options):
    load_plugins()
    sampler = engine.create_sampler("tokendraw")
    assert isinstance(sampler, TokendrawSampler)
    logits = torch.tensor(positions[0][:3])
    tokens, ours = forward(sampler, logits, batch_info(3, **options))
    expected, theirs = forward(engine.create_sampler("pytorch"), logits, batch_info(3, **options))
    assert tokens.tolist() == expected.tolist()
    for name in (
        "logprobs",
        "top_logprobs_val",
        "top_logprobs_idx",
        "token_ids_logprobs_val",
        "token_ids_logprobs_idx",
    ):
        for mine, stock in zip(
            getattr(ours, f"next_token_{name}"), getattr(theirs, f"next_token_{name}"), strict=True
        ):
            np.testing.assert_allclose(mine, stock, atol=1e-4)


def test_seeded_requests(positions):
    logits, seeds = torch.tensor(positions[0][:3]), torch.tensor([4, 5, 6])
    tokens, _ = forward(TokendrawSampler(), logits, batch_info(3, 2.0, sampling_seed=seeds))
    assert (
        tokens.tolist()
        == tokendraw.sample(logits, temperature=2, seed=seeds, step=[0, 1, 2]).tokens.tolist()
    )
