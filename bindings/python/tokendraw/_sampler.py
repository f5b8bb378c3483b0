"""A generation loop's state: a step, a history and any sampler's state for each row."""

from __future__ import annotations

import copy
import math
import operator
from collections.abc import Iterable, Mapping
from threading import get_ident
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._arrays import is_tensor
from ._call import Call, context_for
from ._errors import Error, check
from ._help import shows_options_but
from ._history import History
from ._keywords import CALL_OPTIONS
from ._logprobs import TopCount, TopCounts
from ._messages import status_message
from ._options import Ids, Options, Unpack
from ._params import Params
from ._rows import ROW_OUTPUTS, Rows
from ._sampling import Result, sample, sample_in
from ._shapes import Shape

_OUTPUTS = (*ROW_OUTPUTS, "kept", "entropy")
_KEPT_BY_ROWS = ("seed", "step", "prompt", "history", "mirostat_mu", "adaptive_mean")


def _refuse(options: Mapping[str, Any], names: Iterable[str], reason: str) -> None:
    for name in names:
        if options.get(name) is not None:
            raise Error(f"{name} {reason}")


def _without_none(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def check_numbers(options: Mapping[str, Any]) -> None:
    """Now, since a value out of range would fail its row at every step."""
    names = (*_native.OPTION_STATUSES, "preset", "rules", "order")
    numbers: dict[str, Any] = {name: options.get(name) for name in names}
    status = int(sample(np.zeros(1, np.float32), on_error="status", **numbers).status)
    if status:
        raise Error(status_message(status))


_layout_of_array = operator.attrgetter("shape", "strides", "dtype")


def _layout_of_tensor(logits: Any) -> tuple[Any, ...]:
    return logits.shape, logits.stride(), logits.dtype, logits.is_cpu, logits.is_neg()


class StepOptions(Options, total=False):
    logprobs: TopCounts
    logprob_ids: Ids
    kept: int | None
    entropy: bool


class _RowsCall(Call):
    keeps_state = True
    rows: Rows

    def params(self, shape: Shape) -> Params:
        params = super().params(shape)
        self.rows.copy_into(params)
        return params


class Sampler:
    """Samples a batch token by token. It takes the options of `sample`, and keeps each row's step,
    history and Mirostat or adaptive-p state. It serves one thread at a time.

    The rows are those that `add` has made or, without any, those of the first logits."""

    @shows_options_but("uniforms")
    def __init__(
        self,
        *,
        logprobs: TopCounts = None,
        logprob_ids: Ids = None,
        kept: int | None = None,
        entropy: bool = False,
        **options: Unpack[Options],
    ) -> None:
        """The outputs are as for `sample`. A `History` that is given is copied."""
        _refuse(options, ["uniforms"], "is for one step: give it to Sampler.sample")
        given: dict[str, Any] = dict(options)
        self._for_calls = {name: given.pop(name) for name in CALL_OPTIONS if name in given}
        Rows.check_names(given)
        histories = {name: copy.deepcopy(given.get(name)) for name in ("prompt", "history")}
        self._for_rows = given | histories | {"logprobs": logprobs, "logprob_ids": logprob_ids}
        self._outputs = _without_none({"kept": kept, "entropy": entropy or None})
        self._widths: tuple[int, int] | None = None  # of a row, without padding and with
        self._rows_made = 0
        self._set_rows(Rows())

    def _set_rows(self, rows: Rows) -> None:
        self._rows = rows
        self._usual_type: Any = None

    def __len__(self) -> int:
        return len(self._rows.histories)

    @property
    def histories(self) -> tuple[History, ...]:
        """Each row's own. Append to one for a token that was not drawn."""
        return self._rows.histories

    @property
    def steps(self) -> NDArray[np.uint64]:
        """Each row's step for its next token."""
        steps: NDArray[np.uint64] = self._rows.array["step"].copy()
        return steps

    @shows_options_but(*CALL_OPTIONS, "uniforms")
    def add(
        self, *, logprobs: TopCount = None, logprob_ids: Ids = None, **options: Unpack[Options]
    ) -> int:
        """Adds a last row, whose options go over the sampler's, and returns its index. Without a
        seed of its own, it has the sampler's, and a stream that no earlier row has had."""
        _refuse(options, [*CALL_OPTIONS, "uniforms"], "is not for one row")
        Rows.check_names(options)
        own = _without_none({**options, "logprobs": logprobs, "logprob_ids": logprob_ids})
        replaced = {"mask": None, "bitmask": None} if own.keys() & {"mask", "bitmask"} else {}
        given = self._for_rows | replaced | own
        row = Rows.of((), self._widths, given, keeps_faults=False)
        check_numbers(given)
        row.array["stream"] = self._rows_made % 2**32 if options.get("seed") is None else 0
        self._rows_made += 1
        self._set_rows(self._rows.joined(row))
        return len(self) - 1

    def _indices(self, rows: ArrayLike) -> list[int]:
        given = np.atleast_1d(rows)
        if given.dtype == bool and given.size == len(self):
            return [int(row) for row in np.flatnonzero(given)]
        is_list_of_ids = given.ndim == 1 and (given.dtype.kind in "iu" or not given.size)
        if not is_list_of_ids or not all(0 <= row < len(self) for row in given):
            raise Error(f"rows must be indices below {len(self)}, or a bool for each row")
        return [operator.index(row) for row in given]

    def keep(self, rows: ArrayLike) -> None:
        """Keeps these rows, in this order, as `logits[rows]` does. A row that is named again
        branches: it gets a copy of the history, and a new stream."""
        chosen = self._indices(rows)
        kept, seen = self._rows.chosen(chosen), set()
        for place, row in enumerate(chosen):
            if row in seen:
                kept.array["stream"][place] = self._rows_made % 2**32
                self._rows_made += 1
            seen.add(row)
        self._set_rows(kept)

    def remove(self, rows: ArrayLike) -> None:
        """Drops these rows. The others move up, and go on as they would have."""
        leaving = set(self._indices(rows))
        self.keep([row for row in range(len(self)) if row not in leaving])

    @shows_options_but(*_KEPT_BY_ROWS)
    def sample(self, logits: ArrayLike, **for_this_step: Unpack[StepOptions]) -> Result:
        """Draws each row's next token. Options and outputs that are given here, such as a mask,
        take the place of the row's own for this step. A row that fails stays where it was, and if
        that raises, so do all."""
        given: Any = logits
        if type(given) is self._usual_type and not for_this_step:
            # Every tenth of a microsecond counts here: a copy is quicker than a new array.
            thread, layout_of, layout, start_of, context, arguments, blank, good = self._usual
            if layout_of(given) == layout and get_ident() == thread:
                tokens = blank.copy()
                if _native.step(context, start_of(given) if start_of else given, tokens, arguments):
                    return Result(tokens, good.copy())
        return self._sample_in_full(logits, for_this_step)

    def _sample_in_full(self, logits: Any, for_this_step: Mapping[str, Any]) -> Result:
        _refuse(
            for_this_step, _KEPT_BY_ROWS, "is kept by the Sampler, and cannot change for a step"
        )
        options = dict(for_this_step)
        outputs = _without_none({name: options.pop(name, None) for name in _OUTPUTS})
        if options.pop("n", None) is not None:
            raise Error("a Sampler draws one token for each row: for more, branch with keep")
        call = _RowsCall(logits, self._for_calls | options)
        count, widths = math.prod(call.shape), (call.vocab, call.padded_vocab)
        if not self._rows_made:
            keeps_faults = call.faults.is_status_wanted
            self._set_rows(Rows.of(call.shape, widths, self._for_rows, keeps_faults))
            self._rows_made = count
        if count != len(self):
            raise Error(f"the Sampler has {len(self)} rows, and the logits {count}: add or remove")
        self._widths, call.rows = widths, self._rows
        outputs = self._outputs | self._rows.outputs | outputs
        logprobs, logprob_ids, kept, entropy = map(outputs.get, _OUTPUTS)
        result = sample_in(call, None, logprobs, logprob_ids, kept, bool(entropy))
        rows, states = self._rows, (result.mirostat_mu, result.adaptive_mean)
        check(_native.advance(rows.memory, rows.handles, result.tokens.astype(np.int32), *states))
        result.mirostat_mu = result.adaptive_mean = None
        if self._usual_type is None or not for_this_step:
            self._note_usual(logits, call, is_plain=not for_this_step and not result.status.any())
        return result

    def _note_usual(self, logits: Any, call: Call, is_plain: bool) -> None:
        """The next logits that are laid out like these go straight to C."""
        self._usual_type = None
        is_array = type(logits) is np.ndarray
        is_plain &= not self._outputs and not self._rows.outputs and call.indices is None
        is_plain &= len(self) > 0 and not call.options.get("preprocessors")
        if not is_plain or not (is_array or is_tensor(logits)):
            return
        table = call.logits
        if table.ctypes.data != (logits.ctypes.data if is_array else logits.data_ptr()):
            return  # they were copied
        rows, stride = (
            self._rows,
            table.strides[0] // table.itemsize if len(self) > 1 else call.vocab,
        )
        arguments = (rows.memory, rows.handles, call.dtype, call.vocab, stride, rows)
        layout_of: Any = _layout_of_array if is_array else _layout_of_tensor
        start_of: Any = type(logits).data_ptr if not is_array else None
        if is_array and not logits.flags.c_contiguous:
            start_of = operator.itemgetter((0,) * len(call.shape))
        context = context_for(call.options.get("backend"), call.options.get("threads"))
        blanks = np.zeros(call.shape, np.int64), np.zeros(call.shape, np.int32)
        self._usual = (
            get_ident(),
            layout_of,
            layout_of(logits),
            start_of,
            context,
            arguments,
            *blanks,
        )
        self._usual_type = type(logits)

    def copy(self) -> Sampler:
        """An independent sampler, which will draw the same tokens."""
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        other._set_rows(self._rows.chosen(range(len(self)), copies_all=True))
        return other

    __copy__ = copy

    def __deepcopy__(self, seen: object) -> Sampler:
        return self.copy()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Sampler cannot be pickled, but its histories can")
