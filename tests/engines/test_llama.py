"""tokendraw against llama.cpp's own samplers. `./dev test engines` sets LLAMA_PREFIX, LLAMA_MODEL
and LLAMA_PROGRAMS."""

import ctypes
import os
import subprocess
from ctypes import c_bool, c_char_p, c_float, c_int64, c_size_t, c_void_p

import numpy as np
import pytest
import tokendraw

LLAMA = ctypes.CDLL(os.environ["LLAMA_PREFIX"] + "/lib/libllama.so")
MODEL, PROGRAMS = os.environ["LLAMA_MODEL"], os.environ["LLAMA_PROGRAMS"]
CANDIDATE = np.dtype([("id", np.int32), ("logit", np.float32), ("p", np.float32)])


class Candidates(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("size", c_size_t), ("selected", c_int64), ("sorted", c_bool))


def call(name, *arguments):
    function = getattr(LLAMA, f"llama_{name}")
    function.restype = c_void_p
    return c_void_p(function(*(c_float(a) if isinstance(a, float) else a for a in arguments)))


def samplers_for(options, vocab=None, breakers=()):
    """llama.cpp's samplers in its default order, with its defaults for whatever is not given."""
    get, keep = options.get, c_size_t(options.get("min_keep", 0))
    bias = np.array(list(get("logit_bias", {}).items()), "i4,f4")
    penalties = (
        get("repetition_penalty", 1.0),
        get("frequency_penalty", 0.0),
        get("presence_penalty", 0.0),
    )
    strings = (c_char_p * len(breakers))(*(text.encode() for text in breakers))
    steps = [
        ("logit_bias", 50257, len(bias), c_void_p(bias.ctypes.data)),
        ("penalties", 64, *penalties),
        (
            "dry",
            vocab,
            4096,
            get("dry_multiplier", 0.0),
            1.75,
            2,
            -1,
            strings,
            c_size_t(len(breakers)),
        ),
        ("top_n_sigma", get("top_n_sigma", -1.0)),
        ("top_k", get("top_k", 0)),
        ("typical", get("typical_p", 1.0), keep),
        ("top_p", get("top_p", 1.0), keep),
        ("min_p", get("min_p", 0.0), keep),
        ("xtc", get("xtc_probability", 0.0), 0.1, keep, 1),
        ("temp_ext", get("temperature", 1.0), get("dynatemp_range", 0.0), 1.0),
    ]
    return [call(f"sampler_init_{name}", *arguments) for name, *arguments in steps]


def apply(samplers, row, history=()):
    """The surviving candidates, and the position of the one selected."""
    data = np.zeros(len(row), CANDIDATE)
    data["id"], data["logit"] = np.arange(len(row)), row
    candidates = Candidates(data.ctypes.data, len(row), -1, False)
    for sampler in samplers:
        for token in history:
            call("sampler_accept", sampler, int(token))
        call("sampler_apply", sampler, ctypes.byref(candidates))
    first = (candidates.data - data.ctypes.data) // CANDIDATE.itemsize
    return data[first : first + candidates.size], candidates.selected


def distribution(survivors, vocab):
    probs = np.zeros(vocab)
    probs[survivors["id"]] = np.exp(survivors["logit"].astype(float) - survivors["logit"].max())
    return probs / probs.sum()


def rounding_of_a_whole_row(logits):
    """llama.cpp adds a row's weights one by one in float32, which drops the lightest of them."""
    weights = np.exp(logits - logits.max(-1, keepdims=True))
    orders = [weights, np.sort(weights)[:, ::-1]]
    lost = [abs(1 - order.cumsum(-1)[:, -1] / weights.sum(-1, dtype=float)) for order in orders]
    return np.maximum(*lost) + 1e-4


