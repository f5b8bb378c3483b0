"""A call whose logits are on a CUDA device. The host reads the options, as for any other call."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .. import _native
from .._call import Call
from .._convert.arrays import measured
from .._convert.logits import check_logits_shape, tensor_dtypes
from .._errors import Error
from .._params import Params
from .._sampling import plan_sample, plan_score, plan_whole_rows
from .._schema import FILTER_STEPS, OUTPUTS, Fields, Shape
from ._host import on_host, pinned
from ._library import cuda_library
from ._resident import Resident, ints_on, resident_options
from ._upload import upload

_MOST_WORKSPACE = 1 << 29  # bytes; a larger batch goes in turns
# With these alone, and an order of filters, no row can need the host.
_SERVED = {
    "temperature", "top_k", "top_p", "min_p", "min_keep", "draw", "seed", "step",
    "uniforms", "repetition_penalty", "frequency_penalty", "presence_penalty", "penalty_window",
    "prompt", "history", "logit_bias", "allowed", "banned", "bitmask", "mask", "preset", "rules",
    "logprobs_mode", "tolerate_non_finite", "rows", "vocab_size", "threads", "on_error",
}  # fmt: skip


def _may_need_host(options: Mapping[str, object]) -> bool:
    others = {name for name in options.keys() - _SERVED if options[name] is not None}
    order = options.get("order")
    if isinstance(order, list | tuple) and all(step in FILTER_STEPS for step in order):
        others.remove("order")
    return bool(others)


def dtype_of(result: str) -> torch.dtype:
    return getattr(torch, OUTPUTS[result].dtype.__name__) if result in OUTPUTS else torch.float32


def why_not_on_device(logits: Tensor, options: Mapping[str, object]) -> str | None:
    if not logits.is_cuda or torch.version.hip:
        return f"it has no kernels for {'ROCm' if logits.is_cuda else logits.device.type}"
    if cuda_library() is None:
        return "it was built without -Dcuda=enabled"
    if options.get("preprocessors") or any(
        options.get(name) is not None for name in ("grammar", "backend")
    ):
        return "`preprocessors`, `grammar` and `backend` are for the CPU"
    if not logits.is_floating_point() or logits.layout is not torch.strided:
        return "its kernels read only dense tensors of floats"
    return None


class _Fallback(Call):
    """For the rows that the device refuses. The device's call reports every failure."""

    def fail(self, function: Callable[..., bool], params: Params, results: Fields) -> None:
        pass


