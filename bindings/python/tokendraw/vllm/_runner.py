"""The samplers of vLLM's two CPU model runners, from 0.35 on: x86's, and the standalone one."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from vllm import SamplingParams
from vllm.config import VllmConfig
from vllm.v1.core.sched.output import SchedulerOutput

from .._adapters import announce, chosen_draw, hand_back, hand_back_failures
from .._convert.arrays import as_ints
from .._native import Context
from .._rows import PreparedCall, Row, row_for_an_engine
from .._sampling import sample
from ._features import processed_logits, thinking_options, watermark_options
from ._interface import BUILT_IN_PROCESSORS, sets_new_fields

_STOCK_SAMPLERS = {"Sampler", "GPUWatermarkSampler", "CPUSampler", "CPUWatermarkSampler"}
_PENALTIES = {"repetition_penalty": 1, "frequency_penalty": 0, "presence_penalty": 0}


@dataclass(slots=True)
class _Request:
    """One of vLLM's requests. The defaults are for the rows that vLLM makes up to warm itself."""

    params: SamplingParams | None = None
    options: dict[str, object] = field(default_factory=lambda: {"temperature": 0})
    reads_history: bool = False
    stop_ids: list[int] = field(default_factory=list)
    min_tokens: int = 0
    wants_processed: bool = False  # logits, for its log-probabilities or its sampling mask
    needs_stock_filters: bool = False
    needs_stock_draw: bool = False  # for a watermark

    # Made at the request's first step, since only then does vLLM have the prompt and the seed.
    row: Row | None = None
    prompt_count: int = 0  # a request with streamed input can come back with more
    has_fast_path: bool = True  # vLLM has no part in its draw
    expected: tuple[int, int] | None = None  # the position and token, as its last batch left them
    due: float = 0  # the position at which the row must next catch up


@dataclass(slots=True)
class _Batch:
    """The last step's requests, and the inputs that vLLM gives next if it takes their tokens."""

    slots: list[int]
    positions: list[int]
    tokens: list[int]
    requests: list[_Request]
    call: PreparedCall
    has_fast_path: bool
    processed: list[int]  # the rows whose processed logits tokendraw gives
    steps_left: float  # until a request must catch up


def _read_request(sampler: Any, params: SamplingParams) -> _Request:
    thinking, watermark = thinking_options(sampler, params), watermark_options(sampler, params)
    has_processors = len(sampler.logits_processors) > len(BUILT_IN_PROCESSORS)
    needs_stock_filters = thinking is None or has_processors or sets_new_fields(params)
    wants_logprobs = params.logprobs is not None or bool(params.logprob_token_ids)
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
        params=params,
        options={
            **{name: getattr(params, name) for name in ("temperature", "top_k", "top_p", "min_p")},
            **penalties,
            **{name: entries for name, entries in lists.items() if entries},
            **(thinking or {}),
            **(watermark or {}),
        },
        reads_history=bool(penalties or params.bad_words_token_ids or thinking or watermark),
        stop_ids=list(params.all_stop_token_ids),
        min_tokens=params.min_tokens,
        wants_processed=sampler.return_sampling_mask
        or (wants_logprobs and sampler.logprobs_mode.startswith("processed")),
        needs_stock_filters=needs_stock_filters,
        needs_stock_draw=watermark is None or (needs_stock_filters and bool(watermark)),
    )


def _host(table: Tensor) -> NDArray[np.int64]:
    """A runner's table as an array. x86's runner wraps each tensor as it does on a GPU."""
    return np.asarray(getattr(table, "gpu", table).numpy())


def _only(rows: list[int], arguments: tuple[Tensor | None, ...]) -> list[Tensor | None]:
    return [None if argument is None else argument[rows] for argument in arguments]


def _with_processed_rows(logits: Tensor, batch: _Batch) -> Tensor:
    rows = [batch.call.rows[row] for row in batch.processed]
    params = [batch.requests[row].params for row in batch.processed]
    if len(rows) == len(logits):
        return processed_logits(logits, rows, params)
    processed = logits.to(torch.float32, copy=True)
    processed[batch.processed] = processed_logits(logits[batch.processed], rows, params)
    return processed


