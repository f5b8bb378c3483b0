"""Stops, forced tokens, thinking budgets and watermarks, through a Sampler."""

import copy
import pickle
from pathlib import Path

import numpy as np
import pytest
import tokendraw

REAL = np.load(Path(__file__).resolve().parents[2] / "data/gpt2.npy")
KEY = 0x1122334455667788


def favouring(*tokens):
    return np.eye(10, dtype=np.float32)[list(tokens)] * 99


def test_each_row_ends_for_its_own_reason_and_leaves():
    sampler = tokendraw.Sampler(stop_ids=[2], max_tokens=3)
    sampler.add()
    sampler.add(stop_sequences=[[5, 6]], stop_ids=7)
    sampler.add()
    sampler.add(stop_ids={7})
    assert not sampler.sample(favouring(1, 5, 1, 1)).finished.any()
    result = sampler.sample(favouring(1, 6, 1, 2))
    assert result.finished.tolist() == sampler.finished.tolist() == [0, 2, 0, 1]
    with pytest.raises(tokendraw.RowError, match="row 1: the request has ended"):
        sampler.sample(favouring(1, 1, 1, 1))
    with pytest.raises(tokendraw.Error, match="finished == 0"):
        sampler.keep(result.finished)
    sampler.remove(result.finished)
    assert sampler.sample(favouring(2, 1)).finished.tolist() == [1, 3]
    with pytest.raises(tokendraw.Error, match="has ended"):
        sampler.accept(0, 1)
    sampler.set(1, max_tokens=4)
    assert sampler.finished.tolist() == [1, 0]


def test_without_stops_nothing_finishes():
    result = tokendraw.sample(favouring(1, 2), n=3)
    assert (
        result.finished.tolist()
        == pickle.loads(pickle.dumps(result)).finished.tolist()
        == [[0] * 3] * 2
    )
    assert tokendraw.sample(favouring(1, 2), stop_ids=2).finished.tolist() == [0, 1]


def test_a_stop_cannot_be_for_one_step():
    with pytest.raises(tokendraw.Error, match="stop_ids is kept by the Sampler"):
        tokendraw.Sampler().sample(favouring(1), stop_ids=[1])


def test_a_draft_stops_at_the_end():
    sampler = tokendraw.Sampler(stop_ids=[2])
    verdict = sampler.verify(favouring(1, 2, 3, 4)[None], [[1, 2, 3]])
    assert (verdict.accepted, verdict.tokens, verdict.finished) == (1, 2, 1)
    assert sampler.histories[0].tokens()[1].tolist() == [1, 2]


def test_forced_tokens_and_a_budget_survive_copies():
    sampler = tokendraw.Sampler(no_repeat_ngram_size=3, banned=[4])
    sampler.add(prompt=[7], thinking_start=[7], thinking_end=[8, 9], thinking_budget=5)
    sampler.force(0, [4, 4, 4, 4])
    tokens = []
    for again in [copy.copy, lambda each: pickle.loads(pickle.dumps(each))] * 4:
        tokens += sampler.sample(favouring(1)).tokens.tolist()
        sampler = again(sampler)
    assert tokens == [4, 4, 4, 4, 1, 8, 9, 1]


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"mask": [True, False], "allowed": [1]}, "allowed"), ({"mask": [False, False]}, "mask"),
     ({"logit_bias": {0: -np.inf, 1: -1e9}}, "logit_bias"),
     ({"bad_words_ids": [[0], [1]]}, "bad_words_ids"),
     ({"history": [0, 1], "no_repeat_ngram_size": 1}, "no_repeat_ngram_size"),
     ({"stop_ids": [0, 1], "min_tokens": 1}, "min_tokens"),
     ({"grammar": lambda ids: ids > 5}, "the grammar")],
)  # fmt: skip
def test_the_error_names_what_removed_the_last_token(options, cause):
    with pytest.raises(tokendraw.RowError, match=f"row 0: .*: {cause} removed the last"):
        tokendraw.sample([[0.0, 0.0]], **options)


def test_a_sampler_names_it_too():
    sampler = tokendraw.Sampler(allowed=[0])
    with pytest.raises(tokendraw.RowError, match=r"row 1: .*banned removed"):
        sampler.sample(np.zeros((2, 2)), banned=[[], [0]], top_k=1)


