from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arrays import as_array, measured
from ._errors import Error, integer_in
from ._shapes import Shape


def token_texts(tokenizer: Any) -> list[str]:
    tokens = [[token] for token in range(len(tokenizer))]
    return list(tokenizer.batch_decode(tokens, clean_up_tokenization_spaces=False))


def token_bitmask(vocabulary: Any, test: Callable[[str], object]) -> NDArray[np.int32]:
    """A bitmask of the tokens whose text passes `test`. Make it once, and pass it as `bitmask`.

    `vocabulary` is each token's text in order of id, a dict from text to id, or a transformers
    tokenizer.
    """
    if hasattr(vocabulary, "batch_decode"):
        vocabulary = token_texts(vocabulary)
    if isinstance(vocabulary, Mapping):
        if not all(isinstance(text, str) for text in vocabulary):
            raise Error("a vocabulary that is a dict must map each token's text to its id")
        ids = [
            integer_in("each id of the vocabulary", token, 0, _native.MAX_VOCAB - 1)
            for token in vocabulary.values()
        ]
        passed = np.zeros(max(ids, default=-1) + 1, bool)
        passed[[token for text, token in vocabulary.items() if test(text)]] = True
    else:
        passed = np.array([bool(test(text)) for text in vocabulary], bool)
    packed = np.packbits(np.pad(passed, (0, -len(passed) % 32)), bitorder="little")
    return packed.view("<i4").astype(np.int32)


def check_mask_shape(name: str, shape: Shape, vocab: int) -> None:
    if not shape or not vocab <= shape[-1] <= _native.MAX_VOCAB:
        raise Error(f"{name} needs a last axis of {vocab} bools, one for each token: got {shape}")


def packed_mask(name: str, mask: Any, vocab: int) -> NDArray[np.uint32]:
    """A bool for each token, along the last axis, as the words of a bitmask."""
    mask, shape = measured(name, mask)
    check_mask_shape(name, shape, vocab)
    mask = as_array(name, mask)
    if mask.dtype != bool:
        raise Error(f"{name} must hold bools, with True for an allowed token, not {mask.dtype}")
    packed = np.zeros((*shape[:-1], -(-vocab // 32) * 4), np.uint8)
    packed[..., : -(-vocab // 8)] = np.packbits(mask[..., :vocab], axis=-1, bitorder="little")
    return packed.view("<u4").astype(np.uint32, copy=False)
