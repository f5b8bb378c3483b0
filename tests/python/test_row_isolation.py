"""Under on_error="status", nothing in one row's options changes another row, or raises."""

import dataclasses
import decimal
import random

import numpy as np
import pytest
import tokendraw

ROWS, VOCAB = 4, 100
LOGITS = np.random.default_rng(0).normal(0, 2, (ROWS, 3, VOCAB)).astype(np.float32)
CALL_OPTIONS = {"rows", "vocab_size", "preprocessors", "grammar", "backend", "threads", "on_error"}

GOOD = {
    "temperature": 0.7, "top_k": 30, "top_p": 0.9, "min_p": 0.01, "min_keep": 2, "seed": 2**63 + 5,
    "step": 3, "uniforms": 0.25, "prompt": [1, 2], "history": [3, 4, 3], "repetition_penalty": 1.5,
    "frequency_penalty": 0.5, "presence_penalty": 0.5, "penalty_window": 2, "logit_bias": {5: 2.0},
    "bitmask": [-2, -1, -1, 15], "allowed": range(90), "banned": [6], "typical_p": 0.95,
    "epsilon_cutoff": 1e-3, "eta_cutoff": 1e-3, "no_repeat_ngram_size": 2,
    "bad_words_ids": [[3, 7], [8]], "top_n_sigma": 3, "xtc_probability": 0.5, "xtc_threshold": 0.2,
    "dry_multiplier": 0.8, "dry_base": 2, "dry_allowed_length": 1, "dry_window": 9,
    "dry_breakers": [[9]], "dynatemp_range": 0.2, "dynatemp_exponent": 2, "mirostat_tau": 4,
    "mirostat_eta": 0.2, "mirostat_mu": 7, "preset": "vllm", "logprobs_mode": "processed",
    "tolerate_non_finite": True, "rules": {"top_p_exceeds": True},
    "order": ["min_p", "top_k"], "draw": "gumbel", "mask": np.arange(VOCAB) != 9,
    "top_h": 0.9, "logprobs": 2, "logprob_ids": [1, 2],
    "mirostat_version": 1, "adaptive_target": 0.3, "adaptive_decay": 0.5, "adaptive_mean": 0.2,
    "stop_ids": [7], "stop_sequences": [[3, 9]], "min_tokens": 4, "max_tokens": 9,
    "forced_output": [-1, 5], "thinking_start": [1], "thinking_end": [8, 9],
    "thinking_message": [7], "thinking_budget": -1, "watermark_key": 2**63, "watermark_width": 2,
}  # fmt: skip


class Hostile:
    def __index__(self):
        raise KeyError("no")

    __float__ = __len__ = __str__ = __bool__ = __index__


ENDLESS = []
ENDLESS.append(ENDLESS)
ODD_VALUES = [
    None, True, -1, 0, 7, 0.5, 2**31, 2**64 - 1, 2**64, 10**30, -(10**5000), 1e300, float("nan"),
    -np.inf, 1j, decimal.Decimal("0.5"), "", "abc", "1", "\0", b"abc", object(), Hostile(), ...,
    [], (), [None], [[]], [-1], [0.5], [10**30], ["a"], [1, [2]], [[1], 2], [[[[1]]]], [[1, "a"]],
    [Hostile()], ENDLESS, {1, 2}, {"a", 1}, {}, {"5": 1}, {5: "a"}, {5: None}, {5: 10**400},
    {10**30: 1}, {(1, 2): 1}, {"top_k_keeps_ties": "no"}, range(10**9), range(10**30),
    [range(10**9)], [[1], range(10**9)], [[0] * 10**4] * 10**5, np.float16(2), np.uint64(2**64 - 1),
    np.zeros(0), np.ones(3), np.ones((2, 2), int), np.ones(VOCAB, np.int32), np.ones(VOCAB, bool),
    np.array("a"), np.array([1, None]), np.broadcast_to(0, 10**10), np.ma.masked, iter([1]),
    np.float32,
    tokendraw.History([1]), tokendraw.History([5000]),
]  # fmt: skip


def sample(options):
    return tokendraw.sample(LOGITS[:, 0], **options)


def sample_nested(options):
    nested = {name: v if name == "on_error" else [v[:2], v[2:]] for name, v in options.items()}
    return tokendraw.sample(LOGITS[:, 0].reshape(2, 2, VOCAB), **nested)


def verify(options):
    return tokendraw.verify(LOGITS, LOGITS[:, :2].argmax(-1), **options)


def beam_step(options):
    return tokendraw.beam_step(LOGITS[:, :1], np.zeros((ROWS, 1)), width=2, **options)


UNSUPPORTED = {
    verify: {"uniforms", "mirostat_tau", "adaptive_target"},
    beam_step: {"logprobs", "logprob_ids", "watermark_key"},
}


def row_of(result, row):
    """What a row got, without the padding that a wider row adds."""
    own = {}
    for name, array in dataclasses.asdict(result).items():
        values = [] if array is None else array.reshape(ROWS, -1)[row]
        own[name] = [value for value in values if value not in (-1, -np.inf)]
    return own


def test_the_table_has_every_option():
    assert (
        GOOD.keys() - {"logprobs", "logprob_ids"}
        == tokendraw.Options.__annotations__.keys() - CALL_OPTIONS
    )


