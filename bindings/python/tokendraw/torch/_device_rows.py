"""A Sampler's rows on a device. The host owns a row's options. The device advances its step and its
output, and the host's row catches up only when it is needed."""

from __future__ import annotations

import ctypes
import struct
import weakref
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .. import _native
from .._rows import Row
from .._schema import PARAMS_DTYPE
from ._host import pinned, sent
from ._library import Library
from ._upload import LISTS

# A tkd_cuda_sampler is the step, the output's count, the checked vocabulary and a failure, which
# the kernels change; the output's address and room; and a tkd_params.
_PROGRESS, _OUTPUT = struct.Struct("QNIi"), struct.Struct("PN")
# Only in inference mode can a tensor be written whichever mode it was made in.
writing = torch.inference_mode
_LEAST_GROWTH = 256  # tokens
SPARE_ROOM = 256  # tokens that a replay leaves, so that a step beside it needs no count
OWN_LISTS = {name: size for name, size in LISTS.items() if name not in ("output", "uniforms")}


def _bytes_at(address: int, size: int) -> NDArray[np.uint8]:
    return np.frombuffer(bytearray(ctypes.string_at(address, size)), np.uint8)


def drop_spent_forcing(sets: NDArray[np.void]) -> None:
    """A row keeps its forced tokens for a rollback, but once past them it needs no host."""
    is_spent = sets["output_count"] >= sets["forced_output_count"]
    sets["forced_output"][is_spent] = sets["forced_output_count"][is_spent] = 0


