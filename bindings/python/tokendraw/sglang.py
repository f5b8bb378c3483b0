"""A sampler backend for SGLang on CPUs. Start it with TOKENDRAW_SGLANG=1 and
`--sampling-backend tokendraw`. SGLang applies its penalties, bias and grammar before this hook."""

from __future__ import annotations

import logging
from typing import Any

import torch
from sglang.srt.layers import sampler as engine
from sglang.srt.layers.logprob_processor import LogprobResult

from . import Error, Result, RowError, sample

_logger = logging.getLogger(__name__)


def _finite(logprobs: Any) -> Any:
    """SGLang returns the lowest float in place of -inf, which JSON cannot hold."""
    return torch.from_numpy(logprobs).clamp_(min=torch.finfo(torch.float32).min)


def _write_logprobs(result: Result, top_counts: list[int], ids: list[Any], output: Any) -> None:
    written = LogprobResult(token_logprobs=_finite(result.logprob))
    if any(top_counts):
        values, tokens = _finite(result.top_logprobs), torch.from_numpy(result.top_ids)
        written.top_logprobs_val = [values[row, :n] for row, n in enumerate(top_counts)]
        written.top_logprobs_idx = [
            tokens[row, :n].clamp(min=0) for row, n in enumerate(top_counts)
        ]
    if result.id_logprobs is not None:
        values = _finite(result.id_logprobs)
        written.token_ids_logprobs_idx = [own or [] for own in ids]
        written.token_ids_logprobs_val = [
            values[row, : len(own or [])] for row, own in enumerate(ids)
        ]
    written.write_output_to(output)


class TokendrawSampler(engine.Sampler):  # type: ignore[misc]
    def forward(
        self,
        logits_output: Any,
        sampling_info: Any,
        return_logprob: bool,
        top_logprobs_nums: list[int],
        token_ids_logprobs: list[Any],
        positions: Any,
        *,
        logprob_logits: Any = None,
    ) -> Any:
        info = sampling_info
        if logprob_logits is not None or info.sampling_mask_batch_indices is not None:
            raise Error(
                "tokendraw's sampler does not support watermarks or returned sampling masks"
            )
        if self.rl_on_policy_target is not None:
            raise Error("tokendraw's sampler does not support rl_on_policy_target")
        options: dict[str, Any] = {
            "preset": "sglang",
            "temperature": info.temperatures.view(-1),
            "top_k": info.top_ks,
            "top_p": info.top_ps,
            "min_p": info.min_ps,
        }
        if info.sampling_seed is not None:
            options |= {"seed": info.sampling_seed, "step": positions}
        else:  # from PyTorch's generator, which the ranks of one model seed alike
            options["seed"] = int(torch.randint(2**62, ()))
        if return_logprob:
            options["logprobs"] = max(top_logprobs_nums)
            options["logprobs_mode"] = "raw" if engine.SGLANG_RETURN_ORIGINAL_LOGPROB else None
            if any(ids is not None for ids in token_ids_logprobs):
                options["logprob_ids"] = token_ids_logprobs

        logits = self._preprocess_logits(logits_output.next_token_logits, info)
        result = sample(logits, tolerate_non_finite=True, on_error="status", **options)
        if result.status.any():
            # SGLang cannot fail one request from here, and an exception would stop the engine.
            _logger.error("%s; token 0 stands in", RowError(result.status))
        if return_logprob:
            _write_logprobs(result, top_logprobs_nums, token_ids_logprobs, logits_output)
        tokens = torch.from_numpy(result.tokens).clamp_(min=0)
        self._sync_token_ids_across_tp(tokens, info)
        return tokens


def install() -> None:
    engine.register_sampler_backend("tokendraw", TokendrawSampler)
