"""llama-server's requests, as of b9222. bindings/llama.cpp/tokendraw_llama_request.c is the C
counterpart."""

from __future__ import annotations

import functools
import math
import warnings
from collections.abc import Mapping
from typing import Any

from .._errors import Error
from .._masks import token_texts
from .fields import Fields, id_in_key, is_integer, is_number

_RANDOM_SEED = 2**32 - 1
_DEFAULT_BREAKERS = ["\n", ":", '"', "*"]
_DEFAULT_ORDER = "edskypmxt"
# llama.cpp's letter for each sampler, and its names.
_NAMES = {
    "e": "penalties", "d": "dry", "s": "top_n_sigma", "k": "top_k", "x": "xtc", "m": "min_p",
    "y": "typ_p typical_p typical typ", "p": "top_p nucleus", "t": "temperature temp",
    "i": "infill", "a": "adaptive_p",
}  # fmt: skip
_LETTERS = {name: letter for letter, names in _NAMES.items() for name in names.split()}
_STEPS = {
    "s": "top_n_sigma", "t": "temperature", "k": "top_k", "p": "top_p", "m": "min_p",
    "y": "typical", "x": "xtc",
}  # fmt: skip

Step = dict[str, Any]  # a sampler's options; empty if it is off


def _window(fields: Fields, name: str, default: int) -> int:
    window: int = fields.integer(name, default)
    return window if window >= -1 else fields.refuse(name, "at least -1")


def _penalties(fields: Fields) -> Step:
    window = _window(fields, "repeat_last_n", 64)
    repeat = fields.number("repeat_penalty", 1)
    others = fields.numbers("frequency_penalty", "presence_penalty")
    if window == 0 or (repeat == 1 and not any(others.values())):
        return {}
    return {"penalty_window": window, "repetition_penalty": repeat, **others}


_cached_texts = functools.lru_cache(maxsize=2)(token_texts)


def _breakers(fields: Fields) -> list[list[int]] | None:
    """A token that holds a breaker is one. So is a token that ends with its start, followed by the
    tokens of the rest."""
    name = "dry_sequence_breakers"
    breakers = fields.strings(name)
    if breakers is None and fields.tokenizer is None:
        warnings.warn(f"without tokenizer=, DRY lacks its default {name}", stacklevel=7)
        return None
    found: set[tuple[int, ...]] = set()
    for breaker in {text[:40] for text in breakers or _DEFAULT_BREAKERS if text}:
        rests = {
            breaker[:cut]: fields.encode(name, breaker[cut:])[:20] for cut in range(1, len(breaker))
        }
        for id, text in enumerate(_cached_texts(fields.need_tokenizer(name))):
            if breaker in text:
                found.add((id,))
            elif breaker[0] in text:
                found.update((id, *rest) for start, rest in rests.items() if text.endswith(start))
    return [list(sequence) for sequence in sorted(found)] or None


def _dry(fields: Fields) -> Step:
    multiplier = fields.number("dry_multiplier", 0)
    window = _window(fields, "dry_penalty_last_n", -1)
    if multiplier == 0 or window == 0:
        return {}
    base = fields.number("dry_base", 0)
    return {
        "dry_multiplier": multiplier,
        "dry_base": base if base >= 1 else None,  # the server takes its default
        "dry_allowed_length": fields.integer("dry_allowed_length"),
        "dry_window": window,
        "dry_breakers": _breakers(fields),
    }


def _temperature(fields: Fields, is_dynamic: bool) -> Step:
    temperature = fields.number("temperature", 0.8)
    spread = fields.number("dynatemp_range", 0) if is_dynamic else 0
    if spread <= 0 or temperature + spread <= 0:
        return {} if temperature == 1 else {"temperature": max(temperature, 0)}
    if temperature < 0:  # the same range, from 0 to temperature + spread
        temperature = spread = (temperature + spread) / 2
    exponent = fields.number("dynatemp_exponent")
    return {"temperature": temperature, "dynatemp_range": spread, "dynatemp_exponent": exponent}


