"""A row of a Sampler or of an adapter, which is one request; and a call on such rows."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import cast

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._call import Call
from ._convert.logits import as_logits
from ._convert.masks import check_mask_size
from ._convert.options import read_options, set_lists, unboxed
from ._convert.shapes import entries_by_row, has_entries, is_list, shape_of
from ._errors import Error, RowError, StatusError
from ._messages import status_message
from ._outputs import top_counts
from ._params import Fault, Params
from ._sampling import Result, plan_whole_rows
from ._schema import PARAMS_DTYPE, STATUSES, Fields, Shape

ROW_OUTPUTS = ("logprobs", "logprob_ids")
_ALL = _native.MAX_VOCAB  # as a number of top tokens


class Row(_native.Sampler):
    """One request's sampler. The names of its attributes are part of a pickled Sampler's format."""

    logprobs: int | str | None = None
    masks: tuple[tuple[str, int], ...] = ()  # each mask's option and size, to check against V
    fault: Fault | None = None  # of a value that could not be read: the row fails at every step
    next_stream: list[int]  # the next branch's stream; rows with one seed share this list

    def constrain(self, options: Mapping[str, object], widths: tuple[int, int]) -> None:
        params = Params((), *widths)
        read_options(params, options)
        self.change(params)
        self.masks += _mask_sizes(params, options)[0]

    def to_branch(self) -> Row:
        """A copy, unless a watermark would give both the same text whatever their streams."""
        if self.watermark_key != _native.NO_WATERMARK:
            width = np.frombuffer(self.params(), PARAMS_DTYPE)["watermark_width"]
            if self.output_count >= width:
                raise Error("a row cannot branch once the watermark draws: branch at its start")
        return Row(self)

    def set(self, given: Mapping[str, object], widths: tuple[int, int] = (0, 0)) -> None:
        params = Params((), *widths)
        params.use([self], True)
        (top,) = _read_row_options(params, given)
        self.change(params)
        if "logprobs" in given:
            self.logprobs = top


def _read_row_options(params: Params, given: Mapping[str, object]) -> list[int | str | None]:
    """Reads the options into `params`, and returns each row's `logprobs`."""
    options = {name: value for name, value in given.items() if name not in ROW_OUTPUTS}
    read_options(params, options, ROW_OUTPUTS)
    if given.get("logprob_ids") is not None:
        set_lists(params, "logprob_ids", "query", unboxed(given["logprob_ids"]))
    logprobs = given.get("logprobs")
    if logprobs is None or logprobs is False:
        return [None] * params.rows
    tops = top_counts(params, logprobs, _ALL)
    return [
        {-1: None, _ALL: "all"}.get(top, top) for top in np.broadcast_to(tops, params.rows).tolist()
    ]


def _mask_sizes(params: Params, options: Mapping[str, object]) -> list[tuple[tuple[str, int], ...]]:
    name = "mask" if options.get("mask") is not None else "bitmask"
    words = np.broadcast_to(params.sets["bitmask_count"], params.rows).tolist()
    if name == "bitmask" or not any(words):
        return [((name, size),) if size else () for size in words]
    mask = unboxed(options[name])
    is_each = is_list(mask) and any(row_mask is None or has_entries(row_mask) for row_mask in mask)
    masks = entries_by_row(name, mask, params.shape, 1) if is_each else [mask] * params.rows
    return [
        ((name, shape_of(row_mask)[-1]),) if size else ()
        for row_mask, size in zip(masks, words, strict=True)
    ]


def new_rows(params: Params, given: Mapping[str, object]) -> list[Row]:
    """A Row for each row of `params`. If they want statuses, a bad value fails at every step."""
    tops = _read_row_options(params, given)
    params.split()
    rows = []
    for index, (top, masks) in enumerate(zip(tops, _mask_sizes(params, given), strict=True)):
        try:
            row = Row(params, index)
        except StatusError as error:
            row = Row(Params((), 0, 0))
            row.fault = (
                params.faults.get(index)
                or params.faults.get(None)
                or (error.code, status_message(error.code))
            )
        row.logprobs, row.masks = top, masks
        rows.append(row)
    faults = [row.fault for row in rows if row.fault]
    if faults and not params.wants_status:
        status = np.array([row.fault[0] if row.fault else 0 for row in rows], np.int32)
        raise (
            RowError(status.reshape(params.shape), faults[0][1])
            if params.shape
            else Error(faults[0][1])
        )
    return rows


