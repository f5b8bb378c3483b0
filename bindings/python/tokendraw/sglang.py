"""A sampler backend for SGLang on CPUs. Start it with TOKENDRAW_SGLANG=1. SGLang applies its
penalties, bias and grammar before this hook. "Stock" is SGLang's own code."""

from __future__ import annotations

import copy
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, cast
from weakref import WeakKeyDictionary

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from . import _native
from ._adapters import announce, chosen_draw, hand_back, hand_back_failures, say_untested
from ._errors import Error
from ._interfaces import changed_methods, installed_release, missing_from
from ._rows import PreparedCall, Row, RowsCall, row_for_an_engine, whole_rows_of
from ._sampling import Result, sample_in

if TYPE_CHECKING:
    from sglang.srt.layers.logits_processor import LogitsProcessorOutput
    from sglang.srt.managers.schedule_batch import ScheduleBatch
    from sglang.srt.server_args import ServerArgs

Tensors = tuple[Tensor | None, ...]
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
    from sglang.srt.model_executor.forward_batch_info import ForwardBatch
    from sglang.srt.sampling.sampling_batch_info import SamplingBatchInfo
except ImportError as error:
    raise _refusal_of([f"an import fails ({error})"]) from error

# ---- What is used of SGLang 1.0, so that a later release can be checked at start-up ----

_FORWARD = """self logits_output sampling_info return_logprob top_logprobs_nums token_ids_logprobs
    positions logprob_logits"""
_NAMES = (
    "get_exec", "register_sampler_backend", "SGLANG_RETURN_ORIGINAL_LOGPROB",
    "Sampler._sync_token_ids_across_tp", "Sampler._build_sampling_mask_output",
    "_SamplingMaskCapture",
)  # fmt: skip
_READ_FIELDS = (
    "temperatures", "top_ks", "top_ps", "min_ps", "sampling_seeds", "sampling_mask_batch_indices",
    "sampling_support_logprobs_capture_indices",
)  # fmt: skip
# SGLang serves these before its sampler, or they do not bear on a draw.
_OTHER_FIELDS = (
    "vocab_size", "device", "penalties", "watermark", "request_filtered_rows", "logit_bias",
    "grammars", "custom_params", "custom_logit_processors", "watermark_prefill", "facts",
    "sampling_mask_top_ks", "rids_int", "bootstrap_room_ids_int", "tokendraw_requests",
)  # fmt: skip


def _check_interface() -> None:
    changes = changed_methods(engine.Sampler, {"forward": _FORWARD}) + missing_from(engine, _NAMES)
    changes += missing_from(SamplingBatchInfo, _READ_FIELDS)
    changes += changed_methods(ForwardBatch, {"init_new": "batch ..."})
    if changes := changes + missing_from(logprob_processor, ["LogprobResult.write_output_to"]):
        raise _refusal_of(changes)


def _sets_new_fields(info: SamplingBatchInfo) -> bool:
    """Whether a field of a later release is set. It may change the draw, so SGLang must sample."""
    new = vars(info).keys() - {*_READ_FIELDS, *_OTHER_FIELDS}
    return any(getattr(info, name) is not getattr(type(info), name, None) for name in new)


# ---- The sampler ----


def _finite(logprobs: NDArray[np.float32] | None) -> Tensor:
    """Replaces -inf, which JSON cannot hold, with the lowest float, as SGLang does."""
    return torch.from_numpy(logprobs).clamp_(min=torch.finfo(torch.float32).min)


def _write_logprobs(
    result: Result,
    top_counts: list[int],
    ids: list[list[int] | None],
    output: LogitsProcessorOutput,
) -> None:
    written = logprob_processor.LogprobResult(token_logprobs=_finite(result.logprob))
    if any(top_counts):
        values, tokens = _finite(result.top_logprobs), torch.from_numpy(result.top_ids)
        written.top_logprobs_val = [values[row, :n] for row, n in enumerate(top_counts)]
        written.top_logprobs_idx = [_padded(tokens[row, :n]) for row, n in enumerate(top_counts)]
    if result.id_logprobs is not None:
        values = _finite(result.id_logprobs)
        written.token_ids_logprobs_idx = [row_ids or [] for row_ids in ids]
        written.token_ids_logprobs_val = [
            values[row, : len(row_ids or [])] for row, row_ids in enumerate(ids)
        ]
    written.write_output_to(output)


