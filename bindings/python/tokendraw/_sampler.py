"""A generation loop: one of the library's samplers for each row."""

from __future__ import annotations

import copy
import secrets
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import TYPE_CHECKING, TypedDict, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._convert.arrays import is_tensor, on_host
from ._convert.drafts import measure_drafts
from ._convert.options import check_names
from ._convert.shapes import shape_of
from ._convert.values import one_sequence, read_key
from ._decoding import Chains, Verdict, verify_in
from ._errors import Error, check_format, integer_in
from ._help import shows_options_but
from ._history import BAD_IDS, TOO_FAR, History, RowHistory, explaining
from ._keys import Secret
from ._options import Ids, Options, Unpack
from ._outputs import TopCount, TopCounts
from ._params import Fault, Params
from ._rows import ROW_OUTPUTS, PreparedCall, Row, RowsCall, faults_of, new_rows
from ._sampler_options import (
    FOR_ONE_STEP,
    HAS_ONLY_OPTIONS,
    KEPT_BY_ROWS,
    NOT_FOR_A_ROW,
    RowOptions,
    StepOptions,
    change_keys,
    joined,
    refuse,
    snapshot,
    without_none,
)
from ._sampling import Result, sample_in
from ._schema import CALL_OPTIONS, CONSTRAINTS, OUTPUT_ARGUMENTS, STATES, STOPS, Shape

if TYPE_CHECKING:
    from .torch._steps import DeviceSteps

_Call = TypeVar("_Call", bound=RowsCall)
_FORMAT = 1  # of a pickle


class _Pickled(TypedDict):
    version: int
    options: dict[str, object]
    wanted: dict[str, object]
    first_seed: int
    next_stream: list[int]
    rows: list[tuple[bytes | Row, dict[str, object]]]  # a saved sampler, and a Row's attributes


def _device_steps(sampler: Sampler) -> DeviceSteps:
    if sampler._device is None:
        from .torch._steps import DeviceSteps  # only now, since it imports PyTorch

        sampler._device = DeviceSteps(sampler._for_calls, "entropy" in sampler._wanted)
        sampler._note_rows()
    return sampler._device