def _xtc(fields: Fields) -> Step:
    probability = fields.number("xtc_probability", 0)
    threshold = fields.number("xtc_threshold", 0.1)
    if probability <= 0 or threshold > 0.5:
        return {}
    return {"xtc_probability": min(probability, 1), "xtc_threshold": max(threshold, 0)}


def _adaptive_p(fields: Fields) -> Step:
    """To tokendraw a target of 0 is off, and the least float aims the same."""
    target = fields.number("adaptive_target", -1)
    if target < 0:
        return {}
    return {
        "adaptive_target": min(max(target, 2.0**-126), 1),
        "adaptive_decay": min(max(fields.number("adaptive_decay", 0.9), 0), 0.99),
        **({"adaptive_mean": target} if target > 1 else {}),
    }


def _share(fields: Fields, name: str, default: float) -> Step:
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
            return _share(fields, "typical_p", 1)
        case "p":
            return _share(fields, "top_p", 0.95)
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
    filters = active.removeprefix("e").removeprefix("d")
    if len(set(filters)) != len(filters) or not set(filters) <= _STEPS.keys():
        fields.refuse("samplers", "the penalties, then DRY, then filters, each at most once")
    return [_STEPS[letter] for letter in filters]


def _chain(fields: Fields) -> dict[str, Any]:
    letters = fields.body.get("samplers")
    if letters is None:
        letters = _DEFAULT_ORDER
    elif not isinstance(letters, str):
        names = fields.strings("samplers")
        letters = [_LETTERS.get(name.replace("-", "_"), "?") for name in names]
    options: dict[str, Any] = {"min_keep": max(fields.integer("min_keep", 0), 0)}
    active = ""
    for letter in letters:
        step = _step(fields, letter)
        if step.get("min_p", 0) > 1:  # it keeps the best alone, ties or not, as top-p 0 does
            step, letter, active = {"top_p": 0}, "p", active.removesuffix("p")
        options |= step
        active += letter if step and letter != "a" else ""  # adaptive-p always comes last
        if len(active) > len(_DEFAULT_ORDER):
            break
    return options | {"order": _order(fields, active)}


def _mirostat(fields: Fields, version: int) -> dict[str, Any]:
    """The server skips every other sampler but the temperature."""
    tau = fields.number("mirostat_tau", 5)
    return {
        **_temperature(fields, is_dynamic=False),
        "mirostat_version": version,
        "mirostat_tau": tau if tau > 0 else fields.refuse("mirostat_tau", "above 0"),
        "mirostat_eta": fields.number("mirostat_eta"),
    }


def _bias(fields: Fields) -> dict[int, float] | None:
    """A key is an id or a text, and false bans. The server skips any other entry."""
    given = fields.body.get("logit_bias")
    if isinstance(given, Mapping):
        given = [(key if id_in_key(key) is None else int(key), v) for key, v in given.items()]
    pairs = []
    for entry in given if isinstance(given, list | tuple) else ():
        if not isinstance(entry, list | tuple) or len(entry) != 2:
            continue
        key, value = entry
        if (value is False or is_number(value)) and (isinstance(key, str) or is_integer(key)):
            ids = fields.encode("logit_bias", key) if isinstance(key, str) else [int(key)]
            pairs += [(id, -math.inf if value is False else value) for id in ids]
    return fields.summed_bias(pairs)


def read(fields: Fields) -> dict[str, Any]:
    version = fields.integer("mirostat", 0)
    if version not in (0, 1, 2):
        fields.refuse("mirostat", "0, 1 or 2")
    seed = fields.integer("seed", -1) % 2**32
    top = fields.integer("n_probs") or fields.logprobs(top_by_default=20) or 0
    return {
        "preset": "llama.cpp",
        **(_mirostat(fields, version) if version else _chain(fields)),
        "logit_bias": _bias(fields),
        "seed": None if seed == _RANDOM_SEED else seed,
        "logprobs": top if top > 0 else None,
        "logprobs_mode": "processed" if fields.flag("post_sampling_probs") else None,
    }
