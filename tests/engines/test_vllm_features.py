"""Thinking budgets, watermarks, sampling masks and processed logprobs, against vLLM's own."""

import json
import random
from types import SimpleNamespace

import numpy as np
import pytest
import tokendraw
import torch
from servers import predict, prompt_ids
from test_vllm import set_up, without_triton  # noqa: F401
from tokendraw.vllm import TokendrawSampler
from vllm.v1.watermarking.gumbel import GumbelWatermarkDetector, GumbelWatermarker
from vllm.v1.worker.cpu.sampler import CPUSampler
from vllm_serving import GUMBEL, STORY, complete, vllm_serve

KEY = 0xFEDCBA9876543210


@pytest.mark.parametrize("width", [1, 4, 6])
def test_one_key_chooses_the_same_tokens(positions, width):
    logits = torch.tensor(positions[0]) / 1.2
    contexts = torch.randint(
        50257, (len(logits), width), generator=torch.Generator().manual_seed(0)
    )
    for top_p in (1, 0.9):
        kept = logits.where(torch.from_numpy(tokendraw.probs(logits, top_p=top_p)) > 0, -torch.inf)
        theirs = GumbelWatermarker(KEY, width).sample(kept, contexts).token_ids
        ours = tokendraw.sample(
            logits, top_p=top_p, history=contexts, watermark_key=KEY, watermark_width=width
        )
        assert ours.tokens.tolist() == theirs.tolist()


@pytest.mark.parametrize("width", [1, 4, 6])
def test_both_detectors_give_the_same_p_value(width):
    chance = random.Random(0)
    for length in (0, 1, 9, 300, 5000):
        tokens = [chance.randrange(30) for _ in range(length)]
        theirs = GumbelWatermarkDetector(KEY, width).detect(tokens)
        ours = tokendraw.watermark.detect(tokens, KEY, width=width)
        assert ours == pytest.approx(
            (theirs.p_value, theirs.score, theirs.num_scored_tokens), rel=1e-8
        )


def test_a_budget_forces_what_vllms_does(caplog):
    config = SimpleNamespace(
        reasoning_start_token_ids=[1, 2],
        reasoning_end_token_ids=[3, 3, 4, 0],
        natural_reasoning_end_token_ids=[4, 0],
    )
    chance = random.Random(0)
    parts = [[1, 2], [1, 2], [4, 0], [3], [3, 3], [4], [1], [5], [5]]
    histories = [
        [id for part in chance.choices(parts, k=chance.randint(1, 6)) for id in part]
        for _ in range(200)
    ]
    settings = [{"temperature": 0, "thinking_token_budget": chance.randrange(5)} for _ in histories]
    logits, tokens = torch.zeros(200, 50257).index_fill(1, torch.tensor(9), 1), []
    for kind in (CPUSampler, TokendrawSampler):
        sampler, batch = set_up(kind, histories, settings, reasoning=config)
        tokens.append(sampler(logits.clone(), batch).sampled_token_ids[:, 0].tolist())
    assert tokens[0] == tokens[1] and set(tokens[0]) == {9, 3, 4, 0} and "leaves" not in caplog.text


@pytest.mark.usefixtures("without_triton")
def test_sampling_masks_are_vllms(positions, caplog):
    logits, masks = torch.tensor(positions[0][:6]), []
    settings = [
        {"top_k": 30, "top_p": 0.8, "repetition_penalty": 1.4},
        {"top_k": 5, "min_p": 0.2},
    ] * 3
    for kind in (CPUSampler, TokendrawSampler):
        sampler, batch = set_up(kind, positions[1][:6], settings, return_sampling_mask=True)
        masks.append(sampler(logits.clone(), batch).sampling_mask_tensors.packed_mask)
    assert torch.equal(*masks) and masks[0].any() and "leaves" not in caplog.text


@pytest.fixture(scope="module")
def servers():
    reasoning = {"reasoning_start_str": " tide", "reasoning_end_str": " zebra crossing"}
    flags = [
        f"--watermark-config={json.dumps({'key': KEY})}",
        f"--reasoning-config={json.dumps(reasoning)}",
        "--logprobs-mode=processed_logprobs", "--return-sampling-mask", "--enable-scale-out",
        "--worker-cls=standalone_worker.Worker",
    ]  # fmt: skip
    with vllm_serve(*flags) as stock, vllm_serve(*flags, TOKENDRAW_VLLM="1") as ours:
        yield stock, ours
        assert "tokendraw leaves" not in ours.log()


def test_each_detector_finds_the_others_text(servers):
    body = {"seed": 1, "temperature": 1.3, "top_k": 50, "max_tokens": 40, "ignore_eos": True}
    theirs, ours = (complete(server, **body)["token_ids"] for server in servers)
    assert tokendraw.watermark.detect(theirs, KEY).p_value < 1e-6
    assert GumbelWatermarkDetector(KEY).detect(ours).p_value < 1e-6
    prompt, options = prompt_ids(STORY), tokendraw.from_request(body, "vllm", watermark_key=KEY)
    assert ours[:12] == predict(prompt, 12, len(prompt) - 1, options | GUMBEL)
    unmarked = complete(servers[1], watermarking=False, **body)["token_ids"]
    assert tokendraw.watermark.detect(unmarked, KEY).p_value > 1e-3


def test_the_server_ends_thinking_as_stock_does(servers):
    body = {"top_k": 1, "thinking_token_budget": 2, "max_tokens": 12}
    theirs, ours = (complete(server, **body) for server in servers)
    assert ours["token_ids"] == theirs["token_ids"] and " zebra crossing" in ours["text"]


def test_the_servers_masks_and_logprobs_are_stocks(servers):
    params = {
        "temperature": 1.5,
        "top_k": 9,
        "top_p": 0.9,
        "repetition_penalty": 1.2,
        "max_tokens": 1,
    }
    theirs, ours = (complete(server, logprobs=3, **params)["logprobs"] for server in servers)
    first, second = (sorted(each["top_logprobs"][0].values())[-3:] for each in (theirs, ours))
    np.testing.assert_allclose(first, second, atol=1e-4)
    body = {"token_ids": prompt_ids(STORY), "sampling_params": params}
    theirs, ours = (server.post("/inference/v1/generate", body)["choices"][0] for server in servers)
    assert (
        ours["sampling_mask"] == theirs["sampling_mask"]
        and ours["token_ids"][0] in ours["sampling_mask"][0]
    )
