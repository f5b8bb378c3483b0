"""A call whose logits are on a CUDA device. The host reads the options, as for any other call."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .. import _native
from .._arrays import BF16, F16, F32, count_rows, measured
from .._call import Call, faults_under
from .._errors import Error, integer_in
from .._params import Params
from .._sampling import plan_sample, plan_whole_rows
from .._scores import plan_score
from .._shapes import Shape
from .._values import check_length
from ._host import on_host, pinned
from ._library import cuda_library
from ._resident import Resident, ints_on, resident_options
from ._upload import upload

_DTYPES = {torch.float32: F32, torch.float16: F16, torch.bfloat16: BF16}
_MOST_WORKSPACE = 1 << 29  # bytes; a larger batch goes in turns
# With these alone, no row can need the host.
_SERVED = {
    "temperature", "top_k", "top_p", "min_p", "min_keep", "order", "draw", "seed", "step",
    "uniforms", "repetition_penalty", "frequency_penalty", "presence_penalty", "penalty_window",
    "prompt", "history", "logit_bias", "allowed", "banned", "bitmask", "mask", "preset", "rules",
    "logprobs_mode", "tolerate_non_finite", "rows", "vocab_size", "threads", "on_error",
}  # fmt: skip
# Where a result's name is not that of its field in tkd_outputs.
_OUTPUT_OF = {
    "logprob": "logprobs", "rank": "ranks", "id_logprobs": "query_logprobs",
    "kept_count": "kept_counts",
}  # fmt: skip


def why_not_on_device(logits: Tensor, options: Mapping[str, Any]) -> str | None:
    if not logits.is_cuda or torch.version.hip:
        return f"it has no kernels for {'ROCm' if logits.is_cuda else logits.device.type}"
    if cuda_library() is None:
        return "it was built without -Dcuda=enabled"
    if options.get("preprocessors") or options.get("backend") is not None:
        return "`preprocessors` and `backend` are for the CPU"
    if not logits.is_floating_point() or logits.layout is not torch.strided:
        return "its kernels read only dense tensors of floats"
    return None


class DeviceCall(Call):
    def __init__(self, logits: Tensor, options: Mapping[str, Any]) -> None:
        with torch.cuda.device(logits.device):
            if torch.cuda.is_current_stream_capturing():
                raise Error("a CUDA graph cannot capture tokendraw.torch: capture tkd_cuda_sample")
        if options.get("threads") is not None:
            integer_in("threads", options["threads"], 0, _native.MAX_THREADS)
        count_rows(tuple(logits.shape))
        logits = logits.detach() if logits.dtype in _DTYPES else logits.detach().float()
        self.tensor = logits if logits.stride(-1) == 1 else logits.contiguous()
        self.device, self.shape = logits.device, tuple(logits.shape[:-1])
        self.vocab = self.padded_vocab = logits.shape[-1]
        if options.get("vocab_size") is not None:
            self.vocab = integer_in("vocab_size", options["vocab_size"], 1, self.padded_vocab)
        self.sources: Tensor | None = None  # of the call's rows, if they are chosen
        if options.get("rows") is not None:
            rows, shape = measured("rows", options["rows"])
            check_length("rows", math.prod(shape), _native.MAX_ROWS)
            self.sources, self.shape = ints_on(self.device, "rows", rows), shape
        self.faults = faults_under(options.get("on_error"))
        self.may_need_host = any(options[name] is not None for name in options.keys() - _SERVED)
        self.staying = (
            {} if self.may_need_host else resident_options(options, self.device, self.vocab)
        )
        self.options = on_host(
            {name: options[name] for name in options if name not in {"rows", *self.staying}}
        )

    def params(self, shape: Shape) -> Params:
        params = super().params(shape)
        self.resident = Resident(params, self.staying)
        return params

    def _row_pointers(self) -> NDArray[np.int64]:
        """So the rows may lie in any way, as in `logits[:, :-1]`."""
        logits = self.tensor
        pointers = np.array([logits.data_ptr()], np.int64)
        for size, stride in zip(logits.shape[:-1], logits.stride(), strict=False):
            pointers = np.add.outer(pointers, np.arange(size) * (stride * logits.element_size()))
        return pointers.reshape(-1)

    def prepare(
        self, params: Params, outputs: dict[str, Any], scored: Tensor | None
    ) -> tuple[dict[str, Tensor], Callable[[], None]]:
        """The arrays of `outputs` on the device, and a function that only enqueues the kernels."""
        arrays = {
            name: torch.empty(
                value.shape, dtype=getattr(torch, value.dtype.name), device=self.device
            )
            for name, value in outputs.items()
            if isinstance(value, np.ndarray)
        }
        if not params.rows:
            return arrays, lambda: None
        if "top_wanted" in outputs:
            arrays["top_wanted"].copy_(pinned(outputs["top_wanted"]), non_blocking=True)
        if self.faults.found:
            params.spoil_faulty_rows()
        library, pointers = cuda_library(), self._row_pointers()
        assert library is not None
        sets, table = upload(params, self.resident, pointers, self.device)
        batch = {"dtype": _DTYPES[self.tensor.dtype], "rows": len(pointers), "vocab": self.vocab}
        batch |= {"stride": self.vocab, "row_pointers": table, "params_count": len(params.array)}
        if self.sources is not None:
            batch |= {"row_indices": self.sources.data_ptr(), "row_index_count": params.rows}
        size = min(library.workspace_bytes(params.rows, self.vocab), _MOST_WORKSPACE)
        workspace = torch.empty(size, dtype=torch.uint8, device=self.device)

        def enqueue() -> None:
            with torch.cuda.device(self.device):
                library.enqueue(
                    torch.cuda.current_stream(self.device).cuda_stream,
                    (workspace.data_ptr(), size),
                    batch | {"params": sets.data_ptr()},
                    outputs | {name: array.data_ptr() for name, array in arrays.items()},
                    None if scored is None else scored.data_ptr(),
                )

        return arrays, enqueue

    def _on_host(self, rows: NDArray[np.intp]) -> Call:
        """A call with copies of these rows alone."""
        sources = rows if self.sources is None else self.sources.cpu().numpy().reshape(-1)[rows]
        table = self.tensor.reshape(-1, self.padded_vocab)
        is_inside = (sources >= 0) & (sources < len(table))
        copies = table[torch.from_numpy(sources[is_inside]).to(self.device)].cpu()
        places = np.where(is_inside, is_inside.cumsum() - 1, -1)
        options = {"vocab_size": self.vocab, "threads": self.options.get("threads")}
        return Call(copies, options | {"rows": places, "on_error": "status"})

    def _serve_from_host(
        self, rows: NDArray[np.intp], params: Params, outputs: dict[str, Any],
        arrays: dict[str, Tensor], scored: Tensor | None,
    ) -> None:  # fmt: skip
        def by_row(array: Any) -> Any:
            return array.reshape(params.rows, math.prod(array.shape) // params.rows)

        call = self._on_host(rows)
        own = {name: by_row(outputs[name])[rows] for name in arrays}
        given = None if scored is None else {"tokens": by_row(scored.cpu().numpy())[rows]}
        kind = "sample" if scored is None else "score"
        call.run(kind, params.chosen(rows, call.faults), own["status"], outputs | own, given)
        places = torch.from_numpy(rows).to(self.device)
        for name, array in arrays.items():
            by_row(array)[places] = torch.from_numpy(own[name]).to(self.device)

    def settle(
        self,
        params: Params,
        outputs: dict[str, Any],
        arrays: dict[str, Tensor],
        scored: Tensor | None,
    ) -> None:
        """Waits for the stream, but only if the host has something to do with the statuses."""
        if self.faults.is_status_wanted and not (self.may_need_host or self.faults.found):
            return
        status = arrays["status"].cpu().numpy()
        if len(refused := np.flatnonzero(status == _native.STATUSES["NOT_ON_GPU"])):
            self._serve_from_host(refused, params, outputs, arrays, scored)
            status = arrays["status"].cpu().numpy()
        if status.any():
            self.report_failures(params, status)
            arrays["status"].copy_(torch.from_numpy(status))


def _blank_unwanted(arrays: dict[str, Tensor]) -> None:
    """The kernels leave alone what lies past a row's own number of top tokens."""
    ids = arrays["top_ids"]
    wanted = arrays["top_wanted"].reshape(*ids.shape[:-1], 1)
    is_unwanted = torch.arange(ids.shape[-1], device=ids.device) >= wanted
    ids.masked_fill_(is_unwanted, -1)
    arrays["top_logprobs"].masked_fill_(is_unwanted, -math.inf)


def run_on_device(
    kind: str, call: DeviceCall, arguments: list[Any], fields: list[str]
) -> list[Tensor]:
    scored = None
    if kind == "score":
        tokens, shape = measured("tokens", *arguments)
        params, outputs = plan_score(call, shape)
        scored = ints_on(call.device, "tokens", tokens)
    elif kind == "sample":
        params, outputs = plan_sample(call, *on_host(arguments))
    else:
        params, outputs = plan_whole_rows(call)
    arrays, enqueue = call.prepare(params, outputs, scored)
    enqueue()
    call.settle(params, outputs, arrays, scored)
    if "top_wanted" in arrays:
        _blank_unwanted(arrays)
    results = {field: arrays[_OUTPUT_OF.get(field, field)] for field in fields}
    return [
        each if field == "status" or each.is_floating_point() else each.long()
        for field, each in results.items()
    ]
