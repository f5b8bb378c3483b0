"""A sampler backend for SGLang on CPUs. Start it with TOKENDRAW_SGLANG=1. SGLang applies its
penalties, bias and grammar before this hook."""

from __future__ import annotations

import copy
from typing import Any

import torch

from ._adapters import announce, chosen_draw, hand_back, hand_back_failures, say_untested
from ._errors import Error
from ._interfaces import changed_methods, installed_release, missing_from
from ._sampling import Result, sample

SUPPORTED = "SGLang 0.5.23 and 1.0, with --device cpu"

_version, _numbers = installed_release("sglang")
_IS_BEFORE_1, _IS_UNTESTED = _numbers < (1,), _numbers > (1, 0, 1)
if _IS_BEFORE_1 and _numbers != (0, 5, 23):
    raise Error(f"tokendraw supports {SUPPORTED}, not SGLang {_version}")


def _refusal_of(changes: list[str]) -> Error:
    found = f"SGLang {_version}, in which {' and '.join(changes)}"
    return Error(f"tokendraw supports {SUPPORTED}, not {found}")


try:
    from sglang.srt.arg_groups.overrides import declare_resolution, resolving_view
    from sglang.srt.arg_groups.resolution_hooks import register_resolution_hook
    from sglang.srt.layers import logprob_processor
    from sglang.srt.layers import sampler as engine
    from sglang.srt.sampling.sampling_batch_info import SamplingBatchInfo
except ImportError as error:
    raise _refusal_of([f"an import fails ({error})"]) from error

# ---- What is used of SGLang 1.0, so that a later release can be checked at start-up ----

_FORWARD = """self logits_output sampling_info return_logprob top_logprobs_nums token_ids_logprobs
    positions logprob_logits"""
_NAMES = (
    "get_exec", "register_sampler_backend", "SGLANG_RETURN_ORIGINAL_LOGPROB",
    "Sampler._sync_token_ids_across_tp",
)  # fmt: skip
_READ_FIELDS = (
    "temperatures", "top_ks", "top_ps", "min_ps", "sampling_seeds", "sampling_mask_batch_indices",
)  # fmt: skip
# SGLang serves these before its sampler, or they do not bear on a draw.
_OTHER_FIELDS = (
    "vocab_size", "device", "penalties", "watermark", "request_filtered_rows", "logit_bias",
    "grammars", "custom_params", "custom_logit_processors", "watermark_prefill", "facts",
    "sampling_support_logprobs_capture_indices", "sampling_mask_top_ks", "rids_int",
    "bootstrap_room_ids_int",
)  # fmt: skip


def _check_interface() -> None:
    changes = changed_methods(engine.Sampler, {"forward": _FORWARD}) + missing_from(engine, _NAMES)
    changes += missing_from(SamplingBatchInfo, _READ_FIELDS)
    if changes := changes + missing_from(logprob_processor, ["LogprobResult.write_output_to"]):
        raise _refusal_of(changes)


def _sets_new_fields(info: Any) -> bool:
    """A later release's field may change the distribution, so SGLang must apply it."""
    new = vars(info).keys() - {*_READ_FIELDS, *_OTHER_FIELDS}
    return any(getattr(info, name) is not getattr(type(info), name, None) for name in new)


# ---- The sampler ----


def _finite(logprobs: Any) -> Any:
    """SGLang returns the lowest float in place of -inf, which JSON cannot hold."""
    return torch.from_numpy(logprobs).clamp_(min=torch.finfo(torch.float32).min)


def _write_logprobs(result: Result, top_counts: list[int], ids: list[Any], output: Any) -> None:
    written = logprob_processor.LogprobResult(token_logprobs=_finite(result.logprob))
    if any(top_counts):
        values, tokens = _finite(result.top_logprobs), torch.from_numpy(result.top_ids)
        written.top_logprobs_val = [values[row, :n] for row, n in enumerate(top_counts)]
        written.top_logprobs_idx = [_padded(tokens[row, :n]) for row, n in enumerate(top_counts)]
    if result.id_logprobs is not None:
        values = _finite(result.id_logprobs)
        written.token_ids_logprobs_idx = [own or [] for own in ids]
        written.token_ids_logprobs_val = [
            values[row, : len(own or [])] for row, own in enumerate(ids)
        ]
    written.write_output_to(output)


def _padded(top_ids: Any) -> Any:
    """Where a grammar leaves too few tokens, SGLang lists masked ones, each once."""
    missing = top_ids < 0
    if missing.any():
        spare = torch.arange(len(top_ids))
        top_ids[missing] = spare[~torch.isin(spare, top_ids)][: int(missing.sum())]
    return top_ids


