"""from_request against llama-server's own parser, and against its counterpart in C, on generated
bodies. LLAMA_SERVER names the newest server. Without that variable, b9222 is tested."""

import contextlib
import ctypes
import math
import os
from ctypes import c_char_p, c_float, c_int32, c_size_t, c_uint32, c_void_p

import numpy as np
import pytest
import tokendraw
from bodies import NUMBERS, TEXTS, assert_agree, bodies, options_or_none
from servers import prompt_ids, serve, smollm2
from tokendraw._convert.options import read_options
from tokendraw._params import Params
from tokendraw._schema import PARAMS_DTYPE

MODEL, NEWEST = os.environ["LLAMA_MODEL"], "LLAMA_BUILT_IN" in os.environ
VOCAB = 49152
FRACTIONS = [0, 1, 1.0, 0.25, 0.5, 0.9, 1e-3, True, False]
FLOATS = """top_p min_p typical_p top_n_sigma xtc_probability xtc_threshold temperature
    dynatemp_range dynatemp_exponent repeat_penalty frequency_penalty presence_penalty
    dry_multiplier dry_base mirostat_tau mirostat_eta""".split()  # noqa: SIM905
NAMES = ["top_k", "top_p", "no", "typical", "temperature", "typ_p", "top_n_sigma", "xtc", "min_p"]
FIELDS = {
    **dict.fromkeys(FLOATS, NUMBERS + FRACTIONS),
    **{name: [0, 1, 5, 40.0, 2.7, True] for name in ("min_keep", "dry_allowed_length", "n_probs")},
    **{name: [0, 1, 5, 40.0, 2.7, -1, -2] for name in ("repeat_last_n", "dry_penalty_last_n")},
    "top_k": [0, 1, 40.0, 2.7, -5, True, 2**32 + 3],
    "seed": [0, 7, 7.5, -1, -2, 2**32 - 1, 2**32 + 7],
    "mirostat": [0, 1, 2, 2.5, True],
    "post_sampling_probs": [True, False],
    "samplers": [[], "", "tk", "k?p", "kk", 5, [5], NAMES[:3], NAMES[3::2], ["dry", *NAMES[4::2]]],
    "dry_sequence_breakers": [["\n"], ["tide went", ":", ":", ""], [], "\n", [5]],
    "logit_bias": [
        [], [[5, 1], [5, 2.5]], [[5, False], [6, True], [-1, 1], [VOCAB, 1], [7.0, 1], [8]], 5,
        [[" went out", -2]], {"5": 1, " 6": 2, "+7": False, "8 ": 1, "": 3, "tide": 1, "9": "1"},
    ],
}  # fmt: skip
ODD = []
if NEWEST:  # that server checks types, knows more names, and clamps or refuses out-of-range values
    FIELDS |= {name: FRACTIONS for name in ("min_p", "top_p", "xtc_probability", "xtc_threshold")}
    FIELDS |= {"temperature": [*FRACTIONS, 1.5], "repeat_penalty": [0.5, 1, 1.5, True]}
    FIELDS |= {name: [0, 1, 5, 40.0, 2.7, -2] for name in ("repeat_last_n", "dry_penalty_last_n")}
    FIELDS["samplers"] += [["Top_K", "TOPP", "minp", "Temp"], ["topnsigma", "typ-p", "nucleus"]]
    ODD += [None, *TEXTS[:3], [], {}, 10**400, math.inf]


@pytest.fixture(scope="module")
def server():
    flags = ["-m", MODEL, "-c", 512, "-t", 1, "-ctk", "f32", "-ctv", "f32", "-fa", "off"]
    with serve(["llama-server", *flags]) as running:
        yield running


def read(body):
    return options_or_none(body, "llama.cpp", tokenizer=smollm2()[1], vocab_size=VOCAB)


def numbers_in(params):
    numbers = {name: float(params[name]) for name in tokendraw._native.NUMBERS}
    numbers["top_k"] = max(numbers["top_k"], 0)
    numbers["adaptive_mean"] = max(numbers["adaptive_mean"], numbers["adaptive_target"])
    return numbers | {"order": params["order"].tolist(), "rules": int(params["rules"])}


