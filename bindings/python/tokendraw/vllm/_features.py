"""vLLM's thinking budgets, watermarks and processed logits, in tokendraw's terms."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from vllm import SamplingParams

from .._native import MAX_WATERMARK_WIDTH, Context
from .._rows import Row, whole_rows_of

_WATERMARK_MEMORY = "single_turn", 8192  # vLLM's defaults, which tokendraw's watermark has


def thinking_options(sampler: Any, params: SamplingParams) -> dict[str, object] | None:
    """None where vLLM forces something that does not end as the model's own thinking does."""
    state = sampler.thinking_budget_state
    if not state.enabled or params.thinking_token_budget is None:
        return {}
    start, forced, end = (
        np.asarray(getattr(state, f"{name}_token_ids")).tolist()
        for name in ("reasoning_start", "reasoning_end", "natural_reasoning_end")
    )
    if forced[-len(end) :] != end:
        return None
    return {
        "thinking_budget": params.thinking_token_budget,
        "thinking_start": start,
        "thinking_message": forced[: -len(end)],
        "thinking_end": end,
    }


def watermark_options(sampler: Any, params: SamplingParams) -> dict[str, object] | None:
    """None for a scheme or a setting that tokendraw lacks."""
    marker = getattr(sampler, "watermarker", None)
    if marker is None or not params.watermarking or params.temperature == 0:
        return {}
    memory = tuple(
        getattr(sampler, f"deduplicate_contexts{end}", None) for end in ("", "_max_history")
    )
    is_ours = (
        type(marker).__name__ == "GumbelWatermarker"
        and getattr(marker.prf, "version", None) == "philox4x32-10-v1"
        and marker.context_width <= MAX_WATERMARK_WIDTH
        and memory == _WATERMARK_MEMORY
    )
    return (
        {"watermark_key": marker.prf.key, "watermark_width": marker.context_width}
        if is_ours
        else None
    )


def processed_logits(
    logits: Tensor, rows: Sequence[Row], params: Sequence[SamplingParams]
) -> Tensor:
    """The logits after the edits and the temperature, with -inf for the tokens that are cut."""
    edited = whole_rows_of(Context.edit_logits, logits, rows)
    cut = [
        index for index, each in enumerate(params) if each.top_k > 0 or each.top_p < 1 or each.min_p
    ]
    if cut:
        probs = whole_rows_of(Context.sample, logits[cut], [rows[index] for index in cut])
        edited[cut] = np.where(probs > 0, edited[cut], -np.inf)
    edited /= np.array([[each.temperature or 1] for each in params], np.float32)
    return torch.from_numpy(edited)
