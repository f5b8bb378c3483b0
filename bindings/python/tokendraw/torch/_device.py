"""A call whose logits are on a CUDA device. The host reads the options, as for any other call."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from typing import cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .. import _native
from .._call import Call
from .._convert.arrays import on_host
from .._convert.logits import check_logits_shape, tensor_dtypes
from .._errors import Error
from .._params import Params
from .._sampling import plan_sample, plan_whole_rows
from .._schema import FILTER_STEPS, Fields, Shape
from .._scoring import measured_tokens, plan_score, score_outputs
from ._host import sent
from ._launch import Launch, stream_of
from ._library import NEEDS_HOST, Library, Room, cuda_library, room_for
from ._resident import Resident, ints_on, resident_options
from ._upload import is_self_contained, upload

# With only these options, and an `order` that names only filters, no row can need the host.
_SERVED = {
    "temperature", "top_k", "top_p", "min_p", "min_keep", "draw", "seed", "step",
    "uniforms", "repetition_penalty", "frequency_penalty", "presence_penalty", "penalty_window",
    "prompt", "history", "logit_bias", "allowed", "banned", "bitmask", "mask", "preset", "rules",
    "logprobs_mode", "tolerate_non_finite", "rows", "vocab_size", "threads", "on_error",
}  # fmt: skip


def may_need_host(options: Mapping[str, object]) -> bool:
    others = {name for name in options.keys() - _SERVED if options[name] is not None}
    order = options.get("order")
    if isinstance(order, list | tuple) and all(step in FILTER_STEPS for step in order):
        others.remove("order")
    return bool(others)


def why_not_on_device(logits: Tensor, options: Mapping[str, object]) -> str | None:
    if not logits.is_cuda or torch.version.hip:
        return f"it has no kernels for {'ROCm' if logits.is_cuda else logits.device.type}"
    library = cuda_library()
    if library is None:
        return "it was built without -Dcuda=enabled"
    if refusal := library.why_not_on(logits.device.index):
        return f"this GPU cannot run its kernels ({refusal}): see -Dgpu_architectures"
    if options.get("preprocessors") or any(
        options.get(name) is not None for name in ("grammar", "backend")
    ):
        return "`preprocessors`, `grammar` and `backend` are for the CPU"
    if options.get("autoregressive"):
        return "`autoregressive` is for the CPU"
    if not logits.is_floating_point() or logits.layout is not torch.strided:
        return "its kernels read only dense tensors of floats"
    return None


class _Fallback(Call):
    """A host call for the rows that the device refuses. The device's call reports every failure."""

    def fail(self, function: Callable[..., bool], params: Params, results: Fields) -> None:
        pass


