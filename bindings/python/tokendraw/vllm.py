"""Replaces vLLM's CPU sampler. Start vLLM with TOKENDRAW_VLLM=1."""

from __future__ import annotations

import logging
from typing import Any

import numpy as np
import torch
from vllm.v1.worker.cpu.sampler import CPUSampler

from . import RowError, sample

_logger = logging.getLogger(__name__)


def _lists(table: Any, counts: Any, requests: Any) -> list[Any]:
    rows = table.numpy()
    return [rows[r, : counts[r]] if counts[r] else None for r in requests]


class TokendrawSampler(CPUSampler):  # type: ignore[misc]
    """Reads the per-request state that CPUSampler keeps, and does its `sample` in one call."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.uses_edits = np.zeros(len(self.needs_logits_processing), bool)

    def add_request(self, req_idx: int, sampling_params: Any) -> None:
        super().add_request(req_idx, sampling_params)
        constraints, _, words = self.logits_processors
        self.uses_edits[req_idx] = bool(
            sampling_params.repetition_penalty != 1
            or sampling_params.frequency_penalty
            or sampling_params.presence_penalty
            or constraints.use_logit_bias[req_idx]
            or words.bad_words[req_idx]
        )

    def edit_options(self, requests: Any, positions: Any) -> dict[str, Any]:
        states = self.req_states
        constraints, penalties, words = self.logits_processors
        tokens, starts, ends = (
            states.all_token_ids.numpy(),
            states.prompt_len_np,
            states.total_len.numpy(),
        )
        prompts = [tokens[r, : starts[r]] for r in requests]
        bias_ids = _lists(constraints.logit_bias_token_ids, constraints.num_logit_bias_np, requests)
        biases = _lists(constraints.logit_bias, constraints.num_logit_bias_np, requests)
        stops = _lists(constraints.stop_token_ids, constraints.num_stop_token_ids_np, requests)
        too_short = positions + 1 < constraints.min_lens_np[requests]
        return {
            # A multimodal prompt can hold placeholders outside the vocabulary.
            "prompt": [ids[(ids >= 0) & (ids < states.vocab_size)] for ids in prompts],
            "history": [tokens[r, starts[r] : ends[r]] for r in requests],
            "repetition_penalty": penalties.repetition_penalty.numpy()[requests],
            "frequency_penalty": penalties.frequency_penalty.numpy()[requests],
            "presence_penalty": penalties.presence_penalty.numpy()[requests],
            "logit_bias": [
                None if ids is None else dict(zip(ids, values, strict=True))
                for ids, values in zip(bias_ids, biases, strict=True)
            ],
            "allowed": _lists(
                constraints.allowed_token_ids, constraints.num_allowed_token_ids_np, requests
            ),
            "banned": [ids if short else None for ids, short in zip(stops, too_short, strict=True)],
            "bad_words_ids": [words.bad_words[r] for r in requests],
        }

    def options(self, requests: Any, positions: Any) -> dict[str, Any]:
        states = self.sampling_states
        options = {
            "preset": "vllm",
            "temperature": states.temperature_np[requests],
            "top_k": states.top_k_np[requests],
            "top_p": states.top_p_np[requests],
            "min_p": states.min_p_np[requests],
        }
        if self.uses_edits[requests].any():
            options |= self.edit_options(requests, positions)
        return options

    def _needs_processed_logits(self, requests: Any, return_logprobs: bool) -> bool:
        budget = self.thinking_budget_state
        return bool(
            self.return_sampling_mask
            or (return_logprobs and self.logprobs_mode.startswith("processed"))
            or (budget.enabled and budget.use_thinking_budget[requests].any())
            or self.logits_processors[0].restore_when_all_masked_np[requests].any()
        )

    def sample(
        self,
        logits: Any,
        expanded_idx_mapping: Any,
        idx_mapping: Any,
        idx_mapping_np: Any,
        pos: Any,
        *context: Any,
        return_logprobs: bool = False,
    ) -> tuple[Any, Any]:
        requests, positions = expanded_idx_mapping.numpy(), pos.numpy()
        if len(requests) != len(idx_mapping_np) or self._needs_processed_logits(
            requests, return_logprobs
        ):
            # vLLM edits and filters a copy, and tokendraw only draws.
            logits = self.apply_sampling_params(
                logits, expanded_idx_mapping, idx_mapping, idx_mapping_np, pos, *context
            )
            options = {"temperature": self.sampling_states.temperature_np[requests] != 0}
        else:
            options = self.options(requests, positions)
        options |= {"seed": self.sampling_states.seeds_np[requests], "step": positions}
        result = sample(logits, tolerate_non_finite=True, on_error="status", **options)
        if result.status.any():
            # vLLM cannot fail one request from here, and an exception would stop the engine.
            _logger.error("%s; token 0 stands in", RowError(result.status))
        return torch.from_numpy(result.tokens).clamp_(min=0), logits


def install() -> None:
    from vllm.v1.worker.cpu import standalone_model_runner

    standalone_model_runner.CPUSampler = TokendrawSampler
