"""The Python calls' arguments, results and errors. The C suites cover the mathematics."""

import copy
import pickle
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tokendraw
from tokendraw._call import Call

LOGITS = np.random.default_rng(0).normal(0, 3, (6, 300)).astype(np.float32)
LOGITS.flags.writeable = False


def softmax(logits):
    weights = np.exp(logits - logits.max(-1, keepdims=True), dtype=np.float64)
    return weights / weights.sum(-1, keepdims=True)


@pytest.mark.parametrize("backend", tokendraw.backends())
def test_known_answers(backend):
    probs = tokendraw.probs([2, 1, 0], top_p=0.8, backend=backend)
    np.testing.assert_allclose(probs, [0.731059, 0.268941, 0], atol=1e-6)
    rows = [[-np.inf, 0, -np.inf, 0]] * 2
    assert tokendraw.sample(rows, uniforms=[0, 0.5], backend=backend).tokens.tolist() == [1, 3]


@pytest.mark.parametrize("shape", [(), (1,), (0,), (2, 3), (2, 0, 1), (1, 1, 1)])
def test_any_batch_shape(shape):
    logits = np.random.default_rng(1).normal(size=(*shape, 7)).astype(np.float32)
    result = tokendraw.sample(logits, temperature=np.zeros(shape), logprobs=2, kept=3)
    assert result.tokens.dtype == np.int64 and result.tokens.shape == result.status.shape == shape
    assert np.array_equal(result.tokens, logits.argmax(-1))
    assert result.top_ids.shape == (*shape, 2) and result.kept_probs.shape == (*shape, 3)
    assert tokendraw.sample(logits, n=4, uniforms=0.5, preset="vllm").tokens.shape == (*shape, 4)
    assert tokendraw.probs(logits, history=[1], logit_bias={0: 1}).shape == logits.shape


def unaligned(array):
    return np.frombuffer(b"x" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


@pytest.mark.parametrize(
    "form",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        unaligned,
        np.ma.asarray,
        lambda a: a.astype(np.float64),
        lambda a: a.astype(">f4"),
        lambda a: a[::-1].copy()[::-1],
        lambda a: a[:, ::-1].copy()[:, ::-1],
        lambda a: np.repeat(a, 2, 1)[:, ::2],
        lambda a: np.pad(a, ((0, 0), (0, 5)), constant_values=np.nan)[:, :300],
    ],
)
def test_awkward_inputs_are_converted(form):
    assert np.array_equal(tokendraw.probs(form(LOGITS)), tokendraw.probs(LOGITS))


