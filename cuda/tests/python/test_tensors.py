"""tokendraw.torch on CUDA tensors, against the same calls on the CPU."""

import os
import warnings

import numpy as np
import pytest
import tokendraw
import torch
from conftest import HAS_GPU
from tokendraw.torch import probs, sample, score
from tokendraw.torch._gradient import gradient_of_logits
from tokendraw.torch._library import Library
from torch.utils._pytree import tree_map_only

RANDOM = torch.Generator().manual_seed(0)
LOGITS = torch.randn(2, 3, 200, generator=RANDOM) * 2
IDS = torch.randint(200, (2, 3, 30), generator=RANDOM)
BY_ROW = torch.rand(2, 3, generator=RANDOM)
WORDS = torch.randint(-(2**31), 2**31, (6, 7), generator=RANDOM, dtype=torch.int32)
HISTORY = tokendraw.History(IDS[0, 0])
HISTORY.append(IDS[0, 1])
PENALTIES = {"repetition_penalty": 1.7, "frequency_penalty": 0.9}
ALL_OUTPUTS = {"n": 2, "logprobs": 3, "logprob_ids": [1, 2], "kept": 4, "entropy": True}

FROM_THE_HOST = [
    {},
    {"top_k": 9, "top_p": 0.9, "min_p": 0.1, "preset": "llama.cpp", "draw": "gumbel"},
    {"temperature": [0, 0.5, None, 1, 2, 3], "logit_bias": [{3: 9.0}, None, {}] * 2},
    {
        "prompt": IDS.numpy(),
        "history": [[1], [], None, [2, 2], HISTORY.tokens()[1], [9]],
        **PENALTIES,
    },
    {"history": HISTORY, "penalty_window": 40, **PENALTIES},
    {"history": [HISTORY, [5, 5]] * 3, **PENALTIES},
    {"allowed": [None, range(50)] * 3, "banned": [3, 4], "bitmask": WORDS.numpy()},
    {"uniforms": np.linspace(0, 0.9, 12).reshape(6, 2)},
    {"uniforms": [[0.1, 0.9], None] * 3, "top_k": [5] * 6},
    {"rows": [5, 0, 5], "logprobs": [None, "all", 1], "logprob_ids": [[1], [2, 3, 4], None]},
    {"vocab_size": 150, "mask": LOGITS.numpy() > 0, "logprobs_mode": "processed"},
    {"order": [["top_p", "temperature"], None] * 3, "top_p": 0.8, "temperature": 2, "top_h": 0},
]
STAYING_ON_THE_DEVICE = [
    {"temperature": BY_ROW.half(), "top_p": BY_ROW[0], "top_k": IDS[..., 0], "step": IDS[0, 0, 0]},
    {"seed": torch.tensor([[-1], [2]]), "top_k": torch.tensor(2**32 + 1)},
    {"seed": IDS[..., 0].int(), "temperature": BY_ROW[..., None], "draw": "gumbel"},
    {"seed": torch.tensor(7)},
    {"prompt": IDS[0, :, :9], "history": IDS[..., 9::2], "banned": IDS[1, 1], **PENALTIES},
    {"allowed": IDS[:, :1].int(), "bitmask": WORDS},
    {"mask": LOGITS > 0, "vocab_size": 150},
    {"rows": IDS[0, :, :2] % 6, "mask": LOGITS[0, 0] > 1},
]


def on_gpu(value):
    return tree_map_only(torch.Tensor, lambda tensor: tensor.to("cuda"), value)


def assert_same(result, expected):
    """Without SLEEF's functions, the device may differ in the last bit of a logarithm."""
    for name, own in result._asdict().items():
        theirs = getattr(expected, name)
        assert (own is None) == (theirs is None), name
        if own is not None:
            assert own.is_cuda
            is_log = "logprob" in name or name == "entropy"
            torch.testing.assert_close(own.cpu(), theirs, rtol=2e-7 * is_log, atol=0, msg=name)


@pytest.mark.parametrize("options", FROM_THE_HOST + STAYING_ON_THE_DEVICE)
def test_sample_stays_on_the_device_and_does_not_wait(options, calls, never_waiting):
    options = {"seed": 3, **ALL_OUTPUTS, **options, "on_error": "status"}
    logits, moved = on_gpu((LOGITS, options))
    with never_waiting():
        result = sample(logits, **moved)
    assert calls == {"device": 1}
    assert not result.status.any()
    assert_same(result, sample(LOGITS, **options))


@pytest.mark.parametrize(
    "view",
    [
        lambda logits: logits.half(),
        lambda logits: logits.bfloat16()[:, :-1, 3:],
        lambda logits: logits.double().requires_grad_(),
        lambda logits: logits[0, 0],
        lambda logits: logits[:1].expand(2, 3, 200).transpose(0, 1),
        lambda logits: logits[..., ::2],
        lambda logits: logits[:0],
    ],
)
def test_dtypes_and_layouts(view, calls):
    result = sample(view(on_gpu(LOGITS)), seed=1, logprobs=2)
    assert not calls["host"]
    assert_same(result, sample(view(LOGITS), seed=1, logprobs=2))


