"""The fields of transformers' GenerationConfig."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .fields import Fields, is_ids, is_integer, is_list_of, is_number


def _sequence_bias(fields: Fields) -> dict[int, float] | None:
    def is_pair(pair: Any) -> bool:
        is_two = isinstance(pair, list | tuple) and len(pair) == 2
        return is_two and is_ids(pair[0]) and len(pair[0]) == 1 and is_number(pair[1])

    given = fields.body.get("sequence_bias") or ()
    pairs = list(given.items()) if isinstance(given, Mapping) else given
    if not is_list_of(pairs, is_pair):
        fields.refuse("sequence_bias", "a list of [[id], bias], with one id each")
    return {int(ids[0]): bias for ids, bias in pairs} or None


def _bad_words(fields: Fields) -> list[list[int]] | None:
    """The end of the text is never a bad word."""
    words = fields.get("bad_words_ids", lambda v: is_list_of(v, is_ids), "a list of lists of ids")
    end = fields.body.get("eos_token_id")
    ends = [[id] for id in ([end] if is_integer(end) else fields.ids("eos_token_id") or ())]
    return [[int(id) for id in word] for word in words or () if list(word) not in ends] or None


def _filters(fields: Fields) -> dict[str, Any]:
    cutoffs = fields.numbers("epsilon_cutoff", "eta_cutoff")
    return {
        **fields.numbers("temperature", "top_h", "min_p"),
        "top_k": fields.integer("top_k", 50),
        "top_p": min(fields.number("top_p", 1), 1),
        "typical_p": min(fields.number("typical_p", 1), 1),
        **{name: value for name, value in cutoffs.items() if 0 < (value or 0) < 1},
    }


def read(fields: Fields) -> dict[str, Any]:
    return {
        "preset": "transformers",
        **(_filters(fields) if fields.flag("do_sample") else {"temperature": 0}),
        "repetition_penalty": fields.number("repetition_penalty"),
        "no_repeat_ngram_size": max(fields.integer("no_repeat_ngram_size", 0), 0),
        "logit_bias": _sequence_bias(fields),
        "bad_words_ids": _bad_words(fields),
        "banned": list(filter(fields.is_token, fields.ids("suppress_tokens") or ())) or None,
        "tolerate_non_finite": fields.flag("remove_invalid_values") or None,
    }