def text_of(sampler, steps):
    return [int(sampler.sample(REAL[step % len(REAL)]).tokens) for step in steps]


def test_a_watermark_is_found_by_its_key_alone():
    tokens = text_of(tokendraw.Sampler(watermark_key=KEY, seed=0), range(80))
    assert tokendraw.watermark.detect(tokens, KEY).p_value < 1e-12
    assert tokendraw.watermark.detect([-100, *tokens, -1], KEY) == tokendraw.watermark.detect(
        tokens, KEY
    )
    assert tokendraw.watermark.detect(tokens, KEY + 1).p_value > 1e-3
    assert tokendraw.watermark.detect(tokens, KEY, width=3).p_value > 1e-3
    assert tokendraw.watermark.detect([], KEY) == (1, 0, 0)


def test_a_pickle_lacks_the_key_until_it_is_restored():
    sampler = tokendraw.Sampler(watermark_key=KEY, seed=0)
    text_of(sampler, range(6))
    pickled = pickle.dumps(sampler)
    assert KEY.to_bytes(8, "little") not in pickled and str(KEY) not in repr(sampler)
    loaded = pickle.loads(pickled)
    with pytest.raises(tokendraw.RowError, match="restore_watermark_key"):
        text_of(loaded, [6])
    loaded.restore_watermark_key(KEY)
    assert text_of(loaded, range(6, 12)) == text_of(sampler.copy(), range(6, 12))
    loaded.add()
    assert not loaded.sample(REAL[:2]).status.any()


def test_a_restored_key_goes_only_where_one_was():
    sampler = tokendraw.Sampler(watermark_key=[KEY, None], seed=0)
    assert str(KEY) not in str(vars(sampler))
    loaded = pickle.loads(pickle.dumps(sampler))
    with pytest.raises(tokendraw.Error, match="the one that the sampler had"):
        loaded.restore_watermark_key(tokendraw.watermark.OFF)
    loaded.restore_watermark_key(KEY)
    for _ in range(9):
        assert (loaded.sample(REAL[5:7]).tokens == sampler.sample(REAL[5:7]).tokens).all()
    with pytest.raises(tokendraw.Error, match="another key"):
        loaded.restore_watermark_key(KEY + 1)


def test_a_watermark_does_not_make_draws_or_branches_repeat():
    sampler = tokendraw.Sampler(watermark_key=KEY, seed=0)
    sampler.add()
    sampler.keep([0, 0])
    sampler.accept(0, [1, 2, 3, 4])
    assert len({int(sampler.draw(REAL[5:7]).tokens[0]) for _ in range(20)}) > 5
    with pytest.raises(tokendraw.Error, match="branch at its start"):
        sampler.keep([0, 0])
    sampler.set(0, watermark_key=tokendraw.watermark.OFF)
    sampler.keep([0, 0, 0])
    assert len(sampler) == 3


def test_a_watermark_needs_the_history():
    with pytest.raises(tokendraw.Error, match="needs history"):
        tokendraw.sample(REAL, watermark_key=KEY, step=9)


def test_set_keeps_the_samplers_stops():
    sampler = tokendraw.Sampler(stop_ids=[3])
    sampler.add()
    sampler.set(0, stop_ids=[5])
    assert sampler.sample(np.zeros((1, 16)), allowed=[3]).finished == 1


def test_finished_removes_no_live_row():
    sampler = tokendraw.Sampler()
    for limit in (5, 1, 5):
        sampler.add(max_tokens=limit)
    finished = sampler.sample(REAL[:3], only=[1, 0, 2]).finished
    for misread in (finished, finished[:2], [0, 0, 0]):
        with pytest.raises(tokendraw.Error, match="finished"):
            sampler.remove(misread)
    sampler.remove(sampler.finished)
    assert sampler.finished.tolist() == [0, 0]


@pytest.mark.parametrize("key", ["31337", -31337, 31337 << 64, 31337.0, b"31337", [31337, 31337]])
def test_no_message_shows_a_bad_key(key):
    for call in (
        lambda: tokendraw.sample([0.0], watermark_key=key),
        lambda: tokendraw.watermark.detect([1], key),
    ):
        with pytest.raises(tokendraw.Error, match="key") as caught:
            call()
        assert "31337" not in str(caught.value) and str(31337 << 64) not in str(caught.value)
