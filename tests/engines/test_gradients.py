"""The gradients of tokendraw.torch.score and probs, against PyTorch's own in doubles."""

import tracemalloc

import numpy as np
import pytest
import tokendraw
import tokendraw.torch
import torch
import transformers
from tokendraw.torch._gradient import FILTERS
from torch.distributed._functional_collectives import AsyncCollectiveTensor

RANDOM = torch.Generator().manual_seed(0)
LOGITS = torch.randn(2, 3, 60, generator=RANDOM) * 2
TOKENS = LOGITS.topk(3).indices[..., 1]
WEIGHTS = torch.randn(2, 3, 62, generator=RANDOM)
HISTORY = [*TOKENS.flatten().tolist(), *range(0, 60, 3)]
MODES = ["processed", "untruncated", "raw"]
EACH_FILTER = {
    "top_n_sigma": 2, "top_h": 0.8, "top_k": 5, "top_p": 0.9, "min_p": 0.05, "typical_p": 0.9,
    "epsilon_cutoff": 0.01, "eta_cutoff": 0.1, "xtc_probability": 1, "mirostat_tau": 3,
}  # fmt: skip
SETTINGS = [
    {},
    *({name: value, "temperature": 0.8} for name, value in EACH_FILTER.items()),
    {"temperature": torch.tensor([[0.5], [2]]), "top_k": np.array([[0, 4, 9]])},
    {"mask": LOGITS > -1, "banned": [int(TOKENS[0, 0])], "logit_bias": {4: 2.0, 5: -1e9}},
    {"history": HISTORY, "frequency_penalty": 0.3, "presence_penalty": 0.2, "dry_multiplier": 1},
    {"history": HISTORY, "repetition_penalty": 1.7, "logit_bias": {0: 9.0, 3: -9.0}, "top_p": 0.99},
    {"history": HISTORY, "repetition_penalty": 0.7, "logit_bias": {0: 9.0}, "preset": "sglang"},
    {"temperature": 0.6, "top_p": 0.9, "preset": "llama.cpp"},
]


def log_q(logits, mode, options):
    """PyTorch's log-softmax over the tokens that tokendraw keeps, with its edits written out."""
    if mode == "raw":
        return logits.log_softmax(-1)
    plain, edited = logits.detach().float(), logits
    if penalty := options.get("repetition_penalty"):
        bias = torch.zeros(60)
        for token, value in options["logit_bias"].items():
            bias[token] = 0 if options.get("preset") == "sglang" else value
        edited, is_repeated = logits + bias, torch.isin(torch.arange(60), torch.tensor(HISTORY))
        edited = edited.where(~is_repeated, edited * torch.where(edited < 0, penalty, 1 / penalty))
    values = torch.from_numpy(tokendraw.edit_logits(plain, **options))
    is_kept = values > -torch.inf
    if mode == "processed":
        is_kept = torch.from_numpy(tokendraw.probs(plain, **options)) > 0
    edited = edited + (values.nan_to_num(neginf=0) - edited).detach()
    temperature = torch.as_tensor(options.get("temperature", 1.0))[..., None]
    return (edited / temperature).masked_fill(~is_kept, -torch.inf).log_softmax(-1)


def gradient(loss_of, logits=LOGITS):
    logits = logits.clone().requires_grad_()
    loss_of(logits).backward()
    return logits.grad


def loss_of_scores(logprob, entropy):
    return (logprob.nan_to_num(neginf=0) * WEIGHTS[..., 0] + entropy * WEIGHTS[..., 1]).sum()


def eager_or_compiled(function, backend):
    torch.compiler.reset()
    return torch.compile(function, fullgraph=True, backend=backend) if backend else function