def test_broadcast_rows():
    probs = tokendraw.probs(np.broadcast_to(LOGITS[0], (3, 300)))
    assert (probs == tokendraw.probs(LOGITS[0])).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_no_copy(dtype):
    logits = np.zeros((4, 3, 100_000), dtype)[:, -1]
    tracemalloc.start()
    tokendraw.sample(logits, vocab_size=99_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000


PER_ROW = {
    "temperature": [0, 0.5, 1, 2, 1, 1],
    "top_k": np.array([0, 5, 2**40, -1, 1, 9]),
    "top_p": [1, 0.5, 0.9, 0, None, 1],
    "prompt": np.arange(12).reshape(6, 2),
    "history": [[], [1, 1], None, np.array([7]), (2, 3), range(200)],
    "repetition_penalty": [1, 2, 1.1, 1, 3, 1.5],
    "presence_penalty": np.linspace(-1, 1, 6),
    "logit_bias": [None, {3: 5.0}, {}, {0: -np.inf}, None, {299: 9}],
    "allowed": [None, None, [4, 5, 6], None, None, None],
    "banned": [[1], [], [4], None, [2], [3]],
    "bitmask": [None, np.full(10, 0x55555555, np.int32), None, [-1] * 3, None, None],
    "bad_words_ids": [[[5]], None, [], [[7, 8], [9]], [[3, 1]], None],
    "preset": ["vllm", None, "sglang", "default", "llama.cpp", "transformers"],
    "seed": [0, 1, 2**64 - 1, -5, 4, 5],
    "step": np.arange(6),
}


def test_each_row_takes_its_own_value():
    probs, tokens = (
        tokendraw.probs(LOGITS, **PER_ROW),
        tokendraw.sample(LOGITS, n=5, **PER_ROW).tokens,
    )
    for row in range(6):
        own = {name: values[row] for name, values in PER_ROW.items()}
        assert np.array_equal(tokendraw.probs(LOGITS[row], **own), probs[row])
        assert np.array_equal(tokendraw.sample(LOGITS[row], n=5, **own).tokens, tokens[row])


def test_lists_nested_like_the_batch():
    banned = [[[0], [1], [2, 3]], [[], [4], [5]]]
    edited = tokendraw.edit_logits(LOGITS.reshape(2, 3, 300), banned=banned)
    assert np.argwhere(np.isinf(edited))[:, 2].tolist() == [0, 1, 2, 3, 4, 5]


def test_a_batch_with_an_axis_of_one():
    options = {"seed": [[1], [2]], "banned": [[[0]], [[1, 2]]], "preset": [["vllm"], ["sglang"]]}
    flat = {name: [row for (row,) in value] for name, value in options.items()}
    nested = tokendraw.sample(LOGITS[:2, None], n=9, **options).tokens
    assert np.array_equal(nested[:, 0], tokendraw.sample(LOGITS[:2], n=9, **flat).tokens)


def test_rows_without_sequences():
    edited = tokendraw.edit_logits(LOGITS[:2], bad_words_ids=[[], []], dry_breakers=[[], []])
    assert np.array_equal(edited, LOGITS[:2])


NUMBERS = {
    "min_p": 0.1, "min_keep": 50, "frequency_penalty": 1, "penalty_window": 2, "typical_p": 0.3,
    "epsilon_cutoff": 0.01, "eta_cutoff": 0.05, "no_repeat_ngram_size": 2, "top_n_sigma": 0.5,
    "xtc_threshold": 0.001, "xtc_probability": 0, "dry_multiplier": 3, "dry_base": 3,
    "dry_allowed_length": 1, "dry_window": 2, "dry_breakers": [[2]], "dynatemp_range": 0.9,
    "dynatemp_exponent": 3, "mirostat_tau": 2,
}  # fmt: skip


@pytest.mark.parametrize("name", NUMBERS)
def test_each_option_reaches_the_kernel(name):
    base = {"history": [0, 1, 2, 3, 0, 1, 2], "presence_penalty": 0.1, "dry_multiplier": 0.1}
    base |= {"dynatemp_range": 0.2, "xtc_probability": 1, "top_k": 40, "seed": 0}
    logits = LOGITS.copy()
    logits[:, :4] = 6
    changed = tokendraw.probs(logits, **{**base, name: NUMBERS[name]})
    assert not np.array_equal(changed, tokendraw.probs(logits, **base))


def test_seeds():
    flat = np.zeros((8, 10_000), np.float32)
    shared = tokendraw.sample(flat, seed=3).tokens
    assert len(set(shared)) == 8
    assert np.array_equal(tokendraw.sample(flat, seed=3, top_p=np.ones(8)).tokens, shared)
    assert np.array_equal(tokendraw.sample(flat, top_p=np.ones(8), seed=np.int64(3)).tokens, shared)
    assert set(tokendraw.sample(flat, seed=[3] * 8, top_p=np.ones(8)).tokens) == {shared[0]}
    assert not np.array_equal(tokendraw.sample(flat, seed=3, step=1).tokens, shared)
    assert not np.array_equal(tokendraw.sample(flat).tokens, tokendraw.sample(flat).tokens)


def test_logprobs():
    result = tokendraw.sample(
        LOGITS, top_k=4, logprobs=[3, None, 0, 3, 3, 3], logprob_ids=[9, 8], kept=5
    )
    expected, order = np.log(softmax(LOGITS)), np.argsort(-LOGITS)
    rows = [0, 3, 4, 5]
    assert (
        np.array_equal(result.top_ids[rows], order[rows, :3]) and (result.top_ids[1:3] == -1).all()
    )
    np.testing.assert_allclose(result.logprob[rows], expected[rows, result.tokens[rows]], atol=1e-5)
    np.testing.assert_allclose(result.id_logprobs[rows], expected[rows][:, [9, 8]], atol=1e-5)
    assert np.array_equal(order[rows, result.rank[rows] - 1], result.tokens[rows])
    assert (result.kept_count == 4).all() and np.array_equal(result.kept_ids[:, :4], order[:, :4])
    processed = tokendraw.sample(LOGITS, top_k=4, logprobs=4, logprobs_mode="processed")
    np.testing.assert_allclose(np.exp(processed.top_logprobs), result.kept_probs[:, :4], atol=1e-6)


def test_given_ids_need_no_top_list():
    result = tokendraw.sample([[1, 0], [0, 0]], logprobs=[None, 1], logprob_ids=[[0], [1]])
    np.testing.assert_allclose(result.id_logprobs, [[-0.313262], [-0.693147]], atol=1e-6)
    assert tokendraw.sample(LOGITS, logprobs=False).logprob is None


def test_rules_refine_a_preset():
    assert np.count_nonzero(tokendraw.probs([2, 1, 1, 1], top_k=2, preset="vllm")) == 2
    assert np.count_nonzero(tokendraw.probs([2, 1, 1], top_k=2, preset="transformers")) == 3
    options = {"rules": {"top_k_keeps_ties": False}, "preset": "transformers"}
    assert np.count_nonzero(tokendraw.probs([2, 1, 1], top_k=2, **options)) == 2
    assert tokendraw.probs([np.nan, 1], tolerate_non_finite=True).tolist() == [0, 1]


def test_rows():
    result = tokendraw.sample(
        LOGITS, rows=[5, 5, 0], temperature=0, banned=[[], [LOGITS[5].argmax()], []]
    )
    assert result.tokens.tolist() == [*np.argsort(-LOGITS[5])[:2], LOGITS[0].argmax()]
    assert tokendraw.sample(LOGITS, rows=[]).tokens.shape == (0,)


def test_a_bad_row_fails_alone():
    logits = LOGITS.copy()
    logits[2, 7] = np.nan
    with pytest.raises(tokendraw.RowError, match=r"row 2: .*NaN") as caught:
        tokendraw.sample(logits)
    result = tokendraw.sample(logits, seed=1, on_error="status")
    assert np.array_equal(pickle.loads(pickle.dumps(caught.value)).status, result.status)
    assert result.tokens[2] == -1 and "NaN" in tokendraw.status_message(result.status[2])
    assert np.array_equal(
        np.delete(result.tokens, 2), np.delete(tokendraw.sample(LOGITS, seed=1).tokens, 2)
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"temperature": -1}, "temperature"),
        ({"temperature": 1e300}, "temperature"),
        ({"temperature": "hot"}, "temperature"),
        ({"temperature": [1, 1]}, "temperature"),
        ({"top_k": 1.5}, "top_k"),
        ({"top_p": float("nan")}, "top_p"),
        ({"topk": 1}, "topk"),
        ({"seed": 0.5}, "seed"),
        ({"seed": 2**64}, "seed"),
        ({"uniforms": [0.5]}, "uniforms"),
        ({"uniforms": 1.0}, "uniforms"),
        ({"n": 0}, "n must"),
        ({"logprobs": -1}, "logprobs"),
        ({"logprobs": 10**9}, "logprobs"),
        ({"history": [2**32 + 1]}, "history"),
        ({"history": [10**30]}, "history"),
        ({"history": [0.5]}, "history"),
        ({"history": [[1], [2]]}, "history"),
        ({"history": "abc"}, "history"),
        ({"allowed": []}, "allowed"),
        ({"banned": np.array([2**64 - 1], np.uint64)}, "banned"),
        ({"logit_bias": {300: 1}}, "bias"),
        ({"logit_bias": {"1": 1}}, "logit_bias"),
        ({"logit_bias": 3}, "logit_bias"),
        ({"bitmask": np.ones(300, bool)}, "bitmask"),
        ({"bitmask": np.ones((2, 10), np.int32)}, "bitmask"),
        ({"bitmask": np.ones(300, np.int32)}, "bitmask"),
        ({"uniforms": np.zeros((2, 6)), "n": 2}, "uniforms"),
        ({"history": np.ma.masked_equal([1, 2], 2)}, "history"),
        ({"preprocessors": 5}, "preprocessors"),
        ({"bad_words_ids": [1, 2]}, "bad_words_ids"),
        ({"preset": "openai"}, "preset"),
        ({"rules": {"nope": True}}, "rules"),
        ({"backend": "sse"}, "backend"),
        ({"threads": -1}, "threads"),
        ({"rows": [6]}, "row index"),
        ({"vocab_size": 301}, "vocab_size"),
        ({"on_error": "ignore"}, "on_error"),
    ],
)
def test_a_bad_argument_is_named(options, cause):
    with pytest.raises(ValueError, match=cause):
        tokendraw.sample(LOGITS, **options)


