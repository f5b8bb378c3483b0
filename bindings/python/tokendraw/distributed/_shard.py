"""A call whose logits are a slice of the vocabulary."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from .. import _native
from .._arrays import is_tensor, measured
from .._call import Call
from .._errors import Error, check, integer_in
from .._shapes import Shape
from ._link import Link


def _with_a_column(shard: Any, shape: Shape) -> Any:
    """In place of a shard that has none, for its dtype and its rows."""
    shape = (*shape[:-1], 1)
    if is_tensor(shard):
        return shard.new_zeros(shape)
    return np.zeros(shape, getattr(shard, "dtype", np.float32))


class ShardCall(Call):
    is_split = True

    def __init__(
        self, shard: Any, start: Any, vocab: Any, options: Mapping[str, Any], link: Link
    ) -> None:
        if options.get("preprocessors"):
            raise Error("preprocessors need whole rows, which no rank has")
        shard, shape = measured("shard", shard)
        super().__init__(_with_a_column(shard, shape) if shape[-1:] == (0,) else shard, options)
        self.vocab = self.padded_vocab = integer_in("vocab_size", vocab, 1, _native.MAX_VOCAB)
        self.start = integer_in("vocab_start", start, 0, 2**31 - 1)
        if self.start >= self.vocab == shape[-1]:
            raise Error("vocab_size must be the size of the whole vocabulary, not of one shard")
        self.count = max(min(shape[-1], self.vocab - self.start), 0)
        self.link, self.first_seed = link, link.tag

    def split_arguments(self, context: object) -> tuple[Any, ...]:
        link = self.link
        if link.context is not context:
            split = _native.new_split(context)
            if isinstance(split, int):
                check(split)
            link.context, link.split = context, split
        return ((link.split, self.start, self.count, link.tag, link.exchange),)
