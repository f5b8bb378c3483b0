"""Entropy, and the scores of given tokens, against NumPy in doubles."""

import tracemalloc

import numpy as np
import pytest
import tokendraw

RNG = np.random.default_rng(0)
LOGITS = RNG.normal(0, 3, (3, 6, 500)).astype(np.float32)
TOKENS = RNG.integers(0, 500, (3, 6))


def log_softmax(logits):
    shifted = logits.astype(float) - logits.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def entropy_of(logprobs):
    return -(np.exp(logprobs) * np.maximum(logprobs, -1e30)).sum(-1)


@pytest.mark.parametrize("mode", ["raw", "untruncated", "processed"])
def test_each_mode(mode):
    options = {"temperature": 0.7, "top_k": 200, "logprobs_mode": mode}
    logits = LOGITS if mode == "raw" else LOGITS / 0.7
    if mode == "processed":
        logits = np.where(logits >= np.sort(logits)[..., -200:-199], logits, -np.inf)
    logprobs = log_softmax(logits)
    own = np.take_along_axis(logprobs, TOKENS[..., None], -1)
    scores = tokendraw.score(LOGITS, TOKENS, **options)
    np.testing.assert_allclose(scores.logprob, own[..., 0], rtol=1e-5, atol=1e-5)
    np.testing.assert_allclose(scores.entropy, entropy_of(logprobs), atol=1e-5)
    assert np.array_equal(scores.rank, ((logprobs >= own) & (own > -np.inf)).sum(-1))

    drawn = tokendraw.sample(LOGITS, logprobs=[0] * 17 + [None], entropy=True, **options)
    again = tokendraw.score(LOGITS, drawn.tokens, **options)
    assert np.array_equal(drawn.entropy, scores.entropy)
    assert np.array_equal(again.logprob.flat[:17], drawn.logprob.flat[:17])


def test_a_label_of_minus_100_skips_its_row():
    logits, tokens = LOGITS.copy(), TOKENS.copy()
    logits[0, :2], tokens[0, :2], tokens[1, 0] = np.nan, [-100, -1], -2
    with pytest.raises(tokendraw.RowError, match=r"row 6: .*or -100 or -1 to skip"):
        tokendraw.score(logits, tokens)
    scores = tokendraw.score(logits, tokens, on_error="status")
    assert np.flatnonzero(scores.status).tolist() == [6]
    for array in (scores.logprob, scores.rank, scores.entropy):
        assert not array[0, :2].any()
    assert np.array_equal(scores.logprob[2], tokendraw.score(LOGITS, TOKENS).logprob[2])
    with pytest.raises(tokendraw.Error, match=r"tokens needs shape \(3, 6\)"):
        tokendraw.score(LOGITS, TOKENS[:, 1:])


VIEWS = {
    "shifted": lambda logits: logits[:, :-1],
    "time first": lambda logits: logits.swapaxes(0, 1),
    "padded": lambda logits: logits[1:, ::2, :-7],
    "repeated": lambda logits: np.broadcast_to(logits[:, :1], logits.shape),
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_a_trainers_view_is_not_copied(view):
    logits = view(RNG.normal(0, 3, (4, 9, 50_000)).astype(np.float32))
    tokens = np.ones(logits.shape[:-1], int)
    tracemalloc.start()
    scores, drawn = tokendraw.score(logits, tokens), tokendraw.sample(logits, seed=1, entropy=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50_000 * 4
    dense = np.ascontiguousarray(logits)
    assert np.array_equal(scores.logprob, tokendraw.score(dense, tokens).logprob)
    assert np.array_equal(drawn.tokens, tokendraw.sample(dense, seed=1).tokens)
    options = {"rows": [7, 2, 99, -1], "seed": 1, "on_error": "status"}
    for more in ({}, {"preprocessors": [lambda ids, rows: rows * 2]}):
        ours, theirs = (tokendraw.sample(each, **options, **more) for each in (logits, dense))
        assert np.array_equal(ours.tokens, theirs.tokens) and (ours.tokens[2:] == -1).all()
