"""On a GPU, to read a step's statuses is to wait for it. So only the first step's are read, and
the loop runs ahead of the device until the Sampler finds that a row has failed."""

from __future__ import annotations

from collections.abc import Callable
from typing import cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .._errors import RowError
from ..torch import Result
from ._fusion import Fusion


class RunningAhead:
    def __init__(
        self, fusion: Fusion, note_failure: Callable[[NDArray[np.int32]], None] | None
    ) -> None:
        """Without `note_failure`, a failure raises, as where transformers must sample the row."""
        self.fusion, self.note_failure = fusion, note_failure
        self.has_ended = False
        # Each step's statuses, and the rows that had stopped by then.
        self.steps: list[tuple[Tensor, Tensor | bool]] = []

    def draw(self, input_ids: Tensor, logits: Tensor, stopped: Tensor | bool) -> Tensor | None:
        """Draws tokens that the model can take, without waiting. None if statuses must be read."""
        if self.fusion.sampler is None:
            return None
        try:
            result = cast(Result, self.fusion.next_tokens(input_ids, logits, raises=True))
        except RowError:  # an earlier step failed, and this one has drawn nothing
            self.end(input_ids)
            return None
        self.steps.append((result.status, stopped))
        if self.note_failure is None:
            return result.tokens.clamp(min=0)
        return result.tokens.where(result.tokens >= 0, logits.argmax(-1))

    def end(self, input_ids: Tensor | None = None) -> None:
        """Reads the steps' statuses. A row that failed gets its output back from `input_ids`."""
        steps, self.steps, self.has_ended = self.steps, [], True
        if not steps:
            return
        status = (
            torch.stack([code * (stopped == 0) for code, stopped in steps]).amax(0).cpu().numpy()
        )
        if not status.any():
            return
        if self.note_failure is None:
            raise RowError(status)
        self.note_failure(status)
        sampler = self.fusion.sampler
        if sampler is not None and input_ids is not None:
            for row in np.flatnonzero(status).tolist():
                sampler.rollback(row, len(sampler.histories[row].tokens()[1]))
                sampler.accept(row, input_ids[row, self.fusion.start :])
