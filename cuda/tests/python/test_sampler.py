"""A Sampler on CUDA tensors, against its counterpart on the CPU."""

import pickle
import random

import numpy as np
import pytest
import tokendraw
import torch
from test_tensors import BY_ROW, IDS, LOGITS, PENALTIES, WORDS, assert_same, on_gpu
from tokendraw import Sampler
from tokendraw.torch import Result
from tokendraw.torch._ready import ReadyStep

ROWS = LOGITS.flatten(0, 1)
OPTIONS = {"seed": 3, "top_k": 20, **PENALTIES}


def as_tensors(result, has_stops=False):
    """Tensors have `finished` only where there are stops."""
    arrays = (getattr(result, name) for name in Result._fields)
    tensors = Result(*(None if own is None else torch.from_numpy(own) for own in arrays))
    assert has_stops or not result.finished.any()
    return tensors if has_stops else tensors._replace(finished=None)


def texts(sampler):
    return [[ids.tolist() for ids in own.tokens()] for own in sampler.histories], [*sampler.steps]


class Pair:
    """Each call goes to a sampler on the device, and to one on the CPU."""

    def __init__(self, **options):
        self.ours, self.theirs = Sampler(**on_gpu(options)), Sampler(**options)

    def __getattr__(self, name):
        def both(*arguments, **options):
            found = getattr(self.ours, name)(*on_gpu(arguments), **on_gpu(options))
            expected = getattr(self.theirs, name)(*arguments, **options)
            if name in ("sample", "draw"):
                assert_same(found, as_tensors(expected, found.finished is not None))
            return expected

        return both

    def assert_same_texts(self):
        assert texts(self.ours) == texts(self.theirs)


@pytest.fixture
def bytes_sent(monkeypatch):
    sizes, from_numpy = [], torch.from_numpy
    monkeypatch.setattr(
        torch, "from_numpy", lambda own: sizes.append(own.nbytes) or from_numpy(own)
    )
    return sizes


@pytest.mark.parametrize("on_error", [None, "status"])
def test_a_step_sends_nothing_and_never_waits(on_error, calls, never_waiting, bytes_sent):
    pair = Pair(**OPTIONS, prompt=IDS.flatten(0, 1), logprobs=2, on_error=on_error)
    logits, words = on_gpu((ROWS, WORDS))
    with never_waiting():
        results = [pair.ours.sample(logits)]
        bytes_sent.clear()
        results += [pair.ours.sample(logits + step, bitmask=words) for step in range(1, 5)]
    assert not bytes_sent and calls == {"device": 5}
    for step, result in enumerate(results):
        expected = pair.theirs.sample(ROWS + step, bitmask=WORDS if step else None)
        assert_same(result, as_tensors(expected))
    pair.assert_same_texts()


