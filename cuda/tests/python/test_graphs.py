"""A Sampler's step in a CUDA graph, against its counterpart on the CPU."""

import numpy as np
import pytest
import tokendraw
import torch
from test_sampler import OPTIONS, ROWS, Pair
from test_tensors import WORDS, on_gpu
from tokendraw import Sampler


def test_each_replay_takes_a_step_with_the_rows_as_they_are(capture):
    pair = Pair(**OPTIONS, on_error="status", entropy=True)
    logits, words = on_gpu((ROWS, WORDS))
    pair.ours.prepare_capture(logits, tokens=20)
    result, replay = capture(lambda: pair.ours.sample(logits, bitmask=words))
    changes = [
        lambda: None,
        lambda: pair.set(1, temperature=3),
        lambda: pair.rollback(2, 1),
        lambda: pair.sample(ROWS),
        lambda: pair.keep([5, 5, 0, 1]),
        lambda: pair.add(banned=range(150), history=[160]),
        lambda: pair.accept(0, np.arange(400) % 9),
    ]
    for step, change in enumerate(changes):
        change()
        rows = len(pair.ours)
        for _ in range(2):
            logits.copy_(on_gpu(ROWS.roll(step, 1)))
            replay()
            expected = pair.theirs.sample(ROWS.roll(step, 1)[:rows], bitmask=WORDS[:rows])
            assert result.tokens.tolist() == [*expected.tokens, *[-1] * (6 - rows)]
    pair.assert_same_texts()


def test_a_replay_past_the_room_fails_until_the_host_has_the_sampler(capture):
    sampler, logits = Sampler(seed=1, on_error="status"), on_gpu(ROWS[:1, :9].contiguous())
    sampler.prepare_capture(logits, tokens=2)
    result, replay = capture(lambda: sampler.sample(logits))
    for _ in range(260):
        replay()
    assert "room" in tokendraw.status_message(result.status.item())
    assert 2 <= sampler.steps[0] < 260
    replay()
    assert not result.status.any()


def test_steps_beside_a_graph_never_wait_or_lack_room(capture, never_waiting):
    row = ROWS[:1, :9].contiguous()
    pair, logits, tokens = Pair(seed=1, on_error="status"), on_gpu(row), []
    pair.ours.prepare_capture(logits, tokens=2)
    result, replay = capture(lambda: pair.ours.sample(logits))
    for _ in range(2):
        replay()
        while not result.status.any():
            tokens.append(result.tokens.clone())
            replay()
        with never_waiting():
            tokens += [pair.ours.sample(logits).tokens for _ in range(300)]
    assert torch.cat(tokens).tolist() == [pair.theirs.sample(row).tokens[0] for _ in tokens]
    pair.assert_same_texts()


def test_each_replay_reads_its_numbers_anew(capture):
    pair, logits = Pair(**OPTIONS, on_error="status"), on_gpu(ROWS)
    numbers = {"temperature": torch.ones(6), "top_k": torch.zeros(6, dtype=torch.int32)}
    numbers |= {"top_p": torch.ones(6).double(), "min_p": torch.zeros(6).double()}
    given = on_gpu(numbers)
    pair.ours.prepare_capture(logits, tokens=20)
    result, replay = capture(lambda: pair.ours.sample(logits, **given))
    for name, value in {"temperature": 9, "top_p": 0.6, "min_p": 0.9, "top_k": 1}.items():
        numbers[name].fill_(value)
        given[name].fill_(value)
        replay()
        assert result.tokens.tolist() == pair.theirs.sample(ROWS, **numbers).tokens.tolist()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"on_error": None}, 'on_error="status"'),
        ({"typical_p": 0.5}, "a step that the GPU lacks"),
        ({"logprobs": [1, 2] * 3}, "different numbers"),
        ({"top_p": 2}, "failed"),
        ({"backend": "scalar"}, "for the CPU"),
    ],
)
def test_what_a_graph_could_not_heed_is_refused(options, cause):
    with pytest.raises(tokendraw.Error, match=cause):
        Sampler(**{"on_error": "status", **options}).prepare_capture(on_gpu(ROWS))


def test_a_capture_must_be_prepared_and_fixes_the_outputs(capture):
    sampler, logits = Sampler(on_error="status", logprobs=2), on_gpu(ROWS)
    sampler.sample(logits)
    with pytest.raises(tokendraw.Error, match="prepare_capture"):
        capture(lambda: sampler.sample(logits + 1))
    sampler.prepare_capture(logits, tokens=9)
    with pytest.raises(tokendraw.Error, match="step's top_k"):
        capture(lambda: sampler.sample(logits + 1, top_k=3))
    with pytest.raises(tokendraw.Error, match=r"prepare_capture.*bfloat16"):
        capture(lambda: sampler.sample(logits.bfloat16()))
    sampler.add(logprobs=2)
    with pytest.raises(tokendraw.Error, match="fixed the outputs"):
        sampler.set(0, logprobs=3)
