"""DRY's breakers, from llama.cpp's strings to sequences of ids."""

from __future__ import annotations

import functools
import re

from .._errors import Error
from .._masks import token_texts
from .fields import Fields

_NAME = "dry_sequence_breakers"
_DEFAULTS = ["\n", ":", '"', "*"]
_MOST_BYTES, _MOST_TAIL = 40, 20

_cached_texts = functools.lru_cache(maxsize=2)(token_texts)


def _as_cut(fields: Fields, breaker: str) -> str:
    """The breaker as llama.cpp cuts it, by bytes. Each byte of a split character becomes U+FFFD."""
    kept = fields.utf8(_NAME, breaker).partition(b"\0")[0][:_MOST_BYTES]
    return re.sub("[\udc80-\udcff]", "\ufffd", kept.decode(errors="surrogateescape"))


def dry_breakers(fields: Fields) -> list[list[int]] | None:
    """A token whose text contains a breaker is a sequence by itself. A token that ends with a
    breaker's start begins a sequence, which goes on with the tokens of the breaker's rest."""
    breakers = fields.strings(_NAME)
    if breakers is None and fields.tokenizer is None:
        raise Error(f"DRY's default {_NAME} are text, so from_request needs tokenizer=")
    found: set[tuple[int, ...]] = set()
    for breaker in {_as_cut(fields, text) for text in breakers or _DEFAULTS} - {""}:
        rests = {
            breaker[:cut]: fields.encode(_NAME, breaker[cut:])[:_MOST_TAIL]
            for cut in range(1, len(breaker))
        }
        for id, text in enumerate(_cached_texts(fields.need_tokenizer(_NAME))):
            if breaker in text:
                found.add((id,))
            elif breaker[0] in text:
                found.update((id, *rest) for start, rest in rests.items() if text.endswith(start))
    return [list(sequence) for sequence in sorted(found)] or None
