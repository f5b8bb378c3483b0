"""The samplers of vLLM's two CPU model runners, from 0.35 on: x86's, and the standalone one."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from .._adapters import announce, chosen_draw, hand_back, hand_back_failures
from .._sampling import sample
from ._interface import BUILT_IN_PROCESSORS, sets_new_fields

_STOCK_SAMPLERS = {"Sampler", "GPUWatermarkSampler", "CPUSampler", "CPUWatermarkSampler"}
_PENALTIES = {"repetition_penalty": 1, "frequency_penalty": 0, "presence_penalty": 0}


@dataclass
class _Request:
    """The defaults are for the rows that vLLM makes up to warm itself."""

    options: dict[str, Any] = field(default_factory=lambda: {"temperature": 0})
    reads_history: bool = False
    stop_ids: list[int] = field(default_factory=list)
    min_tokens: int = 0
    wants_logprobs: bool = False
    is_watermarked: bool = False
    has_new_fields: bool = False


def _read_request(params: Any, has_watermarker: bool) -> _Request:
    penalties = {
        name: getattr(params, name)
        for name, off in _PENALTIES.items()
        if getattr(params, name) != off
    }
    lists = {
        "logit_bias": params.logit_bias,
        "allowed": params.allowed_token_ids,
        "bad_words_ids": params.bad_words_token_ids,
    }
    return _Request(
        options={
            **{name: getattr(params, name) for name in ("temperature", "top_k", "top_p", "min_p")},
            **penalties,
            **{name: entries for name, entries in lists.items() if entries},
        },
        reads_history=bool(penalties or params.bad_words_token_ids),
        stop_ids=list(params.all_stop_token_ids),
        min_tokens=params.min_tokens,
        wants_logprobs=params.logprobs is not None or bool(params.logprob_token_ids),
        is_watermarked=has_watermarker and bool(params.watermarking) and params.temperature != 0,
        has_new_fields=sets_new_fields(params),
    )


def _host(table: Any) -> NDArray[Any]:
    """x86's runner wraps each tensor as it does on a GPU."""
    array: NDArray[Any] = getattr(table, "gpu", table).numpy()
    return array


def _only(rows: NDArray[Any], arguments: tuple[Any, ...]) -> list[Any]:
    return [None if argument is None else argument[rows] for argument in arguments]


class _Overrides:
    """Goes before one of vLLM's sampler classes, whose attributes it reads."""

    @functools.cached_property
    def _requests(self) -> dict[int, _Request]:
        return {}

    def _request(self, slot: int) -> _Request:
        return self._requests.get(slot) or _Request()

    def add_request(self: Any, req_idx: int, sampling_params: Any) -> None:
        self._stock.add_request(self, req_idx, sampling_params)
        self._requests[req_idx] = _read_request(sampling_params, hasattr(self, "watermarker"))

    def options(self: Any, slots: NDArray[Any], positions: NDArray[Any]) -> dict[str, Any]:
        states = self.req_states
        tokens, starts, ends = map(
            _host, (states.all_token_ids, states.prompt_len, states.total_len)
        )
        rows = []
        for slot, position in zip(slots.tolist(), positions.tolist(), strict=True):
            request, start = self._request(slot), int(starts[slot])
            row = dict(request.options)
            if request.reads_history:
                row |= {"prompt": tokens[slot, :start], "history": tokens[slot, start : ends[slot]]}
            if request.min_tokens and position + 1 < start + request.min_tokens:
                row["banned"] = request.stop_ids
            rows.append(row)
        names = {name for row in rows for name in row}
        return {"preset": "vllm", **{name: [row.get(name) for row in rows] for name in names}}

    def _needs_stock_filters(self: Any, slot: int) -> bool:
        budget = self.thinking_budget_state
        return bool(
            self.return_sampling_mask
            or len(self.logits_processors) > len(BUILT_IN_PROCESSORS)
            or self._request(slot).has_new_fields
            or (self.logprobs_mode.startswith("processed") and self._request(slot).wants_logprobs)
            or (budget.enabled and budget.use_thinking_budget[slot])
        )

    def _draw(self: Any, logits: Any, slots: Any, positions: Any, options: Any) -> Any:
        """Gives -1 for a row that is left to vLLM."""
        seeds = _host(self.sampling_states.seeds)[slots]
        options = options | {"seed": seeds, "step": positions, "tolerate_non_finite": True}
        result = sample(logits, draw=chosen_draw(), on_error="status", **options)
        hand_back_failures("vLLM", result.status.tolist())
        return torch.from_numpy(result.tokens)

    def sample(self: Any, *arguments: Any, return_logprobs: bool = False) -> tuple[Any, Any]:
        """Returns the tokens and the processed logits. Each argument has an entry for each row."""
        logits, _, _, slots, pos, *_ = arguments
        if len(logits) != len(slots):
            hand_back("vLLM", "a step with several rows for one request")
            tokens, logits = self._stock.sample(self, *arguments, return_logprobs=return_logprobs)
            return tokens, logits
        positions, processed = pos.numpy(), logits
        options = self.options(slots, positions)
        tokens = self._draw(logits, slots, positions, options)

        filtered = np.flatnonzero([self._needs_stock_filters(slot) for slot in slots])
        if len(filtered):
            hand_back("vLLM", "the filters of a request whose processed logits it needs")
            processed = logits.to(torch.float32, copy=True)
            own = self.apply_sampling_params(*_only(filtered, arguments))
            processed[filtered] = own.float()
            is_random = {"temperature": np.array(options["temperature"])[filtered] != 0}
            tokens[filtered] = self._draw(own, slots[filtered], positions[filtered], is_random)

        watermarked = np.array([self._request(slot).is_watermarked for slot in slots], bool)
        if watermarked.any():
            hand_back("vLLM", "watermarked requests")
        left = np.flatnonzero(watermarked | (tokens.numpy() < 0))
        if len(left):
            tokens[left], _ = self._stock.sample(
                self, *_only(left, arguments), return_logprobs=return_logprobs
            )
        return tokens, processed


@functools.cache
def with_tokendraw(stock: type) -> type:
    return type("TokendrawSampler", (_Overrides, stock), {"_stock": stock})


def is_stock(sampler: Any) -> bool:
    kind = type(sampler)
    return kind.__name__ in _STOCK_SAMPLERS and kind.__module__.startswith("vllm.v1.")


def is_adopted(sampler: Any) -> bool:
    return isinstance(sampler, _Overrides)


def adopt(sampler: Any, config: Any) -> None:
    """Moves a runner's sampler onto tokendraw."""
    kind: type = type(sampler)
    if not is_adopted(sampler):
        sampler.__class__ = with_tokendraw(kind)
    announce("vLLM", chosen_draw())
    if config.speculative_config is not None:
        hand_back("vLLM", "the steps that verify drafts")