def test_score_and_probs(calls, never_waiting):
    tokens = IDS[..., 0].masked_fill(BY_ROW < 0.3, -100)
    options = {"temperature": 0.7, "logprobs_mode": "untruncated", "on_error": "status"}
    logits, moved = on_gpu((LOGITS, tokens))
    with never_waiting():
        scores, filtered = score(logits, moved, **options), probs(logits, top_k=5, **options)
    assert calls == {"device": 2}
    assert_same(scores, score(LOGITS, tokens, **options))
    assert filtered.is_cuda and torch.equal(filtered.cpu(), probs(LOGITS, top_k=5, **options))


@pytest.mark.parametrize(
    ("options", "on_host"),
    [
        ({"typical_p": [1, 0.5, 1, 1, 1, 1], "logprobs": [0, 1, 2, None, 4, 5]}, 1),
        (
            {"xtc_probability": (BY_ROW > 0.5).float(), "history": IDS, **PENALTIES},
            int((BY_ROW > 0.5).sum()),
        ),
        ({"mirostat_tau": 3.0, "history": HISTORY, "vocab_size": 200, **PENALTIES}, 6),
        ({"bad_words_ids": [None, [[1]], [[2]]], "rows": torch.tensor([0, 9, 4])}, 1),
        ({"typical_p": 1.0}, 0),
        ({"typical_p": 0.8, "uniforms": np.linspace(0, 0.9, 12).reshape(6, 2)}, 6),
    ],
)
def test_only_the_rows_with_another_step_go_to_the_host(options, on_host, calls):
    options = {"seed": 3, **ALL_OUTPUTS, **options, "on_error": "status"}
    result = sample(on_gpu(LOGITS), **on_gpu(options))
    assert (calls["device"], calls["host"]) == (1, on_host)
    assert_same(result, sample(LOGITS, **options))


def test_scores_and_probs_under_another_step():
    options = {"typical_p": [1, 0.5] * 3, "logprobs_mode": "processed"}
    logits, tokens = on_gpu((LOGITS, IDS[..., 0]))
    assert_same(score(logits, tokens, **options), score(LOGITS, IDS[..., 0], **options))
    assert torch.equal(probs(logits, **options).cpu(), probs(LOGITS, **options))


def test_a_skipped_row_does_not_move_the_random_numbers_of_those_on_the_host():
    options = {"seed": 1, "xtc_probability": 0.5, "xtc_threshold": 0.02}
    options["logprobs_mode"] = "processed"
    tokens = LOGITS.argmax(-1)
    tokens[0, 0] = -100
    assert_same(score(*on_gpu((LOGITS, tokens)), **options), score(LOGITS, tokens, **options))


@pytest.mark.parametrize(
    "options",
    [
        {"temperature": BY_ROW - 0.5},
        {"top_k": [1, "many", 1, 1, 1, 1]},
        {"banned": IDS + (BY_ROW[..., None] > 0.5) * 2**32},
        {"mask": (LOGITS > 0) & (BY_ROW[..., None] > 0.5)},
        {"rows": torch.tensor([0, 2**32, -1])},
        {"prompt": IDS, "history": [HISTORY, None] * 3},
        {"bitmask": IDS.new_ones(200).int()},
        {"bitmask": WORDS[:, :0]},
        {"mask": LOGITS[..., :9] > 0},
        {"top_k": BY_ROW},
    ],
)
def test_a_bad_value_is_reported_as_on_the_cpu(options):
    logits, moved = on_gpu((LOGITS, options))
    with pytest.raises(tokendraw.Error) as expected:
        sample(LOGITS, **options)
    with pytest.raises(type(expected.value)) as raised:
        sample(logits, **moved)
    assert str(raised.value) == str(expected.value)
    quietly = {"seed": 1, "on_error": "status"}
    assert_same(sample(logits, **moved, **quietly), sample(LOGITS, **options, **quietly))


def test_threads_are_checked_though_no_row_uses_them():
    with pytest.raises(tokendraw.Error, match="threads"):
        sample(on_gpu(LOGITS), threads=-3)


def test_without_a_seed_it_follows_pytorchs_generator():
    torch.manual_seed(5)
    result = sample(on_gpu(LOGITS), n=8)
    torch.manual_seed(5)
    assert_same(result, sample(LOGITS, n=8))


