"""A Sampler against a loop that keeps the same state by hand."""

import copy
import gc
import pickle

import numpy as np
import pytest
import tokendraw

VOCAB, STEPS = 300, 12
LOGITS = np.random.default_rng(0).normal(0, 2, (STEPS, 4, VOCAB)).astype(np.float32)


def by_hand(logits, options, for_step=lambda step: {}):
    """`logits` is [steps, rows, V]."""
    options, output = dict(options), [[] for _ in range(logits.shape[1])]
    first = options.pop("step", 0)
    for step, rows in enumerate(logits):
        result = tokendraw.sample(
            rows, step=first + step, history=output, **options | for_step(step)
        )
        output = [[*own, int(token)] for own, token in zip(output, result.tokens, strict=True)]
        options |= {"mirostat_mu": result.mirostat_mu, "adaptive_mean": result.adaptive_mean}
    return np.transpose(output).tolist()


def tokens_of(sampler, logits):
    return [sampler.sample(rows).tokens.tolist() for rows in logits]


SETTINGS = [
    {"seed": 1},
    {"seed": [1, 2, 3, 4], "step": 7, "temperature": [0, 1, 2, 3], "top_p": 0.9, "draw": "gumbel"},
    {"seed": 1, "prompt": [[1], [2, 3], [], [4]], "repetition_penalty": 3, "penalty_window": 5},
    {"seed": 1, "allowed": [1, 2, 3, 4, 5], "no_repeat_ngram_size": 3, "dry_multiplier": 2},
    {"seed": 1, "prompt": [-1, 5], "preset": "vllm", "presence_penalty": 9, "top_k": 20},
    {"seed": 1, "mirostat_tau": 3, "mirostat_eta": 1, "logit_bias": {3: 2}},
    {"seed": 1, "adaptive_target": 0.05, "vocab_size": 250, "backend": "scalar", "threads": 1},
]


@pytest.mark.parametrize("options", SETTINGS, ids=str)
@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.float64])
def test_it_keeps_the_step_the_history_and_the_state(options, dtype):
    logits = np.ascontiguousarray(LOGITS.astype(dtype).swapaxes(0, 1)).swapaxes(0, 1)
    expected = by_hand(logits, options)
    assert tokens_of(tokendraw.Sampler(**options), logits) == expected


def test_the_same_logits_give_new_tokens():
    for sampler in (tokendraw.Sampler(seed=1), tokendraw.Sampler()):
        assert (
            len({int(sampler.sample(np.zeros(VOCAB, np.float32)).tokens) for _ in range(20)}) > 10
        )
        assert sampler.steps.tolist() == [20]


def test_options_for_one_step():
    def for_step(step):
        return {"mask": np.arange(VOCAB) % 3 == 0, "temperature": 0.1} if step % 3 == 1 else {}

    options = {"seed": 1, "frequency_penalty": 1}
    sampler = tokendraw.Sampler(**options)
    drawn = [sampler.sample(rows, **for_step(i)).tokens.tolist() for i, rows in enumerate(LOGITS)]
    assert drawn == by_hand(LOGITS, options, for_step)
    with pytest.raises(tokendraw.Error, match="step is kept by the Sampler"):
        sampler.sample(LOGITS[0], step=3)


def test_other_outputs():
    outputs = {"logprobs": 2, "entropy": True, "kept": 1, "logprob_ids": [5]}
    sampler = tokendraw.Sampler(seed=1, **outputs)
    for step, rows in enumerate(LOGITS[:3]):
        result, expected = (
            sampler.sample(rows),
            tokendraw.sample(rows, seed=1, step=step, **outputs),
        )
        for name in ("tokens", "logprob", "top_ids", "entropy", "kept_ids", "id_logprobs"):
            assert np.array_equal(getattr(result, name), getattr(expected, name))


def test_a_row_does_not_depend_on_who_joins_and_leaves():
    shared = {"temperature": 0.9, "presence_penalty": 4}
    own = [{"seed": row, "prompt": [row], "banned": np.arange(row * 50)} for row in range(4)]
    sampler, rows, drawn = tokendraw.Sampler(**shared), [], [[] for _ in range(4)]
    for step in range(STEPS):
        if step in (0, 2, 3, 8):
            rows.append((0, 2, 3, 8).index(step))
            assert sampler.add(**copy.deepcopy(own[rows[-1]])) == len(rows) - 1
        if step == 5:
            sampler.remove(0)
            rows.pop(0)
        if step == 9:
            sampler.keep([2, 0, 1])
            rows = [rows[2], rows[0], rows[1]]
        gc.collect()
        tokens = sampler.sample(np.stack([LOGITS[len(drawn[row]), row] for row in rows])).tokens
        for row, token in zip(rows, tokens.tolist(), strict=True):
            drawn[row].append([token])
    for row, tokens in enumerate(drawn):
        assert tokens == by_hand(LOGITS[: len(tokens), row : row + 1], shared | own[row])