@pytest.mark.parametrize("logits", [3.0, [], [[1, 2], [3]], ["a"], [1j], None])
def test_bad_logits(logits):
    with pytest.raises(ValueError, match="logits"):
        tokendraw.sample(logits)


def test_preprocessors_work_on_a_copy():
    def sink_the_last_token(input_ids, logits):
        for row, ids in enumerate(input_ids):
            logits[row, ids[-1]] = -99

    history = [[row] * (row + 1) for row in range(6)]
    steps = [sink_the_last_token, lambda input_ids, logits: -logits]
    result = tokendraw.sample(LOGITS, prompt=[9], history=history, preprocessors=steps)
    assert result.tokens.tolist() == list(range(6))
    with pytest.raises(ValueError, match="shape"):
        tokendraw.sample(LOGITS, preprocessors=[lambda input_ids, logits: logits[:1]])


def test_token_bitmask():
    mask = tokendraw.token_bitmask(["a"] * 31 + ["1", "b", "22"], str.isdigit)
    assert np.flatnonzero(tokendraw.probs(LOGITS[0], bitmask=mask)).tolist() == [31, 33]
    assert np.array_equal(tokendraw.token_bitmask({"22": 33, "a": 0, "1": 31}, str.isdigit), mask)


def test_a_history_with_ids_that_are_not_tokens():
    row, ids = [2, 1, 0.5, -1], [0, -200, 4, 3]
    options = {"repetition_penalty": 2, "preset": "transformers"}
    for history in {"prompt": ids}, {"history": tokendraw.History(ids, preset="transformers")}:
        assert tokendraw.edit_logits(row, **history, **options).tolist() == [1, 1, 0.5, -2]
        with pytest.raises(tokendraw.RowError, match="vocabulary"):
            tokendraw.edit_logits(row, **history, repetition_penalty=2)
    tokendraw.History(rules={"history_holds_any_id": True}).append(-1)
    with pytest.raises(tokendraw.Error, match="preset"):
        tokendraw.History(ids)