def _padded(top_ids: Tensor) -> Tensor:
    """Replaces each -1. Where a grammar leaves too few tokens, SGLang lists masked ones, once."""
    missing = top_ids < 0
    if missing.any():
        spare = torch.arange(len(top_ids))
        top_ids[missing] = spare[~torch.isin(spare, top_ids)][: int(missing.sum())]
    return top_ids


_OPTIONS = ("temperature", "top_k", "top_p", "min_p", "seed")
# Each request's settings and sampler, for as long as SGLang holds the request.
_samplers: WeakKeyDictionary[object, tuple[dict[str, object], Row]] = WeakKeyDictionary()


def _name_requests(stock: Callable[..., ForwardBatch]) -> Callable[..., ForwardBatch]:
    """Wraps `init_new` to note a batch's requests: SGLang gives its sampler only their settings."""

    def init_new(batch: ScheduleBatch, *arguments: object, **keywords: object) -> ForwardBatch:
        made = stock(batch, *arguments, **keywords)
        if made.sampling_info is not None:
            made.sampling_info.tokendraw_requests = list(batch.reqs)
        return made

    return init_new


def _sampler_of(request: object, settings: dict[str, object], vocab: int) -> Row:
    """The request's Row. Its settings change when a seeded request joins: SGLang then seeds all."""
    kept = None if request is None else _samplers.get(request)
    if kept and kept[0] == settings:
        return kept[1]
    options = settings | {"preset": "sglang", "draw": chosen_draw(), "tolerate_non_finite": True}
    # SGLang's top-k is 2^30 for none. As a first cut, that would list the whole row.
    if cast(int, settings["top_k"]) >= vocab:
        options["top_k"] = 0
    if "seed" not in options:  # from PyTorch's generator, which the ranks of one model seed alike
        options["seed"] = int(torch.randint(2**62, ()))
    if engine.SGLANG_RETURN_ORIGINAL_LOGPROB:
        options["logprobs_mode"] = "raw"
    row = row_for_an_engine(options)
    if request is not None:
        _samplers[request] = settings, row
    return row


class _Batch:
    """The running requests' samplers. A seeded request's step is its position."""

    def __init__(self, logits: Tensor, tensors: Tensors, requests: list[object]) -> None:
        self.tensors, self.requests = tensors, requests
        self.arrays = [tensor.numpy() for tensor in tensors if tensor is not None]
        self.values = [array.tobytes() for array in self.arrays]
        table = list(zip(*(array.reshape(-1).tolist() for array in self.arrays), strict=True))
        # A table that SGLang has made up or padded is not the requests' own.
        owners = requests if len(requests) == len(table) else [None] * len(table)
        rows = [
            _sampler_of(owner, dict(zip(_OPTIONS, values, strict=False)), logits.shape[-1])
            for owner, values in zip(owners, table, strict=True)
        ]
        self.call = PreparedCall(logits, rows)
        self.steps: list[int] = []  # of the next draws, if no row has failed

    def is_of(self, tensors: Tensors, requests: list[object]) -> bool:
        is_same = requests == self.requests and all(map(operator.is_, tensors, self.tensors))
        return is_same and [array.tobytes() for array in self.arrays] == self.values