SETTINGS = [
    {"temperature": 0.8, "top_k": 40, "top_p": 0.95, "min_p": 0.05},
    {"temperature": 1.5, "top_p": 0.9},
    {"temperature": 2.0, "min_p": 0.02},
    {"repetition_penalty": 1.1, "frequency_penalty": 0.3, "presence_penalty": 0.5, "top_k": 30},
    {"logit_bias": {262: 4.0, 11: -np.inf}, "repetition_penalty": 1.05, "top_k": 30},
    {"top_k": 100, "typical_p": 0.5, "top_p": 0.9, "min_p": 0.2},
    {"top_k": 3, "top_p": 0.1, "min_keep": 5},
    {"top_k": 50, "min_p": 0.5, "min_keep": 5},
    {"top_n_sigma": 1.5, "temperature": 1.5},
    {"xtc_probability": 1.0, "min_p": 0.02},
    {"dry_multiplier": 0.8, "top_k": 50},
    {"dynatemp_range": 0.5, "temperature": 0.9, "top_k": 40},
]


@pytest.mark.parametrize("options", SETTINGS, ids=str)
def test_the_preset(positions, options, assert_same_distribution):
    logits, histories = positions
    histories = [[*range(200, 260), *history] for history in histories]  # past the window of 64
    theirs = [
        distribution(apply(samplers_for(options), row, history)[0], len(row))
        for row, history in zip(logits, histories, strict=True)
    ]
    rounding = 1e-4 if "top_k" in options else rounding_of_a_whole_row(logits)
    options = {"prompt": histories, "preset": "llama.cpp", **options}
    assert_same_distribution(logits, options, theirs, rounding)


@pytest.mark.parametrize("seed", range(8))
def test_any_order(positions, seed, assert_same_distribution):
    """The rows are short, since llama.cpp's rounding of a whole row's tail moves later cuts."""
    options = {"top_k": 200, "typical_p": 0.9, "top_p": 0.95, "min_p": 0.01, "temperature": 1.5}
    options["xtc_probability"] = 1.0
    names = ["top_k", "typical", "top_p", "min_p", "xtc", "temperature"]
    samplers = dict(zip(names, samplers_for(options)[4:], strict=True))
    order = np.random.default_rng(seed).permutation(names).tolist()
    logits = np.partition(positions[0], -400)[:, -400:]
    theirs = [
        distribution(apply([samplers[name] for name in order], row)[0], len(row)) for row in logits
    ]
    options |= {"preset": "llama.cpp", "order": order}
    assert_same_distribution(logits, options, theirs)


@pytest.mark.parametrize("seed", range(8))
def test_edits_at_any_position(positions, seed, assert_same_distribution):
    options = {"repetition_penalty": 1.3, "frequency_penalty": 0.2, "presence_penalty": 0.4}
    options |= {"dry_multiplier": 0.8, "top_k": 30, "min_p": 0.01, "temperature": 0.7}
    names = ["penalties", "dry", "top_k", "min_p", "temperature"]
    order = np.random.default_rng(seed).permutation(names).tolist()
    logits = np.partition(positions[0], -400)[:, -400:]
    histories = [np.argsort(-row)[[0, 1, 2, 3, 40, 1, 2]].tolist() for row in logits]

    def theirs(row, history):
        samplers = dict(
            zip(names, [samplers_for(options)[i] for i in (1, 2, 4, 7, 9)], strict=True)
        )
        return distribution(apply([samplers[name] for name in order], row, history)[0], len(row))

    expected = list(map(theirs, logits, histories))
    options |= {"preset": "llama.cpp", "order": order, "prompt": histories}
    assert_same_distribution(logits, options, expected)


def test_dry_with_breakers():
    class ModelParams(ctypes.Structure):  # passed by value, so any size that is large enough serves
        _fields_ = (("opaque", c_int64 * 64),)

    LLAMA.llama_model_default_params.restype = ModelParams
    LLAMA.llama_backend_init()
    vocab = call(
        "model_get_vocab",
        call("model_load_from_file", MODEL.encode(), LLAMA.llama_model_default_params()),
    )
    texts, piece = [], ctypes.create_string_buffer(256)
    for token in range(49152):
        length = LLAMA.llama_token_to_piece(vocab, token, piece, 256, 0, True)
        texts.append(piece.raw[:length])
    breakers = [[token] for token, text in enumerate(texts) if b":" in text]
    sampler = samplers_for({"dry_multiplier": 0.8}, vocab, [":"])[2]
    random, penalised = np.random.default_rng(0), 0
    for _ in range(100):
        history = random.choice([500, 501, 502, texts.index(b":")], 200, p=[0.5, 0.3, 0.1, 0.1])
        call("sampler_reset", sampler)
        theirs = apply([sampler], np.zeros(49152), history)[0]["logit"]
        ours = tokendraw.edit_logits(
            np.zeros(49152), history=history, dry_multiplier=0.8, dry_breakers=breakers
        )
        np.testing.assert_allclose(ours, theirs, rtol=1e-6)
        penalised += ours.any()
    assert 50 < penalised < 100