class _Overrides:
    """A mixin in front of one of vLLM's sampler classes (`_stock`), whose attributes it reads."""

    _batch: _Batch | None = None

    @functools.cached_property
    def _requests(self) -> dict[int, _Request]:
        return {}

    @functools.cached_property
    def _preempted(self) -> dict[str, _Request]:
        return {}

    def note_departures(self: Any, output: SchedulerOutput) -> None:
        """Keeps preempted requests: vLLM frees their slots, and later adds them as if new."""
        for name in output.preempted_req_ids or ():
            if (slot := self.req_states.req_id_to_index.get(name)) in self._requests:
                self._preempted[name] = self._requests[slot]
        for name in output.finished_req_ids:
            self._preempted.pop(name, None)

    def add_request(self: Any, req_idx: int, sampling_params: SamplingParams) -> None:
        self._stock.add_request(self, req_idx, sampling_params)
        request = self._preempted.pop(self.req_states.index_to_req_id.get(req_idx), None)
        if request is None or request.params != sampling_params:
            request = _read_request(self, sampling_params)
        self._requests[int(req_idx)] = request
        if self._batch:
            self._batch.steps_left = 0  # the new request may have taken one of the batch's slots

    def _tokens_of(self: Any, slot: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The prompt and the output."""
        states = self.req_states
        tokens, start = _host(states.all_token_ids)[slot], _host(states.prompt_len)[slot]
        return tokens[:start], tokens[start : _host(states.total_len)[slot]]

    def _randomness(self: Any, slots: int | NDArray[np.int32]) -> dict[str, object]:
        seeds = _host(self.sampling_states.seeds)[slots]
        return {"seed": seeds, "draw": chosen_draw(), "tolerate_non_finite": True}

    def _catch_up(self, slot: int, position: int) -> _Request:
        """Brings a request's row in line with vLLM: at its first step, and whenever vLLM has not
        simply taken the row's last token, as after part of a prompt, a draft, or its own token."""
        request = self._requests.setdefault(slot, _Request())
        prompt, output = self._tokens_of(slot)
        if request.row is None or request.prompt_count != len(prompt):
            request.prompt_count = len(prompt)
            overrides = {"preset": "vllm", "prompt": prompt if request.reads_history else None}
            request.row = row_for_an_engine(request.options | overrides | self._randomness(slot))
            request.has_fast_path = not (
                request.row.fault or request.needs_stock_draw or request.needs_stock_filters
            )
        row = request.row
        if request.reads_history and not row.fault:
            row.rollback(len(row.tokens()[1]) // 4)
            row.accept(as_ints("the output", output))
        first_free = len(prompt) + request.min_tokens - 1  # the first position that may stop
        bans_stops = request.min_tokens and position < first_free
        if request.min_tokens:
            row.set({"banned": request.stop_ids if bans_stops else []})
        is_prefill = position + 1 < len(prompt) + len(output)
        row.step, request.due = (
            position,
            0 if is_prefill else first_free if bans_stops else math.inf,
        )
        return request

    def _new_batch(
        self, logits: Tensor, slots: list[int], positions: list[int], tokens: list[int]
    ) -> _Batch:
        if old := self._batch:
            for each, position, token in zip(old.requests, old.positions, old.tokens, strict=True):
                each.expected = position, token
        requests, rows, steps_left = [], [], math.inf
        for slot, position, token in zip(slots, positions, tokens, strict=True):
            request = self._requests.get(slot)
            if not request or position >= request.due or request.expected != (position, token):
                request = self._catch_up(slot, position)
            assert request.row is not None
            requests.append(request)
            rows.append(request.row)
            steps_left = min(steps_left, request.due - position)
        call = PreparedCall(logits, rows)
        has_fast_path = all(member.has_fast_path for member in requests)
        processed = [row for row, member in enumerate(requests) if member.wants_processed]
        return _Batch(
            slots, positions, tokens, requests, call, has_fast_path, processed, steps_left
        )

    def sample(
        self: Any, *arguments: Tensor, return_logprobs: bool = False
    ) -> tuple[Tensor, Tensor]:
        """Returns the tokens and the processed logits. Each argument has an entry for each row."""
        logits, _, _, slots, pos, input_ids = arguments[:6]
        given, batch = (slots.tolist(), pos.tolist(), input_ids.tolist()), self._batch
        if len(given[0]) != len(given[1]):
            hand_back("vLLM", "a step with several rows for one request")
            tokens, logits = self._stock.sample(self, *arguments, return_logprobs=return_logprobs)
            return tokens, logits
        if (
            not batch
            or batch.steps_left <= 0
            or given != (batch.slots, batch.positions, batch.tokens)
        ):
            batch = self._batch = self._new_batch(logits, *given)
        processed = _with_processed_rows(logits, batch) if batch.processed else logits
        drawn = batch.call.tokens(Context.sample, logits)
        batch.positions, batch.tokens = [position + 1 for position in given[1]], drawn.tolist()
        batch.steps_left -= 1
        tokens, requests = torch.from_numpy(drawn), batch.requests
        if batch.has_fast_path and -1 not in batch.tokens:
            return tokens, processed
        hand_back_failures("vLLM", batch.call.status.tolist())
        processed = processed.to(torch.float32, copy=True)
        self._filter_by_stock(tokens, processed, requests, arguments)
        if any(request.needs_stock_draw for request in requests):
            hand_back("vLLM", "requests with this kind of watermark")
        if left := [
            row
            for row, request in enumerate(requests)
            if request.needs_stock_draw or tokens[row] < 0
        ]:
            tokens[left], theirs = self._stock.sample(
                self, *_only(left, arguments), return_logprobs=return_logprobs
            )
            processed[left] = theirs.float()
        return tokens, processed

    def _filter_by_stock(
        self: Any,
        tokens: Tensor,
        processed: Tensor,
        requests: list[_Request],
        arguments: tuple[Tensor, ...],
    ) -> None:
        """Draws again for the rows whose edits and filters vLLM must make."""
        _, _, _, slots, pos, *_ = arguments
        rows = [row for row, request in enumerate(requests) if request.needs_stock_filters]
        if not rows:
            return
        hand_back("vLLM", "the filters of a request with a step that only vLLM has")
        filtered = self.apply_sampling_params(*_only(rows, arguments))
        processed[rows] = filtered.float()
        is_random = [requests[row].options["temperature"] != 0 for row in rows]
        randomness = self._randomness(slots[rows])
        result = sample(
            filtered, temperature=is_random, step=pos[rows], on_error="status", **randomness
        )
        hand_back_failures("vLLM", result.status.tolist())
        tokens[rows] = torch.from_numpy(result.tokens)


@functools.cache
def with_tokendraw(stock: type) -> type:
    return type("TokendrawSampler", (_Overrides, stock), {"_stock": stock})


def is_stock(sampler: object) -> bool:
    kind = type(sampler)
    return kind.__name__ in _STOCK_SAMPLERS and kind.__module__.startswith("vllm.v1.")


def is_adopted(sampler: object) -> bool:
    return isinstance(sampler, _Overrides)


def adopt(runner: Any, config: VllmConfig) -> None:
    """Moves a runner's sampler onto tokendraw."""
    sampler, finish = runner.sampler, runner.finish_requests
    kind: type = type(sampler)
    if not is_adopted(sampler):
        sampler.__class__ = with_tokendraw(kind)

    def finish_requests(output: SchedulerOutput) -> None:
        sampler.note_departures(output)
        finish(output)

    runner.finish_requests = finish_requests
    announce("vLLM", chosen_draw())
    if config.speculative_config is not None:
        hand_back("vLLM", "the steps that verify drafts")
