"""`verify`, on drafts as engines hand them over."""

import numpy as np
import pytest
import tokendraw

L = np.float32([2, 1, 0.5, -1])
X = np.random.default_rng(0).normal(0, 3, (4, 1000)).astype(np.float32)
SEEDS = 20_000


def for_each_seed(logits, drafts, draft_probs=None, **options):
    def repeated(array):
        return np.broadcast_to(array, (SEEDS, *np.shape(array)))

    drafts = drafts if np.ndim(drafts) == 2 else repeated(drafts)
    probs = None if draft_probs is None else repeated(draft_probs)
    verdict = tokendraw.verify(
        repeated(logits),
        drafts,
        draft_probs=probs,
        seed=np.arange(SEEDS),
        on_error="status",
        **options,
    )
    return verdict, np.where(verdict.accepted > 0, drafts[:, 0], verdict.tokens)


def assert_follows(tokens, logits):
    due = tokendraw.probs(logits) * len(tokens)
    assert ((np.bincount(tokens, minlength=len(due)) - due) ** 2 / due).sum() < 35  # p about 1e-7


def test_padding():
    verdict = tokendraw.verify([L, L[::-1], L], [0, -1], temperature=0)
    assert (verdict.accepted, verdict.tokens) == (1, 3)
    verdict = tokendraw.verify([[L, L]] * 3, [[-1], None, [0]], temperature=0)
    assert verdict.accepted.tolist() == [0, 0, 1] and verdict.tokens.tolist() == [0, 0, 0]


@pytest.mark.parametrize("probs", [[0, 0, 1, 0], [0, 0, 0, 0]])
def test_a_token_of_probability_zero_is_never_accepted(probs):
    verdict, first = for_each_seed([L, L], [1], [probs])
    assert not verdict.accepted.any()
    assert_follows(first, L)


@pytest.mark.parametrize("scale", [1, 0.6, 1.5])
@pytest.mark.parametrize("width", [3, 4, 6])
@pytest.mark.parametrize("with_probs", [False, True])
def test_a_drafter_with_another_padding(width, scale, with_probs):
    q = np.arange(1, width + 1) / np.arange(1, width + 1).sum()
    drafts = np.random.default_rng(1).choice(width, (SEEDS, 1), p=q)
    verdict, first = for_each_seed([L, L], drafts, [q * scale] if with_probs else None)
    assert not verdict.status.any()
    assert_follows(first, L)
    if with_probs and scale == 1:
        overlap = np.minimum(q[:4], tokendraw.probs(L)[:width]).sum()
        assert verdict.accepted.mean() == pytest.approx(overlap, abs=0.02)


def test_a_nan_fails_every_seed_or_none():
    arguments = [L, L], [0], [[0.5, np.nan, 0, 0]]
    statuses = set(for_each_seed(*arguments)[0].status.tolist())
    assert len(statuses) == 1 and "draft_probs" in tokendraw.status_message(statuses.pop())
    assert_follows(for_each_seed(*arguments, tolerate_non_finite=True)[1], L)
    assert for_each_seed([L, L * np.nan], [1])[0].status.all()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"bitmasks": np.ones((4, 1000), np.int32)}, "a word for each token"),
        ({"bitmasks": np.ones((4, 1000), np.int32), "vocab_size": 990}, "a word for each token"),
        ({"bitmasks": np.ones((4, 1000), bool)}, "packed 32-bit words"),
        ({"bitmasks": np.ones((4, 0), np.int32)}, "bitmasks"),
        ({"bitmask": np.ones(1000, np.int32)}, "a word for each token"),
        ({"draft_probs": np.ones((1000, 3))}, "3 rows"),
        ({"history": [1000]}, "history"),
        ({"uniforms": 0.5}, "uniforms"),
        ({"logprob_ids": [1000]}, "logprob_ids"),
    ],
)
def test_it_checks_what_sample_checks(arguments, cause):
    with pytest.raises(tokendraw.Error, match=cause):
        tokendraw.verify(X, [1, 2, 3], **arguments)