@pytest.mark.parametrize("version", [1, 2])
def test_mirostat(positions, version, assert_same_distribution):
    """Both samplers follow llama.cpp's tokens, so a wrong update of mu changes a kept set."""
    logits = positions[0]
    if version == 1:
        sampler = call("sampler_init_mirostat", logits.shape[1], 1, 5.0, 0.1, 100)
    else:
        sampler = call("sampler_init_mirostat_v2", 1, 5.0, 0.1)
    states, theirs = [10.0], []
    for row in logits:
        survivors, selected = apply([sampler], row)
        theirs.append(distribution(survivors, len(row)))
        # Draw among llama.cpp's survivors, so that a disputed token does not affect the next mu.
        # Both versions of Mirostat update mu alike, and a mu this large cuts nothing more.
        options = {"mirostat_tau": 5, "mirostat_mu": 64, "allowed": survivors["id"]}
        if version == 2:
            options["mirostat_mu"] = states[-1]
        token = survivors["id"][selected]
        result = tokendraw.sample(row, uniforms=uniform_for(token, theirs[-1]), **options)
        assert result.tokens == token
        states.append(states[-1] + result.mirostat_mu - options["mirostat_mu"])
    options = {"mirostat_tau": 5, "mirostat_mu": np.array(states[:-1]), "mirostat_version": version}
    if version == 2:
        assert_same_distribution(logits, options, theirs, rounding_of_a_whole_row(logits))
        return
    # k is a power of a fit that llama.cpp makes in float32.
    kept = tokendraw.sample(logits, kept=0, **options).kept_count
    np.testing.assert_allclose(kept, np.count_nonzero(theirs, axis=-1), rtol=1e-3, atol=1)
    assert len(set(kept)) > 10 and (kept == np.count_nonzero(theirs, axis=-1)).mean() > 0.9


def uniform_for(token, probs):
    return probs[:token].sum() + probs[token] / 2


@pytest.mark.parametrize(("target", "decay"), [(0.3, 0.9), (0.05, 0.5), (0.9, 0.0)])
def test_adaptive_p(positions, target, decay):
    """Both samplers follow llama.cpp's tokens, so a wrong update changes a distribution."""
    samplers = [call("sampler_init_top_k", 30), call("sampler_init_adaptive_p", target, decay, 1)]
    options = {"top_k": 30, "adaptive_target": target, "adaptive_decay": decay}
    for row in positions[0]:
        survivors, selected = apply(samplers, row)
        theirs, token = distribution(survivors, len(row)), survivors["id"][selected]
        call("sampler_accept", samplers[1], int(token))
        np.testing.assert_allclose(tokendraw.probs(row, **options), theirs, atol=1e-5)
        result = tokendraw.sample(row, uniforms=uniform_for(token, theirs), **options)
        assert result.tokens == token
        options["adaptive_mean"] = result.adaptive_mean


def generate(*arguments):
    command = [f"{PROGRAMS}/llama_generate", MODEL, "Once upon a time", *map(str, arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def test_greedy_generation_matches_token_for_token():
    stock = generate("stock", 1, 48, 0)
    assert len(stock.split()) > 20
    assert generate("fast", 1, 48, 0) == generate("chain", 1, 48, 0) == stock


def test_both_ways_draw_the_same_tokens():
    assert generate("fast", 3, 24) == generate("chain", 3, 24) != generate("fast", 3, 24, 0)


def test_the_adapter_in_a_chain():
    subprocess.run([f"{PROGRAMS}/test_llama_adapter"], check=True)