@pytest.mark.parametrize("call", [sample, sample_nested, verify, beam_step])
def test_one_invalid_row_harms_no_other(call):
    chance = random.Random(call.__name__)
    names = [name for name in GOOD if name not in UNSUPPORTED.get(call, ())]
    failures = 0
    for name in names:
        chosen = {"seed", name, *chance.sample(names, 4)}
        chosen.discard("mirostat_tau" if name == "adaptive_target" else "adaptive_target")
        chosen.discard("bitmask" if name == "mask" else "mask")
        chosen.discard("uniforms" if name == "watermark_key" else "watermark_key")
        chosen |= {"history"} if "watermark_key" in chosen else set()
        options = {key: [GOOD[key]] * ROWS for key in sorted(chosen)} | {"on_error": "status"}
        expected = call(options)
        assert not expected.status.any()
        for odd_value in ODD_VALUES if call is sample else chance.sample(ODD_VALUES, 15):
            odd_row = chance.randrange(ROWS)
            values = [odd_value if row == odd_row else GOOD[name] for row in range(ROWS)]
            result = call(options | {name: values})
            for row in set(range(ROWS)) - {odd_row}:
                assert row_of(result, row) == row_of(expected, row), (name, odd_row, row)
            status = result.status.flat[odd_row]
            assert (result.tokens.reshape(ROWS, -1)[odd_row] < 0).all() == (status != 0)
            failures += status != 0
    assert failures > 5 * len(names)


@pytest.mark.parametrize("name", GOOD)
def test_a_rows_status_names_its_option(name):
    options = {name: [None, object(), None, None]}
    result = sample(options | {"on_error": "status"})
    assert np.flatnonzero(result.status).tolist() == [1]
    assert name in tokendraw.status_message(result.status[1])
    with pytest.raises(tokendraw.RowError, match=f"row 1: .*{name}"):
        sample(options)


@pytest.mark.parametrize("name", GOOD)
def test_a_batch_of_one_never_raises(name):
    for odd_value in ODD_VALUES:
        assert tokendraw.sample(
            LOGITS[0, :1], on_error="status", **{"history": [], name: [odd_value]}
        ).status.shape == (1,)


@pytest.mark.parametrize("name", [*GOOD, *sorted(CALL_OPTIONS), "n", "kept"])
def test_none_is_the_default(name):
    fixed = {"uniforms": 0.3} if name == "seed" else {"seed": 1}
    expected = sample(fixed).tokens.tolist()
    assert sample(fixed | {name: None}).tokens.tolist() == expected
    if name in GOOD:
        for nones in [None] * ROWS, np.full(ROWS, None):
            assert sample(fixed | {name: nones}).tokens.tolist() == expected


def test_large_values_work_where_they_mean_something():
    options = {"top_k": [2**64 - 1, 0, 10**30, 0], "temperature": [1, 10**30, 1, 1], "seed": 1}
    assert not sample(options).status.any()


def test_histories_go_with_lists_and_with_each_other():
    shared = tokendraw.History([0])
    shared.append([1, 2])
    edited = tokendraw.edit_logits(
        np.full((5, 3), 8), history=[shared, [2], shared, shared, shared], repetition_penalty=2,
        prompt=[None, [0], None, None, [1]], penalty_window=[-5, 0, 0, 1, 0], on_error="status",
    )  # fmt: skip
    failed = [-np.inf] * 3
    assert edited.tolist() == [failed, [4, 8, 4], [4, 4, 4], [8, 8, 4], failed]


def test_a_bad_index_fails_alone_under_preprocessors():
    options = {"temperature": 0, "preprocessors": [lambda _, logits: -logits], "on_error": "status"}
    result = tokendraw.sample(LOGITS[0], rows=[2, 9, 0], **options)
    assert result.tokens.tolist() == [LOGITS[0, 2].argmin(), -1, LOGITS[0, 0].argmin()]


def test_each_row_gets_the_top_tokens_that_it_asked_for():
    result = sample({"logprobs": ["all", 2, None, 0], "logprob_ids": [None, None, None, [1]]})
    assert (result.top_ids >= 0).sum(-1).tolist() == [VOCAB, 2, 0, 0]
    assert np.array_equal(result.top_ids >= 0, np.isfinite(result.top_logprobs))
    assert np.isfinite(result.logprob).tolist() == [True, True, False, True]


def test_a_failed_rows_ids_never_reach_a_preprocessor():
    def add_last_logit(input_ids, logits):
        return logits + np.take_along_axis(logits, input_ids[:, -1:], 1)

    history = [[1], "x", [VOCAB], [2]]
    result = sample({"history": history, "preprocessors": [add_last_logit], "on_error": "status"})
    assert (result.status != 0).tolist() == [False, True, True, False]


def test_a_masked_entry_fails_alone():
    result = sample({"top_p": np.ma.masked_equal([1, 0.5, 1, 1], 0.5), "on_error": "status"})
    assert np.flatnonzero(result.status).tolist() == [1]


def test_rows_without_sequences_in_a_nested_batch():
    edited = tokendraw.edit_logits(
        np.zeros((2, 2, 4)), bad_words_ids=[[None, [[1]]], [None, [[2]]]]
    )
    assert np.argwhere(edited).tolist() == [[0, 1, 1], [1, 1, 2]]


def test_a_set_counts_as_sorted():
    result = tokendraw.sample(np.arange(40.0), logprob_ids={8, 1})
    assert result.id_logprobs[0] < result.id_logprobs[1]


def test_a_bad_score_fails_its_own_request():
    step = tokendraw.beam_step(
        np.zeros((3, 2, 4)), [[0, 0], [0, None], ["a", 0]], on_error="status"
    )
    assert (step.status != 0).tolist() == [False, True, True]