def test_a_steps_own_options_are_sent_only_when_they_change(bytes_sent):
    pair, logits, banned, sends = Pair(**OPTIONS), on_gpu(ROWS), [1], []
    for step in range(6):
        banned[0] = int(ROWS[0].topk(2).indices[step // 3])
        bytes_sent.clear()
        found = pair.ours.sample(logits, banned=banned, temperature=0.1)
        sends.append(bool(bytes_sent))
        assert_same(found, as_tensors(pair.theirs.sample(ROWS, banned=banned, temperature=0.1)))
    assert sends == [True, False, False] * 2


@pytest.fixture
def launches_made(monkeypatch):
    made, make = [], ReadyStep.__init__
    monkeypatch.setattr(ReadyStep, "__init__", lambda *given: made.append(1) or make(*given))
    return made


def test_a_steps_numbers_and_rows_change_without_a_new_launch(
    never_waiting, bytes_sent, launches_made
):
    def serve(sampler, move):
        tokens = [sampler.sample(logits[:3], only=[0, 1, 2], top_p=0.9).tokens]
        bytes_sent.clear()
        for step in range(3):
            numbers = {
                "temperature": np.full(3, 1.0 + step),
                "top_k": np.int64(9 + step),
                "top_p": move,
            }
            tokens.append(sampler.sample(logits[:3], only=[step, 5, 4], **numbers).tokens)
        sampler.keep([5, 1, 2])
        sampler.set(1, temperature=4)
        tokens.append(sampler.sample(logits[:3]).tokens)
        return torch.cat([torch.as_tensor(own) for own in tokens])

    pair, top_p = Pair(**OPTIONS, banned=range(0, 100, 2)), torch.tensor([0.5, 0.7, 0.9])
    for _ in range(6):
        pair.add()
    logits, moved = on_gpu((ROWS, top_p))
    with never_waiting():
        tokens = serve(pair.ours, moved)
    assert len(launches_made) == 1 and sum(bytes_sent) < 3000
    logits = ROWS
    assert torch.equal(tokens.cpu(), serve(pair.theirs, top_p))
    pair.assert_same_texts()


@pytest.mark.parametrize(
    "more",
    [{"banned": range(150)}, {"top_k": 0, "top_p": 0.9}, {"typical_p": 0.5}, {"logprobs": 2}],
)
def test_a_new_row_gets_what_the_last_launch_lacked(more):
    pair = Pair(seed=3, top_k=20)
    pair.sample(ROWS)
    pair.remove([0])
    pair.add(**more)
    pair.sample(ROWS)
    pair.sample(ROWS, bitmask=WORDS)
    pair.sample(ROWS, top_k=0, top_p=0.8)
    pair.assert_same_texts()


@pytest.mark.parametrize("preset", [None, "vllm", "llama.cpp", "transformers"])
def test_a_steps_odd_numbers_mean_what_they_do_on_a_cpu(preset):
    pair = Pair(**OPTIONS, preset=preset, on_error="status")
    odd = {
        "temperature": [0, 1e-50, 1e-40, 1e-6, 1e30, 1e300, np.inf, np.nan, -1, 2, True],
        "top_k": [0, -1, -2, 1, 2**30, 2**40, 3.0, 2.5, np.int8(3)],
        "top_p": [0, 1e-320, 1, 1.5, np.nan, np.float16(0.3)],
        "min_p": [0, 1, -0.1, np.nan],
    }
    for name, values in odd.items():
        for value in values:
            for given in (value, np.full(6, value)):
                pair.sample(ROWS)
                pair.sample(ROWS, **{name: given})
    pair.assert_same_texts()


def test_a_rows_own_lists_are_not_sent_with_a_steps_options(bytes_sent):
    pair = Pair(**OPTIONS, banned=np.arange(5000) % 50)
    pair.sample(ROWS)
    logits = on_gpu(ROWS)
    bytes_sent.clear()
    found = pair.ours.sample(logits, presence_penalty=1.5)
    assert sum(bytes_sent) < 5000
    assert_same(found, as_tensors(pair.theirs.sample(ROWS, presence_penalty=1.5)))


def test_rows_join_leave_and_change_without_a_wait_or_their_histories(never_waiting, bytes_sent):
    def serve(sampler, logits):
        tokens = [sampler.sample(logits[:3]).tokens]
        bytes_sent.clear()
        sampler.add(top_p=0.5, banned=[1, 2])
        sampler.set(0, temperature=2, seed=9)
        tokens.append(sampler.sample(logits[:4], banned=[7], min_p=0.1).tokens)
        sampler.remove([1])
        sampler.keep([2, 0, 1])
        tokens.append(sampler.sample(logits[:2], only=[2, 0]).tokens)
        return torch.cat([torch.as_tensor(own) for own in tokens])

    pair, logits = Pair(**OPTIONS), on_gpu(ROWS)
    for row in range(3):
        pair.add(prompt=np.arange(5000) % 9, history=np.arange(5000) % 7 + row)
    with never_waiting():
        tokens = serve(pair.ours, logits)
    assert 0 < sum(bytes_sent) < 4000
    assert torch.equal(tokens.cpu(), serve(pair.theirs, ROWS))
    pair.assert_same_texts()


def test_an_output_outgrows_its_room_without_a_wait(never_waiting):
    pair, logits = Pair(seed=1, frequency_penalty=0.1), on_gpu(ROWS[:1])
    with never_waiting():
        tokens = torch.cat([pair.ours.sample(logits).tokens for _ in range(300)])
    assert tokens.tolist() == [pair.theirs.sample(ROWS[:1]).tokens[0] for _ in range(300)]
    pair.assert_same_texts()


@pytest.mark.parametrize(
    "for_step",
    [
        {"temperature": BY_ROW, "top_k": 4, "logprobs": [None, 1, 2] * 2, "kept": 3},
        {"banned": IDS, "allowed": IDS[0].flatten(), "logit_bias": {3: 2.0}},
        {"temperature": torch.tensor(3.0), "top_k": torch.tensor(2)},
        {"mask": LOGITS > 0, "entropy": True},
        {"bitmask": WORDS[0], "logprob_ids": [4, 5]},
        {"bitmask": WORDS.numpy(), "uniforms": np.linspace(0, 0.9, 6)},
        {"uniforms": [0.1, None] * 3, "preset": "vllm"},
        {"typical_p": [1, 0.5] * 3, "mask": LOGITS > 0},
        {"top_p": [1, 2, "much"] * 2, "on_error": "status"},
        {"top_p": "much", "on_error": "status"},
        {"bitmask": IDS.new_ones(200).int(), "on_error": "status"},
        {"vocab_size": 150},
        {"rows": torch.tensor([[5, 0, 5], [1, 1, 2]])},
    ],
)
def test_options_for_one_step(for_step):
    pair = Pair(**OPTIONS, banned=[0, 1], logit_bias={3: 1.0}, mask=LOGITS[0, 0] > -3)
    for options in (for_step, {}, for_step if "vocab_size" not in for_step else {}, {}):
        pair.sample(LOGITS, **options)
    pair.assert_same_texts()


def test_only_a_row_with_a_step_of_the_hosts_goes_there(calls):
    pair = Pair(**OPTIONS, mirostat_tau=[0, 3.0, 0, 0, 0, 0], typical_p=[1, 1, 1, 1, 0.5, 1])
    for _ in range(4):
        pair.sample(ROWS)
    assert calls == {"device": 4, "host": 4 * (2 + 6)}
    pair.set(1, mirostat_tau=0)
    pair.set(2, dry_multiplier=1.0)
    pair.sample(ROWS)
    pair.assert_same_texts()


def test_rows_with_stops_forcing_or_a_watermark_are_served_beside_the_others():
    pair = Pair(**OPTIONS)
    for options in ({}, {"max_tokens": 7}, {"watermark_key": 5}, {"forced_output": [-1, 3]}):
        pair.add(**options)
    for _ in range(6):
        pair.sample(ROWS[:4])
    finished = pair.ours.sample(on_gpu(ROWS[:4])).finished
    assert finished.tolist() == pair.theirs.sample(ROWS[:4]).finished.tolist() == [0, 3, 0, 0]
    pair.ours.remove(finished)
    pair.theirs.remove([1])
    pair.sample(ROWS[:3])
    pair.assert_same_texts()


def test_a_row_leaves_the_host_once_its_forced_tokens_are_out(calls):
    pair = Pair(**OPTIONS)
    pair.sample(ROWS)
    pair.force(1, [5, 6])
    for options in ({}, {}, {}, {"presence_penalty": 1}):
        pair.sample(ROWS, **options)
    assert calls["host"] == 5 * 6 + 2
    pair.rollback(1, 3)
    assert pair.sample(ROWS).tokens[1] == 6
    pair.assert_same_texts()


def test_finished_can_go_to_remove_before_any_row_has_a_stop():
    sampler = Sampler(seed=1)
    sampler.remove(sampler.sample(on_gpu(ROWS)).finished)
    assert len(sampler) == 6


@pytest.mark.parametrize("seed", range(6))
def test_any_series_of_calls_gives_the_cpus_texts(seed):
    chance, pair = random.Random(seed), Pair(**OPTIONS, on_error="status")
    kinds = [{}, {"seed": 8, "logprobs": 2}, {"history": [4, 4], "draw": "gumbel"}]
    kinds += [{"mirostat_tau": 2.0}] * (seed % 2) + [{"logprob_ids": [1], "allowed": range(99)}]
    pair.add()
    views = pair.ours.histories[0], pair.theirs.histories[0]
    for _ in range(70):
        rows = len(pair.theirs)
        row, logits = chance.randrange(rows), ROWS[:rows].roll(chance.randrange(9), 1)
        length = len(pair.theirs.histories[row].tokens()[1])
        match chance.randrange(16):
            case 0 | 1 if rows < 6:
                pair.add(**chance.choice(kinds))
            case 2:
                pair.keep([chance.randrange(rows) for _ in range(chance.randint(1, 4))])
            case 3:
                pair.set(row, **chance.choice([{"top_p": 0.7}, {"step": 40}, {"logprob_ids": [9]}]))
            case 4:
                pair.accept(row, torch.tensor([5, 6]))
            case 5:
                pair.rollback(row, chance.randint(0, length))
            case 6:
                pair.draw(logits)
            case 7:
                pair.sample(logits[:1], only=[row])
            case 8:
                pair.ours = chance.choice(
                    [pair.ours.copy, lambda: pickle.loads(pickle.dumps(pair.ours))]
                )()
                views = pair.ours.histories[0], pair.theirs.histories[0]
            case 9:
                assert (pair.ours.sample(logits).tokens == pair.theirs.sample(logits).tokens).all()
            case 10:
                for view in views:
                    view.append(3)
            case 11:
                pair.sample(logits.index_fill(0, torch.tensor(row), torch.nan))
            case _:
                pair.sample(logits)
    pair.assert_same_texts()
    assert views[0].tokens()[1].tolist() == views[1].tokens()[1].tolist()


def test_by_default_a_failure_raises_in_a_later_step():
    sampler, corrupted = Sampler(seed=1), ROWS.index_fill(0, torch.tensor(4), torch.nan)
    assert sampler.sample(on_gpu(corrupted)).tokens[4] == -1
    with pytest.raises(tokendraw.RowError, match=r"row 4: .*earlier step.*NaN") as raised:
        sampler.sample(on_gpu(ROWS))
    assert raised.value.status.shape == (6,) and sampler.steps.tolist() == [1, 1, 1, 1, 0, 1]
    assert not sampler.sample(on_gpu(ROWS)).status.any()


def test_a_late_failure_follows_its_row():
    sampler, logits = Sampler(seed=1), on_gpu(ROWS)
    corrupted = on_gpu(ROWS.index_fill(0, torch.tensor([1, 4]), torch.nan))
    assert sampler.sample(corrupted).status.any()
    sampler.keep([4, 0, 2])
    assert not sampler.sample(logits[:3], on_error="status").status.any()
    with pytest.raises(tokendraw.RowError) as raised:
        sampler.sample(ROWS[:3])
    assert (raised.value.status != 0).tolist() == [True, False, False]
    assert sampler.sample(corrupted[:3]).status.any()
    sampler.remove([1])
    assert not sampler.sample(logits[:2]).status.any()


@pytest.mark.parametrize("options", [{"on_error": "raise"}, {"typical_p": [0.5, 1] * 3}])
def test_a_step_that_waits_raises_at_once_and_moves_no_row(options):
    pair = Pair(**OPTIONS, **options)
    pair.sample(ROWS)
    with pytest.raises(tokendraw.RowError, match=r"row 3: .*NaN"):
        pair.ours.sample(on_gpu(ROWS.index_fill(0, torch.tensor(3), torch.nan)))
    pair.sample(ROWS)
    pair.assert_same_texts()


def test_an_id_outside_the_vocabulary_fails_its_row():
    pair = Pair(**OPTIONS, on_error="status")
    pair.sample(ROWS)
    pair.accept(2, 200)
    assert pair.sample(ROWS).status[2]


def test_the_rows_follow_the_steps_to_another_stream(gpu):
    pair = Pair(**OPTIONS)
    pair.sample(ROWS)
    if gpu:
        gpu.stream += 1
        pair.sample(ROWS)
    else:
        with torch.cuda.stream(torch.cuda.Stream()):
            pair.sample(ROWS)
    pair.sample(ROWS)
    pair.assert_same_texts()


def test_steps_may_be_in_inference_mode_and_changes_outside_it():
    pair, logits = Pair(**OPTIONS, on_error="status"), on_gpu(ROWS)
    for _ in range(2):
        with torch.inference_mode():
            pair.sample(ROWS)
        pair.accept(0, 5)
        pair.sample(ROWS)
        with torch.inference_mode():
            pair.ours.prepare_capture(logits, tokens=9)
    pair.assert_same_texts()


def test_a_grammar_takes_its_step_to_the_host():
    pair = Pair(**OPTIONS)
    pair.sample(ROWS)
    with pytest.warns(RuntimeWarning, match="grammar"):
        pair.sample(ROWS, grammar=lambda ids: ids % 2 == 0)
    pair.sample(ROWS)
    pair.assert_same_texts()
