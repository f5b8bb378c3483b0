from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, TypedDict

from numpy.typing import ArrayLike

from ._grammar import Grammar
from ._history import History

if sys.version_info >= (3, 11):
    from typing import Unpack as Unpack
else:
    from typing_extensions import Unpack as Unpack

Ids = ArrayLike | Sequence[ArrayLike | None] | None
Sequences = Sequence[Sequence[int]] | Sequence[Sequence[Sequence[int]] | None] | None
Names = str | Sequence[str | None] | None


class Options(TypedDict, total=False):
    """The keyword arguments of every call. Up to `rules`, each takes one value or one per row, and
    None means its default. docs/python.md gives the defaults, and docs/sampling.md the meanings."""

    temperature: ArrayLike | None
    top_k: ArrayLike | None
    top_p: ArrayLike | None
    min_p: ArrayLike | None
    min_keep: ArrayLike | None
    seed: ArrayLike | Sequence[int | None] | None
    step: ArrayLike | None
    uniforms: ArrayLike | None
    draw: Names

    prompt: Ids
    history: Ids | History | Sequence[History | None]
    repetition_penalty: ArrayLike | None
    frequency_penalty: ArrayLike | None
    presence_penalty: ArrayLike | None
    penalty_window: ArrayLike | None

    logit_bias: Mapping[int, float] | Sequence[Mapping[int, float] | None] | None
    bitmask: Ids
    mask: Ids
    allowed: Ids
    banned: Ids

    top_h: ArrayLike | None
    typical_p: ArrayLike | None
    epsilon_cutoff: ArrayLike | None
    eta_cutoff: ArrayLike | None
    no_repeat_ngram_size: ArrayLike | None
    bad_words_ids: Sequences
    top_n_sigma: ArrayLike | None
    xtc_probability: ArrayLike | None
    xtc_threshold: ArrayLike | None
    dry_multiplier: ArrayLike | None
    dry_base: ArrayLike | None
    dry_allowed_length: ArrayLike | None
    dry_window: ArrayLike | None
    dry_breakers: Sequences
    dynatemp_range: ArrayLike | None
    dynatemp_exponent: ArrayLike | None
    mirostat_tau: ArrayLike | None
    mirostat_eta: ArrayLike | None
    mirostat_mu: ArrayLike | None
    mirostat_version: ArrayLike | None
    adaptive_target: ArrayLike | None
    adaptive_decay: ArrayLike | None
    adaptive_mean: ArrayLike | None

    stop_ids: Ids
    stop_sequences: Sequences
    min_tokens: ArrayLike | None
    max_tokens: ArrayLike | None
    forced_output: Ids
    thinking_start: Ids
    thinking_end: Ids
    thinking_message: Ids
    thinking_budget: ArrayLike | None
    watermark_key: ArrayLike | Sequence[int | None] | None
    watermark_width: ArrayLike | None

    order: Sequence[str] | Sequence[Sequence[str] | None] | None
    preset: Names
    logprobs_mode: Names
    tolerate_non_finite: bool | Sequence[bool] | None
    rules: Mapping[str, bool] | Sequence[Mapping[str, bool] | None] | None

    rows: ArrayLike | None
    vocab_size: int | None
    preprocessors: Sequence[Callable[..., object]] | None
    grammar: Grammar | Sequence[Grammar | None] | None
    backend: str | None
    threads: int | None
    on_error: Literal["raise", "status"] | None
