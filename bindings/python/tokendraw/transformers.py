"""transformers' generate() on tokendraw: `generate(model, **inputs)`, or `install(model)` once."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import torch
from transformers import generation

from . import Error, Options, RowError, sample

# The processors that the kernel can take over, in the order in which it applies them, each with its
# option and the attribute that holds the value. The bans commute, so they share a place.
_FUSED = {
    "RepetitionPenaltyLogitsProcessor": (0, "repetition_penalty", "penalty"),
    "NoRepeatNGramLogitsProcessor": (1, "no_repeat_ngram_size", "ngram_size"),
    "NoBadWordsLogitsProcessor": (1, "bad_words_ids", "sequence_bias"),
    "MinLengthLogitsProcessor": (1, "min_length", "eos_token_id"),
    "MinNewTokensLengthLogitsProcessor": (1, "min_new_tokens", "eos_token_id"),
    "SuppressTokensLogitsProcessor": (1, "suppress_tokens", "suppress_tokens"),
    "TemperatureLogitsWarper": (2, "temperature", "temperature"),
    "TopKLogitsWarper": (3, "top_k", "top_k"),
    "TopPLogitsWarper": (4, "top_p", "top_p"),
    "MinPLogitsWarper": (5, "min_p", "min_p"),
    "TypicalLogitsWarper": (6, "typical_p", "mass"),
    "EpsilonLogitsWarper": (7, "epsilon_cutoff", "epsilon"),
    "EtaLogitsWarper": (8, "eta_cutoff", "epsilon"),
}
_HISTORY_READERS = {
    "repetition_penalty",
    "frequency_penalty",
    "presence_penalty",
    "no_repeat_ngram_size",
    "bad_words_ids",
    "dry_multiplier",
    "preprocessors",
}


class _Sampler:
    """Fuses the end of a processor list into the kernel. What comes before it runs as it is."""

    def __init__(self, processors: list[Any], samples: bool, start: int, own: Options) -> None:
        self.start = start
        # The seed comes from PyTorch's generator, so that set_seed() makes a run repeatable.
        self.options: dict[str, Any] = {
            "preset": "transformers",
            "seed": int(torch.randint(2**62, ())),
        }
        self.bans: list[tuple[list[int], float]] = []  # ids, and the length at which the ban ends
        self.padding: Any = 0
        self.unfused = list(processors)
        if self.unfused and type(self.unfused[-1]) is generation.LogitNormalization:
            self.unfused.pop()  # it changes no draw
        place = 8 if samples else 1
        while self.unfused and self._can_fuse(self.unfused[-1], place):
            place, option, attribute = _FUSED[type(self.unfused[-1]).__name__]
            self._fuse(self.unfused.pop(), option, attribute)
        if not samples:
            self.options["temperature"] = 0
        if own.keys() - {"seed", "backend", "threads"} and any(
            type(processor).__name__.endswith("Warper") for processor in self.unfused
        ):
            last = type(self.unfused[-1]).__name__
            raise Error(f"tokendraw's generate cannot apply its own options in order beside {last}")
        self.options.update(own)
        if self.bans and "banned" in own:
            self.bans.append((self.options.pop("banned"), np.inf))

    def _can_fuse(self, processor: Any, latest_place: int) -> bool:
        name = type(processor).__name__
        return (
            name in _FUSED
            and type(processor) is getattr(generation, name)
            and _FUSED[name][0] <= latest_place
            and _FUSED[name][1] not in self.options
            and getattr(processor, "min_tokens_to_keep", 1) == 1
            and getattr(processor, "filter_value", -np.inf) == -np.inf
        )

    def _fuse(self, processor: Any, option: str, attribute: str) -> None:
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
            self.padding = np.asarray(processor.prompt_ignore_length)

    def __call__(self, input_ids: Any, logits: Any, running: Any) -> Any:
        if self.unfused:
            logits = logits.to(torch.float32, copy=True)
        for processor in self.unfused:
            logits = processor(input_ids, logits)
        length, vocab = input_ids.shape[1], logits.shape[-1]
        options: dict[str, Any] = {
            "banned": [
                id for ids, until in self.bans if length < until for id in ids if id < vocab
            ],
            **self.options,
            "step": length - self.start,
            "on_error": "status",
        }
        if not _HISTORY_READERS.isdisjoint(options):
            options |= {"prompt": input_ids[:, : self.start], "history": input_ids[:, self.start :]}
        if np.any(self.padding):  # left padding, or a prompt to be ignored, is not penalised
            window = length - self.padding
            options.setdefault("penalty_window", np.maximum(window, 1))
            options["repetition_penalty"] = np.where(window > 0, options["repetition_penalty"], 1)
        result = sample(logits, **options)
        if result.status[running.numpy()].any():
            raise RowError(result.status * running.numpy())
        if result.mirostat_mu is not None:
            self.options["mirostat_mu"] = result.mirostat_mu
        return torch.from_numpy(result.tokens).clamp_(min=0)


def _refuse_unsupported(config: Any) -> None:
    mode = config.get_generation_mode()
    if mode not in ("sample", "greedy_search"):
        raise Error(f"tokendraw's generate does greedy search and sampling, not {mode.value}")
    for name in ("output_scores", "output_attentions", "output_hidden_states"):
        if getattr(config, name):
            raise Error(f"tokendraw's generate cannot honour {name}")


def _decode(
    own: Options,
    streamer: Any,
    model: Any,
    input_ids: Any,
    logits_processor: Any,
    stopping_criteria: Any,
    generation_config: Any,
    **model_kwargs: Any,
) -> Any:
    config, is_encoder_decoder = generation_config, model.config.is_encoder_decoder
    _refuse_unsupported(config)
    sampler = _Sampler(logits_processor, bool(config.do_sample), input_ids.shape[1], own)
    pads = any(hasattr(criterion, "eos_token_id") for criterion in stopping_criteria)
    running = torch.ones(len(input_ids), dtype=torch.bool)
    kept_logits: list[Any] = []

    outputs = model._prefill(input_ids, config, model_kwargs)
    while True:
        model_kwargs = model._update_model_kwargs_for_generation(
            outputs, model_kwargs, is_encoder_decoder=is_encoder_decoder
        )
        if config.output_logits:
            kept_logits.append(outputs.logits[:, -1].to(torch.float32, copy=True))
        tokens = sampler(input_ids, outputs.logits[:, -1], running)
        if pads:
            tokens = torch.where(running, tokens, config._pad_token_tensor)
        input_ids = torch.cat([input_ids, tokens[:, None]], dim=-1)
        if streamer is not None:
            streamer.put(tokens)
        running &= ~stopping_criteria(input_ids, None)
        if not running.any():
            break
        inputs = model.prepare_inputs_for_generation(
            input_ids, next_sequence_length=1 if model_kwargs["use_cache"] else None, **model_kwargs
        )
        outputs = model(**inputs, return_dict=True)

    if streamer is not None:
        streamer.end()
    if not config.return_dict_in_generate:
        return input_ids
    kind = (
        generation.GenerateEncoderDecoderOutput
        if is_encoder_decoder
        else generation.GenerateDecoderOnlyOutput
    )
    cache = {
        name: model_kwargs[name] for name in ("cache", "past_key_values") if name in model_kwargs
    }
    return kind(sequences=input_ids, logits=tuple(kept_logits) or None, **cache)


def generate(model: Any, *arguments: Any, tokendraw: Options | None = None, **keywords: Any) -> Any:
    """Takes what `model.generate` takes. `tokendraw` adds options, such as `dry_multiplier`."""
    # transformers does not pass these on to a custom_generate, so they are dealt with here.
    for name in ("assistant_model", "synced_gpus", "custom_generate"):
        if keywords.get(name):
            raise Error(f"tokendraw's generate cannot honour {name}")
    config = keywords.get("generation_config") or model.generation_config
    if keywords.get("token_healing", config.token_healing):
        raise Error("tokendraw's generate cannot honour token_healing")
    stop_strings = keywords.get("stop_strings", config.stop_strings)
    if stop_strings is not None and keywords.get("tokenizer") is not None:
        stop = generation.StopStringCriteria(keywords["tokenizer"], stop_strings)
        criteria = generation.StoppingCriteriaList(
            [*(keywords.get("stopping_criteria") or ()), stop]
        )
        keywords |= {"stop_strings": None, "stopping_criteria": criteria}
    decode = partial(_decode, tokendraw or {}, keywords.get("streamer"))
    return type(model).generate(model, *arguments, **{**keywords, "custom_generate": decode})


def install(model: Any) -> None:
    """Makes `model.generate`, and so any pipeline that uses the model, run on tokendraw."""
    model.generate = partial(generate, model)