class TokendrawSampler(engine.Sampler):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self._batch: _Batch | None = None
        if _IS_UNTESTED:
            say_untested("SGLang", _version)
        announce("SGLang", chosen_draw())

    def _draw(
        self, logits: Tensor, info: SamplingBatchInfo, positions: Tensor, wanted: dict[str, object]
    ) -> Result:
        seeds = info.sampling_seed if _IS_BEFORE_1 else info.sampling_seeds
        tensors = info.temperatures, info.top_ks, info.top_ps, info.min_ps, seeds
        batch, requests = self._batch, getattr(info, "tokendraw_requests", [])
        if batch is None or not batch.is_of(tensors, requests):
            batch = self._batch = _Batch(logits, tensors, requests)
        if seeds is not None:
            steps = positions.tolist()
            if steps != batch.steps:
                for row, step in zip(batch.call.rows, steps, strict=True):
                    row.step = step
            batch.steps = [step + 1 for step in steps]
        draw = _native.Context.draw  # SGLang keeps the history
        if not wanted:
            return Result(batch.call.tokens(draw, logits), batch.call.status)
        call = RowsCall(logits, {})
        call.rows, call.faults, call.wants_status = batch.call.rows, batch.call.faults, True
        return sample_in(call, wanted, draw)

    def _stock_forward(self, *arguments: object, **keywords: object) -> Tensor:
        with engine.get_exec().kernel.override(sampling_backend="pytorch"):
            return super().forward(*arguments, **keywords)

    def _merge_with_stock(
        self,
        rows: Tensor,
        tokens: Tensor,
        logits: Tensor,
        output: LogitsProcessorOutput,
        info: SamplingBatchInfo,
        *rest: object,
    ) -> None:
        """Lets SGLang draw for `rows`. It sees zeros in the others, where a NaN would stop it."""
        theirs, info = copy.copy(output), copy.copy(info)
        theirs.next_token_logits = torch.where(rows[:, None], logits, 0)
        info.sampling_mask_batch_indices = None
        if _IS_BEFORE_1:
            info.has_custom_logit_processor = False  # the processors have run
        tokens[rows] = self._stock_forward(theirs, info, *rest).long()[rows]
        for name in ("logprobs", "top_logprobs_val", "top_logprobs_idx", "token_ids_logprobs_val"):
            ours, stock = (getattr(each, f"next_token_{name}") for each in (output, theirs))
            for row in rows.nonzero().view(-1).tolist() if ours is not None else ():
                ours[row] = stock[row]

    def _sampling_masks(self, logits: Tensor, tokens: Tensor, info: SamplingBatchInfo) -> object:
        """The distributions that were drawn from, which SGLang packs."""
        assert self._batch is not None
        indices = info.sampling_mask_batch_indices
        rows = [self._batch.call.rows[row] for row in indices.tolist()]
        probs = whole_rows_of(_native.Context.sample, logits[indices], rows)
        capture = engine._SamplingMaskCapture(
            weights=torch.from_numpy(probs),
            token_ids=None,
            selected_weight=None,
            batch_rows=indices,
        )
        return self._build_sampling_mask_output(
            tokens, capture, info.sampling_support_logprobs_capture_indices
        )

    def forward(
        self,
        logits_output: LogitsProcessorOutput,
        sampling_info: SamplingBatchInfo,
        return_logprob: bool,
        top_logprobs_nums: list[int],
        token_ids_logprobs: list[object],
        positions: Tensor,
        *,
        logprob_logits: Tensor | None = None,
    ) -> Tensor:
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
        wanted: dict[str, object] = {}
        if return_logprob:
            # A table of ids is for the prompt's positions alone.
            ids = [row_ids if isinstance(row_ids, list) else None for row_ids in token_ids_logprobs]
            wanted["logprobs"] = max(top_logprobs_nums, default=0)
            wanted["logprob_ids"] = ids if any(row_ids is not None for row_ids in ids) else None
        result = self._draw(logits, info, positions, wanted)
        tokens = torch.from_numpy(result.tokens)
        if return_logprob:
            _write_logprobs(result, top_logprobs_nums, ids, logits_output)

        if any(result.status.tolist()):
            hand_back_failures("SGLang", result.status.tolist())
            assert self._batch is not None
            self._batch.steps = []  # a failed row has not taken its step
            left = tokens < 0
            # On a row with no finite logit SGLang's draw raises, and its greedy choice does not.
            is_empty = ~logits.isfinite().any(-1) & left
            tokens[is_empty] = logits[is_empty].argmax(-1)
            self._merge_with_stock(left & ~is_empty, tokens, logits, logits_output, info, *rest)
        self._sync_token_ids_across_tp(tokens, info)
        if info.sampling_mask_batch_indices is not None:
            logits_output.sampling_mask_output = self._sampling_masks(logits, tokens, info)
        return tokens


def _choose_tokendraw(server_args: ServerArgs, previous: Callable[[ServerArgs], object]) -> None:
    previous(server_args)
    device = resolving_view(server_args).device
    if device != "cpu":
        raise Error(f"tokendraw supports {SUPPORTED}, not --device {device}")
    declare_resolution(server_args, "tokendraw", sampling_backend="tokendraw")


def install() -> None:
    chosen_draw()  # a bad TOKENDRAW_DRAW stops start-up
    if not _IS_BEFORE_1:
        _check_interface()
    ForwardBatch.init_new = staticmethod(_name_requests(ForwardBatch.init_new))
    engine.register_sampler_backend("tokendraw", TokendrawSampler)
    # This is the last of SGLang's start-up hooks that set the backend. Each would choose PyTorch's.
    register_resolution_hook("handle_deterministic_inference")(_choose_tokendraw)