def test_history_objects():
    histories = [tokendraw.History([row, 9]) for row in range(6)]
    for history in histories:
        history.append([1, 1, 2, 3])
        history.rollback(2)
        history.append(4)
    copy.copy(histories[0]).append(7)
    histories[1] = copy.deepcopy(histories[1])
    options = {"frequency_penalty": 1, "repetition_penalty": 2, "penalty_window": 4}
    expected = tokendraw.edit_logits(LOGITS, prompt=[9], history=[1, 1, 4], **options)
    assert np.array_equal(tokendraw.edit_logits(LOGITS, history=histories, **options), expected)
    assert np.array_equal(tokendraw.edit_logits(LOGITS, history=histories[0], **options), expected)
    options["penalty_window"] = np.arange(6)
    expected = tokendraw.edit_logits(LOGITS, prompt=[0, 9], history=[1, 1, 4], **options)
    assert np.array_equal(tokendraw.edit_logits(LOGITS, history=histories[0], **options), expected)
    with pytest.raises(ValueError, match="rolled back"):
        histories[0].rollback(4)
    with pytest.raises(ValueError, match="one request"):
        tokendraw.History([[0], [3]])


def test_mirostat_state():
    first = tokendraw.sample(LOGITS, mirostat_tau=3, seed=0, logprobs=0, logprobs_mode="processed")
    np.testing.assert_allclose(
        first.mirostat_mu, 6 - 0.1 * (-first.logprob / np.log(2) - 3), atol=1e-5
    )