def settings_of(body):
    """The body's settings with every default written out, or None if the body is refused."""
    if (options := read(body)) is None:
        return None
    others = {
        name: options.pop(name, None) for name in ("seed", "logprobs", "logit_bias", "dry_breakers")
    }
    params = Params((), VOCAB, VOCAB)
    read_options(params, options)
    return others | numbers_in(params.sets[0])


def as_the_server_read_it(server, body):
    """The server's reply repeats the settings, each in its one plain spelling."""
    for prompt in "abcd":  # a draw of half a character fails the reply, whatever the request
        with contextlib.suppress(AssertionError):
            reply = server.post("/completion", {"prompt": prompt, **body})
            break
    else:
        assert server.is_ready()
        return None
    plain = reply["generation_settings"]
    plain["logit_bias"] = [
        [entry["token"], False if entry["bias"] is None else entry["bias"]]
        for entry in plain["logit_bias"]
    ]
    windows = {name: -1 for name in ("repeat_last_n", "dry_penalty_last_n") if body.get(name) == -1}
    return settings_of(plain | windows)


def test_it_reads_as_the_server_does(server):
    def case(number, body):
        """Every other case turns DRY on. b9222 has another default for DRY's window."""
        body = {
            "n_predict": 1,
            "dry_multiplier": number % 2,
            **({} if NEWEST else {"dry_penalty_last_n": 64}),
        } | body
        return body, settings_of(body), as_the_server_read_it(server, body)

    assert_agree(case(*each) for each in enumerate(bodies(400, FIELDS, ODD)))


# ---- The counterpart in C ----

INTEGER_FIELDS = ("min_keep", "top_k", "repeat_last_n", "dry_allowed_length", "dry_penalty_last_n")
C_TYPES = dict.fromkeys((*INTEGER_FIELDS, "mirostat", "n_vocab"), c_int32) | {
    "seed": c_uint32, "samplers": c_char_p, "dry_sequence_breakers": ctypes.POINTER(c_char_p),
    "dry_sequence_breaker_count": c_size_t, "logit_bias": c_void_p, "logit_bias_count": c_size_t,
}  # fmt: skip
C_ORDER = """seed samplers min_keep top_k top_p min_p typical_p top_n_sigma xtc_probability
    xtc_threshold temperature dynatemp_range dynatemp_exponent repeat_last_n repeat_penalty
    frequency_penalty presence_penalty dry_multiplier dry_base dry_allowed_length dry_penalty_last_n
    dry_sequence_breakers dry_sequence_breaker_count mirostat mirostat_tau mirostat_eta n_vocab
    adaptive_target adaptive_decay logit_bias logit_bias_count"""


class Request(ctypes.Structure):
    _fields_ = tuple((name, C_TYPES.get(name, c_float)) for name in C_ORDER.split())


class ModelParams(ctypes.Structure):  # passed by value, so any size that is large enough serves
    _fields_ = (("opaque", ctypes.c_int64 * 64),)


@pytest.fixture(scope="module")
def by_the_c_parser():
    """A function that gives the tkd_params that C makes of a body, or None for a refusal."""
    library = ctypes.CDLL(os.environ["LLAMA_PROGRAMS"] + "/libadapter_for_ctypes.so")
    library.tkd_llama_default_request.restype = Request
    library.llama_model_default_params.restype = ModelParams
    for name in ("llama_model_load_from_file", "llama_model_get_vocab", "tkd_llama_from_request"):
        getattr(library, name).restype = c_void_p
    library.tkd_llama_params.restype = c_void_p
    library.llama_backend_init()
    model = library.llama_model_load_from_file(MODEL.encode(), library.llama_model_default_params())
    vocab = c_void_p(library.llama_model_get_vocab(c_void_p(model)))

    def read_in_c(body):
        request = library.tkd_llama_default_request()
        for name, value in body.items():
            if name == "dry_sequence_breakers":
                request.dry_sequence_breaker_count = len(value)
                value = (c_char_p * len(value))(*(text.encode() for text in value))
            setattr(request, name, value.encode() if isinstance(value, str) else value)
        if not (sampler := library.tkd_llama_from_request(ctypes.byref(request), vocab, None)):
            return None
        address = library.tkd_llama_params(c_void_p(sampler))
        return np.frombuffer(ctypes.string_at(address, PARAMS_DTYPE.itemsize), PARAMS_DTYPE)[0]

    return read_in_c


