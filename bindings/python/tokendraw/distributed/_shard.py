"""A call whose logits are a slice of the vocabulary."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from .. import _native
from .._call import Call
from .._convert.arrays import is_tensor, measured
from .._errors import Error, integer_in
from .._params import Params
from .._schema import Fields, Shape
from ._link import Link


def _with_a_column(shard: object, shape: Shape) -> object:
    """One column of zeros, to replace a shard with no columns and keep its dtype and rows."""
    shape = (*shape[:-1], 1)
    if is_tensor(shard):
        return shard.new_zeros(shape)
    return np.zeros(shape, getattr(shard, "dtype", np.float32))


class ShardCall(Call):
    def __init__(
        self, shard: object, start: int, vocab: int, options: Mapping[str, object], link: Link
    ) -> None:
        if options.get("preprocessors"):
            raise Error("preprocessors need whole rows, which no rank has")
        if options.get("grammar") is not None:
            raise Error("a grammar needs whole rows, which no rank has: give its bitmask")
        shard, shape = measured("shard", shard)
        super().__init__(_with_a_column(shard, shape) if shape[-1:] == (0,) else shard, options)
        self.vocab = self.padded_vocab = integer_in("vocab_size", vocab, 1, _native.MAX_VOCAB)
        self.start = integer_in("vocab_start", start, 0, 2**31 - 1)
        if self.start >= self.vocab == shape[-1]:
            raise Error("vocab_size must be the size of the whole vocabulary, not of one shard")
        self.count = max(min(shape[-1], self.vocab - self.start), 0)
        self.link, self.first_seed = link, link.tag

    def sample_slices(
        self, context: _native.Context, shard: _native.Logits, params: Params, outputs: Fields
    ) -> bool:
        link = self.link
        if link.split is None or link.context is not context:
            link.context, link.split = context, _native.Split(context)
        return link.split.sample(
            shard, params, outputs, self.start, self.count, link.tag, link.exchange
        )