class Sampler:
    """Samples a batch token by token. It takes the options of `sample`, and keeps each row's step,
    history and Mirostat or adaptive-p state. It can be pickled, and serves one thread at a time.

    The rows are those that `add` has made or, without any, those of the first logits.

    On CUDA tensors it gives tensors, and its rows stay on the device from step to step."""

    __module__ = "tokendraw"  # the name that a pickle holds

    @shows_options_but(*FOR_ONE_STEP)
    def __init__(
        self,
        *,
        logprobs: TopCounts = None,
        logprob_ids: Ids = None,
        kept: int | None = None,
        entropy: bool = False,
        **options: Unpack[Options],
    ) -> None:
        """The outputs are as for `sample`. Every list, array and `History` is copied."""
        refuse(options, FOR_ONE_STEP, "is for one step: give it to Sampler.sample")
        check_names(options, OUTPUT_ARGUMENTS[1:])
        given = without_none({**options, "logprobs": logprobs, "logprob_ids": logprob_ids})
        copies = {
            name: each if name == "preprocessors" else snapshot(name, each)
            for name, each in given.items()
        }
        change_keys(copies, Secret)
        wanted = without_none({"kept": kept, "entropy": bool(entropy) or None})
        self.__setstate__(
            _Pickled(
                version=_FORMAT,
                options=copies,
                wanted=wanted,
                first_seed=secrets.randbits(63),
                next_stream=[0],
                rows=[],
            )
        )

    def __setstate__(self, state: _Pickled) -> None:
        check_format("Sampler", state["version"], _FORMAT)
        self._for_rows, self._wanted = dict(state["options"]), state["wanted"]
        self._for_calls = {
            name: self._for_rows.pop(name) for name in CALL_OPTIONS if name in self._for_rows
        }
        self._first_seed, self._next_stream = state["first_seed"], state["next_stream"]
        self._rows = [Row(source) for source, _ in state["rows"]]
        for row, (_, attributes) in zip(self._rows, state["rows"], strict=True):
            vars(row).update(attributes)
        self._widths = (0, 0)  # of the last logits: without padding, and with
        self._faults: dict[Row, Fault] | None = None  # None until rows are checked against _widths
        self._prepared: PreparedCall | None = None  # for steps without options
        self._device: DeviceSteps | None = None  # from the first logits that are not on the CPU
        self._note_change(self._for_rows)

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def histories(self) -> tuple[History, ...]:
        """Each row's history. To append to one, or roll it back, does not move the row's step."""
        return tuple(RowHistory(row, partial(self._holding, [row])) for row in self._rows)

    @property
    def steps(self) -> NDArray[np.uint64]:
        """Each row's step for its next token."""
        with self._holding(self._rows, False):
            return np.array([row.step for row in self._rows], np.uint64)

    @property
    def finished(self) -> NDArray[np.int8]:
        """For each row 0, or why it has ended, as in a `Result`."""
        with self._holding(self._rows, False):
            return np.array([row.finished() for row in self._rows], np.int8)

    # ---- A device, whose rows may have tokens that the host lacks ----

    def _holding(self, rows: Sequence[Row], moves: bool) -> AbstractContextManager[None]:
        return nullcontext() if self._device is None else self._device.holding(rows, moves)

    def _note_rows(self, changed: Row | None = None) -> None:
        """Must follow any change to the rows, other than to their tokens."""
        self._prepared = None
        if self._device is not None:
            self._device.note_rows(self._rows, changed)

    def prepare_capture(self, logits: ArrayLike, *, tokens: int = 1 << 17) -> None:
        """Lets a CUDA graph capture `sample` on logits like these, and takes no step. Each replay
        then takes one, with the rows as they are by then. Each row gets room for at least so many
        `tokens` more, now and whenever its history or step is read."""
        if not is_tensor(logits):
            raise Error("prepare_capture needs logits in a CUDA tensor")
        tokens = integer_in("tokens", tokens, 1, _native.MAX_LIST)
        _device_steps(self).prepare_capture(self, logits, tokens)

    # ---- Rows ----

    def _new_rows(
        self, shape: Shape, options: Mapping[str, object], wants_status: bool
    ) -> list[Row]:
        params = Params(shape, *self._widths)
        params.wants_status, params.first_seed = wants_status, self._first_seed
        params.put("seed", self._first_seed)
        return new_rows(params, options)

    def _note_change(self, options: Mapping[str, object]) -> None:
        self._wanted |= {name: True for name in (*STATES, *STOPS, *ROW_OUTPUTS) if name in options}
        self._faults = None

    def _with_stops(self, own: Mapping[str, object]) -> dict[str, object]:
        """A row's options, with the sampler's stops beside its own."""
        both = own.keys() & self._for_rows.keys() & {"stop_ids", "stop_sequences"}
        return {**own, **{name: joined(name, self._for_rows[name], own[name]) for name in both}}

    @shows_options_but(*NOT_FOR_A_ROW)
    def add(
        self, *, logprobs: TopCount = None, logprob_ids: Ids = None, **options: Unpack[Options]
    ) -> int:
        """Adds a last row, and returns its index. Its options override the sampler's, but the
        constraints and stops of both hold, and biases add up. Without a seed of its own, it has the
        sampler's, and a stream that no earlier row has had."""
        refuse(options, FOR_ONE_STEP, "is for one step: give it to Sampler.sample")
        refuse(options, NOT_FOR_A_ROW, "is not for one row")
        check_names(options, ROW_OUTPUTS)
        given = on_host(without_none({**options, "logprobs": logprobs, "logprob_ids": logprob_ids}))
        if self._device is not None:
            self._device.check_outputs(given)
        constraints = {name: given.pop(name) for name in CONSTRAINTS if name in given}
        (row,) = self._new_rows((), self._for_rows | self._with_stops(given), False)
        if constraints:
            row.constrain(constraints, self._widths)
        row.stream = 0 if "seed" in given else self._next_stream[0]
        row.next_stream = [1] if "seed" in given else self._next_stream
        self._next_stream[0] += 1
        self._rows.append(row)
        self._note_change(given)
        self._note_rows()
        return len(self) - 1

    def _add_first_rows(self, shape: Shape, wants_status: bool) -> None:
        self._rows = self._new_rows(shape, self._for_rows, wants_status)
        self._next_stream[0], self._faults = len(self), None
        self._note_rows()
        by_seed: dict[int, list[int]] = {}
        has_own_seed = bool(shape_of(self._for_rows.get("seed")))
        for row in self._rows:
            row.next_stream = (
                by_seed.setdefault(row.seed, [0]) if has_own_seed else self._next_stream
            )
            row.next_stream[0] = max(row.next_stream[0], row.stream + 1)

    def _indices(self, name: str, rows: ArrayLike) -> list[int]:
        given = np.atleast_1d(on_host(rows))
        if given.dtype == np.int8:
            raise Error(f"{name} looks like `finished`: give `finished == 0`, or wider integers")
        if given.dtype == bool and given.size == len(self):
            return list(map(int, np.flatnonzero(given)))
        is_list_of_ids = given.ndim == 1 and (given.dtype.kind in "iu" or not given.size)
        indices = given.tolist() if is_list_of_ids else [-1]
        if indices and not 0 <= min(indices) <= max(indices) < len(self):
            self._check_has_rows()
            raise Error(f"{name} must be indices below {len(self)}, or a bool for each row")
        return cast("list[int]", indices)

    def _check_has_rows(self) -> None:
        if not self._rows:
            raise Error("the Sampler has no rows: add some")

    def _row(self, row: int) -> Row:
        self._check_has_rows()
        return self._rows[integer_in("row", row, 0, len(self) - 1)]

    def keep(self, rows: ArrayLike) -> None:
        """Keeps these rows, in this order, as `logits[rows]` does. A row that is named again
        branches: it gets a copy of the history, and a new stream."""
        kept: dict[Row, None] = {}
        for index in self._indices("rows", rows):
            row = self._rows[index]
            if row in kept:
                with self._holding([row], False):
                    row = row.to_branch()
                vars(row).update(vars(self._rows[index]))
                row.stream = row.next_stream[0]
                row.next_stream[0] += row.next_stream is not self._next_stream
                self._next_stream[0] += 1
            kept[row] = None
        self._rows, self._faults = list(kept), None
        self._note_rows()

    def remove(self, rows: ArrayLike | None) -> None:
        """Drops these rows. The others move up, and go on as they would have. `rows` may be a
        result's `finished`, if that is for all the rows in their order."""
        if rows is None and self._device is not None:  # a device's `finished`, without stops
            return
        given = np.asarray(on_host(rows))
        if given.dtype == np.int8:
            if given.size != len(self) or (
                given.any() and not self.finished[given.ravel() != 0].all()
            ):
                raise Error("this `finished` is not for the rows as they are: give the Sampler's")
            given = given != 0
        indices = self._indices("rows", given)
        leaving = set(indices)
        if len(leaving) < len(indices) == len(self):
            raise Error("rows looks like `finished` in another type: give a bool for each row")
        self._rows = [row for index, row in enumerate(self._rows) if index not in leaving]
        self._note_rows()

    @shows_options_but(*NOT_FOR_A_ROW, "prompt", "history", *CONSTRAINTS)
    def set(self, row: int, **options: Unpack[RowOptions]) -> None:
        """Changes a row's options, `logprobs` or `logprob_ids` from now on."""
        check_names(options.keys() - ROW_OUTPUTS, ROW_OUTPUTS)
        for name, value in options.items():
            if name in CONSTRAINTS:
                raise Error(f"{name} cannot be set: give a constraint that changes to each step")
            if name in (*NOT_FOR_A_ROW, "prompt", "history"):
                raise Error(f"{name} cannot be set for a row")
            if value is None and name != "logprobs":
                raise Error(f"{name} cannot be set to None: give its new value")
        target = self._row(row)
        if target.fault:
            raise Error(f"row {row} cannot be changed, since it has failed: {target.fault[1]}")
        if self._device is not None:
            self._device.check_outputs(options)
        moves = not options.keys().isdisjoint(("step", *STATES.values()))
        with self._holding([target], True) if moves else nullcontext():
            target.set(self._with_stops(on_host(options)), self._widths)
        if "seed" in options:
            target.stream, target.next_stream = 0, [1]
        self._note_change(without_none(options))
        self._note_rows(target)

    def accept(self, row: int, tokens: ArrayLike) -> None:
        """Adds one token to a row's output, or several. Each takes a step, unless `draw` has."""
        target = self._row(row)
        with explaining(f"tokens {BAD_IDS}"), self._holding([target], True):
            target.accept(one_sequence("tokens", on_host(tokens)))

    def force(self, row: int, tokens: ArrayLike) -> None:
        """Makes these the row's next tokens, whatever its logits and constraints. They replace any
        that were still to be forced."""
        target = self._row(row)
        with self._holding([target], False):
            target.force(one_sequence("tokens", on_host(tokens)))
        self._note_rows(target)

    def rollback(self, row: int, count: int) -> None:
        """Takes back a row's last `count` tokens. Its step and its state go back with them."""
        target = self._row(row)
        with explaining(TOO_FAR), self._holding([target], True):
            target.rollback(integer_in("count", count, 0, 2**31 - 1))

    # ---- Steps ----

    def _call(
        self, kind: type[_Call], logits: object, options: dict[str, object]
    ) -> tuple[_Call, dict[str, object]]:
        """Returns a call, and the outputs that this step asks for, which leave `options`."""
        wanted = {}
        if not HAS_ONLY_OPTIONS(options):
            refuse(options, KEPT_BY_ROWS, "is kept by the Sampler, and cannot change for a step")
            refuse(
                options,
                ["n"],
                "cannot be given: a Sampler draws one token for each row, or branches with keep",
            )
            wanted = without_none({name: options.pop(name, None) for name in OUTPUT_ARGUMENTS})
        return kind(logits, self._for_calls | options if self._for_calls else options), wanted

    def _give_rows(self, call: RowsCall, shape: Shape, only: ArrayLike | None) -> dict[str, object]:
        """Gives the call its rows. Returns the outputs that the sampler and those rows ask for."""
        if self._faults is None or self._widths != (call.vocab, call.padded_vocab):
            self._widths, self._prepared = (call.vocab, call.padded_vocab), None
            if not self._next_stream[0] and only is None:
                self._add_first_rows(shape, call.wants_status)
            self._faults = faults_of(self._rows, *self._widths) if self._next_stream[0] else None
        call.rows = self._rows
        if only is not None:
            call.rows = [self._rows[index] for index in self._indices("only", only)]
            if len(set(call.rows)) < len(call.rows):
                raise Error("only names a row twice: to branch, use keep")
        if self._faults:
            call.faults = self._faults
        if not self._wanted:
            return self._wanted
        tops = [row.logprobs for row in call.rows] if "logprobs" in self._wanted else []
        has_ids = "logprob_ids" in self._wanted and any(row.query_count for row in call.rows)
        of_rows = {
            "logprobs": tops if tops.count(None) < len(tops) else None,
            "logprob_ids": [] if has_ids else None,
        }
        return self._wanted | of_rows

    def _plan(
        self, kind: type[_Call], logits: object, only: ArrayLike | None, options: dict[str, object]
    ) -> tuple[_Call, dict[str, object]]:
        call, wanted = self._call(kind, logits, options)
        return call, self._give_rows(call, call.shape, only) | wanted

    def _step(
        self, logits: object, only: ArrayLike | None, options: dict[str, object],
        function: Callable[..., bool],
    ) -> Result:  # fmt: skip
        if getattr(logits, "is_cpu", True) is False and is_tensor(logits):
            device = _device_steps(self)
            return cast(Result, device.step(self, logits, only, options, function))
        if self._device is not None:
            self._device.raise_late(options)
        call, wanted = self._plan(RowsCall, logits, only, options)
        with self._holding(call.rows, True):
            return sample_in(call, wanted, function)

    @shows_options_but(*KEPT_BY_ROWS)
    def sample(
        self,
        logits: ArrayLike,
        *,
        only: ArrayLike | None = None,
        **for_this_step: Unpack[StepOptions],
    ) -> Result:
        """Draws each row's next token, and accepts it. With `only`, the logits are those rows', and
        the others sit out. A constraint that is given here holds beside the row's own, and a bias
        adds to it. Any other option or output replaces the row's own for this step. A row
        that fails stays where it was, and if that raises, so do all."""
        options: dict[str, object] = for_this_step  # type: ignore[assignment]
        if self._device is not None or not getattr(logits, "is_cpu", True):
            return self._step(logits, only, options, _native.Context.sample)
        is_plain = only is None and not options
        if is_plain and (prepared := self._prepared):
            self._prepared = None  # so that a second thread cannot give it other logits
            if result := prepared.sample(logits):
                self._prepared = prepared
                return result
        call, wanted = self._call(RowsCall, logits, options)  # _step, inlined for speed
        wanted = self._give_rows(call, call.shape, only) | wanted
        can_reuse = is_plain and not self._faults and self._for_calls.keys() <= {"on_error"}
        if can_reuse and not wanted.keys() - STOPS:
            self._prepared = PreparedCall(logits, self._rows, call.wants_status)
            self._prepared.has_stops = bool(wanted)
        return sample_in(call, wanted)

    @shows_options_but(*KEPT_BY_ROWS)
    def draw(
        self,
        logits: ArrayLike,
        *,
        only: ArrayLike | None = None,
        **for_this_step: Unpack[StepOptions],
    ) -> Result:
        """As `sample`, but the tokens wait for `accept`. To draw again takes fresh randomness."""
        return self._step(logits, only, dict(for_this_step), _native.Context.draw)

    @shows_options_but(*KEPT_BY_ROWS)
    def verify(
        self,
        logits: ArrayLike,
        drafts: Chains,
        *,
        only: ArrayLike | None = None,
        parents: Chains | None = None,
        draft_probs: ArrayLike | None = None,
        bitmasks: ArrayLike | None = None,
        **for_this_step: Unpack[StepOptions],
    ) -> Verdict:
        """As `tokendraw.verify`, with a draft for each row. A row's output gains its accepted draft
        tokens, and the token that follows them."""
        call, wanted = self._call(RowsCall, logits, dict(for_this_step))
        tokens, lengths = measure_drafts(call.shape, drafts)
        wanted = self._give_rows(call, lengths.shape, only) | wanted
        refuse(
            wanted,
            ["kept"] + ["entropy"] * bool(wanted.get("entropy")),
            "is not among the outputs of verify",
        )
        with self._holding(call.rows, True):
            return verify_in(call, tokens, lengths, parents, draft_probs, bitmasks, wanted)

    # ---- Copies ----

    def _state(self, sources: Sequence[bytes | Row]) -> _Pickled:
        next_stream, attributes = copy.deepcopy((self._next_stream, list(map(vars, self._rows))))
        return _Pickled(
            version=_FORMAT, options=self._for_calls | self._for_rows, wanted=dict(self._wanted),
            first_seed=self._first_seed, next_stream=next_stream,
            rows=list(zip(sources, attributes, strict=True)),
        )  # fmt: skip

    def __getstate__(self) -> _Pickled:
        with self._holding(self._rows, False):
            state = self._state([row.save() for row in self._rows])
        change_keys(state["options"], lambda key: _native.KEY_NOT_SAVED)
        return state

    def restore_watermark_key(self, key: int) -> None:
        """Gives the key back to a sampler that was pickled, and to each row that had one. Where
        rows had different keys, `set` each instead."""
        key = read_key("key", key)
        if key in (_native.NO_WATERMARK, _native.KEY_NOT_SAVED):
            raise Error("key must be the one that the sampler had")
        held = {row.watermark_key for row in self._rows} - {_native.NO_WATERMARK}
        if held and held.isdisjoint((key, _native.KEY_NOT_SAVED)):
            raise Error("the rows already have another key: to change a row's, use set")
        change_keys(
            self._for_rows, lambda own: Secret(key if own == _native.KEY_NOT_SAVED else own)
        )
        for row in self._rows:
            if row.watermark_key == _native.KEY_NOT_SAVED:
                row.watermark_key = key
                self._note_rows(row)

    def copy(self) -> Sampler:
        """An independent sampler, which will draw the same tokens."""
        other = object.__new__(type(self))
        with self._holding(self._rows, False):
            other.__setstate__(self._state(self._rows))
        return other

    __copy__ = copy

    def __deepcopy__(self, seen: object) -> Sampler:
        return self.copy()
