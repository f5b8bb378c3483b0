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
def test_a_step_that_is_given_stands(given, steps):
    ours = tokendraw.sample(FLAT, seed=1, history=[5, 6], step=given).tokens
    assert np.array_equal(ours, tokendraw.sample(FLAT, seed=1, step=steps).tokens)


def test_a_loop_with_a_seed_and_no_step_moves_on():
    output = []
    for _ in range(20):
        output.append(int(tokendraw.sample(FLAT[0], seed=1, history=output).tokens))
    assert len(set(output)) > 15
