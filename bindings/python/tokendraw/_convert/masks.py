"""Masks, which must be for the logits' vocabulary. A Sampler checks its own once that is known."""

from __future__ import annotations

import numpy as np

from .. import _native
from .._errors import Error
from .._params import Params
from .._schema import Array
from .arrays import MOST_PADDING, as_array, as_words, measured

_WORD = 32  # tokens
_SMALLEST_PADDED = 256  # an engine may pad even a toy vocabulary to this


def check_mask_size(name: str, size: int, vocab: int, padded: int) -> None:
    """`size` is in bools for `mask`, and otherwise in words. A mask may be for the tokenizer's
    vocabulary or the padded one, which are about alike. `vocab` and `padded` are 0 if unknown."""
    if name == "mask":
        if not max(vocab, 1) <= size <= min((padded or size) + MOST_PADDING, _native.MAX_VOCAB):
            raise Error(
                f"mask needs a last axis of {vocab or 'V'} bools, one for each token: got {size}"
            )
        return
    most = min(padded + MOST_PADDING, max(2 * padded, _SMALLEST_PADDED))
    is_by_token = vocab > 2 and size in (vocab, padded)
    if vocab and (is_by_token or not vocab - MOST_PADDING <= size * _WORD < most + _WORD):
        raise Error(
            f"{name} has {size} words, and needs {-(-vocab // _WORD)}: a bit for each of all "
            f"{vocab} tokens. In place of a word for each token, give a bool for each as `mask`"
        )


def packed(bools: Array) -> Array:
    """Packs bools into 32-bit words, along the last axis."""
    words = np.zeros((*bools.shape[:-1], -(-bools.shape[-1] // _WORD) * 4), np.uint8)
    words[..., : -(-bools.shape[-1] // 8)] = np.packbits(
        np.asarray(bools, bool), axis=-1, bitorder="little"
    )
    return words.view("<i4").astype(np.int32, copy=False)


def read_mask(params: Params, name: str, value: object) -> Array:
    """The 32-bit words of `mask`, which holds bools, or of an option that holds bitmasks."""
    value, shape = measured(name, value)
    if name != "mask":
        words = as_words(name, value)
        check_mask_size(name, (1, *shape)[-1], params.vocab, params.padded_vocab)
        return words.reshape(shape or 1)
    check_mask_size(name, (0, *shape)[-1], params.vocab, params.padded_vocab)
    bools = as_array(name, value)
    if bools.dtype != bool:
        raise Error(f"{name} must hold bools, with True for an allowed token, not {bools.dtype}")
    return packed(bools)
