"""The fields of transformers' GenerationConfig."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

from .fields import FRACTION, POSITIVE, POSITIVE_FRACTION, Fields, Range, T

_UNSERVED: dict[str, list[object]] = {
    "guidance_scale": [1], "watermarking_config": [], "begin_suppress_tokens": [[], ()],
    "encoder_repetition_penalty": [1], "encoder_no_repeat_ngram_size": [0],
    "forced_bos_token_id": [], "forced_eos_token_id": [], "exponential_decay_length_penalty": [],
    "token_healing": [False], "penalty_alpha": [0], "dola_layers": [], "force_words_ids": [],
    "constraints": [],
}  # fmt: skip


def _some(entries: list[T]) -> list[T]:
    if not entries:
        raise ValueError
    return entries


def _sequence_bias(fields: Fields) -> dict[int, float] | None:
    def as_pair(pair: object) -> tuple[int, float]:
        ids, bias = fields.as_list(pair, lambda entry: entry)
        (id,) = fields.as_list(ids, fields.as_token)
        return id, fields.as_number(bias)

    def as_bias(value: object) -> dict[int, float]:
        pairs = list(value.items()) if isinstance(value, Mapping) else value
        return dict(_some(fields.as_list(pairs, as_pair)))

    expected = "a list of [[id], bias], each with one id in the vocabulary"
    return fields.get("sequence_bias", as_bias, expected)


def _bad_words(fields: Fields) -> list[list[int]] | None:
    """The bad words, without any that is just an end-of-text token, as in transformers."""

    def as_words(value: object) -> list[list[int]]:
        return _some(fields.as_list(value, partial(fields.as_list, convert=fields.as_token)))

    words = fields.get("bad_words_ids", as_words, "some lists of ids in the vocabulary") or []
    end = fields.body.get("eos_token_id")
    ends = [[id] for id in (end if isinstance(end, list | tuple) else [end])]
    return [word for word in words if word and word not in ends] or None


def _stops(fields: Fields) -> dict[str, object]:
    def as_ids(value: object) -> list[int]:
        return fields.as_list(
            value if isinstance(value, list | tuple) else [value], fields.as_integer
        )

    ends = fields.get("eos_token_id", as_ids, "an id, or a list of ids")
    most = fields.lengths(None, "max_new_tokens")["max_tokens"]
    least = max(fields.integer("min_new_tokens", 0), 0)
    return {
        "stop_ids": fields.stop_ids(ends, with_eos=ends is None),
        "min_tokens": min(least, most or least) or None,  # transformers only warns of a larger one
        "max_tokens": most,
    }


def _filters(fields: Fields) -> dict[str, object]:
    cutoffs = fields.numbers(epsilon_cutoff=None, eta_cutoff=None)
    return {
        **fields.numbers(temperature=POSITIVE, top_h=POSITIVE_FRACTION, min_p=FRACTION),
        "top_k": fields.integer("top_k", 50, Range(0)),
        "top_p": min(fields.number("top_p", 1, Range(0)), 1),
        "typical_p": min(fields.number("typical_p", 1, POSITIVE), 1),
        **{name: value for name, value in cutoffs.items() if 0 < (value or 0) < 1},
    }


def read(fields: Fields) -> dict[str, object]:
    fields.refuse_unserved(_UNSERVED)
    return {
        "preset": "transformers",
        **(_filters(fields) if fields.flag("do_sample") else {"temperature": 0}),
        **fields.numbers(repetition_penalty=POSITIVE),
        "no_repeat_ngram_size": max(fields.integer("no_repeat_ngram_size", 0), 0),
        "logit_bias": _sequence_bias(fields),
        "bad_words_ids": _bad_words(fields),
        "banned": list(filter(fields.is_token, fields.any_ids("suppress_tokens"))) or None,
        **_stops(fields),
        "tolerate_non_finite": fields.flag("remove_invalid_values") or None,
    }
