from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._convert.masks import packed
from ._errors import Error, integer_in


class Tokenizer(Protocol):
    """The methods of a transformers tokenizer that tokendraw uses."""

    def __hash__(self) -> int: ...
    def __len__(self) -> int: ...
    def encode(self, text: str, /, *, add_special_tokens: bool) -> Iterable[int]: ...
    def batch_decode(
        self, ids: list[list[int]], /, *, clean_up_tokenization_spaces: bool
    ) -> Iterable[str]: ...


def token_texts(tokenizer: Tokenizer) -> list[str]:
    tokens = [[token] for token in range(len(tokenizer))]
    return list(tokenizer.batch_decode(tokens, clean_up_tokenization_spaces=False))


def token_bitmask(
    vocabulary: Iterable[str] | Mapping[str, int] | Tokenizer, test: Callable[[str], object]
) -> NDArray[np.int32]:
    """A bitmask of the tokens whose text passes `test`. Make it once, and pass it as `bitmask`.

    `vocabulary` is each token's text in order of id, a dict from text to id, or a transformers
    tokenizer.
    """
    if hasattr(vocabulary, "batch_decode"):
        vocabulary = token_texts(vocabulary)  # type: ignore[arg-type]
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
    return packed(passed).view(np.int32)
