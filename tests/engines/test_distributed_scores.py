"""Scores of sharded logits on gloo, and their gradients, against those of the whole logits."""

import pytest
import tokendraw
import tokendraw.distributed
import tokendraw.torch
import torch
from ranks import Ranks
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Replicate, Shard, distribute_tensor

LOGITS = torch.randn(3, 5, 47, generator=torch.Generator().manual_seed(0)) * 2
TOKENS = LOGITS[..., :45].topk(2).indices[..., 1]
TOKENS[1, 3:] = -100
OPTIONS = {"top_p": 0.99, "presence_penalty": 0.5, "prompt": [1], "vocab_size": 45}


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    started = Ranks(tmp_path_factory.mktemp("ranks") / "store")
    yield started
    started.stop()


def options_for(autoregressive):
    temperature = torch.tensor([[1], [0.9], [2]])
    return OPTIONS | {"autoregressive": autoregressive, "temperature": temperature}


def backward(scores):
    (scores.logprob.sum() + 0.3 * scores.entropy.sum()).backward()
    return scores


def expected(autoregressive):
    logits = LOGITS.clone().requires_grad_()
    return backward(
        tokendraw.torch.score(logits, TOKENS, **options_for(autoregressive))
    ), logits.grad


def compare_shards(rank, group, starts, autoregressive):
    due, gradient = expected(autoregressive)
    own = slice(starts[rank], starts[rank + 1])
    shard = LOGITS[..., own].clone().requires_grad_()
    got = tokendraw.distributed.score(
        shard, TOKENS, vocab_start=own.start, group=group, **options_for(autoregressive)
    )
    assert all(map(torch.equal, backward(got), due)) and due.logprob.isfinite().all()
    return torch.equal(shard.grad, gradient[..., own])


@pytest.mark.parametrize("autoregressive", [False, True])
@pytest.mark.parametrize("starts", [[0, 47], [0, 20, 47], [0, 1, 1, 30, 47]])
def test_shards_of_the_vocabulary(ranks, starts, autoregressive):
    assert all(ranks.run(len(starts) - 1, compare_shards, starts, autoregressive))


def compare_dtensors(rank, group, autoregressive):
    due, gradient = expected(autoregressive)
    mesh = init_device_mesh("cpu", (2, 2))
    for axes in [(0, 2), (2, 1), (None, 2), (0, 0), (1, None), (2, 2)]:
        placements = [Replicate() if axis is None else Shard(axis) for axis in axes]
        logits = distribute_tensor(LOGITS, mesh, placements).requires_grad_()
        tokens = distribute_tensor(TOKENS, mesh, [Shard(0), Replicate()]) if 0 in axes else TOKENS
        got = backward(tokendraw.torch.score(logits, tokens, **options_for(autoregressive)))
        assert isinstance(got.logprob, DTensor) == (0 in axes)
        assert torch.equal(got.logprob.to_local() if 0 in axes else got.logprob, due.logprob), axes
        assert torch.equal(logits.grad.full_tensor(), gradient), axes
    return True


@pytest.mark.parametrize("autoregressive", [False, True])
def test_dtensors(ranks, autoregressive):
    assert all(ranks.run(4, compare_dtensors, autoregressive))


def error_of(rank, group, width, token):
    shard, tokens = LOGITS[..., :width], TOKENS.where(TOKENS >= 0, token)
    with pytest.raises(tokendraw.Error) as caught:
        tokendraw.distributed.score(
            shard, tokens, vocab_start=24 * rank, vocab_size=45, group=group
        )
    return str(caught.value)


def test_an_error_is_raised_on_every_rank(ranks):
    assert all("end to end" in text for text in ranks.run(2, error_of, 23, -100))
    assert all("row 8: a token" in text for text in ranks.run(2, error_of, 24, 45))
