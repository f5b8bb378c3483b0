"""A Sampler owns each request's state: its constraints, branches, rollbacks and pickles."""

import pickle
import sys
import threading
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import tokendraw
from test_sampler import LOGITS, VOCAB, by_hand, tokens_of

FLAT = np.zeros((3, 5000), np.float32)
STORED = Path(__file__).parents[1] / "frozen/sampler-1.pickle"


def test_every_array_is_copied_at_once():
    words, added = np.zeros(1, np.int32), tokendraw.Sampler()
    for words[0] in (2, 4):
        added.add(bitmask=words)
    shared = tokendraw.Sampler(bitmask=words)
    words[0] = 1
    assert added.sample(FLAT[:2, :8]).tokens.tolist() == [1, 2]
    assert shared.sample(FLAT[0, :8]).tokens == 2


def only(*ids):
    return np.isin(np.arange(8), ids)


@pytest.mark.parametrize("by_add", [False, True])
@pytest.mark.parametrize(
    ("first", "second", "token"),
    [
        ({"banned": [7]}, {"banned": [6]}, 5),
        ({"allowed": [1, 2, 6]}, {"allowed": [2, 7]}, 2),
        ({"mask": only(1, 2, 6)}, {"mask": only(2, 7)}, 2),
        ({"mask": only(1, 2, 6)}, {"bitmask": [0b10000100]}, 2),
        (
            {"bitmask": [0b1110], "allowed": [1, 2, 7]},
            {"allowed": [1, 3], "mask": only(1, 2, 3)},
            1,
        ),
        ({"bad_words_ids": [[7]]}, {"bad_words_ids": [[6]]}, 5),
        ({"logit_bias": {0: 4}}, {"logit_bias": {0: 4}}, 0),
    ],
)
def test_constraints_intersect_and_biases_add_up(first, second, token, by_add):
    sampler, logits = tokendraw.Sampler(temperature=0, **first), np.arange(8.0)
    if by_add:
        sampler.add(**second)
    assert sampler.sample(logits, **{} if by_add else second).tokens == token
    alone = tokendraw.sample(logits, temperature=0, **first).tokens
    assert sampler.sample(logits).tokens == (token if by_add else alone)


def test_a_branch_does_not_depend_on_earlier_requests():
    sampler, texts = tokendraw.Sampler(), []
    for _ in range(2):
        sampler.add(seed=7)
        sampler.keep([0, 0, 0])
        texts.append(tokens_of(sampler, [FLAT] * 3))
        sampler.keep([])
    assert texts[0] == texts[1] == by_hand(np.stack([FLAT] * 3), {"seed": 7})


def test_branches_of_rows_that_share_a_seed_all_differ():
    sampler = tokendraw.Sampler(seed=[[5], [6]])
    sampler.sample(np.zeros((2, 2, 5000)))
    sampler.keep([0, 1, 2, 3, 0, 1, 2])
    sampler.keep([*range(7), 4, 0])
    assert len(set(zip(*tokens_of(sampler, np.zeros((2, 9, 5000))), strict=True))) == 9


def test_a_copy_of_a_new_sampler_draws_the_same():
    sampler = tokendraw.Sampler()
    assert tokens_of(sampler.copy(), [FLAT] * 2) == tokens_of(sampler, [FLAT] * 2)


def busy_sampler():
    sampler = tokendraw.Sampler(seed=3, presence_penalty=2, banned=[9], kept=1, on_error="status")
    for own in ({}, {"seed": 8, "mirostat_tau": 2}, {"prompt": [1], "logprobs": 2}):
        sampler.add(**own, mask=np.arange(VOCAB) > 4)
    tokens_of(sampler, LOGITS[:3, :3])
    sampler.keep([2, 1, 1])
    return sampler


def go_on(sampler):
    sampler.rollback(1, 2)
    sampler.keep([0, 1, 2, 2])
    sampler.remove(0)
    sampler.add(logprobs=1)
    return repr([sampler.sample(rows) for rows in LOGITS[3:]])


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_a_pickle_goes_on_exactly(protocol):
    pickled = pickle.dumps(busy_sampler(), protocol)
    assert go_on(pickle.loads(pickled)) == go_on(busy_sampler())
    assert b"tokendraw._" not in pickled


def test_a_stored_sampler_opens():
    stored = STORED.read_bytes()
    assert go_on(pickle.loads(stored)) == go_on(busy_sampler())
    with pytest.raises(tokendraw.Error, match="damaged"):
        pickle.loads(stored.replace(b"TKDR", b"TKDX", 1))
    with pytest.raises(tokendraw.Error, match="format 2"):
        pickle.loads(stored.replace(b"version\x94K\x01", b"version\x94K\x02"))