class DeviceRow:
    """A tkd_cuda_sampler, and all that it points at."""

    def __init__(self, device: torch.device) -> None:
        size = _PROGRESS.size + _OUTPUT.size + PARAMS_DTYPE.itemsize
        self.memory = torch.empty(size, dtype=torch.uint8, device=device)
        self.output = torch.empty(0, dtype=torch.int32, device=device)
        self.address, self.room, self.needs = self.memory.data_ptr(), 0, 0
        self.lists: dict[str, tuple[bytes, Tensor]] = {}
        self.count = 0  # of the output's tokens that both sides have
        self.seen = 0  # DeviceRows.clock when the host last had the whole output
        self.spare_until = 0  # the clock up to which the room that replays leave will do
        self.has_moved = True  # the host has new tokens or a new step to send
        self.due = 0  # the clock at which the row is sent again: 0 if it has moved or changed

    def most_tokens(self, clock: int) -> int:
        return self.count + clock - self.seen

    def make_room(self, tokens: int) -> None:
        """The memory grows by half at least, so that copying it costs little for each token."""
        self.room = max(self.room, min(tokens, _native.MAX_LIST))
        if len(self.output) < self.room:
            old = self.output
            self.output = old.new_empty(max(self.room, len(old) * 3 // 2))
            self.output[: len(old)] = old

    def send_lists(self, params: np.void) -> None:
        """Sends the row's new or changed lists, and points `params` at the device's copies."""
        for name, size in OWN_LISTS.items():
            if not params[name]:
                continue
            if name != "prompt" or name not in self.lists:  # a prompt never changes
                entries = _bytes_at(int(params[name]), int(params[f"{name}_count"]) * size)
                known = b"" if name == "prompt" else entries.tobytes()
                if name not in self.lists or self.lists[name][0] != known:
                    self.lists[name] = known, sent(entries, self.memory.device)
            params[name] = self.lists[name][1].data_ptr()

    def send_output(self, params: np.void) -> None:
        count = int(params["output_count"])
        if count > self.count:
            tokens = _bytes_at(int(params["output"]) + 4 * self.count, 4 * (count - self.count))
            self.output[self.count : count].copy_(pinned(tokens.view(np.int32)), non_blocking=True)
        self.count = count


class DeviceRows:
    def __init__(self, library: Library, device: torch.device, has_entropy: bool) -> None:
        self.library, self.device, self.has_entropy = library, device, has_entropy
        # A row that was removed lives on, and may catch up, while a view of its history does.
        self.by_row: weakref.WeakKeyDictionary[Row, DeviceRow] = weakref.WeakKeyDictionary()
        self.clock = 0  # counts the steps, and so bounds each output
        self.reserve = 1  # tokens that each row must have room for
        # The statuses that have yet to be raised.
        self.failures: weakref.WeakKeyDictionary[Row, int] = weakref.WeakKeyDictionary()
        self.is_replayed = False  # by a CUDA graph, whose steps the clock does not count

    def _send(self, row: Row, device_row: DeviceRow) -> None:
        memory = row.params()
        sets = np.frombuffer(memory, PARAMS_DTYPE)
        params = sets[0]
        if params["forced_output_count"]:
            drop_spent_forcing(sets)
        device_row.needs = self.library.needs(memory)[0]
        used = row.output_count if device_row.has_moved else device_row.most_tokens(self.clock)
        room = device_row.room
        if room < used + self.reserve:
            device_row.make_room(used + self.reserve + max(used, _LEAST_GROWTH))
        if self.is_replayed and self.clock >= device_row.spare_until:
            device_row.make_room(room + SPARE_ROOM)  # replays may have used all the rest
            device_row.spare_until = self.clock + SPARE_ROOM
        device_row.send_lists(params)
        if row.logprobs is None and not row.query_count and not self.has_entropy:
            params["rules"] |= _native.RULES["SKIP_LOGPROBS"]
        memory = bytearray(_OUTPUT.pack(device_row.output.data_ptr(), device_row.room)) + memory
        if device_row.has_moved:
            device_row.send_output(params)
            device_row.seen, memory[:0] = (
                self.clock,
                _PROGRESS.pack(row.step, device_row.count, 0, 0),
            )
        device_row.memory[-len(memory) :].copy_(
            pinned(np.frombuffer(memory, np.uint8)), non_blocking=True
        )
        device_row.has_moved, device_row.due = False, self._when_full(device_row)

    def send(self, rows: Iterable[Row]) -> list[DeviceRow]:
        """Sends what the device lacks of these rows, and never waits. Returns their device rows."""
        device_rows, find, clock = [], self.by_row.get, self.clock
        for row in rows:
            device_row = find(row) or self.by_row.setdefault(row, DeviceRow(self.device))
            if clock >= device_row.due:
                with writing():
                    self._send(row, device_row)
            device_rows.append(device_row)
        return device_rows

    def _when_full(self, device_row: DeviceRow) -> int:
        clock = device_row.room - self.reserve + 1 - device_row.count + device_row.seen
        return min(clock, device_row.spare_until) if self.is_replayed else clock

    def expect_replays(self, tokens: int) -> None:
        """From now on, each row that is sent has room for so many replays."""
        self.reserve, self.is_replayed = max(self.reserve, tokens + SPARE_ROOM), True
        for device_row in self.by_row.values():
            device_row.due = 0

    def catch_up(self, rows: Iterable[Row]) -> None:
        """Gives the host's rows the tokens that the device has drawn. It waits if any may have."""
        behind = [
            (row, device_row)
            for row in rows
            if (device_row := self.by_row.get(row))
            and not device_row.has_moved
            and (self.is_replayed or device_row.seen != self.clock)
        ]
        if not behind:
            return
        torch.cuda.synchronize(self.device)
        heads = (
            torch.stack([device_row.memory[: _PROGRESS.size] for _, device_row in behind])
            .cpu()
            .numpy()
        )
        _, counts, _, failures = zip(*map(_PROGRESS.unpack, heads), strict=True)
        tails = [
            device_row.output[device_row.count : end]
            for (_, device_row), end in zip(behind, counts, strict=True)
        ]
        tokens = torch.cat(tails).cpu().numpy()
        for (row, device_row), count, failure in zip(behind, counts, failures, strict=True):
            drawn, tokens = np.split(tokens, [count - device_row.count])
            if len(drawn):
                row.count_draw()
                row.accept(drawn)
            device_row.count, device_row.seen = count, self.clock
            device_row.due = min(device_row.due, self._when_full(device_row))
            if failure:
                self.failures[row] = failure
                with writing():
                    device_row.memory[_PROGRESS.size - 4 : _PROGRESS.size].zero_()

    def note_moved(self, rows: Sequence[Row]) -> None:
        """Notes that the host has added or taken back tokens. The rows had caught up before."""
        for row in rows:
            if device_row := self.by_row.get(row):
                device_row.count = min(device_row.count, row.output_count)
                device_row.has_moved, device_row.due = True, 0

    def note_changed(self, row: Row) -> None:
        if device_row := self.by_row.get(row):
            device_row.due = 0
