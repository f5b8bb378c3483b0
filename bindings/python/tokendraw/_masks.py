from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray


def token_bitmask(vocabulary: Any, test: Callable[[str], object]) -> NDArray[np.int32]:
    """A bitmask of the tokens whose text passes `test`. Make it once, and pass it as `bitmask`.

    `vocabulary` is each token's text in order of id, or a transformers tokenizer.
    """
    if hasattr(vocabulary, "batch_decode"):
        vocabulary = vocabulary.batch_decode(
            [[token] for token in range(len(vocabulary))], clean_up_tokenization_spaces=False
        )
    passed = np.array([bool(test(text)) for text in vocabulary], dtype=bool)
    packed = np.packbits(np.pad(passed, (0, -len(passed) % 32)), bitorder="little")
    return packed.view("<i4").astype(np.int32)
