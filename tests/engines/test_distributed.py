"""tokendraw.distributed on gloo, against tokendraw.sample on the whole rows."""

import dataclasses
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tokendraw
import tokendraw.distributed
import torch
from ranks import Ranks

ROOT = Path(__file__).resolve().parents[2]
VOCAB = 50257
ENDS = {1: [VOCAB], 2: [20001, VOCAB], 3: [1, 33333, VOCAB], 4: [12800, 12800, 50000, VOCAB]}


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    started = Ranks(tmp_path_factory.mktemp("ranks") / "store")
    yield started
    started.stop()


def gpt2_rows():
    return torch.tensor(np.load(ROOT / "data/gpt2.npy")[:4])


def sample(logits, rank, group, **options):
    starts = [0, *ENDS[torch.distributed.get_world_size(group)]]
    shard = logits[..., starts[rank] : starts[rank + 1]].contiguous()
    return tokendraw.distributed.sample(
        shard, vocab_start=starts[rank], vocab_size=VOCAB, group=group, **options
    )


def assert_same(result, expected):
    for field in dataclasses.fields(tokendraw.Result):
        ours, theirs = (getattr(each, field.name) for each in (result, expected))
        assert (ours is None) == (theirs is None), field.name
        assert ours is None or (ours.shape, ours.tobytes()) == (theirs.shape, theirs.tobytes())


EDITS = {
    "prompt": [11, 262, 40000],
    "history": [[13, 13, 290], [], [50256], [20000, 20001]],
    "repetition_penalty": 1.3,
    "frequency_penalty": 0.4,
    "logit_bias": {0: 12, 33333: 14},
    "banned": [257],
    "bitmask": np.random.default_rng(0).integers(0, 2**32, (4, 1571), np.uint32),
}
# The options, and the most rounds that they may take.
SETTINGS = [
    ({"temperature": 0}, 1),
    ({"temperature": 0.8, "top_k": 40, "top_p": 0.95, **EDITS}, 1),
    ({"top_k": 40, "logprobs": 5, "logprob_ids": [0, 50256], "kept": 3, "n": 2}, 2),
    ({"top_p": 0.9}, 4),
    ({"top_p": 0.95, "temperature": 1.4, "draw": "gumbel", "logprobs": 2, **EDITS}, 4),
    ({"top_p": 0.9, "top_k": 20, "preset": "sglang", "logprobs": 0}, 2),
    ({"min_p": 0.001, "logprobs_mode": "processed", "logprobs": 3}, 2),
    ({"draw": "gumbel", "n": 3}, 1),
    ({"temperature": 0.7, "allowed": [5, 20001, 49999]}, 3),
    ({"typical_p": 0.9, "mirostat_tau": 5}, 1),
    ({"rows": [3, 3, 0], "temperature": [0, 1, 2], "top_p": [1, 0.5, 1], "seed": [1, 2, 3]}, 4),
]


def compare_settings(rank, group, dtype):
    logits = gpt2_rows().to(dtype)
    for options, most_rounds in SETTINGS:
        for step in range(2):
            given = {"seed": 7, "step": step, **options}
            result = sample(logits, rank, group, **given)
            assert_same(result, tokendraw.sample(logits, backend="reference", **given))
            assert 1 <= result.rounds <= most_rounds, options


@pytest.mark.parametrize(
    ("count", "dtype"),
    [(1, torch.float32), (2, torch.float32), (3, torch.bfloat16), (4, torch.float16)],
)
def test_every_rank_gets_the_whole_rows_result(ranks, count, dtype):
    ranks.run(count, compare_settings, dtype)


def generate_with_padding(rank, group):
    """Engines pad a row to equal shards, which can leave the last shard with only padding."""
    logits = gpt2_rows().numpy().reshape(2, 2, VOCAB)
    padded = np.concatenate([logits, np.full((2, 2, 3 * 25600 - VOCAB), np.nan, np.float32)], -1)
    history = tokendraw.History([1, 2])
    for step in range(3):
        options = {"top_k": 5, "seed": 1, "step": step, "history": history, "presence_penalty": 9}
        result = tokendraw.distributed.sample(
            padded[..., rank * 25600 : (rank + 1) * 25600],
            vocab_start=rank * 25600, vocab_size=VOCAB, group=group, **options,
        )  # fmt: skip
        assert_same(result, tokendraw.sample(logits, **options))
        history.append(result.tokens[0])
    assert sample(gpt2_rows()[:0], rank, group, top_k=3).tokens.shape == (0,)
    assert sample(gpt2_rows()[0], rank, group, top_k=3).tokens.shape == ()


def test_padding_histories_and_other_shapes(ranks):
    ranks.run(3, generate_with_padding)


def draw_without_seeds(rank, group):
    seeds = [None, None, [None, 1, None, 2]]
    return [sample(gpt2_rows(), rank, group, temperature=3, seed=s).tokens.tolist() for s in seeds]


def test_ranks_share_the_seed_that_nobody_gave(ranks):
    first, *others = ranks.run(3, draw_without_seeds)
    assert others == [first, first] and first[0] != first[1]


def traffic(rank, group, options):
    """Checks the call's own count of its traffic against what torch.distributed is given."""
    vocab, rng, sizes = 128256, np.random.default_rng(0), []
    zipf = 20 - 2 * np.log(np.arange(1, vocab + 1))
    rows = np.float32([rng.permutation(zipf + rng.uniform(-0.25, 0.25, vocab)) for _ in range(8)])
    shard = np.split(rows, 2, axis=1)[rank]
    stock = torch.distributed.all_gather

    def counting(received, sent, group):
        sizes.append(sent.nbytes)
        stock(received, sent, group)

    torch.distributed.all_gather = counting
    for step in range(2):  # the first call learns how long the messages are
        sizes.clear()
        result = tokendraw.distributed.sample(
            shard,
            vocab_start=rank * vocab // 2,
            vocab_size=vocab,
            group=group,
            step=step,
            **options,
        )
    torch.distributed.all_gather = stock
    assert (result.collectives, result.bytes_sent) == (len(sizes), sum(sizes))
    return len(sizes), sum(sizes) / shard.nbytes


