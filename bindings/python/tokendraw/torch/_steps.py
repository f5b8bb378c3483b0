"""A Sampler's steps on tensors that are not on the CPU."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields
from typing import Protocol, TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from .._convert.arrays import on_host
from .._errors import Error, RowError, StatusError
from .._messages import status_message
from .._native import Context
from .._params import Params
from .._rows import Row, RowsCall
from .._sampling import plan_sample, sample_in
from .._schema import CALL_OPTIONS, STOPS, Fields, Shape
from . import Result
from ._device import OnDevice, may_need_host, rows_for_the_host, why_not_on_device
from ._device_rows import OWN_LISTS, SPARE_ROOM, DeviceRow, DeviceRows, drop_spent_forcing
from ._host import pinned, warn_of_copies
from ._launch import stream_of
from ._library import NEEDS_HOST, Room, room_for
from ._ready import ReadyStep, layout_of, text_of
from ._resident import Resident, resident_options
from ._step_inputs import MASKS, InputReader, Inputs, needs_of

_Call = TypeVar("_Call", bound=RowsCall)


class Planner(Protocol):
    """The Sampler's part in a step."""

    def _plan(
        self, kind: type[_Call], logits: object, only: ArrayLike | None, options: dict[str, object]
    ) -> tuple[_Call, dict[str, object]]: ...

    def _give_rows(
        self, call: RowsCall, shape: Shape, only: ArrayLike | None
    ) -> dict[str, object]: ...


class _StepCall(OnDevice, RowsCall):
    can_pass_params = False


def _for_one_step(
    params: Params,
    rows: Sequence[Row],
    device_rows: Sequence[DeviceRow],
    staying: dict[str, Tensor],
) -> tuple[Params, Resident]:
    """Each row's options with the step's applied, but not what the device has of it."""
    clones, memory = [Row(row) for row in rows], bytearray()
    for index, clone in enumerate(clones):
        try:
            clone.take_step(params, index)
        except StatusError as error:
            if None not in params.faults:
                params.fail(index, (error.code, status_message(error.code)))
        memory += clone.params()
    merged = Params(params.shape, params.vocab, params.padded_vocab)
    merged.split()
    merged.memory[:], vars(merged)["clones"] = memory, clones  # the clones own the lists
    sets, uniforms = merged.sets, params.sets["uniforms"]
    is_shared = len(uniforms) == 1 and uniforms[0]  # one array, with a value for each row
    sets["uniforms"] = int(uniforms[0]) + 8 * np.arange(len(rows)) if is_shared else uniforms
    sets["output"] = 0
    drop_spent_forcing(sets)
    for failed in params.faults:
        merged.withhold(failed)
    resident = Resident(merged, staying)
    for name in OWN_LISTS:  # the device has those that the step leaves alone
        if not params.sets[name].any() and name not in resident.pointers:
            lists = [device_row.lists.get(name) for device_row in device_rows]
            addresses = np.array([own[1].data_ptr() if own else 0 for own in lists], np.intp)
            if addresses.any():
                resident.pointers[name] = addresses * (sets[name] != 0)
                sets[name] = 0
    return merged, resident


def _due(device_rows: Sequence[DeviceRow], only: ArrayLike | None) -> int:
    """The clock from which a step of all the rows must look at them again."""
    return min([device_row.due for device_row in device_rows], default=0) if only is None else 0


