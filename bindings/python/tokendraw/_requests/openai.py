"""OpenAI's requests, and those of vLLM 0.35 and SGLang 1.0, which extend them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from .fields import Fields


def read_openai(fields: Fields) -> dict[str, Any]:
    return {
        **fields.numbers("temperature", "top_p", "frequency_penalty", "presence_penalty"),
        "seed": fields.integer("seed"),
        "logit_bias": fields.bias("logit_bias"),
        "logprobs": fields.logprobs(),
    }


def _read_extended(fields: Fields, preset: str) -> dict[str, Any]:
    return {
        "preset": preset,
        **read_openai(fields),
        **fields.numbers("min_p", "repetition_penalty"),
        "top_k": fields.integer("top_k"),
    }


def _vllm_bad_words(fields: Fields) -> list[list[int]] | None:
    """A word is banned at the start of a text, and after a space if that only changes its ids."""
    sequences = []
    for word in fields.strings("bad_words") or ():
        bare, spaced = (fields.encode("bad_words", space + word.lstrip()) for space in ("", " "))
        if not bare:
            fields.refuse("bad_words", "words of at least one token")
        is_other_spelling = len(spaced) == len(bare) and spaced[0] != bare[0]
        sequences += [bare, spaced] if is_other_spelling else [bare]
    return sequences or None


def read_vllm(fields: Fields) -> dict[str, Any]:
    options = _read_extended(fields, "vllm")
    if 0 < (options["temperature"] or 0) < 0.01:
        options["temperature"] = 0.01
    if options["seed"] == -1:
        options["seed"] = None
    if options["logit_bias"]:
        bias = options["logit_bias"]
        options["logit_bias"] = {id: min(max(value, -100), 100) for id, value in bias.items()}
    options["logprob_ids"] = fields.ids("logprob_token_ids")
    if options["logprob_ids"]:
        options["logprobs"] = 0  # they take the place of the top tokens
    elif options["logprobs"] == -1:
        options["logprobs"] = "all"
    options["allowed"] = fields.ids("allowed_token_ids")
    options["bad_words_ids"] = _vllm_bad_words(fields)
    return options


def read_sglang(fields: Fields) -> dict[str, Any]:
    # /generate nests the sampling fields; the OpenAI routes do not.
    nested = fields.get("sampling_params", lambda v: isinstance(v, Mapping), "an object", {})
    fields = replace(fields, body={**fields.body, **nested})
    options = _read_extended(fields, "sglang")
    if 0 < (options["temperature"] or 0) < 1e-6:
        options["temperature"] = 0
    options["seed"] = fields.integer("sampling_seed", options["seed"])
    if fields.flag("return_logprob"):
        options["logprobs"] = fields.integer("top_logprobs_num", 0)
        options["logprob_ids"] = fields.ids("token_ids_logprob")
    return options