def test_the_state_is_returned():
    options = {"mirostat_tau": 2, "seed": 1}
    result = tokendraw.Sampler(**options).sample(LOGITS[0])
    assert np.array_equal(result.mirostat_mu, tokendraw.sample(LOGITS[0], **options).mirostat_mu)
    assert result.adaptive_mean is None


def test_rows_sit_out():
    sampler = tokendraw.Sampler(frequency_penalty=1)
    for seed in range(3):
        sampler.add(seed=seed)
    drawn = [[], [], []]
    for rows in ([0, 2], [2], [], [1, 2, 0], [2, 1], np.array([True, False, True])):
        indices = np.arange(3)[rows].tolist()
        logits = LOGITS[[len(drawn[row]) for row in indices], indices]
        for row, token in zip(indices, sampler.sample(logits, only=rows).tokens, strict=True):
            drawn[row].append([token])
    for row, own in enumerate(drawn):
        assert own == by_hand(LOGITS[: len(own), row, None], {"seed": row, "frequency_penalty": 1})
    for rows, cause in (([0, 0], "twice"), ([0, 3], "below 3"), ([0], "has 1 rows")):
        with pytest.raises(tokendraw.Error, match=cause):
            sampler.sample(LOGITS[0, :2], only=rows)


def test_draw_accept_and_rollback():
    options = {"seed": 1, "mirostat_tau": 4, "presence_penalty": 1}
    sampler, logits = tokendraw.Sampler(**options), LOGITS[:, :1]
    expected = by_hand(logits, options)
    for rows, token in zip(logits, expected, strict=True):
        assert sampler.draw(rows).tokens.tolist() == token
        sampler.accept(0, token)
    sampler.rollback(0, 5)
    assert tokens_of(sampler, logits[-5:]) == expected[-5:]
    assert len({int(sampler.draw(FLAT[0], mirostat_tau=0).tokens) for _ in range(9)}) > 1
    with pytest.raises(tokendraw.Error, match="into its prompt"):
        sampler.rollback(0, 13)
    with pytest.raises(tokendraw.Error, match="tokens must be ids"):
        sampler.accept(0, -1)


def test_a_history_is_a_view_that_leaves_the_step():
    sampler = tokendraw.Sampler(seed=1, prompt=[4])
    first = int(sampler.sample(FLAT[0]).tokens)
    (history,) = sampler.histories
    history.append([7, 8])
    history.rollback(1)
    assert sampler.steps.tolist() == [1]
    for own in (history, history.copy(), pickle.loads(pickle.dumps(history))):
        edited = tokendraw.edit_logits(FLAT[0] + 1, history=own, repetition_penalty=2)
        assert set(np.flatnonzero(edited < 1)) == {4, first, 7}
    assert type(history.copy()) is type(pickle.loads(pickle.dumps(history))) is tokendraw.History


def test_an_option_changes_for_good():
    sampler, logits = tokendraw.Sampler(banned=[7], seed=1), np.tile(np.arange(8.0), (2, 1))
    sampler.sample(logits)
    sampler.set(1, temperature=0, logprobs=0)
    with pytest.raises(tokendraw.Error, match="top_p must"):
        sampler.set(1, temperature=9, top_p=2)
    tokens = np.array(tokens_of(sampler, [logits] * 20))
    assert (tokens[:, 1] == 6).all() and len(set(tokens[:, 0])) > 1 and tokens.max() < 7
    assert sampler.sample(logits).rank[1] == 2
    with pytest.raises(tokendraw.Error, match="top_k cannot be set to None"):
        sampler.set(1, top_k=None)
    with pytest.raises(tokendraw.Error, match="banned cannot be set: give a constraint"):
        sampler.set(1, banned=[6])


def test_a_seed_that_is_set_draws_as_one_that_is_added():
    sampler = tokendraw.Sampler(seed=1)
    for own in ({"seed": 5}, {}, {}):
        sampler.add(**own)
    sampler.set(2, seed=5)
    tokens = sampler.sample(FLAT).tokens
    assert tokens[0] == tokens[2] != tokens[1]


def test_a_bad_number_for_a_step_fails_its_row_and_is_forgotten():
    sampler = tokendraw.Sampler(seed=1, on_error="status", preset="llama.cpp")
    result = sampler.sample(LOGITS[0], top_p=np.array([1, 2, 0.5, 1]), preset="vllm")
    assert "top_p" in tokendraw.status_message(result.status[1])
    expected = tokendraw.sample(LOGITS[1], seed=1, step=[1, 0, 1, 1], preset="llama.cpp")
    assert np.array_equal(sampler.sample(LOGITS[1]).tokens, expected.tokens)


