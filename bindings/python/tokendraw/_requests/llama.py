"""llama-server's requests, as the llama.cpp of llama-cpp-python 0.3.38 reads them. A number out of
range means what it does in b9222. bindings/llama.cpp/tokendraw_llama_request.c does this in C."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from numbers import Integral
from typing import cast

from .._errors import Error
from .fields import Fields, Range, is_number
from .llama_breakers import dry_breakers
from .llama_stops import stops, thinking

_RANDOM_SEED = 2**32 - 1
_LARGEST_FLOAT = 3.4028234663852886e38
_DEFAULT_ORDER = "edskypmxt"
# llama.cpp's letter for each sampler, and its names. An underscore may be a dash, or be left out.
_NAMES = {
    "e": "penalties", "d": "dry", "s": "top_n_sigma", "k": "top_k", "x": "xtc", "m": "min_p",
    "y": "typ_p typ", "p": "top_p nucleus", "t": "temperature temp",
    "i": "infill", "a": "adaptive_p",
}  # fmt: skip
_LETTERS = {
    name.replace("_", joint): letter
    for letter, names in _NAMES.items()
    for name in names.split()
    for joint in ("_", "-", "")
}
# The server checks the type of each of these fields, whether or not its sampler is on.
_FLOATS = """top_p min_p top_n_sigma xtc_probability xtc_threshold typical_p temperature
    dynatemp_range dynatemp_exponent repeat_penalty frequency_penalty presence_penalty
    dry_multiplier dry_base mirostat_tau mirostat_eta adaptive_target adaptive_decay"""
_WINDOW = Range(-1)
_INTEGERS = {
    "top_k": None, "min_keep": None, "dry_allowed_length": None, "repeat_last_n": _WINDOW,
    "dry_penalty_last_n": _WINDOW,
}  # fmt: skip
_STEPS = {
    "s": "top_n_sigma", "t": "temperature", "k": "top_k", "p": "top_p", "m": "min_p",
    "y": "typical", "x": "xtc", "e": "penalties", "d": "dry",
}  # fmt: skip

Step = dict[str, object]  # a sampler's options; empty if it is off


class _Casts(Fields):
    """The server casts any number or bool to a C float, or to 32 bits."""

    def as_number(self, value: object) -> float:
        number = float(value) if isinstance(value, bool) else super().as_number(value)
        if not math.isfinite(number):
            raise ValueError
        return min(max(number, -_LARGEST_FLOAT), _LARGEST_FLOAT)

    def as_integer(self, value: object) -> int:
        is_exact = isinstance(value, Integral) and -(2**63) <= int(value) < 2**64
        if not is_exact and not -(2**31) <= self.as_number(value) < 2**32:
            raise ValueError  # C leaves that cast undefined
        return (int(cast(float, value)) + 2**31) % 2**32 - 2**31

    def as_flag(self, value: object) -> bool:
        if not isinstance(value, bool):
            raise ValueError
        return value


def _penalties(fields: Fields) -> Step:
    window, repeat = fields.integer("repeat_last_n", 64), fields.number("repeat_penalty", 1)
    others = fields.numbers(frequency_penalty=None, presence_penalty=None)
    if window == 0 or (repeat == 1 and not any(others.values())):
        return {}
    if repeat <= 0:
        fields.refuse("repeat_penalty", "above 0")
    return {"penalty_window": window, "repetition_penalty": repeat, **others}


def _dry(fields: Fields) -> Step:
    multiplier = fields.number("dry_multiplier", 0)
    window = fields.integer("dry_penalty_last_n", 64)
    if multiplier == 0 or window == 0:
        return {}
    base = fields.number("dry_base", 0)
    return {
        "dry_multiplier": multiplier,
        "dry_base": base if base >= 1 else None,  # the server takes its default
        "dry_allowed_length": fields.integer("dry_allowed_length", None),
        "dry_window": window,
        "dry_breakers": dry_breakers(fields),
    }


def _temperature(fields: Fields, is_dynamic: bool) -> Step:
    temperature = fields.number("temperature", 0.8)
    spread = fields.number("dynatemp_range", 0) if is_dynamic else 0
    if spread <= 0 or temperature + spread <= 0:
        return {} if temperature == 1 else {"temperature": max(temperature, 0)}
    if temperature < 0:  # the same range, from 0 to temperature + spread
        temperature = spread = (temperature + spread) / 2
    exponent = fields.number("dynatemp_exponent", None)
    return {"temperature": temperature, "dynatemp_range": spread, "dynatemp_exponent": exponent}


def _xtc(fields: Fields) -> Step:
    probability = fields.number("xtc_probability", 0)
    threshold = fields.number("xtc_threshold", 0.1)
    if probability <= 0 or threshold > 0.5:
        return {}
    return {"xtc_probability": min(probability, 1), "xtc_threshold": max(threshold, 0)}


def _adaptive_p(fields: Fields) -> Step:
    """A target of 0 is off in tokendraw, so it becomes the least normal float, to equal effect."""
    target = fields.number("adaptive_target", -1)
    if target < 0:
        return {}
    return {
        "adaptive_target": min(max(target, 2.0**-126), 1),
        "adaptive_decay": min(max(fields.number("adaptive_decay", 0.9), 0), 0.99),
        **({"adaptive_mean": target} if target > 1 else {}),
    }


def _fraction(fields: Fields, name: str, default: float) -> Step:
    value = fields.number(name, default)
    return {} if value >= 1 else {name: max(value, 0)}


def _if_positive(name: str, value: float) -> Step:
    return {} if value <= 0 else {name: value}


def _step(fields: Fields, letter: str) -> Step:
    match letter:
        case "e":
            return _penalties(fields)
        case "d":
            return _dry(fields)
        case "s":
            return _if_positive("top_n_sigma", fields.number("top_n_sigma", 0))
        case "k":
            return _if_positive("top_k", fields.integer("top_k", 40))
        case "y":
            return _fraction(fields, "typical_p", 1)
        case "p":
            return _fraction(fields, "top_p", 0.95)
        case "m":
            return _if_positive("min_p", fields.number("min_p", 0.05))
        case "x":
            return _xtc(fields)
        case "t":
            return _temperature(fields, is_dynamic=True)
        case "a":
            return _adaptive_p(fields)
        case "i":
            raise Error("samplers names infill, which tokendraw does not have")
    return {}  # the server skips what it does not know


def _order(fields: Fields, active: str) -> list[str]:
    if len(set(active)) != len(active):
        fields.refuse("samplers", "a list that names each at most once")
    if not active.startswith("de"):  # penalties and DRY run first anyway, in that order
        active = active.removeprefix("e").removeprefix("d")
    return [_STEPS[letter] for letter in active]


def _chain(fields: Fields) -> dict[str, object]:
    letters = fields.body.get("samplers")
    if isinstance(letters, list | tuple):
        letters = [_LETTERS.get(name.lower(), "?") for name in fields.strings("samplers") or ()]
    elif not isinstance(letters, str):
        letters = _DEFAULT_ORDER
    options: dict[str, object] = {"min_keep": max(fields.integer("min_keep", 0), 0)}
    active = ""
    for letter in letters:
        step = _step(fields, letter)
        # A min-p above 1 keeps only the best token, ties or not, as top-p 0 does.
        if cast(float, step.get("min_p", 0)) > 1:
            step, letter, active = {"top_p": 0}, "p", active.removesuffix("p")
        options |= step
        active += letter if step and letter != "a" else ""  # adaptive-p always comes last
        if len(active) > len(_DEFAULT_ORDER):
            break
    return options | {"order": _order(fields, active)}


def _mirostat(fields: Fields, version: int) -> dict[str, object]:
    """Under Mirostat, the server skips every other sampler except the temperature."""
    tau = fields.number("mirostat_tau", 5)
    return {
        **_temperature(fields, is_dynamic=False),
        "mirostat_version": version,
        "mirostat_tau": tau if tau > 0 else fields.refuse("mirostat_tau", "above 0"),
        "mirostat_eta": fields.number("mirostat_eta", None),
    }


def _id_in_key(key: object) -> object:
    """The id that strtol reads from the whole key, or else the key itself."""
    if isinstance(key, str) and re.fullmatch(r"(\s*[+-]?\d+)?", key, re.ASCII):
        return int(key[:32] or 0)
    return key


def _bias(fields: Fields) -> dict[int, float] | None:
    """A key is an id or a text, and false bans. The server skips any other entry."""
    given = fields.body.get("logit_bias")
    if isinstance(given, Mapping):
        given = [(_id_in_key(key), value) for key, value in given.items()]
    bias: dict[int, float] = {}
    for entry in given if isinstance(given, list | tuple) else ():
        if not isinstance(entry, list | tuple) or len(entry) != 2:
            continue
        key, value = entry
        if value is not False and not is_number(value):
            continue
        ids = fields.encode("logit_bias", key) if isinstance(key, str) else []
        if is_number(key) and isinstance(key, Integral) and fields.is_token(int(key)):
            ids = [int(key)]
        for id in ids:
            bias[id] = bias.get(id, 0) + (-math.inf if value is False else fields.as_number(value))
    return bias or None


def _top_count(fields: Fields) -> int | None:
    if fields.is_chat() and fields.body.get("logprobs") is True:
        is_count = isinstance(fields.body.get("top_logprobs"), int | float)
        return fields.integer("top_logprobs", None) if is_count else 20
    if fields.is_chat() and fields.body.get("top_logprobs") is not None:
        fields.refuse("logprobs", "true beside top_logprobs")
    return fields.integer("logprobs" if fields.body.get("n_probs") is None else "n_probs", 0)


def _check_types(fields: Fields) -> None:
    fields.numbers(**dict.fromkeys(_FLOATS.split()))
    for name, value in fields.body.items():
        if is_number(value):  # the server's JSON parser refuses one that overflows, in any field
            fields.number(name, None)
    for name, limits in _INTEGERS.items():
        fields.integer(name, None, limits)
    if fields.strings("dry_sequence_breakers") == []:
        fields.refuse("dry_sequence_breakers", "at least one string")
    if isinstance(fields.body.get("samplers"), list | tuple):
        fields.strings("samplers")


def read(given: Fields) -> dict[str, object]:
    fields = _Casts(**vars(given))
    _check_types(fields)
    version, top = fields.integer("mirostat", 0, Range(0, 2)), _top_count(fields)
    seed = fields.integer("seed", -1) % 2**32
    return {
        "preset": "llama.cpp",
        **(_mirostat(fields, version) if version else _chain(fields)),
        "logit_bias": fields.get("logit_bias", lambda _: _bias(fields), "of finite numbers"),
        **stops(fields),
        **thinking(fields),
        "seed": None if seed == _RANDOM_SEED else seed,
        "logprobs": top if top and top > 0 else None,
        "logprobs_mode": "processed" if fields.flag("post_sampling_probs") else None,
    }
