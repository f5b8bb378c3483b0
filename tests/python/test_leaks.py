"""No call keeps a reference or any memory, whether it works or fails."""

import contextlib
import gc
import pickle
import sys
import tracemalloc

import numpy as np
import pytest
import tokendraw
from test_row_isolation import GOOD, LOGITS, ROWS, VOCAB

ROW, IDS, WORDS = (
    LOGITS[:, 0],
    np.arange(ROWS * 2).reshape(ROWS, 2),
    np.full((ROWS, 4), -1, np.int32),
)
NUMBERS, HISTORY = np.full(ROWS, 0.5), tokendraw.History([1])
OPTIONS = {name: GOOD[name] for name in GOOD.keys() - {"mask", "uniforms", "adaptive_target"}}
WATCHED = [LOGITS, ROW, IDS, WORDS, NUMBERS, HISTORY, HISTORY._handle, None, True, False]
WATCHED += [kind for kind in vars(tokendraw._native).values() if isinstance(kind, type)]


def use_a_sampler():
    sampler = tokendraw.Sampler(**OPTIONS | {"mirostat_tau": 0})
    sampler.sample(ROW, bitmask=WORDS, top_p=NUMBERS)
    sampler.add(banned=IDS[0])
    sampler.keep([0, 0, 1, 4])
    sampler.set(1, logprob_ids=IDS[1], temperature=2)
    sampler.draw(ROW[:2], only=[1, 2])
    sampler.accept(1, IDS[0])
    sampler.rollback(1, 1)
    sampler.verify(LOGITS, IDS)
    sampler.histories[0].tokens()
    pickle.loads(pickle.dumps(sampler.copy())).sample(ROW, top_p=NUMBERS * 3)


CALLS = {
    "every option": lambda: tokendraw.sample(ROW, kept=2, entropy=True, **OPTIONS),
    "arrays": lambda: tokendraw.probs(ROW, top_p=NUMBERS, banned=IDS, bitmask=WORDS),
    "uneven rows": lambda: tokendraw.edit_logits(LOGITS[:, 1:], rows=IDS, history=HISTORY),
    "score": lambda: tokendraw.score(ROW, IDS[:, 0], top_k=[1, 2, "x", 4], on_error="status"),
    "verify": lambda: tokendraw.verify(LOGITS, IDS, parents=[-1, 0], logprobs=1),
    "beam_step": lambda: tokendraw.beam_step(ROW, NUMBERS),
    "a bad row": lambda: tokendraw.sample(ROW, banned=[[1], [VOCAB], [1], [0.5]]),
    "a bad call": lambda: tokendraw.sample(ROW, bitmask=WORDS, backend="none"),
    "a history": lambda: pickle.loads(pickle.dumps(HISTORY.copy())).rollback(1),
    "a sampler": use_a_sampler,
    "a bad sampler": lambda: tokendraw.Sampler(banned=IDS, top_p=2).sample(ROW),
}
FAILING = {"a bad row", "a bad call", "a history", "a sampler", "a bad sampler"}


def state_after(name, times):
    for _ in range(times):
        with pytest.raises(tokendraw.Error) if name in FAILING else contextlib.nullcontext():
            CALLS[name]()
    sys._clear_type_cache()  # that cache keeps the names of attributes
    gc.collect()
    return np.array([tracemalloc.get_traced_memory()[0], *map(sys.getrefcount, WATCHED)])


@pytest.mark.parametrize("name", CALLS)
def test_nothing_is_left(name):
    tracemalloc.start()
    try:
        states = [state_after(name, 60) for _ in range(4)]
    finally:
        tracemalloc.stop()
    # Caches fill at first, and a leak shows in every round.
    memory, *references = np.abs(np.diff(states, axis=0)).min(0)
    assert memory < 60 * 8 and max(references) < 30