def test_the_python_and_c_parsers_agree(by_the_c_parser):
    def case(body):
        body = {"dry_sequence_breakers": ["\0"]} | body
        in_c = by_the_c_parser(body)
        return body, settings_of(body), in_c and numbers_in(in_c)

    usual = {
        **dict.fromkeys((*FLOATS, "adaptive_target", "adaptive_decay"), NUMBERS),
        **dict.fromkeys((*INTEGER_FIELDS, "mirostat"), (0, 1, 2, 3, 40, -1, -2)),
    }
    orders = ["edskypmxt"] * 4 + [
        "",
        "tk",
        "k?pa",
        "kk",
        "ke",
        "dek",
        "ktde",
        "ekd",
        "eke",
        "i",
        "dmpxta",
    ]
    generated = enumerate(bodies(3000, usual))
    assert_agree(case(body | {"samplers": orders[i % len(orders)]}) for i, body in generated)


# ---- DRY's breakers. Each is in the middle of a repeat, which it must end or leave alone. ----

LONG = "la mar\u00e9e \u00e9tait d\u00e9j\u00e0 tr\u00e8s \u00e9lev\u00e9e"
BREAKERS = [
    ("tide came", "the tide came in"),
    ("caf\u00e9!", "the caf\u00e9! It"),
    ("\u6f6e\u6c34", "a \u6f6e\u6c34 b"),
    (LONG + " xyz", f"et {LONG} ce"),
    ("x" + LONG + " xyz", f"et x{LONG} ce"),
    ("\u00e9" * 19 + "a\u00e9", "le " + "\u00e9" * 19 + "a\u00e9 b"),
    ("in\0out", "the tide came in and"),
]


def sequences_in(params):
    def integers(field, count):
        return np.frombuffer(ctypes.string_at(int(params[field]), 4 * count), np.int32)

    lengths = integers("dry_breakers_lengths", int(params["dry_breakers_lengths_count"]))
    ids = integers("dry_breakers", int(lengths.sum()))
    return [each.tolist() for each in np.split(ids, lengths.cumsum())[:-1]]


@pytest.mark.parametrize(("breaker", "repeat"), BREAKERS)
def test_a_breaker_is_cut_and_found_as_the_server_does(server, by_the_c_parser, breaker, repeat):
    body = {"dry_multiplier": 1, "dry_base": 1.1, "dry_allowed_length": 1, "samplers": "d"}
    body |= {"dry_penalty_last_n": 200, "dry_sequence_breakers": [breaker]}
    history, (token,) = prompt_ids(f" {repeat} sea, {repeat}"), prompt_ids(" sea")

    def logprob(**changes):
        """The token's log-probability, relative to that of a token which DRY leaves alone."""
        asked = {"n_predict": 1, "n_probs": 2, "post_sampling_probs": True, "cache_prompt": False}
        asked |= {"prompt": history, "logit_bias": [[token, 60], [token + 1, 60]]}
        reply = server.post("/completion", body | asked | changes)
        probs = {
            each["id"]: each["prob"] for each in reply["completion_probabilities"][0]["top_probs"]
        }
        return math.log(probs[token] / probs[token + 1])

    expected = logprob() - logprob(dry_multiplier=0)
    in_c = {"dry_breakers": sequences_in(by_the_c_parser(body)) or None}
    for options in (read(body), read(body) | in_c):
        edited = tokendraw.edit_logits(np.zeros(VOCAB), history=history, **options)
        assert edited[token] == pytest.approx(expected, abs=1e-3)