def test_rows_that_share_a_seed_have_streams_of_their_own():
    added, flat = tokendraw.Sampler(seed=1), np.zeros((3, 4, VOCAB), np.float32)
    for _ in range(4):
        added.add()
    assert tokens_of(added, LOGITS) == by_hand(LOGITS, {"seed": 1})
    added.keep([0, 0, 1])
    added.add()
    assert len(set(zip(*tokens_of(added, flat), strict=True))) == 4
    assert added.histories[0] is not added.histories[1]
    added.keep(np.zeros(4, bool))
    assert added.sample(flat[0, :0]).tokens.shape == (0,)


@pytest.mark.parametrize(
    "duplicate",
    [copy.copy, copy.deepcopy, tokendraw.Sampler.copy, lambda own: pickle.loads(pickle.dumps(own))],
)
def test_a_copy_goes_its_own_way(duplicate):
    given = tokendraw.History([1])
    sampler = tokendraw.Sampler(history=given, presence_penalty=9, allowed=range(20))
    tokens_of(sampler, LOGITS[:3])
    other = duplicate(sampler)
    expected = tokens_of(sampler, LOGITS)
    del sampler
    gc.collect()
    assert tokens_of(other, LOGITS) == expected
    assert pickle.dumps(given) == pickle.dumps(tokendraw.History([1]))


def test_a_token_that_was_not_drawn_can_be_appended():
    sampler, logits = tokendraw.Sampler(temperature=0, presence_penalty=9), np.float32([3, 2, 1])
    assert sampler.sample(logits).tokens == 0
    sampler.histories[0].append(1)
    assert sampler.sample(logits).tokens == 2


def test_a_row_that_fails_stays_where_it_was():
    corrupted = LOGITS[1].copy()
    corrupted[2, 5] = np.nan
    raising, reporting = tokendraw.Sampler(seed=1), tokendraw.Sampler(seed=1, on_error="status")
    for sampler in (raising, reporting):
        sampler.sample(LOGITS[0])
    with pytest.raises(tokendraw.RowError, match="row 2"):
        raising.sample(corrupted)
    assert (reporting.sample(corrupted).tokens < 0).tolist() == [False, False, True, False]
    assert raising.steps.tolist() == [1] * 4 and reporting.steps.tolist() == [2, 2, 1, 2]


def test_mistakes():
    sampler = tokendraw.Sampler(temperature=[1, 2, 3, 4])
    sampler.sample(LOGITS[0])
    for mistake, cause in (
        (lambda: tokendraw.Sampler(topk=1), "Did you mean 'top_k'"),
        (lambda: tokendraw.Sampler(uniforms=0.5), "for one step"),
        (lambda: tokendraw.Sampler(top_k=[1, "a"]).sample(LOGITS[0, :2]), "row 1: top_k"),
        (lambda: sampler.sample(LOGITS[0, :3]), "4 rows in this step, and the logits 3"),
        (lambda: sampler.add(), "temperature needs one value"),
        (lambda: sampler.add(temperature=1, threads=2), "not for one row"),
        (lambda: sampler.add(temperature=-1), "^temperature must be finite"),
        (lambda: sampler.sample(LOGITS[0], n=2), "one token for each row"),
        (lambda: sampler.remove([4]), "indices below 4"),
    ):
        with pytest.raises(tokendraw.Error, match=cause):
            mistake()
    assert sampler.steps.tolist() == [1] * 4


def test_none_leaves_a_row_its_own_value():
    options = {"temperature": 0, "seed": 1, "draw": "gumbel", "order": ["top_p"]}
    sampler = tokendraw.Sampler(**options)
    for _ in range(2):
        sampler.add(seed=None, temperature=None)
    for_step = {"temperature": [None, 9], "draw": [None, None], "order": [None, None]}
    expected = tokendraw.sample(LOGITS[0, :2], **options | {"temperature": [0, 9]})
    assert np.array_equal(sampler.sample(LOGITS[0, :2], **for_step).tokens, expected.tokens)


