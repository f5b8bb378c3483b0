"""Messages of any length between the ranks of a group, in one collective where possible."""

from __future__ import annotations

import os
import signal
import struct
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager

import torch
import torch.distributed as dist

from .. import _native
from .._errors import Error

# A frame, which a rank sends, starts with its message's length: negative for the text of a failure.
_LENGTH = struct.Struct("<q")
_LEAST_FRAME, _MOST_FRAME = 1024, 128 * 1024  # past that, a second collective adds little
_LONGEST_FAILURE = 1000
_links: weakref.WeakKeyDictionary[dist.ProcessGroup, Link] = weakref.WeakKeyDictionary()


class Link:
    """A group's exchanges. Every rank must give a collective the same size, so that size follows
    only from what all have seen: the lengths of the last messages of the same round."""

    def __init__(self, group: dist.ProcessGroup) -> None:
        self._group = weakref.ref(group)
        self._ranks = dist.get_world_size(group)
        self._frames: dict[int, int] = {}
        self.rounds = self.collectives = self.bytes_sent = 0
        self.context: _native.Context | None = None
        self.split: _native.Split | None = None  # kept, so that the next call reuses its memory
        self.interrupts: list[object] = []  # of this call
        # The tag names a call, and is the first seed for rows that have none.
        self.tag = int.from_bytes(self._all_gather(os.urandom(8), 8)[0], "little")

    def _all_gather(self, frame: bytes, size: int) -> list[bytes]:
        """`frame` is cut or padded to `size`."""
        sent = bytearray(size)
        sent[: len(frame)] = frame[:size]
        received = torch.empty((self._ranks, size), dtype=torch.uint8, device="cpu")
        dist.all_gather(
            list(received.unbind()), torch.frombuffer(sent, dtype=torch.uint8), self._group()
        )
        self.collectives += 1
        self.bytes_sent += size
        return [row.tobytes() for row in received.numpy()]

    def _exchange(self, message: bytes, is_failure: bool) -> list[tuple[bytes, bool]]:
        this_round, self.rounds = self.rounds, self.rounds + 1
        size = self._frames.get(this_round, _LEAST_FRAME)
        message = _LENGTH.pack(-len(message) if is_failure else len(message)) + message
        frames = self._all_gather(message, size)
        lengths = [_LENGTH.unpack_from(frame)[0] for frame in frames]
        needed = _LENGTH.size + max(map(abs, lengths))
        if needed > size:
            rests = self._all_gather(message[size:], needed - size)
            frames = [frame + rest for frame, rest in zip(frames, rests, strict=True)]
        next_size = max(min(size, 2 * needed), needed * 9 // 8, _LEAST_FRAME)
        self._frames[this_round] = next_size if needed <= _MOST_FRAME else _LEAST_FRAME
        return [
            (frame[_LENGTH.size : _LENGTH.size + abs(length)], length < 0)
            for frame, length in zip(frames, lengths, strict=True)
        ]

    def exchange(self, sent: bytes) -> tuple[bytes, ...]:
        if self.interrupts:
            self.send_failure(KeyboardInterrupt("the call was given up, and can be made again"))
            raise Error("the call was interrupted")
        received = self._exchange(sent, False)
        for rank, (text, is_failure) in enumerate(received):
            if is_failure:
                raise Error(f"the call failed on rank {rank}: {text.decode(errors='replace')}")
        return tuple(message for message, _ in received)

    def send_failure(self, error: BaseException) -> None:
        text = f"{type(error).__name__}: {error}".encode(errors="replace")
        self._exchange(text[:_LONGEST_FAILURE], True)


def _link_of(group: dist.ProcessGroup | None) -> Link:
    """The group's Link. To make one, at the group's first call, takes a collective."""
    if not dist.is_initialized():
        raise Error("tokendraw.distributed needs torch.distributed.init_process_group first")
    group = dist.group.WORLD if group is None else group
    if not isinstance(group, dist.ProcessGroup):
        raise Error("group must be a process group that this rank belongs to")
    link = _links.get(group)
    if link is None:
        if dist.get_backend(group) == "nccl":
            raise Error("the group must carry CPU tensors: make one with new_group(backend='gloo')")
        link = _links[group] = Link(group)
    return link


@contextmanager
def _holding_interrupts() -> Iterator[list[object]]:
    """Delays Ctrl-C to the end of the block. Between two collectives, it would leave the other
    ranks waiting in the second. Yields a list that is empty until a Ctrl-C comes."""
    held: list[object] = []
    handler = signal.getsignal(signal.SIGINT)
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield held
        return
    signal.signal(signal.SIGINT, lambda _, frame: held.append(frame))
    try:
        yield held
    finally:
        signal.signal(signal.SIGINT, handler)
        if held:
            signal.raise_signal(signal.SIGINT)


@contextmanager
def call_on(group: dist.ProcessGroup | None) -> Iterator[Link]:
    """The Link for one call. However the block ends, it leaves every rank at the same call."""
    with _holding_interrupts() as interrupts:
        link = _link_of(group)
        link.tag = (link.tag + 2 * _native.MAX_ROWS) % 2**64
        link.rounds = link.collectives = link.bytes_sent = 0
        link.interrupts = interrupts
        try:
            yield link
        except BaseException as error:
            if not link.rounds:  # the others are waiting for this rank's first message
                link.send_failure(error)
            raise
