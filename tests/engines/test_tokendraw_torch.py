"""tokendraw.torch, eager and compiled, against the NumPy calls."""

import dataclasses
import typing

import numpy as np
import pytest
import tokendraw
import tokendraw.torch
import torch

LOGITS = torch.randn(2, 3, 200, generator=torch.Generator().manual_seed(0)) * 2
SETTINGS = [
    {"seed": 2**64 - 1, "top_k": 9, "top_p": 0.9, "preset": "vllm", "order": ["top_p"]},
    {"seed": 1, "n": 2, "logprobs": 3, "logprob_ids": [1, 2], "kept": 4, "entropy": True},
    {
        "seed": torch.tensor([[1], [2]]),
        "mask": LOGITS > 0,
        "logit_bias": {3: 1.5},
        "draw": "gumbel",
    },
    {"seed": 1, "rows": [5, 0], "logprobs": [None, "all"], "logprob_ids": [[1], [2, 3, 4]]},
    {"seed": 1, "mirostat_tau": 3.0, "vocab_size": 150, "history": LOGITS.argsort()[..., :9] // 2},
]


def assert_same(result, expected):
    assert result._fields == tuple(field.name for field in dataclasses.fields(expected))
    for name, own in result._asdict().items():
        theirs = getattr(expected, name)
        if name == "finished" and own is None:  # without stops, only the arrays have it
            assert not theirs.any()
            continue
        assert (own is None) == (theirs is None), name
        if own is not None:
            torch.testing.assert_close(own, torch.from_numpy(theirs), rtol=0, atol=0)


def compiled(function, **options):
    torch.compiler.reset()
    return torch.compile(function, fullgraph=True, **options)


@pytest.mark.parametrize("options", SETTINGS)
def test_sample(options):
    def shapes_and_result(logits):
        result = tokendraw.torch.sample(logits, **options)
        return [(each.shape, each.dtype) for each in result if each is not None], result

    eager = shapes_and_result(LOGITS)
    traced = compiled(shapes_and_result, backend="aot_eager")(LOGITS)
    assert traced[0] == eager[0]
    for _, result in (eager, traced):
        assert_same(result, tokendraw.sample(LOGITS, **options))


def test_a_decoding_step_through_inductor():
    head = torch.nn.Parameter(torch.eye(200))

    def decode(hidden, step, temperature):
        logits = (hidden @ head).bfloat16()
        options = {"temperature": temperature, "top_k": 50}
        tokens = tokendraw.torch.sample(logits, seed=1, step=step, **options).tokens
        scores = tokendraw.torch.score(logits[:, :-1], tokens[:, 1:])
        return tokens + 1, scores.entropy, tokendraw.torch.probs(logits, **options)

    fast = compiled(decode)
    for step in range(12):  # more than PyTorch would recompile for
        torch.testing.assert_close(*(way(LOGITS, step, 0.5 + step / 8) for way in (fast, decode)))


@pytest.mark.parametrize("is_compiled", [False, True])
def test_without_a_seed_it_follows_pytorchs(is_compiled):
    def draw_twice(logits):
        return torch.stack([tokendraw.torch.sample(logits).tokens for _ in range(2)])

    draw, runs = compiled(draw_twice, backend="aot_eager") if is_compiled else draw_twice, []
    for seed in (1, 1, 2):
        torch.manual_seed(seed)
        runs.append(draw(LOGITS).tolist())
    assert runs[0] == runs[1] != runs[2] and runs[0][0] != runs[0][1]


def test_the_generator_moves_only_where_it_is_used():
    state = torch.get_rng_state()
    tokendraw.torch.sample(LOGITS, seed=1)
    tokendraw.torch.score(LOGITS, LOGITS.argmax(-1))
    own = [tokendraw.torch.sample(LOGITS, generator=torch.Generator().manual_seed(3)) for _ in "ab"]
    assert torch.equal(torch.get_rng_state(), state) and torch.equal(own[0].tokens, own[1].tokens)


def test_an_error_comes_through_the_graph():
    with pytest.raises(tokendraw.RowError, match="top_p must be"):
        compiled(tokendraw.torch.probs, backend="aot_eager")(LOGITS, top_p=2.0)


def test_score_is_a_trainers_log_softmax():
    logits, labels = LOGITS.clone().requires_grad_()[:, :-1], torch.tensor([[5, -100], [7, 199]])
    scores = tokendraw.torch.score(logits, labels, temperature=0.7, logprobs_mode="untruncated")
    loss = torch.nn.functional.cross_entropy(logits.mT / 0.7, labels, reduction="none")
    entropy = torch.distributions.Categorical(logits=logits / 0.7).entropy()
    torch.testing.assert_close(scores.logprob, -loss)
    torch.testing.assert_close(scores.entropy, entropy * (labels != -100))
    assert typing.get_type_hints(tokendraw.torch.score)["return"] is tokendraw.torch.Scores


def test_bfloat16_through_dlpack_alone():
    tensor = LOGITS.bfloat16()[:, 1]
    methods = {
        name: staticmethod(getattr(tensor, name)) for name in ("__dlpack__", "__dlpack_device__")
    }
    foreign = type("Foreign", (), methods)()
    assert np.array_equal(tokendraw.probs(foreign), tokendraw.probs(tensor))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_sampler_on_tensors(dtype):
    sampler, logits = tokendraw.Sampler(seed=1), LOGITS.to(dtype)
    for step, rows in enumerate([logits[:, 0], logits[:, 1], logits[:, 2].clone(), logits[:, 2]]):
        assert np.array_equal(
            sampler.sample(rows).tokens, tokendraw.sample(rows, seed=1, step=step).tokens
        )


def test_what_an_operator_cannot_take_breaks_the_graph():
    def draw(logits):
        doubled = [lambda ids, rows: rows * 2]
        return tokendraw.torch.sample(logits + 1, seed=1, preprocessors=doubled).tokens + 1

    assert torch.equal(torch.compile(draw, backend="eager")(LOGITS), draw(LOGITS))


def test_a_sampler_between_graphs():
    step = torch.compiler.disable(tokendraw.Sampler(seed=1).sample)
    draw = torch.compile(lambda logits: step(logits + 1).tokens, backend="eager")
    for number in range(3):
        assert np.array_equal(
            draw(LOGITS), tokendraw.sample(LOGITS + 1, seed=1, step=number).tokens
        )


@pytest.mark.parametrize("fullgraph", [True, False])
@pytest.mark.parametrize(
    "options",
    [
        {"seed": 2**64 - 1},
        {"seed": 1, "temperature": 2**63},
        {"seed": 1, "top_k": 2**64 + 1},
        {"seed": 1, "logprobs": np.int64(2)},
        {"seed": np.int64(1), "n": np.int32(3), "kept": np.int64(2)},
    ],
    ids=str,
)
def test_odd_integers_compile_as_they_run(options, fullgraph):
    torch.compiler.reset()
    logits = torch.randn(2, 50, generator=torch.manual_seed(0))
    compiled = torch.compile(
        lambda x: tokendraw.torch.sample(x, **options), fullgraph=fullgraph, backend="aot_eager"
    )
    for ours, expected in zip(
        compiled(logits), tokendraw.torch.sample(logits, **options), strict=True
    ):
        assert ours is expected is None or torch.equal(ours, expected)


def test_a_seed_that_is_too_large_does_not_wrap_under_compile():
    compiled = torch.compile(
        lambda x: tokendraw.torch.sample(x, seed=2**64 + 1), fullgraph=True, backend="aot_eager"
    )
    with pytest.raises(tokendraw.Error, match="seed must"):
        compiled(torch.zeros(2, 5))
