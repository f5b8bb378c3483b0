"""`Sampler()(logits, sampling_metadata)`, as vLLM 0.24 to 0.28 and their plug-ins call it.

vLLM's own `forward` still applies its sparse edits and gathers log-probabilities. tokendraw takes
the passes over whole rows: the penalties, the filters and the draw."""

from __future__ import annotations

import copy
import dataclasses

import torch
from torch import Tensor
from vllm.triton_utils import HAS_TRITON
from vllm.v1.outputs import SamplerOutput
from vllm.v1.sample import sampler as engine
from vllm.v1.sample.logits_processor import MinPLogitsProcessor
from vllm.v1.sample.metadata import SamplingMetadata
from vllm.v1.sample.ops.topk_topp_sampler import apply_top_k_top_p

from .._adapters import announce, chosen_draw, hand_back, hand_back_failures
from .._options import Options
from .._sampling import edit_logits, sample

_stock_forward, _stock_sample = engine.Sampler.forward, engine.Sampler.sample
# Without Triton, vLLM filters with PyTorch, whose top-k keeps ties.
_RULES: Options = {"preset": "vllm", "rules": {"top_k_keeps_ties": not HAS_TRITON}}


def _penalties(metadata: SamplingMetadata) -> Options:
    if not getattr(metadata, "penalties_are_due", False):
        return {}
    return {
        "prompt": metadata.prompt_token_ids,
        "history": metadata.output_token_ids,
        "repetition_penalty": metadata.repetition_penalties,
        "frequency_penalty": metadata.frequency_penalties,
        "presence_penalty": metadata.presence_penalties,
    }


def _apply_penalties(logits: Tensor, metadata: SamplingMetadata) -> Tensor:
    options = _penalties(metadata)
    if not options:
        return logits
    try:
        return torch.from_numpy(edit_logits(logits, **(_RULES | options)))
    except ValueError:
        hand_back("vLLM", "penalties that are out of range")
        due = dataclasses.replace(metadata, no_penalties=False)
        return engine.Sampler.apply_penalties(logits, due, due.output_token_ids)


def _randomness(rows: int, generators: dict[int, torch.Generator]) -> Options:
    """Randomness from PyTorch's generators, so that seeds and a model's ranks behave as in vLLM."""
    uniforms = torch.rand(rows, dtype=torch.float64)
    for row, generator in generators.items():
        uniforms[row] = torch.rand((), dtype=torch.float64, generator=generator)
    if chosen_draw() == "gumbel":
        # The step's default would depend on whether any row has penalties, and so a history.
        return {"draw": "gumbel", "seed": (uniforms * 2**53).long(), "step": 0}
    return {"uniforms": uniforms}


def _prepare(
    logits: Tensor, metadata: SamplingMetadata, wants_processed: bool
) -> tuple[Tensor, Options]:
    """The logits to sample from, and the options that are still to be applied to them."""
    if metadata.all_greedy:
        if wants_processed:
            return _apply_penalties(logits, metadata), {"temperature": 0}
        return logits, {"temperature": 0, **_penalties(metadata)}
    is_random = metadata.temperature >= engine._SAMPLING_EPS
    filters: Options = {"top_k": metadata.top_k, "top_p": metadata.top_p}
    late = metadata.logitsprocs.argmax_invariant
    if not wants_processed and [type(step) for step in late] in ([], [MinPLogitsProcessor]):
        if late and late[0].min_p_count:
            filters["min_p"] = late[0].min_p_cpu[: len(logits)]
        temperature = metadata.temperature * is_random
        return logits, {"temperature": temperature, **filters, **_penalties(metadata)}
    # Late processors must see the penalised logits at their temperature. Spyre wraps even min-p.
    logits = _apply_penalties(logits, metadata)
    logits = logits / torch.where(is_random, metadata.temperature, 1)[:, None]
    for step in late:
        logits = step.apply(logits)
    if wants_processed:
        return apply_top_k_top_p(logits, metadata.top_k, metadata.top_p), {"temperature": is_random}
    return logits, {"temperature": is_random, **filters}


class Sampler(engine.Sampler):  # type: ignore[misc]
    def forward(
        self,
        logits: Tensor,
        sampling_metadata: SamplingMetadata,
        predict_bonus_token: bool = False,
        logprobs_mode_override: str | None = None,
    ) -> SamplerOutput:
        metadata = sampling_metadata
        thinking = metadata.thinking_budget_state_holder
        is_last_edit = thinking is None or not thinking.has_tracked_requests()
        can_defer = logits.is_cpu and is_last_edit and not predict_bonus_token
        kind = type(self)
        if kind.sample is not Sampler.sample or kind.apply_penalties is not Sampler.apply_penalties:
            hand_back("vLLM", f"the steps that {kind.__name__} overrides")
        elif can_defer and not metadata.no_penalties:
            metadata = copy.copy(metadata)
            metadata.no_penalties = metadata.penalties_are_due = True
        return _stock_forward(self, logits, metadata, predict_bonus_token, logprobs_mode_override)

    def sample(
        self,
        logits: Tensor,
        sampling_metadata: SamplingMetadata,
        logprobs_mode_override: str | None = None,
    ) -> tuple[Tensor, Tensor | None]:
        metadata, mode = sampling_metadata, logprobs_mode_override or self.logprobs_mode
        if not logits.is_cpu:
            hand_back("vLLM", f"logits on {logits.device.type}")
            tokens, processed = _stock_sample(self, logits, metadata, logprobs_mode_override)
            return tokens, processed
        announce("vLLM", chosen_draw())
        wants_logprobs = metadata.max_num_logprobs is not None or bool(metadata.logprob_token_ids)
        wants_processed = wants_logprobs and mode.startswith("processed")
        prepared, options = _prepare(logits, metadata, wants_processed)
        if not metadata.all_greedy:
            options |= _randomness(len(logits), metadata.generators)
        options |= {"tolerate_non_finite": True, "on_error": "status"}
        result = sample(prepared, **(_RULES | options))
        tokens = torch.from_numpy(result.tokens)
        if result.status.any():
            hand_back_failures("vLLM", result.status.tolist())
            seeded = {
                row: generator
                for row, generator in metadata.generators.items()
                if result.status[row]
            }
            theirs, _ = _stock_sample(
                self,
                _apply_penalties(logits.clone(), metadata),
                dataclasses.replace(metadata, generators=seeded),
                logprobs_mode_override,
            )
            tokens = torch.where(tokens < 0, theirs, tokens)
        if not wants_processed:
            return tokens, None
        return tokens, prepared if mode == "processed_logits" else self.compute_logprobs(prepared)


def replace_stock() -> None:
    """Patches vLLM's own class, so that subclasses and names already imported get tokendraw too."""
    engine.Sampler.forward, engine.Sampler.sample = Sampler.forward, Sampler.sample