def test_outputs_follow_their_rows():
    sampler = tokendraw.Sampler(seed=1, logprobs=[None, 1], logprob_ids=[[1], [2, 3]])
    sampler.sample(LOGITS[0, :2, None])
    sampler.keep([1, 0])
    sampler.add(**tokendraw.from_request({"logprobs": -1}, "vllm"), logprob_ids=[])
    result = sampler.sample(LOGITS[1, :3])
    expected = tokendraw.sample(
        LOGITS[1, :3], logprobs=[1, None, "all"], logprob_ids=[[2, 3], [1], []]
    )
    assert np.array_equal(result.top_logprobs, expected.top_logprobs)
    assert np.array_equal(result.id_logprobs, expected.id_logprobs)
    sampler.remove(np.array([[True], [False], [True]]))
    result = sampler.sample(LOGITS[2, :1], logprobs=4, entropy=True)
    assert result.top_ids.shape == (1, 4) and result.entropy > 0
    assert sampler.sample(LOGITS[3, :1]).top_ids is None


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"mask": np.ones(VOCAB - 1, bool)}, "last axis of 300 bools"),
        ({"bitmask": np.ones(VOCAB, np.int32)}, "a word for each token"),
    ],
)
def test_a_mask_is_checked_once_the_vocabulary_is_known(options, cause):
    sampler = tokendraw.Sampler()
    sampler.add(mask=np.ones(VOCAB + 20, bool))
    sampler.add(**options)
    with pytest.raises(tokendraw.RowError, match=f"row 1: .*{cause}"):
        sampler.sample(LOGITS[0, :2])


@pytest.mark.parametrize("options", [{"temperature": [1, "x"]}, {"prompt": [[1], [-1]]}], ids=str)
def test_a_value_that_cannot_be_read_fails_only_its_row(options):
    sampler = tokendraw.Sampler(on_error="status", **options)
    expected = tokendraw.sample(LOGITS[0, :2], on_error="status", **options).status.tolist()
    assert [sampler.sample(rows[:2]).status.tolist() for rows in LOGITS[:3]] == [expected] * 3
    sampler.remove(1)
    assert sampler.sample(LOGITS[3, :1]).status == 0


def test_a_history_is_copied_at_once():
    history = tokendraw.History([1])
    sampler = tokendraw.Sampler(history=history)
    history.append(5)
    token = sampler.sample(LOGITS[0, 0]).tokens
    assert [ids.tolist() for ids in sampler.histories[0].tokens()] == [[1], [token]]


def test_a_sampler_without_rows_says_so():
    with pytest.raises(tokendraw.Error, match="no rows"):
        tokendraw.Sampler().accept(0, 1)


def test_set_refuses_an_option_of_the_call_and_a_failed_row():
    sampler = tokendraw.Sampler(top_k=[1, "x"], on_error="status")
    sampler.sample(np.zeros((2, 3)))
    with pytest.raises(tokendraw.Error, match="threads cannot be set for a row"):
        sampler.set(0, threads=1)
    with pytest.raises(tokendraw.Error, match="has failed: top_k"):
        sampler.set(1, top_k=1)


def test_a_preprocessor_sees_the_history_that_a_sampler_keeps():
    seen = []
    sampler = tokendraw.Sampler(
        prompt=[2], temperature=0, preprocessors=[lambda ids, _: seen.append(ids.tolist())]
    )
    for _ in range(2):
        sampler.sample([[0.0, 1.0, 0.0]])
    assert seen == [[[2]], [[2, 1]]]


def test_a_step_can_turn_a_rule_off():
    sampler = tokendraw.Sampler(tolerate_non_finite=True, on_error="status")
    assert sampler.sample([[np.nan, 0]], tolerate_non_finite=False).tokens == -1
    assert sampler.sample([[np.nan, 0]]).tokens == 1


def test_a_step_of_0_is_heeded_beside_a_history():
    sampler = tokendraw.Sampler()
    sampler.add(history=[1, 1], step=0)
    assert sampler.steps == 0


def test_a_row_that_wants_one_top_token_fewer_gets_padding():
    top = tokendraw.sample([[0, 1, 2.0]] * 2, logprobs=[2, 1]).top_ids
    assert top.tolist() == [[2, 1], [2, -1]]