class OnDevice(Call):
    """A call on a device, with or without a Sampler. Its options may still hold tensors."""

    can_pass_params = True  # as a kernel argument, with no upload

    def __init__(self, logits: Tensor, options: Mapping[str, object]) -> None:
        check_logits_shape(logits.shape)
        logits = logits if logits.dtype in tensor_dtypes() else logits.detach().float()
        self.tensor = logits if logits.stride(-1) == 1 else logits.detach().contiguous()
        self.library = cast(Library, cuda_library())
        self.device, self.shape, self.options = logits.device, tuple(logits.shape[:-1]), options
        self.vocab = self.padded_vocab = logits.shape[-1]
        rows = self.read_call_options()
        self.sources = None if rows is None else ints_on(self.device, "rows", rows)

    def bring_options_but(self, staying: Iterable[str]) -> None:
        """Drops the options in `staying`, and waits for the others' tensors to reach the host."""
        left = {"rows", *staying}
        self.options = on_host(
            {name: value for name, value in self.options.items() if name not in left}
        )

    def _row_stride(self) -> int | None:
        """The elements from row to row, or None if that varies, as in `logits[:, :-1]`."""
        stride, rows = self.padded_vocab, 1
        for size, gap in zip(self.tensor.shape[-2::-1], self.tensor.stride()[-2::-1], strict=True):
            if size > 1 and rows > 1 and gap != stride * rows:
                return None
            stride, rows = gap if size > 1 and rows == 1 else stride, rows * size
        return stride if stride >= self.padded_vocab else None

    def _row_pointers(self) -> NDArray[np.int64]:
        logits = self.tensor
        pointers = np.array([logits.data_ptr()], np.int64)
        for size, stride in zip(logits.shape[:-1], logits.stride(), strict=False):
            pointers = np.add.outer(pointers, np.arange(size) * (stride * logits.element_size()))
        return pointers.reshape(-1)

    def new_launch(self, outputs: Fields, room: Room) -> Launch:
        """A launch for these logits and outputs, as yet without parameters."""
        stride, rows = self._row_stride(), math.prod(self.tensor.shape[:-1])
        batch = {"dtype": tensor_dtypes()[self.tensor.dtype], "rows": rows, "vocab": self.vocab}
        batch["stride"], pointers = stride or self.vocab, None
        if stride is None:
            pointers = sent(self._row_pointers(), self.device)
            batch["row_pointers"] = pointers.data_ptr()
        if self.sources is not None:
            batch["row_indices"] = self.sources.data_ptr()
            batch["row_index_count"] = self.sources.numel()
        launch = Launch(self.library, self.device, batch, outputs, room)
        launch.kept += [pointers, self.sources]
        return launch

    def launch_with(
        self, params: Params, resident: Resident, outputs: Fields, more_needs: int = 0
    ) -> tuple[Launch, bool]:
        """Returns a launch with these parameters, and whether any row needs the host."""
        if not params.rows:
            return self.new_launch(outputs, room_for(())), False
        needs = self.library.needs(params.memory)
        room = room_for(needs * (params.rows // len(needs)), more_needs | resident.needs)
        launch = self.new_launch(outputs, room)
        if self.can_pass_params and is_self_contained(params, resident):
            launch.struct.params = bytes(params.memory)
        else:
            sets = upload(params, resident, self.device)
            launch.batch |= {"params": sets.data_ptr(), "params_count": len(needs)}
            launch.kept += [sets, resident]
        return launch, any(bits & NEEDS_HOST for bits in needs)

    def _on_host(self, rows: NDArray[np.intp], count: int) -> Call:
        """A call with copies of these rows alone. Its other rows have no logits, and so fail."""
        sources = rows if self.sources is None else self.sources.cpu().numpy().reshape(-1)[rows]
        table = self.tensor.detach().reshape(-1, self.padded_vocab)
        is_inside = (sources >= 0) & (sources < len(table))
        copies = table[torch.from_numpy(sources[is_inside]).to(self.device)].cpu()
        indices = np.full(count, -1)
        indices[rows[is_inside]] = np.arange(len(copies))
        call = _Fallback(copies, {"vocab_size": self.vocab, "rows": indices})
        call.context_key = self.context_key
        return call

    def serve_from_host(
        self, rows: NDArray[np.intp], function: Callable[..., bool], params: Params,
        outputs: Fields, arrays: dict[str, Tensor], *more: object,
    ) -> None:  # fmt: skip
        """Puts the host's results for these rows into the device's arrays."""
        self._on_host(rows, params.rows).run(function, params, outputs, *more)
        indices = torch.from_numpy(rows).to(self.device)
        for name, array in arrays.items():
            by_row = (params.rows, array.numel() // params.rows)
            served = torch.from_numpy(np.reshape(outputs[name], by_row)[rows])
            array.view(by_row)[indices] = served.to(self.device, array.dtype)

    def report(self, function: Callable[..., bool], params: Params, on_device: Tensor) -> None:
        """Waits for the statuses. Then raises, or writes the faults into them, as on a CPU."""
        status = on_device.cpu().numpy()
        if status.any():
            self.fail(function, params, {"status": status})
            on_device.copy_(torch.from_numpy(status))


def rows_for_the_host(status: NDArray[np.int32]) -> NDArray[np.intp]:
    return np.flatnonzero(status == _native.STATUSES["NOT_ON_GPU"])


class DeviceCall(OnDevice):
    def __init__(self, logits: Tensor, options: Mapping[str, object]) -> None:
        if torch.cuda.is_current_stream_capturing():
            raise Error("a CUDA graph cannot capture tokendraw.torch: capture a Sampler's step")
        super().__init__(logits, options)
        self.staying = (
            {} if may_need_host(options) else resident_options(options, self.device, self.vocab)
        )
        self.bring_options_but(self.staying)

    def params(self, shape: Shape) -> Params:
        params = super().params(shape)
        self.resident = Resident(params, self.staying)
        return params

    def results(
        self, params: Params, outputs: Fields, scored: Tensor | None = None
    ) -> dict[str, Tensor]:
        """Runs the call. It waits for the stream only if the host must act on the statuses."""
        launch, needs_host = self.launch_with(params, self.resident, outputs)
        address = None if scored is None else scored.data_ptr()
        arrays = launch.run(self.tensor, stream_of(self.device.index), address)
        function = _native.Context.sample if scored is None else _native.Context.score
        if needs_host and len(rows := rows_for_the_host(arrays["status"].cpu().numpy())):
            more = () if scored is None else (scored.cpu().numpy(),)
            self.serve_from_host(rows, function, params, outputs, arrays, *more)
        if params.faults or not self.wants_status:
            self.report(function, params, arrays["status"])
        return launch.results(arrays)


def run_on_device(
    kind: str, call: DeviceCall, arguments: Mapping[str, object], fields: list[str]
) -> list[Tensor]:
    scored = None
    if kind == "score":
        scored = ints_on(call.device, "tokens", measured_tokens(call, arguments))
        params, outputs = plan_score(call), score_outputs(call.shape, arguments)
    elif kind == "sample":
        params, outputs = plan_sample(call, on_host(dict(arguments)))
    else:
        params, outputs = plan_whole_rows(call)
    results = call.results(params, outputs, scored)
    return [results[name] for name in fields]
