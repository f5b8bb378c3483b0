"""vLLM and SGLang read their OpenAI routes with pydantic, which converts between types."""

from __future__ import annotations

import re

from .fields import INT64, Fields

_YES, _NO = ("1", "on", "t", "true", "y", "yes"), ("0", "off", "f", "false", "n", "no")


def _ascii(text: str) -> str:
    """Refuses text that is not ASCII, since Python would read the digits of any script."""
    return text.strip().encode("ascii").decode()


class LaxFields(Fields):
    def as_number(self, value: object) -> float:
        if isinstance(value, str | bool):
            return float(_ascii(value) if isinstance(value, str) else value)
        return super().as_number(value)

    def as_integer(self, value: object) -> int:
        if isinstance(value, str):
            return int(re.sub(r"\.0+$", "", _ascii(value)))
        whole = int(value) if isinstance(value, bool) else super().as_integer(value)
        if isinstance(value, float) and abs(whole) not in INT64:
            raise ValueError
        return whole

    def as_flag(self, value: object) -> bool:
        if isinstance(value, str) and value.lower() in _YES + _NO:
            return value.lower() in _YES
        return super().as_flag(value)
