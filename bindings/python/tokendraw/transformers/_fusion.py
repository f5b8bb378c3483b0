"""From transformers' list of logits processors to options for the kernel."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from transformers import LogitsProcessor, generation

from .. import _native
from .._convert.arrays import on_host
from .._errors import Error
from .._options import Options
from .._sampler import Sampler
from .._sampling import Result, edit_logits, probs, sample
from .._schema import FILTER_STEPS, STOPS
from ..torch._host import warn_of_copies

# The processors that the kernel can take over, each with its stage, its option and the attribute
# that holds the value. The stages come in this order. Bans commute, and filters take any order.
_PENALTY, _BAN, _FILTER = range(3)
_FUSED = {
    "RepetitionPenaltyLogitsProcessor": (_PENALTY, "repetition_penalty", "penalty"),
    "NoRepeatNGramLogitsProcessor": (_BAN, "no_repeat_ngram_size", "ngram_size"),
    "NoBadWordsLogitsProcessor": (_BAN, "bad_words_ids", "sequence_bias"),
    "MinLengthLogitsProcessor": (_BAN, "min_length", "eos_token_id"),
    "MinNewTokensLengthLogitsProcessor": (_BAN, "min_new_tokens", "eos_token_id"),
    "SuppressTokensLogitsProcessor": (_BAN, "suppress_tokens", "suppress_tokens"),
    "TemperatureLogitsWarper": (_FILTER, "temperature", "temperature"),
    "TopHLogitsWarper": (_FILTER, "top_h", "top_h"),
    "TopKLogitsWarper": (_FILTER, "top_k", "top_k"),
    "TopPLogitsWarper": (_FILTER, "top_p", "top_p"),
    "MinPLogitsWarper": (_FILTER, "min_p", "min_p"),
    "TypicalLogitsWarper": (_FILTER, "typical_p", "mass"),
    "EpsilonLogitsWarper": (_FILTER, "epsilon_cutoff", "epsilon"),
    "EtaLogitsWarper": (_FILTER, "eta_cutoff", "epsilon"),
}
# The library lists its options in the preset's order, and a step's name starts that of its option.
_STEP_OF = {
    option: step for option in _native.NUMBERS for step in FILTER_STEPS if option.startswith(step)
}
_PRESET_ORDER = list(dict.fromkeys(_STEP_OF.values()))
_HISTORY_READERS = {
    "repetition_penalty",
    "frequency_penalty",
    "presence_penalty",
    "no_repeat_ngram_size",
    "bad_words_ids",
    "dry_multiplier",
    "preprocessors",
    "forced_output",
    "thinking_budget",
    "watermark_key",
}
_CUTTING = _STEP_OF.keys() - {"temperature"} | {"mirostat_tau"}


def has_own_steps(options: Options) -> bool:
    return bool(options.keys() - {"seed", "backend", "threads"})


def _whole_order(fused: list[str]) -> list[str]:
    """The order of all filters. The fused ones keep theirs, and any other goes before all that the
    preset has later."""
    order = list(fused)
    for step in reversed(_PRESET_ORDER):
        if step not in order:
            later = _PRESET_ORDER[_PRESET_ORDER.index(step) + 1 :]
            order.insert(min((order.index(each) for each in later), default=len(order)), step)
    return order


def for_the_host(what: str, logits: Tensor, *others: object) -> list[Tensor]:
    """Copies to the host the arguments of a call that only the CPU has."""
    if logits.is_cpu:
        return [logits, *others]
    warn_of_copies(f"only the CPU has {what}")
    return [on_host(each) for each in (logits, *others)]


def run_processors(
    processors: Sequence[LogitsProcessor], input_ids: Tensor, scores: Tensor
) -> Tensor:
    for processor in processors:
        scores = processor(input_ids, scores)
    return scores


class Fusion:
    """Fuses the end of a processor list into the kernel. What comes before it runs as it is."""

    def __init__(
        self, processors: Sequence[LogitsProcessor], samples: bool, start: int, given: Options
    ) -> None:
        for name in given.keys() & {*STOPS, "min_tokens"}:
            raise Error(f"transformers ends the text, so give generate its own argument for {name}")
        self.start = start
        # The seed comes from PyTorch's generator, so that set_seed() makes a run repeatable.
        self.options: dict[str, Any] = {
            "preset": "transformers",
            "seed": int(torch.randint(2**62, ())),
        }
        self.bans: list[tuple[list[int], float]] = []  # ids, and the length at which the ban ends
        self.padding: NDArray[np.int64] | None = None  # where some of the prompt is not penalised
        self.sampler: Sampler | None = None
        self.unfused = list(processors)
        # A last LogitNormalization changes no draw.
        self.normalises = bool(processors) and type(processors[-1]) is generation.LogitNormalization
        if self.normalises:
            self.unfused.pop()
        stage, order = _FILTER if samples else _BAN, list[str]()
        while self.unfused and self._can_fuse(self.unfused[-1], stage):
            stage, option, attribute = _FUSED[type(self.unfused[-1]).__name__]
            self._fuse(self.unfused.pop(), option, attribute)
            if stage == _FILTER:
                order.insert(0, _STEP_OF[option])
        self.fused = list(processors)[len(self.unfused) :]
        if not samples:
            self.options["temperature"] = 0
        if has_own_steps(given) and any(
            type(processor).__name__.endswith("Warper") for processor in self.unfused
        ):
            last = type(self.unfused[-1]).__name__
            raise Error(f"tokendraw's generate cannot apply its own options in order beside {last}")
        self.options.update(given)
        if (order := _whole_order(order)) != _PRESET_ORDER:
            if given.get("order") is not None:
                raise Error("tokendraw's generate cannot take `order` beside reordered filters")
            self.options["order"] = order
        if self.bans and "banned" in given:
            self.bans.append((self.options.pop("banned"), np.inf))
        self.has_changes = bool(self.bans) or self.padding is not None or "uniforms" in self.options

    def _can_fuse(self, processor: LogitsProcessor, latest_stage: int) -> bool:
        name = type(processor).__name__
        return (
            name in _FUSED
            and type(processor) is getattr(generation, name)
            and _FUSED[name][0] <= latest_stage
            and _FUSED[name][1] not in self.options
            and getattr(processor, "min_tokens_to_keep", 1) == 1
            and getattr(processor, "top_n", 100) == 100
            and getattr(processor, "filter_value", -np.inf) == -np.inf
        )

    def _fuse(self, processor: LogitsProcessor, option: str, attribute: str) -> None:
        value = getattr(processor, attribute)
        if option == "min_length":
            self.bans.append((value.tolist(), processor.min_length))
        elif option == "min_new_tokens":
            self.bans.append(
                (value.tolist(), processor.prompt_length_to_skip + processor.min_new_tokens)
            )
        elif option == "suppress_tokens":
            self.bans.append((value.tolist(), np.inf))
        elif option == "bad_words_ids":
            self.options[option] = [list(word) for word in value]
        else:
            self.options[option] = value.item() if torch.is_tensor(value) else value
        if getattr(processor, "prompt_ignore_length", None) is not None:
            padding = np.asarray(on_host(processor.prompt_ignore_length))
            self.padding = padding if padding.any() else None

    def banned_at(self, length: int, vocab: int) -> list[int]:
        return [id for ids, until in self.bans if length < until for id in ids if 0 <= id < vocab]

    def _options_at(self, length: int, vocab: int) -> dict[str, Any]:
        """The options that change from step to step, or that a Sampler takes only for one."""
        options: dict[str, object] = {}
        if self.bans:
            options["banned"] = self.banned_at(length, vocab)
        if "uniforms" in self.options:
            options["uniforms"] = self.options["uniforms"]
        if self.padding is not None:
            window = length - self.padding
            options["penalty_window"] = self.options.get("penalty_window", np.maximum(window, 1))
            options["repetition_penalty"] = np.where(
                window > 0, self.options["repetition_penalty"], 1
            )
        return options

    def options_after(self, input_ids: Tensor, vocab: int) -> dict[str, Any]:
        """All the options of a stateless call for the token after `input_ids`."""
        length = input_ids.shape[1]
        options = self.options | self._options_at(length, vocab)
        options |= {"step": length - self.start, "on_error": "status"}
        if not _HISTORY_READERS.isdisjoint(options):
            options |= {"prompt": input_ids[:, : self.start], "history": input_ids[:, self.start :]}
        return options

    def next_tokens(self, input_ids: Tensor, logits: Tensor, raises: bool = False) -> Result:
        """Takes a step. For a row that fails, the caller must `accept` a token of its own."""
        for_step = (
            self._options_at(input_ids.shape[1], logits.shape[-1]) if self.has_changes else {}
        )
        if self.sampler is None:
            options = self.options_after(input_ids, logits.shape[-1])
            self.sampler = Sampler(
                **{name: options[name] for name in options.keys() - for_step.keys()}
            )
        elif for_step.get("banned") == []:  # so that the steps are alike again
            del for_step["banned"]
        if raises:  # None is the default, which on a GPU raises at a later step
            for_step["on_error"] = None
        return self.sampler.sample(logits, **for_step)

    def scores_after(self, input_ids: Tensor, logits: Tensor) -> Tensor:
        """What the fused processors would have returned, for output_scores."""
        device, options = logits.device, self.options_after(input_ids, logits.shape[-1])
        logits, options = for_the_host("output_scores", logits, options)
        scores = torch.from_numpy(edit_logits(logits, **options))
        temperature = torch.as_tensor(options.get("temperature", 1.0)).float().reshape(-1, 1)
        if options.get("dynatemp_range") is not None or options.get("adaptive_target") is not None:
            scores = torch.from_numpy(probs(logits, **options)).log()
        elif temperature.any():
            if not _CUTTING.isdisjoint(options):
                # Unlike a probability, this is finite for a survivor that is too light to be drawn.
                options["logprobs_mode"] = "processed"
                logprobs = sample(
                    logits, logprob_ids=np.arange(scores.shape[-1]), **options
                ).id_logprobs
                scores[torch.from_numpy(logprobs).isneginf()] = -torch.inf
            scores /= torch.where(temperature > 0, temperature, 1)
        return (scores.log_softmax(-1) if self.normalises else scores).to(device)