def assert_close(ours, theirs):
    assert theirs.abs().max() > 0.01
    torch.testing.assert_close(ours.double(), theirs.double(), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("backend", [None, "aot_eager"])
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("options", SETTINGS)
def test_score(options, mode, backend):
    def ours(logits):
        scores = tokendraw.torch.score(logits, TOKENS, **options, logprobs_mode=mode)
        return loss_of_scores(scores.logprob, scores.entropy)

    def theirs(logits):
        logprobs = log_q(logits, mode, options)
        entropy = -(logprobs.exp() * logprobs.clamp(min=-1e30)).sum(-1)
        return loss_of_scores(logprobs.gather(-1, TOKENS[..., None])[..., 0], entropy)

    assert_close(gradient(eager_or_compiled(ours, backend)), gradient(theirs, LOGITS.double()))


@pytest.mark.parametrize("backend", [None, "aot_eager"])
@pytest.mark.parametrize("options", SETTINGS)
def test_probs(options, backend):
    def ours(logits):
        return (tokendraw.torch.probs(logits, **options) * WEIGHTS[..., 2:]).sum()

    def theirs(logits):
        return (log_q(logits, "processed", options).exp() * WEIGHTS[..., 2:]).sum()

    assert_close(gradient(eager_or_compiled(ours, backend)), gradient(theirs, LOGITS.double()))


def test_every_filter_is_known():
    """An untruncated score ignores the filters, so its gradient must turn off each of them."""
    edits = ("penalty", "dry_", "no_repeat", "_tokens", "thinking_", "watermark_")
    of_others = ("temperature", "min_keep", "xtc_", "mirostat_", "adaptive_", "dynatemp_")
    for name in tokendraw._native.NUMBERS:
        assert name in FILTERS or any(part in name for part in (*edits, *of_others)), name
    assert set(FILTERS) == {*EACH_FILTER, "dynatemp_range", "adaptive_target"}


@pytest.mark.parametrize("backend", [None, "inductor"])
def test_a_trainers_batch(backend):
    """Logits that are shifted, padded and in bf16, with skipped rows and a second loss term."""
    logits, labels = LOGITS.bfloat16(), torch.tensor([[5, -100], [7, 49]])

    def ours(logits):
        scores = tokendraw.torch.score(logits[:, :-1], labels, temperature=0.7, vocab_size=50)
        return -scores.logprob.sum() + logits[0, 2, 0]

    def theirs(logits):
        scaled = logits[:, :-1, :50].float().mT / 0.7
        return torch.nn.functional.cross_entropy(scaled, labels, reduction="sum") + logits[0, 2, 0]

    expected = gradient(theirs, logits)
    logits[0, 1] = torch.nan
    torch.testing.assert_close(gradient(eager_or_compiled(ours, backend), logits), expected)


def test_chosen_failed_greedy_and_infinite_rows():
    logits = LOGITS[0].repeat(2, 1)
    logits[2, 0], logits[3, :2] = torch.nan, torch.inf
    options = {
        "rows": [0, 0, 2, 99, 1, 3, 4], "temperature": [1, 1, 1, 1, 0, 1, 0], "on_error": "status",
        "tolerate_non_finite": [False] * 5 + [True, False], "preset": [None] * 6 + ["transformers"],
    }  # fmt: skip
    tokens = torch.tensor([1, 2, 1, 1, logits[1].argmax(), 0, 3])

    def theirs(logits):
        return logits[[0, 0, 4]].log_softmax(-1)[[0, 1, 2], [1, 2, 3]].sum()

    ours = gradient(lambda x: tokendraw.torch.score(x, tokens, **options).logprob.sum(), logits)
    assert_close(ours, gradient(theirs, logits))


def test_a_token_that_was_cut_pushes_the_others_as_in_pytorch():
    worst = LOGITS.argmin(-1)
    ours = gradient(lambda x: tokendraw.torch.score(x, worst, top_k=3).logprob.sum())
    theirs = gradient(
        lambda x: log_q(x, "processed", {"top_k": 3}).gather(-1, worst[..., None]).sum()
    )
    assert_close(ours, theirs)


def test_an_unseeded_coin_falls_the_same_way_backwards():
    logits = torch.tensor([[1, 0.9, 0.8, 0.0]]).repeat(64, 1).requires_grad_()
    probs = tokendraw.torch.probs(logits, xtc_probability=0.5, xtc_threshold=0.2)
    probs[:, 3].sum().backward()
    assert torch.equal(logits.grad != 0, probs > 0) and 0 < (probs[:, 0] > 0).sum() < 64


def test_options_may_change_before_the_backward_pass():
    history, mask = tokendraw.History(HISTORY), np.ones(60, bool)
    options = {"history": history, "mask": mask, "repetition_penalty": 2}

    def loss(logits, changes):
        result = tokendraw.torch.score(logits, TOKENS, **options).entropy.sum()
        if changes:
            history.append(range(60))
            mask[:30] = False
        return result

    assert torch.equal(gradient(lambda x: loss(x, False)), gradient(lambda x: loss(x, True)))


@pytest.mark.parametrize("backend", [None, "aot_eager"])
@pytest.mark.parametrize("name", ["dynatemp_range", "adaptive_target"])
def test_a_step_that_is_not_linear_is_refused_by_name(name, backend):
    options = {name: 0.3}
    loss = eager_or_compiled(lambda x: tokendraw.torch.probs(x, **options)[0, 0, 0], backend)
    with pytest.raises(tokendraw.Error, match=f"no gradient under {name}"):
        gradient(loss)


def test_a_moved_penalty_is_refused():
    with pytest.raises(tokendraw.Error, match="no gradient under an order that names"):
        gradient(lambda x: tokendraw.torch.probs(x, order=["top_k", "penalties"])[0, 0, 0])


def test_what_else_has_no_gradient_is_refused():
    with pytest.raises(tokendraw.Error, match="no gradient under grammar"):
        gradient(lambda x: tokendraw.torch.probs(x, grammar=lambda ids: ids > 3)[0, 0, 0])
    with pytest.raises(tokendraw.Error, match="no gradient under preprocessors"):
        gradient(lambda x: tokendraw.torch.probs(x, preprocessors=[lambda _, y: y * 2])[0, 0, 0])
    learnt = torch.ones((), requires_grad=True)
    for way in (tokendraw.torch.probs, torch.compile(tokendraw.torch.probs, backend="aot_eager")):
        with pytest.raises(tokendraw.Error, match="detach temperature"):
            way(LOGITS, temperature=learnt)
    logits = LOGITS.clone().requires_grad_()
    with pytest.raises(tokendraw.Error, match="create_graph"):
        torch.autograd.grad(tokendraw.torch.probs(logits)[0, 0, 0], logits, create_graph=True)
    assert not tokendraw.torch.sample(logits, logprobs=0).logprob.requires_grad


def test_a_policy_gradient_step_on_gpt2(gpt2):
    """The recipe of docs/python.md, beside the same step in PyTorch alone."""
    model = gpt2[0]
    options = {"temperature": 0.8, "top_p": 0.95, "logprobs_mode": "processed"}
    ids, old = torch.tensor([[464, 3139, 286, 4881, 318]]).repeat(2, 1), []
    with torch.no_grad():
        for step in range(4):
            logits = model(ids).logits[:, -1]
            drawn = tokendraw.torch.sample(logits, logprobs=0, seed=1, step=step, **options)
            ids = torch.cat([ids, drawn.tokens[:, None]], 1)
            old.append(drawn.logprob)
    old, tokens, advantages = torch.stack(old, 1), ids[:, 5:], torch.tensor([[1.0], [-0.5]])

    def ours(logits):
        return tokendraw.torch.score(logits, tokens, **options).logprob

    def theirs(logits):
        cut = transformers.TopPLogitsWarper(0.95)(None, logits.flatten(0, 1).double() / 0.8)
        return cut.log_softmax(-1).gather(-1, tokens.reshape(-1, 1)).view(2, 4)

    steps = []
    for logprobs_of in (ours, theirs):
        ratio = (logprobs_of(model(ids).logits[:, 4:-1]) - old).exp()
        assert (ratio - 1).abs().max() < 1e-3
        gradients = torch.autograd.grad(-(ratio * advantages).mean(), list(model.parameters()))
        steps.append(torch.cat([each.flatten() for each in gradients]))
    assert (steps[0] - steps[1]).norm() < 1e-4 * steps[1].norm() > 0


REPLAYED = {"repetition_penalty": 1.6, "frequency_penalty": 0.3, "top_k": 20, "prompt": [0, 1]}


def loss_of_a_replay(logits, tokens=TOKENS):
    scores = tokendraw.torch.score(logits, tokens, autoregressive=True, rank=False, **REPLAYED)
    return loss_of_scores(scores.logprob, scores.entropy)


@pytest.mark.parametrize("backend", [None, "aot_eager"])
def test_a_replay_has_the_gradient_of_its_prefixes(backend):
    def by_prefixes(logits):
        prefixes = [[row[:t].tolist() for t in range(3)] for row in TOKENS]
        scores = tokendraw.torch.score(logits, TOKENS, history=prefixes, **REPLAYED)
        return loss_of_scores(scores.logprob, scores.entropy)

    assert torch.equal(
        gradient(eager_or_compiled(loss_of_a_replay, backend)), gradient(by_prefixes)
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_only_the_gradient_is_of_the_logits_size(dtype):
    logits = torch.randn(4, 9, 30000).to(dtype).requires_grad_()
    tokens = torch.ones(4, 9, dtype=torch.int64)
    tracemalloc.start()
    with torch.profiler.profile(profile_memory=True) as profile:
        scores = tokendraw.torch.score(logits, tokens, autoregressive=True, repetition_penalty=1.2)
        (scores.logprob + scores.entropy).sum().backward()
    by_numpy = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    by_torch = sum(max(event.self_cpu_memory_usage, 0) for event in profile.events())
    assert logits.nbytes <= by_torch < 1.1 * logits.nbytes and by_numpy < logits.nbytes / 2


class Tagged(torch.Tensor):
    pass


@pytest.mark.parametrize(
    "wrap",
    [
        lambda x: x.as_subclass(Tagged),
        torch.nn.Parameter,
        AsyncCollectiveTensor,
        torch.Tensor.double,
    ],
)
def test_a_subclass_is_scored_as_its_values(wrap):
    logits = wrap(LOGITS.clone()).requires_grad_()
    loss_of_a_replay(logits, TOKENS.as_subclass(Tagged)).backward()
    assert torch.equal(logits.grad.float(), gradient(loss_of_a_replay))


def test_jagged_logits():
    def jagged(whole):
        return torch.nested.as_nested_tensor([whole[0], whole[1, :2]], layout=torch.jagged)

    def ours(logits):
        scores = tokendraw.torch.score(
            jagged(logits), jagged(TOKENS), autoregressive=True, **REPLAYED
        )
        assert [len(each) for each in scores.logprob.unbind()] == [3, 2]
        return scores.entropy.values().sum()

    def padded(logits):
        tokens = TOKENS.where(torch.arange(6).view(2, 3) < 5, -100)
        return tokendraw.torch.score(logits, tokens, autoregressive=True, **REPLAYED).entropy.sum()

    assert torch.equal(gradient(ours), gradient(padded))


def test_a_score_that_is_not_linear_is_refused():
    with pytest.raises(tokendraw.Error, match="no gradient under dynatemp_range"):
        gradient(lambda x: tokendraw.torch.score(x, TOKENS, dynatemp_range=0.3).logprob.sum())
