"""Ordinary calls with default settings give the right result."""

from pathlib import Path

import numpy as np
import pytest
import tokendraw

L = [2, 1, 0.5, -1]
ROW = np.load(Path(__file__).parents[2] / "data/gpt2.npy")[0]
FLAT = np.zeros((3, 4096), np.float32)
MASKS = [-1e4, -1e9, np.finfo(np.float32).min]


def kept_count(logits, **options):
    return tokendraw.sample(logits, kept=1, **options).kept_count


@pytest.mark.parametrize("mask", MASKS)
def test_one_finite_mask_leaves_top_n_sigma_alone(mask):
    masked = ROW.copy()
    masked[5] = mask
    assert kept_count(masked, top_n_sigma=1) == 1
    assert kept_count(ROW, top_n_sigma=1, logit_bias={5: mask}) == 1


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize(
    "options",
    [{"adaptive_target": 0.3}, {"dynatemp_range": 0.5}, {"mirostat_tau": 5, "mirostat_version": 1}],
)
def test_all_but_the_best_20_are_masked(mask, options):
    is_best = np.sort(ROW)[-20] <= ROW
    ours, expected = (np.where(is_best, ROW, np.float32(each)) for each in (mask, -np.inf))
    assert np.array_equal(tokendraw.probs(ours, **options), tokendraw.probs(expected, **options))
    assert is_best[tokendraw.sample(ours, n=1000, seed=1, **options).tokens].all()


def test_adaptive_p_leaves_out_a_token_of_weight_0():
    drawn = tokendraw.sample(L, n=1000, seed=1, adaptive_target=0.3, logit_bias={3: -100})
    assert set(drawn.tokens) == {0, 1, 2}


def test_the_softmax_keeps_its_tail():
    weights = np.exp([0, -20, -28, -30])
    np.testing.assert_allclose(tokendraw.probs([0, -20, -28, -30]), weights / weights.sum(), 1e-5)


def history_of(output):
    history = tokendraw.History([9, 9])
    history.append(output)
    return history


@pytest.mark.parametrize(
    ("history", "steps"),
    [
        ([5, 6], 2),
        (np.zeros((3, 4), int), 4),
        ([[1], None, [1, 2, 3]], [1, 0, 3]),
        (history_of([5, 6, 7]), 3),
        ([history_of([5]), [1, 2], None], [1, 2, 0]),
    ],
)
def test_the_step_is_the_outputs_length(history, steps):
    expected = tokendraw.sample(FLAT, seed=1, step=steps).tokens
    assert np.array_equal(tokendraw.sample(FLAT, seed=1, history=history).tokens, expected)
    sampler = tokendraw.Sampler(seed=1, history=history)
    assert np.array_equal(sampler.sample(FLAT).tokens, expected)
    assert np.array_equal(sampler.steps, np.broadcast_to(steps, 3) + 1)
    verdict = tokendraw.verify(FLAT, [[], [], []], seed=1, history=history)
    assert np.array_equal(verdict.tokens, expected)


@pytest.mark.parametrize(("given", "steps"), [(0, 0), ([0, None, 7], [0, 2, 7])])
def test_a_step_that_is_given_is_used(given, steps):
    ours = tokendraw.sample(FLAT, seed=1, history=[5, 6], step=given).tokens
    assert np.array_equal(ours, tokendraw.sample(FLAT, seed=1, step=steps).tokens)


def test_a_loop_with_a_seed_and_no_step_moves_on():
    output = []
    for _ in range(20):
        output.append(int(tokendraw.sample(FLAT[0], seed=1, history=output).tokens))
    assert len(set(output)) > 15


@pytest.mark.parametrize(
    "options",
    [
        {"temperature": np.array([0, 1, 1])},
        {"seed": np.arange(3)},
        {"history": np.zeros((3, 2), int)},
        {"mask": np.ones((3, 40), bool)},
        {"bitmask": np.ones((3, 2), np.int32)},
    ],
)
def test_an_array_that_fits_two_ways_shows_both(options):
    logits, ((name, value),) = np.zeros((3, 3, 40)), options.items()
    with pytest.raises(tokendraw.Error, match=rf"{name}.*two ways.*\(3, 1\).*\(1, 3\)"):
        tokendraw.probs(logits, **options)
    for spelling in (value[:, None], value[None]):
        tokendraw.probs(logits, **{name: spelling})
    tokendraw.probs(logits[:2], **options)


def test_transposed_uniforms_are_refused():
    logits, uniforms = np.zeros((2, 3, 6)), np.arange(6) / 6 + 0.01
    with pytest.raises(tokendraw.Error, match="uniforms needs shape"):
        tokendraw.sample(logits, uniforms=uniforms.reshape(3, 2))
    for shape in ((6,), (2, 3), (6, 1), (2, 3, 1)):
        tokens = tokendraw.sample(logits, uniforms=uniforms.reshape(shape)).tokens
        assert tokens.tolist() == [[0, 1, 2], [3, 4, 5]]


WAYS_TO_GIVE_A_BITMASK = [
    lambda logits, words: tokendraw.sample(logits, bitmask=words),
    lambda logits, words: tokendraw.sample(logits, bitmask=[words]),
    lambda logits, words: tokendraw.Sampler(bitmask=words).sample(logits),
    lambda logits, words: tokendraw.verify(logits, [[]], bitmasks=words[None]),
]


@pytest.mark.parametrize("call", WAYS_TO_GIVE_A_BITMASK)
@pytest.mark.parametrize(
    ("vocab", "good", "bad"),
    [(50304, [1571, 1572, 1600], [50257, 50304, 786, 197, 6288]), (100, [4, 8], [97, 100])],
)
def test_a_bitmask_must_be_for_this_vocabulary(call, vocab, good, bad):
    logits = np.zeros((1, vocab), np.float32)
    for words in good:
        assert call(logits, np.ones(words, np.int32)).tokens % 32 == 0
    for words in bad:
        with pytest.raises(tokendraw.Error, match=r"a bit for each of all.*`mask`"):
            call(logits, np.ones(words, np.int32))


def test_a_mask_for_a_whole_batch_is_not_one_rows():
    with pytest.raises(tokendraw.Error, match="mask needs a last axis of 4096"):
        tokendraw.sample(FLAT, mask=np.ones(FLAT.size, bool))


@pytest.mark.parametrize(
    "options",
    [
        {"temperature": 0.5},
        {"top_k": 2},
        {"banned": [0]},
        {"history": [1], "repetition_penalty": 2},
        {"temperature": 0.5, "preset": "transformers"},
    ],
)
def test_a_score_heeds_its_options(options):
    raw = pytest.approx(-1.495, abs=1e-3)
    expected = np.log(tokendraw.probs(L, **options)[1])
    assert tokendraw.score(L, 1, **options).logprob == pytest.approx(expected) != raw
    assert tokendraw.score(L, 1, **options, logprobs_mode="raw").logprob == raw
    assert tokendraw.score(L, 1, **options | {"preset": "vllm"}).logprob == raw
