"""A rollout's outputs go back into `score`."""

import numpy as np
import pytest
import tokendraw

LOGITS = np.random.default_rng(0).normal(0, 2, (3, 20, 40)).astype(np.float32)
SETTINGS = [
    {
        "top_p": 0.9,
        "repetition_penalty": 1.5,
        "prompt": [[1, 2], [], [3]],
        "temperature": [1, 0.5, 2],
    },
    {"mirostat_tau": 3, "frequency_penalty": 0.4, "banned": [[1], [2], [3]]},
    {"xtc_probability": 0.5, "dry_multiplier": 1, "logit_bias": [{1: 3}, None, {2: 4}]},
    {
        "forced_output": [-1, 7],
        "prompt": [9],
        "thinking_start": 9,
        "thinking_end": 8,
        "thinking_budget": 4,
    },
]


def rollout(options, **for_each_step):
    sampler = tokendraw.Sampler(logprobs=0, entropy=True, kept=40, **options)
    steps = [
        sampler.sample(LOGITS[:, t], **{name: each[:, t] for name, each in for_each_step.items()})
        for t in range(LOGITS.shape[1])
    ]
    names = ("tokens", "logprob", "rank", "entropy", "kept_ids")
    return {name: np.stack([getattr(step, name) for step in steps], 1) for name in names}


@pytest.mark.parametrize("mode", ["processed", "untruncated", "raw"])
@pytest.mark.parametrize("options", SETTINGS)
def test_a_rollout_comes_back_bit_for_bit(options, mode):
    options = options | {"seed": 5, "logprobs_mode": mode}
    mask = LOGITS[::-1] > -2
    due = rollout(options, mask=mask)
    got = tokendraw.score(LOGITS, due["tokens"], autoregressive=True, mask=mask, **options)
    for name in ("logprob", "rank", "entropy"):
        assert getattr(got, name).tobytes() == due[name].tobytes()


def test_outputs_may_be_packed_or_padded():
    options = SETTINGS[0] | {"logprobs_mode": "processed"}
    due, lengths = rollout(options), [5, 0, 20]
    is_used = np.arange(20) < np.c_[lengths]
    packed = tokendraw.score(
        LOGITS[is_used], due["tokens"][is_used], autoregressive=True, lengths=lengths, **options
    )
    padded = tokendraw.score(
        LOGITS, np.where(is_used, due["tokens"], -1), autoregressive=True, rank=False, **options
    )
    assert np.array_equal(packed.logprob, due["logprob"][is_used])
    assert np.array_equal(padded.logprob, due["logprob"] * is_used) and padded.rank is None


@pytest.mark.parametrize("autoregressive", [False, True])
@pytest.mark.parametrize("form", [np.asarray, np.ndarray.tolist])
def test_kept_sets_go_straight_back_in(form, autoregressive):
    due = rollout({"top_p": 0.9, "logprobs_mode": "processed"})
    assert (due["kept_ids"] == -1).any()
    got = tokendraw.score(
        LOGITS, due["tokens"], allowed=form(due["kept_ids"]), autoregressive=autoregressive
    )
    assert np.array_equal(got.logprob, due["logprob"])


def test_a_failed_row_and_padded_top_ids_go_back_in():
    logits = np.float32([[0, 1, -np.inf], [np.nan, 0, 0]])
    drawn = tokendraw.sample(logits, kept=3, logprobs=3, on_error="status")
    assert not tokendraw.score(logits, drawn.tokens, allowed=drawn.kept_ids).status.any()
    again = tokendraw.sample(logits, logprob_ids=drawn.top_ids, on_error="status")
    assert np.array_equal(again.id_logprobs, drawn.top_logprobs)
    assert tokendraw.sample(np.zeros((2, 3)), banned=drawn.top_ids).tokens[0] == 2
    with pytest.raises(tokendraw.Error, match="banned"):
        tokendraw.sample(logits[0], banned=[-1])


def test_a_bad_value_fails_its_output_alone():
    tokens = np.zeros((3, 20), int)
    got = tokendraw.score(LOGITS, tokens, autoregressive=True, top_k=[0, "x", 0], on_error="status")
    assert got.status.any(1).tolist() == got.status.all(1).tolist() == [False, True, False]
    assert "top_k" in tokendraw.status_message(got.status[1, 0])


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"lengths": [20]}, "lengths must"), ({"uniforms": 0.5}, "uniforms cannot"),
     ({"presence_penalty": 1}, "row 2: .*earlier token was skipped"), ({"topk": 1}, "top_k")],
)  # fmt: skip
def test_what_cannot_be_replayed_is_named(options, cause):
    tokens = np.ones((3, 20), int)
    tokens[0, 1] = -100
    with pytest.raises(tokendraw.Error, match=cause):
        tokendraw.score(LOGITS, tokens, autoregressive=True, **options)