def _options(info: Any, positions: Any) -> dict[str, Any]:
    options = {
        "preset": "sglang",
        "temperature": info.temperatures.view(-1),
        "top_k": info.top_ks,
        "top_p": info.top_ps,
        "min_p": info.min_ps,
        "draw": chosen_draw(),
    }
    seeds = info.sampling_seed if _IS_BEFORE_1 else info.sampling_seeds
    if seeds is None:  # from PyTorch's generator, which the ranks of one model seed alike
        return options | {"seed": int(torch.randint(2**62, ()))}
    return options | {"seed": seeds, "step": positions}


class TokendrawSampler(engine.Sampler):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        if _IS_UNTESTED:
            say_untested("SGLang", _version)
        announce("SGLang", chosen_draw())

    def _stock_forward(self, *arguments: Any, **keywords: Any) -> Any:
        with engine.get_exec().kernel.override(sampling_backend="pytorch"):
            return super().forward(*arguments, **keywords)

    def _merge_with_stock(
        self, rows: Any, tokens: Any, logits: Any, output: Any, info: Any, *rest: Any
    ) -> None:
        """Lets SGLang draw for `rows`. It sees zeros in the others, where a NaN would stop it."""
        theirs, info = copy.copy(output), copy.copy(info)
        theirs.next_token_logits = torch.where(rows[:, None], logits, 0)
        if _IS_BEFORE_1:
            info.has_custom_logit_processor = False  # they have run
        tokens[rows] = self._stock_forward(theirs, info, *rest).long()[rows]
        output.sampling_mask_output = theirs.sampling_mask_output
        for name in ("logprobs", "top_logprobs_val", "top_logprobs_idx", "token_ids_logprobs_val"):
            own, stock = (getattr(each, f"next_token_{name}") for each in (output, theirs))
            for row in rows.nonzero().view(-1).tolist() if own is not None else ():
                own[row] = stock[row]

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
        info, logits = sampling_info, logits_output.next_token_logits
        rest = (return_logprob, top_logprobs_nums, token_ids_logprobs, positions)
        if logprob_logits is not None or self.rl_on_policy_target is not None:
            hand_back("SGLang", "watermarks and rl_on_policy_target")
            return self._stock_forward(logits_output, info, *rest, logprob_logits=logprob_logits)
        if _IS_UNTESTED and _sets_new_fields(info):
            hand_back("SGLang", "the steps that use a setting which is new in this release")
            return self._stock_forward(logits_output, info, *rest)
        if _IS_BEFORE_1:
            logits = self._preprocess_logits(logits, info)
        options = _options(info, positions)
        if return_logprob:
            # A table of ids is for the prompt's positions alone.
            ids = [own if isinstance(own, list) else None for own in token_ids_logprobs]
            options["logprobs"] = max(top_logprobs_nums, default=0)
            options["logprobs_mode"] = "raw" if engine.SGLANG_RETURN_ORIGINAL_LOGPROB else None
            options["logprob_ids"] = ids if any(own is not None for own in ids) else None
        result = sample(logits, tolerate_non_finite=True, on_error="status", **options)
        tokens = torch.from_numpy(result.tokens)
        if return_logprob:
            _write_logprobs(result, top_logprobs_nums, ids, logits_output)

        if result.status.any() or info.sampling_mask_batch_indices is not None:
            hand_back_failures("SGLang", result.status.tolist())
            left = tokens < 0
            if info.sampling_mask_batch_indices is not None:
                hand_back("SGLang", "requests with return_sampling_mask")
                left[info.sampling_mask_batch_indices] = True
            # On a row with no finite logit SGLang's draw raises, and its greedy choice does not.
            is_empty = ~logits.isfinite().any(-1) & (tokens < 0)
            tokens[is_empty] = logits[is_empty].argmax(-1)
            self._merge_with_stock(left & ~is_empty, tokens, logits, logits_output, info, *rest)
        self._sync_token_ids_across_tp(tokens, info)
        return tokens


def _choose_tokendraw(server_args: Any, previous: Any) -> None:
    previous(server_args)
    device = resolving_view(server_args).device
    if device != "cpu":
        raise Error(f"tokendraw supports {SUPPORTED}, not --device {device}")
    declare_resolution(server_args, "tokendraw", sampling_backend="tokendraw")


def install() -> None:
    chosen_draw()  # a bad one stops start-up
    if not _IS_BEFORE_1:
        _check_interface()
    engine.register_sampler_backend("tokendraw", TokendrawSampler)
    # The last of the steps that set the backend. Each would choose PyTorch's.
    register_resolution_hook("handle_deterministic_inference")(_choose_tokendraw)
