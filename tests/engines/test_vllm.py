"""The "vllm" preset against vLLM's own filters, and rows that a real model does not give."""

from types import SimpleNamespace

import numpy as np
import pytest
import tokendraw
import torch
from tokendraw.vllm import TokendrawSampler
from vllm import SamplingParams
from vllm.v1.sample.ops import topk_topp_sampler
from vllm.v1.worker.cpu.input_batch import InputBatch, InputBuffers
from vllm.v1.worker.cpu.sampler import CPUSampler
from vllm.v1.worker.cpu.states import CPURequestState

CPU, VOCAB = torch.device("cpu"), 50257


def set_up(kind, histories, settings, reasoning=None, **keywords):
    """A sampler and a batch of one decode step. The first half of each history is the prompt."""
    count = len(histories)
    states = CPURequestState(count, 128, count, VOCAB, CPU)
    config = SimpleNamespace(reasoning_config=reasoning)
    sampler = kind(config, count, VOCAB, CPU, states, **keywords)
    batch = InputBatch.make_dummy(count, count, InputBuffers(count, count, CPU))
    for row, (history, own) in enumerate(zip(histories, settings, strict=True)):
        states.add_request(str(row), (len(history) + 1) // 2, history, len(history), 50)
        own = dict(own)
        words = own.pop("bad_words", None)
        params = own.pop("kind", SamplingParams)(**own)
        params._bad_words_token_ids = words
        batch.idx_mapping[row] = batch.idx_mapping_np[row] = states.req_id_to_index[str(row)]
        sampler.add_request(batch.idx_mapping_np[row], params)
        batch.positions[row], batch.seq_lens[row] = len(history) - 1, len(history)
    return sampler, batch


@pytest.fixture
def without_triton(monkeypatch):
    """vLLM's top-k and top-p kernel does not run under Triton's interpreter."""
    monkeypatch.setattr(topk_topp_sampler, "HAS_TRITON", False)


SETTINGS = [
    {"temperature": 0.7},
    {"temperature": 0.8, "top_k": 40, "top_p": 0.95},
    {"top_p": 0.9},
    {"temperature": 1.2, "min_p": 0.05, "top_p": 0.8},
    {"repetition_penalty": 1.05, "frequency_penalty": 0.4, "presence_penalty": 0.3, "top_k": 30},
    {"logit_bias": {262: 4.0, 11: -2.0}, "repetition_penalty": 1.5, "top_k": 30},
    {"bad_words": [[262], [290, 262], [262, 11, 13], [373, 287]], "top_k": 20},
]


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_the_preset(positions, settings, assert_same_distribution, without_triton):
    logits, histories = positions
    sampler, batch = set_up(TokendrawSampler, histories, [settings] * len(histories))
    rows = batch.expanded_idx_mapping, batch.idx_mapping, batch.idx_mapping_np
    context = batch.positions, batch.input_ids, batch.expanded_local_pos, None
    theirs = CPUSampler.apply_sampling_params(sampler, torch.tensor(logits), *rows, *context)
    own = sampler._requests[batch.idx_mapping_np[0]].options
    prompts, outputs = zip(*map(sampler._tokens_of, batch.idx_mapping_np), strict=True)
    options = own | {"preset": "vllm", "prompt": prompts, "history": outputs}
    assert_same_distribution(logits, options, theirs.double().softmax(-1))


def test_a_request_keeps_its_sampler_and_follows_the_engine(positions):
    """vLLM takes the drawn token, or one of its own, or several after a draft."""
    settings = {"seed": 3, "top_k": 4, "presence_penalty": 2, "min_tokens": 5, "max_tokens": 50}
    logits, history = torch.tensor(positions[0][:1]), [1, 2, 3, 4]
    stop = int(logits.argmax())
    sampler, batch = set_up(TokendrawSampler, [history], [settings | {"stop_token_ids": [stop]}])
    slot, states, rows = batch.idx_mapping_np[0], sampler.req_states, set()
    for step in range(12):
        token = int(sampler(logits, batch).sampled_token_ids)
        expected = tokendraw.sample(
            logits, preset="vllm", draw="gumbel", seed=3, step=len(history) - 1, top_k=4,
            presence_penalty=2, prompt=history[:2], history=history[2:],
            banned=[stop] * (len(history) - 2 < 5),
        )  # fmt: skip
        assert token == expected.tokens
        rows.add(sampler._requests[slot].row)
        history += {4: [int(logits.topk(3).indices[0, 2])], 8: [token, stop]}.get(step, [token])
        states.all_token_ids[slot, : len(history)] = torch.tensor(history)
        states.total_len[slot] = batch.seq_lens[0] = len(history)
        batch.positions[0], batch.input_ids[0] = len(history) - 1, history[-1]
    assert len(rows) == 1


@pytest.mark.parametrize("change", [None, "params", "prompt", "aborted"])
def test_a_preempted_request_keeps_its_sampler_unless_it_changes(positions, change):
    logits, history, settings = torch.tensor(positions[0][:1]), [1, 2, 3, 4], {"seed": 3}
    sampler, batch = set_up(TokendrawSampler, [history], [settings])
    history.append(int(sampler(logits, batch).sampled_token_ids))
    slot, states = batch.idx_mapping_np[0], sampler.req_states
    row = sampler._requests[slot].row
    sampler.note_departures(SimpleNamespace(preempted_req_ids={"0"}, finished_req_ids=set()))
    states.remove_request("0")
    if change == "aborted":
        sampler.note_departures(SimpleNamespace(preempted_req_ids=None, finished_req_ids={"0"}))
    states.add_request("0", 5 if change == "prompt" else 2, history, 0, 50)
    sampler.add_request(slot, SamplingParams(seed=4 if change == "params" else 3))
    batch.positions[0], batch.seq_lens[0] = 4, 5
    token = sampler(logits, batch).sampled_token_ids
    seed = 4 if change == "params" else 3
    assert token == tokendraw.sample(logits, preset="vllm", draw="gumbel", seed=seed, step=4).tokens
    assert (sampler._requests[slot].row is row) == (change is None) and not sampler._preempted


def test_a_mixed_batch(positions):
    logits = torch.tensor(positions[0][:6])
    best = logits.topk(3).indices
    settings = [
        {"temperature": 0},
        {"top_k": 3, "seed": 5},
        {"temperature": 0, "logit_bias": {7: 100.0}},
        {"allowed_token_ids": [11, 12]},
        {"temperature": 0, "min_tokens": 3, "stop_token_ids": [int(best[4, 0])]},
        {"temperature": 0, "min_tokens": 2, "stop_token_ids": [int(best[5, 0])]},
    ]
    sampler, batch = set_up(TokendrawSampler, [[1, 2, 3, 4]] * 6, settings)
    output = sampler(logits, batch)
    tokens = output.sampled_token_ids[:, 0].tolist()
    assert tokens[1] in best[1] and tokens[3] in (11, 12) and output.num_sampled.tolist() == [1] * 6
    assert [tokens[row] for row in (0, 2, 4, 5)] == [best[0, 0], 7, best[4, 1], best[5, 0]]
    assert torch.equal(logits, torch.tensor(positions[0][:6]))
    alone = set_up(TokendrawSampler, [[1, 2, 3, 4]], settings[1:2])
    assert alone[0](logits[1:2], alone[1]).sampled_token_ids == tokens[1]


@pytest.mark.parametrize("mode", ["raw", "processed"])
def test_logprobs(positions, mode, without_triton):
    logits, settings = (
        torch.tensor(positions[0][:8]),
        [{"top_k": 5, "temperature": 0.8, "logprobs": 3}] * 8,
    )
    sampler, batch = set_up(TokendrawSampler, [[1]] * 8, settings, logprobs_mode=f"{mode}_logprobs")
    theirs = sampler(logits, batch).logprobs_tensors
    options = {"preset": "vllm", "top_k": 5, "temperature": 0.8, "logprobs_mode": mode}
    seeds = sampler.sampling_states.seeds_np[batch.idx_mapping_np]
    ours = tokendraw.sample(logits, seed=seeds, draw="gumbel", logprobs=3, **options)
    assert np.array_equal(theirs.logprob_token_ids, np.c_[ours.tokens, ours.top_ids])
    assert np.array_equal(theirs.selected_token_ranks, ours.rank)
    np.testing.assert_allclose(theirs.logprobs, np.c_[ours.logprob, ours.top_logprobs], atol=1e-4)


def test_top_k_keeps_exactly_k_of_tied_logits(positions):
    logits = torch.tensor(positions[0][:9]).bfloat16().float()
    assert ((logits >= logits.topk(40).values[:, -1:]).sum(-1) > 40).any()
    theirs = topk_topp_sampler.apply_top_k_top_p_cpu(logits.clone(), torch.full((9,), 40), None)
    ours = tokendraw.probs(logits, preset="vllm", top_k=40)
    assert theirs.isfinite().sum(-1).tolist() == np.count_nonzero(ours, -1).tolist() == [40] * 9


def test_rows_that_are_not_finite(caplog):
    logits = torch.full((2, VOCAB), torch.nan)
    logits[0], logits[1, 9] = -torch.inf, 0
    tokens = []
    for kind in (CPUSampler, TokendrawSampler):
        sampler, batch = set_up(kind, [[1]] * 2, [{"temperature": 0}] * 2)
        tokens.append(sampler(logits, batch).sampled_token_ids[:, 0].tolist())
    assert tokens[1] == [tokens[0][0], 9]
    assert "no token is left" in caplog.text


def test_a_field_of_a_later_release_is_left_to_vllm(positions):
    class Later(SamplingParams):
        only_token: int | None = None

    class Applying(TokendrawSampler):
        def apply_sampling_params(self, logits, *arguments, **keywords):
            return logits.masked_fill(torch.arange(VOCAB) != 7, -torch.inf)

    logits = torch.tensor(positions[0][:2])
    settings = [{"kind": Later, "temperature": 0, "only_token": token} for token in (7, None)]
    sampler, batch = set_up(Applying, [[1, 2]] * 2, settings)
    assert sampler(logits, batch).sampled_token_ids[:, 0].tolist() == [7, logits[1].argmax()]