def row_for_an_engine(options: Mapping[str, object]) -> Row:
    """An adapter's Row. A bad value raises nothing, but fails the row at every step."""
    params = Params((), 0, 0)
    params.wants_status = True
    return new_rows(params, options)[0]


def whole_rows_of(
    function: Callable[..., bool], logits: object, rows: Sequence[Row]
) -> NDArray[np.float32]:
    """`probs` or `edit_logits`, as the rows' next draws would see them. No row takes a step."""
    call = Call(logits, {"on_error": "status"})
    params, outputs = plan_whole_rows(call)
    params.split()
    params.memory[:] = b"".join(row.params() for row in rows)
    call.run(function, params, outputs)
    return cast(NDArray[np.float32], outputs["probs"])


def faults_of(rows: Sequence[Row], vocab: int, padded_vocab: int) -> dict[Row, Fault]:
    faults = {row: row.fault for row in rows if row.fault}
    for row in rows:
        try:
            for name, size in row.masks:
                check_mask_size(name, size, vocab, padded_vocab)
        except Error as error:
            faults.setdefault(row, (STATUSES["bitmask"], str(error)))
    return faults


class RowsCall(Call):
    """A call on Rows, with options for one step. If it raises, every row stays where it was."""

    rows: Sequence[Row]
    faults: Mapping[Row, Fault] = {}

    def params(self, shape: Shape) -> Params:
        params = Call.params(self, shape)
        if params.rows != len(self.rows):
            raise Error(
                f"the Sampler has {len(self.rows)} rows in this step, and the logits "
                f"{params.rows}: give logits for each row, or for just those that `only` names"
            )
        params.use(self.rows, False)
        for index, row in enumerate(self.rows) if self.faults else ():
            if row in self.faults:
                params.fail(index, self.faults[row])
        return params

    def fail(self, function: Callable[..., bool], params: Params, results: Fields) -> None:
        if not self.wants_status:
            taken = np.add(
                results.get("accepted", 0), function is not _native.Context.draw, dtype=int
            )
            counts = np.broadcast_to(taken, params.shape).flat
            for row in np.flatnonzero(np.equal(results["status"], 0)).tolist():
                self.rows[row].rollback(int(counts[row]))
        super().fail(function, params, results)


class PreparedCall(RowsCall):
    """A call to reuse while its rows stay together and want only tokens and `finished`. After a
    model's step each line of Python misses the caches, so what the steps share is made once."""

    has_stops = False

    def __init__(self, logits: object, rows: Sequence[Row], wants_status: bool = True) -> None:
        super().__init__(logits, {})
        self.wants_status = wants_status
        self.rows, self.faults = rows, {row: row.fault for row in rows if row.fault}
        self._params, self.status = self.params(self.shape), np.empty(self.shape, np.int32)
        del self.given, self.logits  # so that the engine can free its logits

    def tokens(self, function: Callable[..., bool], logits: object) -> NDArray[np.int64]:
        """Takes a step, and returns the tokens. `self.status` then says why a row has -1."""
        self.logits = as_logits(logits)
        if self.logits.shape != self.shape:
            raise Error(f"the batch has shape {self.shape}, and the logits {self.logits.shape}")
        tokens = np.empty(self.shape, np.int64)
        self.run(function, self._params, {"tokens": tokens, "status": self.status})
        del self.logits
        return tokens

    def sample(self, logits: object) -> Result | None:
        """Takes a step. For logits of another shape, it takes none and returns None."""
        self.logits = as_logits(logits)
        if self.logits.shape != self.shape or self.logits.width != self.vocab:
            return None
        tokens, status = np.empty(self.shape, np.int64), np.empty(self.shape, np.int32)
        outputs: Fields = {"tokens": tokens, "status": status}
        if self.has_stops:
            outputs["finished"] = np.empty(self.shape, np.int32)
        self.run(_native.Context.sample, self._params, outputs)
        del self.logits
        return Result(tokens, status, finished=outputs.get("finished"))  # type: ignore[arg-type]