def test_probabilities_in_the_order_of_time_are_refused():
    with pytest.raises(tokendraw.Error, match="request by request"):
        tokendraw.verify(
            np.zeros((2, 4, 5)), np.zeros((2, 3), int), draft_probs=np.zeros((3, 2, 5))
        )


def test_a_bad_draft_fails_alone():
    drafts = [[0], [0] * 1025, ["a"], [-2], [0]]
    verdict = tokendraw.verify(np.tile(L, (1034, 1)), drafts, temperature=0, on_error="status")
    assert verdict.accepted.tolist() == [1, 0, 0, 0, 1]
    assert all("drafts" in tokendraw.status_message(status) for status in verdict.status[1:4])


@pytest.mark.parametrize("mode", ["raw", "processed", "untruncated"])
def test_logprobs_are_those_of_sample(mode):
    options = {"top_k": 1, "temperature": 0.7, "frequency_penalty": 1, "logprobs_mode": mode}
    options |= {"logprobs": 2, "logprob_ids": [5], "seed": 0}
    logits, history, steps = X[[0, 0, 1, 2]], [], []
    for row in logits[:3]:
        steps.append(tokendraw.sample(row, history=history, **options))
        history.append(int(steps[-1].tokens))
    verdict = tokendraw.verify(logits, [*history[:2], history[2] + 1], **options)
    assert (verdict.accepted, verdict.tokens) == (2, history[2])
    for name in "logprob", "rank", "top_ids", "top_logprobs", "id_logprobs":
        assert np.array_equal(getattr(verdict, name)[:3], [getattr(step, name) for step in steps])
    assert verdict.logprob[3] == -np.inf and verdict.top_ids[3].tolist() == [-1, -1]


def test_logprobs_differ_by_request():
    verdict = tokendraw.verify([L] * 6, [[0, 0], [], [0]], temperature=0, logprobs=[1, 2, None])
    assert (verdict.top_ids >= 0).sum(-1).tolist() == [1, 1, 1, 2, 0, 0]
    assert verdict.rank.tolist() == [1, 1, 1, 1, 0, 0]


@pytest.mark.parametrize("bad_value", [[[2**40], [15]], [[15]], "a", [[15], None]])
def test_masks_and_probabilities_by_request(bad_value):
    arguments = {"temperature": 0, "on_error": "status"}
    logits, drafts = [[L, L]] * 3, [[0], [0], [0]]
    verdict = tokendraw.verify(logits, drafts, bitmasks=[None, bad_value, [[15], [4]]], **arguments)
    assert verdict.tokens.tolist() == [0, -1, 2]
    verdict = tokendraw.verify(
        logits, drafts, draft_probs=[None, bad_value, [[0.25] * 4]], **arguments
    )
    assert verdict.accepted.tolist() == [1, 0, 1] and np.flatnonzero(verdict.status).tolist() == [1]


def test_a_token_far_past_the_vocabulary_is_no_padding():
    verdict = tokendraw.verify([[L, L]] * 3, [[[0]], [4000], [40_000]], on_error="status")
    assert (verdict.status != 0).tolist() == [True, False, True]


def test_verify_refuses_preprocessors():
    with pytest.raises(tokendraw.Error, match="verify does not have"):
        tokendraw.verify(np.zeros((2, 3)), [1], preprocessors=[print])


def test_draft_probs_of_another_vocabulary_or_length_are_named():
    with pytest.raises(tokendraw.Error, match="needs rows of 5000"):
        tokendraw.verify(np.zeros((2, 5000)), [1], draft_probs=np.ones((1, 2)))
    with pytest.raises(tokendraw.Error, match="needs 2 rows for this request"):
        tokendraw.verify(np.zeros((5, 2)), [[1, 1], [1]], draft_probs=[np.ones((3, 2))] * 2)
