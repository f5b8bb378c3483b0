"""A lazily asked grammar gives what its whole mask does, and one that fails fails its row alone."""

import threading
from pathlib import Path

import numpy as np
import pytest
import tokendraw

LOGITS = np.load(Path(__file__).resolve().parents[2] / "data/gpt2.npy")[:4]
IDS = np.arange(LOGITS.shape[1])


def is_odd(ids):
    return ids % 2 == 1


def raising(error):
    def grammar(ids):
        raise error

    return grammar


@pytest.mark.parametrize(
    "options", [{}, {"top_k": 40, "top_p": 0.95}, {"typical_p": 0.5}, {"draw": "gumbel"}], ids=str
)
def test_it_gives_what_its_mask_does(options):
    options = {"seed": 1, **options}
    lazy = tokendraw.sample(LOGITS, grammar=is_odd, logprobs=2, **options)
    masked = tokendraw.sample(LOGITS, mask=is_odd(IDS), logprobs=2, **options)
    assert lazy.tokens.tolist() == masked.tokens.tolist()
    assert lazy.logprob.tolist() == masked.logprob.tolist()
    probs = tokendraw.probs(LOGITS, grammar=is_odd, **options)
    assert np.array_equal(probs, tokendraw.probs(LOGITS, mask=is_odd(IDS), **options))


def test_each_row_has_its_own_on_the_callers_thread():
    asked, threads = [], set()

    def all_but_the_best(ids):
        asked.extend(ids.tolist())
        threads.add(threading.get_ident())
        return [each != LOGITS[3].argmax() for each in ids]

    grammars = [all_but_the_best, None]
    tokens = tokendraw.sample(
        LOGITS, rows=[3, 3], temperature=0, grammar=grammars, threads=2
    ).tokens
    assert tokens.tolist() == np.argsort(-LOGITS[3])[[1, 0]].tolist()
    assert len(asked) < 10 and threads == {threading.get_ident()}


def test_a_sampler_takes_one_for_each_step():
    sampler = tokendraw.Sampler(top_k=5, seed=1)
    for _ in range(3):
        assert is_odd(sampler.sample(LOGITS, grammar=is_odd).tokens).all()
    with pytest.raises(tokendraw.RowError):
        sampler.sample(LOGITS, grammar=[is_odd] * 3 + [raising(KeyError())])
    assert sampler.steps.tolist() == [3] * 4
    with pytest.raises(tokendraw.Error, match="grammar is for one step"):
        tokendraw.Sampler(grammar=is_odd)


@pytest.mark.parametrize(
    ("grammar", "cause"),
    [
        (raising(KeyError("state")), "state"),
        (lambda ids: True, "a bool for each"),
        (lambda ids: ids, "a bool for each"),
    ],
)
def test_one_that_fails_fails_its_row_alone(grammar, cause):
    grammars = [is_odd, grammar, None, is_odd]
    with pytest.raises(tokendraw.RowError, match="grammar") as caught:
        tokendraw.sample(LOGITS, grammar=grammars)
    assert cause in str(caught.value) and cause in str(caught.value.__cause__)
    tokens = tokendraw.sample(LOGITS, grammar=grammars, on_error="status").tokens
    assert (tokens >= 0).tolist() == [True, False, True, True]


def test_an_interrupt_gets_through():
    with pytest.raises(KeyboardInterrupt):
        tokendraw.sample(LOGITS, grammar=raising(KeyboardInterrupt()), on_error="status")


@pytest.mark.parametrize("grammar", ['root ::= "a"', [is_odd], [is_odd, 5, None, None]])
def test_what_is_no_grammar_is_refused(grammar):
    with pytest.raises(tokendraw.Error, match="grammar must be a callable"):
        tokendraw.sample(LOGITS, grammar=grammar)


def test_other_calls_refuse_it():
    for call in (
        lambda: tokendraw.score(LOGITS, [0] * 4, grammar=is_odd),
        lambda: tokendraw.edit_logits(LOGITS, grammar=is_odd),
        lambda: tokendraw.verify(LOGITS[None], [[1, 2, 3]], grammar=is_odd),
    ):
        with pytest.raises(tokendraw.Error, match="give this call a bitmask"):
            call()