def test_verify():
    best = LOGITS.argmax(-1)
    verdict = tokendraw.verify(LOGITS, [[best[0], best[1], best[2] + 1], [best[4]]], temperature=0)
    assert verdict.accepted.tolist() == [2, 1] and verdict.tokens.tolist() == [best[2], best[5]]
    logits = LOGITS.reshape(2, 3, 300)
    drafts = tokendraw.sample(logits[:, :2]).tokens
    verdict = tokendraw.verify(
        logits, drafts, draft_probs=tokendraw.probs(logits[:, :2]), seed=[1, 2]
    )
    assert verdict.accepted.tolist() == [2, 2]
    verdict = tokendraw.verify(LOGITS[:2], [0], bitmasks=np.array([[1], [4]], np.int32))
    assert (verdict.accepted, verdict.tokens) == (1, 2)
    with pytest.raises(ValueError, match="rows of logits"):
        tokendraw.verify(LOGITS, [[1]])
    with pytest.raises(ValueError, match="one token fewer"):
        tokendraw.verify(logits, [[1], [2], [3]])


def test_verify_with_a_padded_vocabulary():
    logits = LOGITS.reshape(2, 3, 300)
    drafts = tokendraw.sample(logits[:, :2], vocab_size=290).tokens
    probs = tokendraw.probs(logits[:, :2], vocab_size=290)
    padded = np.pad(probs, ((0, 0), (0, 0), (0, 10)), constant_values=np.nan)
    assert tokendraw.verify(
        logits, drafts, draft_probs=padded, vocab_size=290
    ).accepted.tolist() == [2, 2]


def test_beam_step():
    logits, scores = LOGITS.reshape(2, 3, 300), np.array([[0, -1, -2], [-1, 0, -np.inf]])
    step = tokendraw.beam_step(logits, scores, width=6)
    totals = (np.log(softmax(logits)) + scores[..., None]).reshape(2, -1)
    assert np.array_equal(step.beams * 300 + step.tokens, np.argsort(-totals)[:, :6])
    np.testing.assert_allclose(step.scores, -np.sort(-totals)[:, :6], atol=1e-5)

    with pytest.raises(ValueError, match="scores"):
        tokendraw.beam_step(logits, scores.T)


def test_many_threads():
    def draw(seed):
        return tokendraw.sample(LOGITS, **{**PER_ROW, "seed": seed}, n=20).tokens.tolist()

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(draw, range(200))) == [draw(seed) for seed in range(200)]


def test_the_gil_is_released():
    """Another thread corrupts the last row while a slow call is on its way there."""
    logits = np.zeros((200, 20_000), np.float32)
    entered = threading.Event()

    def corrupt_the_last_row():
        entered.wait()
        logits[-1] = np.nan

    other = threading.Thread(target=corrupt_the_last_row)
    with pytest.MonkeyPatch.context() as patch:
        run = Call.run
        patch.setattr(Call, "run", lambda *arguments: entered.set() or run(*arguments))
        other.start()
        result = tokendraw.sample(logits, backend="reference", threads=1, on_error="status")
    other.join()
    assert result.status[-1] != 0


def test_order():
    row, options = np.log([4, 3, 2, 1]), {"temperature": 2, "min_p": 0.6}
    orders = [None, ["min_p"], ("top_k", "min_p", "temperature"), []]
    kept = np.count_nonzero(tokendraw.probs([row] * 4, order=orders, **options), axis=-1)
    assert kept.tolist() == [3, 2, 2, 3]
    assert np.count_nonzero(tokendraw.probs([row] * 2, order=["min_p", "xtc"], **options)) == 4
    for order, cause in (
        (["typical_p"], "mean 'typical'"),
        (["eta", "eta"], "once"),
        ("xtc", "list"),
    ):
        with pytest.raises(tokendraw.Error, match=cause):
            tokendraw.sample(row, order=order)
