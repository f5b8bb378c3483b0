from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arrays import MOST_PADDING, as_array, measured
from ._errors import Error, integer_in
from ._params import Params
from ._shapes import Shape

_WORD = 32  # tokens
_SMALLEST_PADDED = 256  # an engine may pad even a toy vocabulary to this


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


def check_mask_words(params: Params, name: str, count: int) -> None:
    """A mask may be for the tokenizer's vocabulary or for the padded one, which are about alike."""
    vocab, padded, tokens = params.vocab, params.padded_vocab, count * _WORD
    if not params.knows_vocab:
        return
    most = min(padded + MOST_PADDING, max(2 * padded, _SMALLEST_PADDED))
    is_by_token = vocab > 2 and count in (vocab, padded)
    if is_by_token or not vocab - MOST_PADDING <= tokens < most + _WORD:
        raise Error(
            f"{name} has {count} words, and needs {-(-vocab // _WORD)}: a bit for each of all "
            f"{vocab} tokens. In place of a word for each token, give a bool for each as `mask`"
        )


def check_mask_shape(params: Params, name: str, shape: Shape) -> None:
    vocab, most = params.vocab, min(params.padded_vocab + MOST_PADDING, _native.MAX_VOCAB)
    if not shape or not vocab <= shape[-1] <= most:
        raise Error(f"{name} needs a last axis of {vocab} bools, one for each token: got {shape}")


def packed_mask(params: Params, name: str, mask: Any) -> NDArray[np.uint32]:
    """A bool for each token, along the last axis, as the words of a bitmask."""
    mask, shape = measured(name, mask)
    check_mask_shape(params, name, shape)
    vocab = params.vocab
    mask = as_array(name, mask)
    if mask.dtype != bool:
        raise Error(f"{name} must hold bools, with True for an allowed token, not {mask.dtype}")
    packed = np.zeros((*shape[:-1], -(-vocab // 32) * 4), np.uint8)
    packed[..., : -(-vocab // 8)] = np.packbits(mask[..., :vocab], axis=-1, bitorder="little")
    return packed.view("<u4").astype(np.uint32, copy=False)