def test_a_build_without_cuda_copies_to_the_host_with_one_warning(without_cuda, calls):
    options = {"seed": 3, **ALL_OUTPUTS, **STAYING_ON_THE_DEVICE[0]}
    options["banned"] = list(IDS.flatten(0, 1))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        results = [sample(on_gpu(LOGITS), **on_gpu(options)) for _ in range(2)]
    assert ["-Dcuda=enabled" in str(each.message) for each in caught] == [True]
    assert calls == {"host": 12}
    assert_same(results[1], sample(LOGITS, **options))


def test_a_library_that_is_named_must_be_there(monkeypatch):
    monkeypatch.setenv("TOKENDRAW_CUDA_LIBRARY", "/no/such.so")
    with pytest.raises(tokendraw.Error, match=r"TOKENDRAW_CUDA_LIBRARY.*such\.so"):
        sample(on_gpu(LOGITS))


@pytest.mark.skipif(HAS_GPU, reason="here every other test uses the package's own library")
def test_the_packages_own_library_reaches_cuda(monkeypatch):
    monkeypatch.delenv("TOKENDRAW_CUDA_LIBRARY")
    if not os.environ.get("BUILT_WITH_CUDA"):
        pytest.skip("there is no nvcc")
    with pytest.warns(RuntimeWarning, match=r"cannot run its kernels \(.*(driver|device)"):
        assert_same(sample(on_gpu(LOGITS), seed=1), sample(LOGITS, seed=1))


@pytest.mark.skipif(HAS_GPU, reason="only the emulation can pass for another GPU")
def test_a_gpu_that_the_build_lacks_code_for_is_served_by_the_host(monkeypatch, calls):
    monkeypatch.setenv("TOKENDRAW_EMULATES_OTHER_GPU", "1")
    with pytest.warns(RuntimeWarning, match="no kernel image.*-Dgpu_architectures") as caught:
        result = sample(on_gpu(LOGITS), seed=1)
        step = tokendraw.Sampler(seed=1).sample(on_gpu(LOGITS))
    assert len(caught) == 1 and calls == {"host": 12}
    assert_same(result, sample(LOGITS, seed=1))
    assert_same(step, sample(LOGITS, seed=1))


@pytest.mark.parametrize(
    ("options", "copies", "lists"),
    [
        ({}, 0, 0),
        ({"banned": [None, [1]] * 3}, 3, 0),
        ({"repetition_penalty": BY_ROW + 1}, 6, 0),
        ({"top_p": 0.9, "top_k": 5}, 0, 0),
        ({"top_p": [1, 0.9] * 3}, 0, 6),
        ({"top_p": BY_ROW * 0 + 0.9}, 0, 6),
    ],
)
def test_the_workspace_follows_the_rows(options, copies, lists, monkeypatch):
    sizes, enqueue = [], Library.enqueue

    def noting(library, launch, *others):
        sizes.append(launch.workspace_bytes - library.workspace_bytes(6, (0, False), 200))
        enqueue(library, launch, *others)

    monkeypatch.setattr(Library, "enqueue", noting)
    assert_same(
        sample(on_gpu(LOGITS), seed=1, **on_gpu(options)), sample(LOGITS, seed=1, **options)
    )
    assert sizes == [256 * (4 * copies + 8 * lists)]


@pytest.mark.skipif(not HAS_GPU, reason="it needs a GPU")
@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
def test_under_torch_compile(mode):
    step = torch.compile(lambda x, n: sample(x * 2, seed=1, step=n), fullgraph=True, mode=mode)
    for number in range(4):
        assert_same(step(on_gpu(LOGITS), number), sample(LOGITS * 2, seed=1, step=number))


def test_a_capture_is_refused(capture):
    logits = on_gpu(LOGITS)
    with pytest.raises(tokendraw.Error, match="capture"):
        capture(lambda: sample(logits + 1, seed=1))


def test_the_default_step_follows_a_history_on_the_device():
    ours = sample(on_gpu(LOGITS), seed=1, history=on_gpu(IDS))
    assert_same(ours, sample(LOGITS, seed=1, step=IDS.shape[-1]))


@pytest.mark.parametrize("options", [{"top_p": 0.9}, {"history": IDS, **PENALTIES}, {"top_h": 0.8}])
def test_the_gradient_is_the_cpus(options, calls):
    def gradient(logits, tokens, weights, options):
        if HAS_GPU:
            logits = logits.clone().requires_grad_()
            scores = score(logits, tokens, **options)
            return torch.autograd.grad([scores.logprob, scores.entropy], logits, [weights] * 2)[0]
        # Autograd's engine would look for a real device.
        results = score(logits, tokens, **options)
        options = options | {
            "tokens": tokens,
            "autoregressive": False,
            "lengths": None,
            "rank": True,
        }
        return gradient_of_logits("score", logits, options, None, results, [weights, None] * 2)

    given = LOGITS, LOGITS.argmax(-1), BY_ROW, options | {"temperature": BY_ROW + 0.5}
    torch.testing.assert_close(gradient(*on_gpu(given)).cpu(), gradient(*given))
    assert calls["device"] == 2