class DeviceSteps:
    def __init__(self, for_calls: Mapping[str, object], has_entropy: bool) -> None:
        self.for_calls, self.has_entropy = for_calls, has_entropy
        self.device_rows: DeviceRows | None = None
        self.stream = 0
        self.ready: ReadyStep | None = None
        # The ready step's call, without its logits, and the outputs that its rows asked for.
        self.planned: tuple[_StepCall, dict[str, object]] | None = None
        # The kernels set this flag when a row fails in a step that should raise, but does not wait.
        self.has_failed = np.zeros(1, np.int32)
        self.graphs: list[ReadyStep] = []
        self.rows: Sequence[Row] = ()  # the Sampler's

    # ---- Changes on the host ----

    def note_rows(self, rows: Sequence[Row], changed: Row | None = None) -> None:
        """Notes a change to the rows. A graph may replay at any time, so it is updated at once."""
        self.rows = rows
        if self.ready:
            self.ready.due = 0
        if self.planned:
            self.planned[0].rows = rows  # so that a row that has left is freed
        if self.device_rows is None:
            return
        if changed is not None:
            self.device_rows.note_changed(changed)
        device_rows = self.device_rows.send(rows) if self.graphs else []
        for graph in self.graphs:
            graph.follow(device_rows)

    @contextmanager
    def holding(self, rows: Sequence[Row], moves: bool) -> Iterator[None]:
        """A block in which the host's rows have caught up with the device. With `moves`, the host
        may add tokens to them or take some back, but not both."""
        if self.device_rows is not None:
            self.device_rows.catch_up(rows)
        try:
            yield
        finally:
            if moves and self.device_rows is not None:
                self.device_rows.note_moved(rows)
            if moves or self.graphs:
                self.note_rows(self.rows)

    def raise_late(self, options: Mapping[str, object]) -> None:
        """Raises for the rows that failed in earlier steps, and are still the Sampler's."""
        on_error = options.get("on_error", self.for_calls.get("on_error"))
        if self.device_rows is None or not self.has_failed[0] or on_error == "status":
            return
        torch.cuda.synchronize(self.device_rows.device)
        self.has_failed[0] = 0
        with self.holding(self.rows, False):
            status = np.array(
                [self.device_rows.failures.pop(row, 0) for row in self.rows], np.int32
            )
        if status.any():
            reason = status_message(status[status != 0][0])
            raise RowError(status, f"it had token -1 in an earlier step: {reason}")

    # ---- Steps ----

    def step(
        self, sampler: Planner, logits: Tensor, only: ArrayLike | None, options: dict[str, object],
        function: Callable[..., bool],
    ) -> Result:  # fmt: skip
        """Takes one step. `function` is Context.sample or Context.draw."""
        is_whole = only is None and function is Context.sample
        if logits.is_cuda and torch.cuda.is_current_stream_capturing():
            return self._capture(logits, options, is_whole)
        if self.has_failed[0]:
            self.raise_late(options)
        ready, device_rows = self.ready, self.device_rows
        if ready and device_rows and function is Context.sample:
            stream = stream_of(device_rows.device.index)
            is_alike = stream == self.stream and ready.layout == layout_of(logits)
            if is_alike and (only is not None or device_rows.clock >= ready.due):
                is_alike = self._renew_rows(sampler, ready, device_rows, only)
            if is_alike and (result := ready.again(logits, stream, options)):
                device_rows.clock += 1
                return result
        self.ready = None
        reason = why_not_on_device(logits, {**self.for_calls, **options})
        if reason is None:
            return self._step_anew(sampler, logits, only, options, function)
        call, wanted = sampler._plan(RowsCall, on_host(logits), only, on_host(options))
        warn_of_copies(reason)
        with self.holding(call.rows, True):
            found = sample_in(call, wanted, function)
        arrays = {field.name: getattr(found, field.name) for field in fields(found)}
        if wanted.keys().isdisjoint(STOPS):  # as on the device
            del arrays["finished"]
        return Result(
            **{
                name: torch.from_numpy(array).to(logits.device)
                for name, array in arrays.items()
                if array is not None
            }
        )

    def _renew_rows(
        self,
        sampler: Planner,
        ready: ReadyStep,
        all_device_rows: DeviceRows,
        only: ArrayLike | None,
    ) -> bool:
        """Points the ready step at this step's rows, unless they need another launch."""
        if self.planned is None:
            return False
        call, wanted = self.planned
        if sampler._give_rows(call, call.shape, only) != wanted or call.faults:
            return False
        device_rows = all_device_rows.send(call.rows)
        if not ready.can_serve(device_rows):
            return False
        ready.follow(device_rows)
        ready.due = _due(device_rows, only)
        return True

    def _device_rows_for(self, call: _StepCall) -> DeviceRows:
        """The device rows, made afresh on another stream, since PyTorch orders memory by stream."""
        old, stream = self.device_rows, stream_of(call.device.index)
        if old and old.device == call.device and (self.stream == stream or self.graphs):
            self.stream = stream
            return old
        if old and self.graphs:
            raise Error(f"the Sampler was captured on {old.device}, and cannot move")
        self.device_rows, self.stream = (
            DeviceRows(call.library, call.device, self.has_entropy),
            stream,
        )
        if old:
            torch.cuda.synchronize(old.device)
            old.catch_up(list(old.by_row))
            self.device_rows.failures = old.failures
        flag = pinned(self.has_failed)
        flag.to(call.device, non_blocking=True)  # so PyTorch reuses it only after the stream's work
        self.has_failed = flag.numpy()
        return self.device_rows

    def _step_anew(
        self, sampler: Planner, logits: Tensor, only: ArrayLike | None, options: dict[str, object],
        function: Callable[..., bool],
    ) -> Result:  # fmt: skip
        call, wanted = sampler._plan(_StepCall, logits, only, dict(options))
        all_device_rows = self._device_rows_for(call)
        device_rows = all_device_rows.send(call.rows)
        needs_host = any(device_row.needs & NEEDS_HOST for device_row in device_rows)
        reader = InputReader(call)
        inputs, others, staying = Inputs(), dict(options), dict[str, Tensor]()
        if not needs_host and not may_need_host(call.options):
            inputs, others = reader.split(options)
            staying = _what_can_stay(call, others, device_rows)
        call.bring_options_but([*inputs, *staying])
        params, outputs = plan_sample(call, on_host(wanted))

        more_needs = needs_of(inputs)
        if device_rows and (params.faults or others.keys() - CALL_OPTIONS):
            merged, resident = _for_one_step(params, call.rows, device_rows, staying)
            launch, needs_host = call.launch_with(merged, resident, outputs, more_needs)
        else:
            needs = [device_row.needs for device_row in device_rows]
            launch = call.new_launch(outputs, room_for(needs, more_needs))
        ready = ReadyStep(call, launch, device_rows, reader)
        ready.struct.only_draws = only_draws = function is Context.draw
        must_raise = call.options.get("on_error") == "raise"
        waits = needs_host or only_draws or must_raise or bool(params.faults)
        if not waits and not call.wants_status:
            ready.struct.has_failed = self.has_failed.ctypes.data
        ready.due = _due(device_rows, only)
        arrays = ready.run(call.tensor, self.stream, inputs)
        all_device_rows.clock += 1
        if waits:
            self._settle(call, function, params, outputs, arrays)
        elif call.tensor is logits and "row_pointers" not in launch.batch:
            ready.options = text_of(others)
            self.ready = None if ready.options is None else ready
            self.planned = call, dict(sampler._give_rows(call, call.shape, only))
            del call.tensor, call.options  # so that the caller can free them
        return Result(**launch.results(arrays))

    def _settle(
        self, call: _StepCall, function: Callable[..., bool], params: Params, outputs: Fields,
        arrays: dict[str, Tensor],
    ) -> None:  # fmt: skip
        status = arrays["status"].cpu().numpy()
        if function is Context.draw:
            drawn = [call.rows[row] for row in np.flatnonzero(status == 0).tolist()]
            with self.holding(drawn, True):
                for row in drawn:
                    row.count_draw()
        if len(refused := rows_for_the_host(status)):
            with self.holding([call.rows[row] for row in refused.tolist()], True):
                call.serve_from_host(refused, function, params, outputs, arrays)
            status = arrays["status"].cpu().numpy()
        if status.any():
            with self.holding(() if call.wants_status else call.rows, True):
                call.report(function, params, arrays["status"])

    # ---- Graphs ----

    def prepare_capture(self, sampler: Planner, logits: Tensor, tokens: int) -> None:
        reason = why_not_on_device(logits, self.for_calls)
        if reason is not None:
            raise Error(f"a CUDA graph cannot capture this Sampler, since {reason}")
        call, wanted = sampler._plan(_StepCall, logits, None, {})
        all_device_rows = self._device_rows_for(call)
        call.bring_options_but(())
        params, outputs = plan_sample(call, wanted)
        launch = call.new_launch(outputs, Room(params.rows, True))  # for any later rows
        problems = {
            'give it on_error="status", since a replay cannot raise': not call.wants_status,
            "a row has failed for good": params.faults,
            "a row has a step that the GPU lacks": any(
                device_row.needs & NEEDS_HOST for device_row in all_device_rows.send(call.rows)
            ),
            "its rows want different numbers of logprobs": launch.top_wanted is not None,
            "the logits must be f32, f16 or bf16, in rows that lie evenly": (
                call.tensor is not logits or "row_pointers" in launch.batch
            ),
        }
        for problem, holds in problems.items():
            if holds:
                raise Error(f"a CUDA graph cannot capture this Sampler: {problem}")
        all_device_rows.catch_up(call.rows)
        all_device_rows.expect_replays(tokens)
        ready = ReadyStep(call, launch, all_device_rows.send(call.rows), InputReader(call))
        ready.struct.spare_room = SPARE_ROOM
        if all(graph.layout != ready.layout for graph in self.graphs):
            self.graphs.append(ready)
        self.note_rows(call.rows)

    def _capture(self, logits: Tensor, options: Mapping[str, object], is_whole: bool) -> Result:
        graph = next((each for each in self.graphs if each.layout == layout_of(logits)), None)
        if graph is None:
            raise Error(
                "to capture a step, first give Sampler.prepare_capture logits of this shape, dtype "
                f"and strides: {tuple(logits.shape)}, {logits.dtype}, {logits.stride()}"
            )
        if not is_whole:
            raise Error("a CUDA graph can capture only `sample`, and only of all the rows")
        if result := graph.again(logits, stream_of(logits.device.index), options, False):
            return result
        refused = graph.reader.split(options, False)[1]
        raise Error(
            f"a CUDA graph cannot capture this step's {', '.join(refused)}. It takes only CUDA "
            "tensors: an int32 `bitmask` or a bool `mask`; and in the batch's shape, an int32 or "
            "int64 `top_k`, and a float `temperature`, `top_p` or `min_p`"
        )

    def check_outputs(self, options: Mapping[str, object]) -> None:
        """Refuses a new or changed row that wants other outputs than a captured graph has."""
        for graph in self.graphs:
            top = graph.launch.outputs.get("top_n")
            is_same = str(options.get("logprobs", top)) == str(top)
            if not is_same or "logprob_ids" in options:
                raise Error("a CUDA graph has fixed the outputs, so a row cannot have others")


def _what_can_stay(
    call: _StepCall, options: Mapping[str, object], device_rows: Sequence[DeviceRow]
) -> dict[str, Tensor]:
    """The step's tensors that can stay on the device. A list that the row also has cannot, since
    only the host can join the two."""
    return {
        name: value
        for name, value in resident_options(options, call.device, call.vocab).items()
        if name not in MASKS and not any(name in device_row.lists for device_row in device_rows)
    }