def test_drafts():
    options = {"seed": 1, "draw": "gumbel", "frequency_penalty": 1, "banned": [3]}
    expected = np.array(by_hand(LOGITS[:, :2], options))
    sampler, drafts = tokendraw.Sampler(**options, logprobs=0), expected[:2].T.copy()
    drafts[1, 1] = 3
    logits = LOGITS[:3, :2].swapaxes(0, 1)
    corrupted = np.where([[[0]], [[1]]], np.nan, logits)
    with pytest.raises(tokendraw.RowError, match="row 1"):
        sampler.verify(corrupted, drafts)
    verdict = sampler.verify(logits, drafts)
    assert verdict.accepted.tolist() == [2, 1] and np.isfinite(verdict.logprob[0]).all()
    outputs = [own.tokens()[1].tolist() for own in sampler.histories]
    assert outputs == [expected[:3, 0].tolist(), expected[:2, 1].tolist()]
    assert sampler.sample(LOGITS[[3, 2], [0, 1]]).tokens.tolist() == [
        expected[3, 0],
        expected[2, 1],
    ]


def test_a_full_history_fails_its_row():
    sampler = tokendraw.Sampler()
    sampler.add()
    sampler.add(history=np.zeros(2**24, np.int32))
    with pytest.raises(tokendraw.RowError, match="row 1: history must be at most 16777216"):
        sampler.sample(FLAT[:2])
    assert sampler.sample(FLAT[:2], on_error="status").tokens[0] >= 0


def test_an_add_does_not_copy_the_other_rows():
    sampler = tokendraw.Sampler()
    for _ in range(2560):
        sampler.add()
    tracemalloc.start()
    sampler.add(temperature=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40_000


def test_a_token_can_be_recovered_after_ctrl_c():
    """The recipe of docs/python.md, with the interrupt at each line of a step in turn."""
    expected, outcomes = by_hand(LOGITS[:2], {"seed": 1}), set()
    for line in range(1, 200):
        sampler, lines = tokendraw.Sampler(seed=1), iter(range(line - 1))

        def interrupt(frame, event, argument, lines=lines):
            if next(lines, None) is None:
                raise KeyboardInterrupt
            return interrupt

        sampler.sample(LOGITS[0])
        before, tracer = sampler.steps, sys.gettrace()
        try:
            sys.settrace(interrupt)
            sampler.sample(LOGITS[1])
        except KeyboardInterrupt:
            outcomes.add(int(sampler.steps.sum()))
        finally:
            sys.settrace(tracer)
        for row in np.flatnonzero(sampler.steps != before):
            sampler.rollback(row, 1)
        assert sampler.sample(LOGITS[1]).tokens.tolist() == expected[1]
    assert outcomes == {4, 8}


def test_another_thread_is_refused_during_a_step():
    sampler = tokendraw.Sampler(backend="reference", threads=1)
    logits, errors = np.zeros((2, 200_000), np.float32), []
    sampler.sample(logits[:, :5])
    stepping = threading.Thread(target=lambda: [sampler.sample(logits) for _ in range(5)])
    stepping.start()
    while stepping.is_alive():
        try:
            sampler.accept(0, [1])
        except tokendraw.Error as error:
            errors.append(str(error))
    assert errors and "another thread" in errors[0]


def test_steps_without_options_follow_every_change():
    """A step without options reuses the last step's call. A step with an option never does."""
    logits = np.random.default_rng(0).normal(size=(4, 90)).astype(np.float32)

    def serve(**for_step):
        sampler, tokens = tokendraw.Sampler(seed=1, frequency_penalty=1.0), []

        def steps(given):
            tokens.extend(sampler.sample(given, **for_step).tokens.tolist() for _ in range(3))

        steps(logits[:3])
        sampler.set(0, temperature=0.1)
        steps(logits[:3, :80])
        sampler.keep([2, 1, 0, 0])
        steps(logits)
        steps(logits.reshape(2, 2, 90))
        steps(logits)
        with pytest.raises(tokendraw.RowError, match="row 1"):
            sampler.sample(logits * [[1], [np.nan], [1], [1]], **for_step)
        sampler.remove([1])
        sampler.add(logprobs=1)
        steps(logits)
        assert sampler.sample(logits, **for_step).top_ids[3] == logits[3].argmax()
        return tokens

    assert serve() == serve(min_p=0)
