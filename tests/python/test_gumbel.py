"""The Gumbel draw against its definition in docs/sampling.md, and drafts under that draw."""

import math

import numpy as np
import pytest
import tokendraw
from test_command import REAL, refusal, run

GPT2 = np.load(REAL).astype(np.float32)


def philox(counter, key):
    (a, b, c, d), (low, high) = counter, key
    for _ in range(10):
        first, second = 0xD2511F53 * a, 0xCD9E8D57 * c
        a, b, c, d = second >> 32 ^ b ^ low, second % 2**32, first >> 32 ^ d ^ high, first % 2**32
        low, high = (low + 0x9E3779B9) % 2**32, (high + 0xBB67AE85) % 2**32
    return a, b, c, d


def exponential(seed, step, stream, draw, token):
    """Written from docs/sampling.md, and from nothing else."""
    counter = (step % 2**32, step >> 32, 0xC0000000 + draw, stream)
    k0, k1, k2, k3 = philox(counter, (seed % 2**32, seed >> 32))

    def words(index, kind):
        return philox((index, kind, k2, k3), (k0, k1))

    block = token // 64
    leading = words(block // 64 * 16 + block % 16, 0)[block // 16 % 4]
    rest, holder, _, _ = words(block, 1)
    least = -math.log1p(-(leading * 2**20 + (rest >> 12) + 0.5) / 2**52) / 64
    if token % 64 == holder >> 26:
        return least
    return least - math.log1p(-(words(token // 4, 2)[token % 4] + 0.5) / 2**32)


@pytest.mark.parametrize("backend", tokendraw.backends())
def test_the_documented_definition(backend):
    rng = np.random.default_rng(0)
    ids = np.unique([*rng.integers(0, 20000, 60), *range(128, 192)])
    logits = np.full((3, 20000), -np.inf, np.float32)
    logits[:, ids] = rng.normal(size=(3, len(ids)))
    seed, step = 2**63 + 5, 2**40 + 7
    options = {"seed": seed, "step": step, "temperature": 0.75, "backend": backend}
    tokens = tokendraw.sample(logits, n=8, draw="gumbel", **options).tokens
    for row, draw in np.ndindex(tokens.shape):
        values = [exponential(seed, step, row, draw, token) for token in ids.tolist()]
        assert tokens[row, draw] == ids[np.argmax(logits[row, ids] - 0.75 * np.log(values))]


@pytest.mark.parametrize("options", [{}, {"top_k": 40}])
def test_noise_in_the_logits_changes_few_tokens(options):
    rng, changed = np.random.default_rng(0), {"cdf": [], "gumbel": []}
    for seed in range(20):
        noisy = GPT2 + rng.normal(0, 0.01, GPT2.shape).astype(np.float32)
        for draw, fractions in changed.items():
            before, after = (
                tokendraw.sample(logits, n=200, seed=seed, draw=draw, **options).tokens
                for logits in (GPT2, noisy)
            )
            fractions.append((before != after).mean())
    assert 0 < np.mean(changed["gumbel"]) <= 0.01 < np.mean(changed["cdf"])


def test_each_row_has_its_own_draw():
    names = ["gumbel", None, "cdf"] * 3
    each = {name: tokendraw.sample(GPT2, seed=1, draw=name).tokens for name in names}
    assert (each[None] == each["cdf"]).all() and (each["cdf"] != each["gumbel"]).any()
    mixed = tokendraw.sample(GPT2, seed=1, draw=names).tokens
    assert mixed.tolist() == [each[name][row] for row, name in enumerate(names)]


def test_bad_draws():
    with pytest.raises(tokendraw.Error, match="'cdf' or 'gumbel', not 'gumble'"):
        tokendraw.sample([0, 1], draw="gumble")
    with pytest.raises(tokendraw.Error, match="gumbel cannot go with uniforms"):
        tokendraw.sample([0, 1], draw="gumbel", uniforms=0.5)
    result = tokendraw.sample([[0, 1]] * 3, draw=["gumbel", 1, "cdf"], on_error="status")
    assert (result.status != 0).tolist() == [False, True, False]


def test_the_command():
    output = run("sample", REAL, "--draw", "gumbel", "--seed", "3")[1]
    expected = tokendraw.sample(GPT2, draw="gumbel", seed=3).tokens
    assert list(map(int, output.split())) == expected.tolist()
    assert "cdf or gumbel" in refusal("sample", REAL, "--draw", "x")
    assert "uniforms" in refusal("sample", REAL, "--draw", "gumbel", "--uniform", "0.5")


VOCAB = 6
TABLE = np.random.default_rng(1).normal(size=(VOCAB, VOCAB, VOCAB)).astype(np.float32) * 2
SETTINGS = {"seed": 9, "top_p": 0.95, "repetition_penalty": 1.3, "logprobs": 1}


def model(text):
    return TABLE[text[-2], text[-1]]


def plain_text(length, draw):
    text, logprobs = [0, 1], []
    while len(text) < length:
        result = tokendraw.sample(model(text), history=text, step=len(text), draw=draw, **SETTINGS)
        text.append(int(result.tokens))
        logprobs.append(float(result.logprob))
    return text, logprobs


@pytest.mark.parametrize(("draw", "is_tree"), [("gumbel", False), ("gumbel", True), ("cdf", True)])
def test_speculation_never_changes_the_text(draw, is_tree):
    rng, text, logprobs, longest = np.random.default_rng(0), [0, 1], [], 0
    while len(text) < 300:
        parents = [int(rng.integers(-1, i)) if is_tree else i - 1 for i in range(12)]
        texts = [text]
        for parent in parents:
            guess = model(texts[parent + 1]) + rng.normal(size=VOCAB) * 2
            texts.append([*texts[parent + 1], int(guess.argmax())])
        drafts = [each[-1] for each in texts[1:]]
        verdict = tokendraw.verify(
            [model(each) for each in texts], drafts, parents=parents if is_tree else None,
            history=text, step=len(text), draw=draw, **SETTINGS,
        )  # fmt: skip
        accepted = int(verdict.accepted)
        path = verdict.path[:accepted].tolist() if is_tree else list(range(accepted))
        assert not is_tree or (verdict.path[accepted:] == -1).all()
        assert np.isfinite(verdict.logprob).sum() == accepted + 1
        text = [*text, *(drafts[i] for i in path), int(verdict.tokens)]
        logprobs += verdict.logprob[[0, *(i + 1 for i in path)]].tolist()
        longest = max(longest, accepted)
    assert longest >= 2 and (text, logprobs) == plain_text(len(text), draw)


def test_trees_of_unequal_size_and_bad_parents():
    logits = np.eye(4, dtype=np.float32)[[2, 0, 3, 1, 1, 2, 0, 0, 0, 0, 0]]
    drafts, parents = [[1, 2, 3], [1], [0], [0, 0]], [[-1, -1, 1], None, [0], [-1]]
    verdict = tokendraw.verify(logits, drafts, parents=parents, temperature=0, on_error="status")
    assert verdict.path.tolist() == [[1, 2, -1], [0, -1, -1], [-1] * 3, [-1] * 3]
    assert verdict.tokens.tolist() == [1, 2, -1, -1]
    assert all("parents" in tokendraw.status_message(status) for status in verdict.status[2:])


def test_one_tree_for_all_requests():
    logits = np.eye(3, dtype=np.float32)[[[1, 0, 2], [0, 1, 2]]]
    verdict = tokendraw.verify(logits, [[0, 1], [0, 1]], parents=[-1, -1], temperature=0)
    assert verdict.path.tolist() == [[1, -1], [0, -1]] and verdict.tokens.tolist() == [2, 1]