class DeviceCall(Call):
    def __init__(self, logits: Tensor, options: Mapping[str, object]) -> None:
        with torch.cuda.device(logits.device):
            if torch.cuda.is_current_stream_capturing():
                raise Error("a CUDA graph cannot capture tokendraw.torch: capture tkd_cuda_sample")
        check_logits_shape(tuple(logits.shape))
        logits = logits.detach() if logits.dtype in tensor_dtypes() else logits.detach().float()
        self.tensor = logits if logits.stride(-1) == 1 else logits.contiguous()
        self.device, self.shape, self.options = logits.device, tuple(logits.shape[:-1]), options
        self.vocab = self.padded_vocab = logits.shape[-1]
        rows = self.read_call_options()
        self.sources = None if rows is None else ints_on(self.device, "rows", rows)
        self.may_need_host = _may_need_host(options)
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
        self, params: Params, outputs: Fields, scored: Tensor | None
    ) -> tuple[dict[str, Tensor], Callable[[], None]]:
        """The arrays of `outputs` on the device, and a function that only enqueues the kernels."""
        arrays = {
            name: torch.empty(
                value.shape,
                dtype=torch.float32 if value.dtype.kind == "f" else torch.int32,
                device=self.device,
            )
            for name, value in outputs.items()
            if isinstance(value, np.ndarray)
        }
        sizes = {name: value for name, value in outputs.items() if isinstance(value, int)}
        if not params.rows:
            return arrays, lambda: None
        if isinstance(wanted := outputs.get("top_wanted"), np.ndarray):
            arrays["top_wanted"].copy_(pinned(wanted), non_blocking=True)
        library, pointers = cuda_library(), self._row_pointers()
        assert library is not None
        sets, table = upload(params, self.resident, pointers, self.device)
        batch = {
            "dtype": tensor_dtypes()[self.tensor.dtype],
            "rows": len(pointers),
            "vocab": self.vocab,
        }
        batch |= {"stride": self.vocab, "row_pointers": table, "params_count": len(params.sets)}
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
                    sizes | {name: array.data_ptr() for name, array in arrays.items()},
                    None if scored is None else scored.data_ptr(),
                )

        return arrays, enqueue

    def _on_host(self, rows: NDArray[np.intp], count: int) -> Call:
        """A call with copies of these rows alone. Its other rows have no logits, and so fail."""
        sources = rows if self.sources is None else self.sources.cpu().numpy().reshape(-1)[rows]
        table = self.tensor.reshape(-1, self.padded_vocab)
        is_inside = (sources >= 0) & (sources < len(table))
        copies = table[torch.from_numpy(sources[is_inside]).to(self.device)].cpu()
        indices = np.full(count, -1)
        indices[rows[is_inside]] = np.arange(len(copies))
        call = _Fallback(copies, {"vocab_size": self.vocab, "rows": indices})
        call.context_key = self.context_key
        return call

    def _serve_from_host(
        self, rows: NDArray[np.intp], params: Params, outputs: Fields,
        arrays: dict[str, Tensor], scored: Tensor | None,
    ) -> None:  # fmt: skip
        call = self._on_host(rows, params.rows)
        if scored is None:
            call.run(_native.Context.sample, params, outputs)
        else:
            call.run(_native.Context.score, params, outputs, scored.cpu().numpy())
        indices = torch.from_numpy(rows).to(self.device)
        for name, array in arrays.items():
            by_row = (params.rows, array.numel() // params.rows)
            served = torch.from_numpy(np.reshape(outputs[name], by_row)[rows])
            array.view(by_row)[indices] = served.to(self.device, array.dtype)

    def settle(
        self,
        params: Params,
        outputs: Fields,
        arrays: dict[str, Tensor],
        scored: Tensor | None,
    ) -> None:
        """Waits for the stream, but only if the host has something to do with the statuses."""
        if self.wants_status and not (self.may_need_host or params.faults):
            return
        status = arrays["status"].cpu().numpy()
        if len(refused := np.flatnonzero(status == _native.STATUSES["NOT_ON_GPU"])):
            self._serve_from_host(refused, params, outputs, arrays, scored)
            status = arrays["status"].cpu().numpy()
        if status.any():
            params.report_failures(status)
            arrays["status"].copy_(torch.from_numpy(status))


def _blank_unwanted(arrays: dict[str, Tensor]) -> None:
    """The kernels leave alone what lies past a row's own number of top tokens."""
    ids = arrays["top_ids"]
    wanted = arrays["top_wanted"].reshape(*ids.shape[:-1], 1)
    is_unwanted = torch.arange(ids.shape[-1], device=ids.device) >= wanted
    ids.masked_fill_(is_unwanted, -1)
    arrays["top_logprobs"].masked_fill_(is_unwanted, -math.inf)


def run_on_device(
    kind: str, call: DeviceCall, arguments: Mapping[str, object], fields: list[str]
) -> list[Tensor]:
    scored = None
    if kind == "score":
        tokens, shape = measured("tokens", arguments["tokens"])
        params, outputs = plan_score(call, shape)
        scored = ints_on(call.device, "tokens", tokens)
    elif kind == "sample":
        params, outputs = plan_sample(call, on_host(dict(arguments)))
    else:
        params, outputs = plan_whole_rows(call)
    arrays, enqueue = call.prepare(params, outputs, scored)
    enqueue()
    call.settle(params, outputs, arrays, scored)
    if "top_wanted" in arrays:
        _blank_unwanted(arrays)
    results = [arrays[OUTPUTS[name].field if name in OUTPUTS else name] for name in fields]
    return [own.to(dtype_of(name)) for name, own in zip(fields, results, strict=True)]