@pytest.mark.parametrize(("options", "most"), [({"top_k": 40}, 1), ({"top_p": 0.9}, 4)], ids=str)
def test_exchanges_and_bytes(ranks, options, most):
    for collectives, fraction in ranks.run(2, traffic, options):
        assert collectives <= most and fraction < 0.02


def follow_a_gather(rank, group):
    sample(gpt2_rows(), rank, group, typical_p=0.5)
    return sample(gpt2_rows(), rank, group, temperature=0).bytes_sent


def test_a_long_message_does_not_pad_the_next(ranks):
    assert ranks.run(2, follow_a_gather) == [1024, 1024]


def fail(rank, group, on_first, on_others):
    """Returns the error, and shows that the next call is unharmed."""
    own = dict(on_others if rank else on_first)
    logits = gpt2_rows()
    for row, column in own.pop("nans", []):
        logits[row, column] = np.nan
    start = own.pop("vocab_start", [0, *ENDS[3]][rank])
    shard = logits[: own.pop("batch", 4), [0, *ENDS[3]][rank] : ENDS[3][rank]]
    with pytest.raises(tokendraw.Error) as caught:
        tokendraw.distributed.sample(
            shard, vocab_start=start, group=group, **{"vocab_size": VOCAB, "seed": 1, **own}
        )
    assert_same(sample(gpt2_rows(), rank, group, seed=1), tokendraw.sample(gpt2_rows(), seed=1))
    return str(caught.value)


@pytest.mark.parametrize(
    ("on_first", "on_others", "expected"),
    [
        ({"nans": [(2, 0)]}, {}, "^row 2: an allowed token's logit is NaN$"),
        ({"top_p": [1, 2, 1, 1]}, {"top_p": [1, 2, 1, 1]}, "^row 1: top_p must be"),
        ({"topk": 3}, {"top_k": 3}, "unknown option 'topk'"),
        ({"preprocessors": [print]}, {"preprocessors": [print]}, "preprocessors need whole rows"),
        ({"grammar": print}, {"grammar": print}, "a grammar needs whole rows"),
        ({"vocab_start": -1}, {}, "vocab_start must be an integer"),
        ({"vocab_start": 1}, {}, "the slices must .* cover it once"),
        ({"bitmask": np.ones(VOCAB + 47, np.int32)}, {}, "a word for each token"),
        ({"vocab_start": 1, "vocab_size": 1}, {}, "not of one shard"),
        ({"seed": 2}, {}, "the ranks must agree"),
        ({"typical_p": 0.5}, {}, "the ranks must agree"),
        ({"top_p": 2}, {}, "the ranks must agree"),
        ({"batch": 3}, {}, "the ranks must agree"),
    ],
)
def test_an_error_reaches_every_rank(ranks, on_first, on_others, expected):
    for message in ranks.run(3, fail, on_first, on_others):
        assert re.search(expected, message)


def interrupt_one_rank(rank, group, after_collectives):
    """Returns how the call ended on this rank, and shows that every rank can make it again."""
    options, gather, count = {"top_p": 0.99, "seed": 1}, torch.distributed.all_gather, 0
    sample(gpt2_rows(), rank, group, temperature=0)

    class Interrupting:
        def __index__(self):
            if rank == 1 and not after_collectives:
                signal.raise_signal(signal.SIGINT)
            return 0

    def gather_and_interrupt(*arguments):
        nonlocal count
        gather(*arguments)
        count += 1
        if rank == 1 and count == after_collectives:
            signal.raise_signal(signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    with (
        pytest.MonkeyPatch.context() as patch,
        pytest.raises((tokendraw.Error, KeyboardInterrupt)) as caught,
    ):
        patch.setattr(torch.distributed, "all_gather", gather_and_interrupt)
        sample(gpt2_rows(), rank, group, **options, top_k=[Interrupting()] * len(gpt2_rows()))
    assert_same(
        sample(gpt2_rows(), rank, group, **options), tokendraw.sample(gpt2_rows(), **options)
    )
    return repr(caught.value)


@pytest.mark.parametrize("after_collectives", [0, 1, 2])
def test_ctrl_c_on_one_rank(ranks, after_collectives):
    other, own = ranks.run(2, interrupt_one_rank, after_collectives)
    assert "failed on rank 1: KeyboardInterrupt" in other and own == "KeyboardInterrupt()"


def keep_the_good_rows(rank, group):
    logits = gpt2_rows()
    logits[1, 40000] = np.inf
    options = {"top_p": 0.9, "seed": 1, "top_k": [0, 0, "many", 0], "on_error": "status"}
    result = sample(logits, rank, group, **options)
    assert_same(result, tokendraw.sample(logits, **options))
    return (result.tokens >= 0).tolist()


def test_a_bad_row_harms_no_other(ranks):
    assert ranks.run(2, keep_the_good_rows) == [[True, False, False, True]] * 2


def test_without_a_process_group():
    with pytest.raises(tokendraw.Error, match="init_process_group first"):
        tokendraw.distributed.sample([1.0], vocab_start=0, vocab_size=1)


def test_an_output_layer_over_two_processes():
    command = [sys.executable, ROOT / "examples/split_output_layer.py"]
    printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    assert printed.count("the same 24 tokens as from the gathered rows") == 2
